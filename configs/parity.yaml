# The learned-slope paper's parity table
# Its "5-bit odd parity" has four inputs; the fifth bit is the target.
dataset: parity4
seeds: 1000
hidden: [4]
target_error: 0.1
max_epochs: 3000
methods:
  - {method: bp, learning_rate: 0.8, momentum: 0.8, published: {epochs: 2880}}
  - {method: slope_bp, learning_rate: 0.6, momentum: 0.3, published: {epochs: 1010}}
  - {method: slope_bp, learning_rate: 0.7, momentum: 0.4, published: {epochs: 888}}
  - {method: slope_bp, learning_rate: 0.6, momentum: 0.5, published: {epochs: unsolved, error: 0.63}}
