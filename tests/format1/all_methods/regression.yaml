dataset: {path: plants.csv, target: mass, ignore: [id], folds: 2}
seeds: 2
hidden: [2]
max_epochs: 30
methods: [bp, adam, ngarp, compact, linear]
