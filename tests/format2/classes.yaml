dataset: {path: plants.csv, target: kind, ignore: [id, mass]}
seeds: 2
hidden: [2]
max_epochs: 10
methods: [bp, lm, ngarp, compact]
