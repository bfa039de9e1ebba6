dataset: {path: plants.csv, target: kind, ignore: [id, mass]}
seeds: 2
hidden: [2]
max_epochs: 30
methods: [bp, slope_bp, rprop, adam, lbfgs, ssearp, ngnrp, ngarp, compact, linear]
