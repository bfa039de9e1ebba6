dataset: {path: plants.csv, target: mass, ignore: [id], folds: 2}
seeds: 1
hidden: [2]
max_epochs: 10
methods: [lbfgs]
