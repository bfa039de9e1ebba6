dataset: {path: plants.csv, target: kind, ignore: [id, mass]}
seeds: 2
hidden: [3]
methods: [compact]
