# XOR over a grid of learning rate and momentum
# See it with `nnexp table --grid`, `nnexp table --best` and `nnexp plot`.
dataset: xor
seeds: 200
hidden: [2]
target_error: 0.1
max_epochs: 5000
learning_rate: [0.2, 0.5, 0.8, 1.0, 2.0, 4.0, 8.0]
momentum: [0, 0.3, 0.6, 0.8, 0.9, 0.95]
methods: [bp, slope_bp]
