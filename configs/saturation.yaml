# XOR from large weights: do learned slopes escape saturation?
# The paper shows one run of each: bp stays stuck and slope_bp escapes. The rate, momentum and cap are ours.
dataset: xor
seeds: 1000
hidden: [2]
init_range: 3.5
learning_rate: 0.8
momentum: 0.8
target_error: 0.1
max_epochs: 5000
trace_row: 2  # the input (0, 1), for `nnexp plot --kind saturation`
methods:
  - {method: bp, published: {epochs: unsolved}}
  - slope_bp
