dataset: {path: plants.csv, target: [mass, height], ignore: [id]}
seeds: 1
hidden: [2, 2]
max_epochs: 30
methods: [lbfgs]
