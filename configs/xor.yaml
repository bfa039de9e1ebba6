# The learned-slope paper's XOR table
# The paper does not give the hidden size: 2 is ours. xor-controls shows where the gain comes from.
dataset: xor
seeds: 100
hidden: [2]
target_error: 0.1
max_epochs: 5000
methods:
  - {method: bp, learning_rate: 0.8, momentum: 0.8, published: {epochs: 312}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.92, published: {epochs: 100}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.7, published: {epochs: 78}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.6, published: {epochs: 46}}
  - {method: slope_bp, learning_rate: 0.92, momentum: 0.8, published: {epochs: 35}}
