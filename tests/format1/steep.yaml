dataset: xor
seeds: 2
hidden: [2]
max_epochs: 400
methods:
  - {method: slope_bp, label: Steep, learning_rate: 0.98, momentum: 0.92, published: {epochs: 100}}
