# The learned-slope paper's encoder table, under both readings of its error
dataset: encoder5
seeds: 100
hidden: [3]
target_error: 0.1
max_epochs: 5000
methods:
  # The paper's figures make sense only as a summed absolute error.
  - method: bp
    learning_rate: 0.8
    momentum: 0.8
    error_measure: sum_abs
    published: {epochs: unsolved, error: 0.14}
  - {method: slope_bp, learning_rate: 0.7, momentum: 0.4, error_measure: sum_abs, published: {epochs: 1939}}
  - {method: slope_bp, learning_rate: 0.6, momentum: 0.3, error_measure: sum_abs, published: {epochs: 2464}}
  - {method: slope_bp, learning_rate: 0.7, momentum: 0.3, error_measure: sum_abs, published: {epochs: 2111}}
  - {method: slope_bp, learning_rate: 0.8, momentum: 0.4, error_measure: sum_abs, published: {epochs: 1707}}
  - {method: slope_bp, learning_rate: 0.9, momentum: 0.4, error_measure: sum_abs, published: {epochs: 1515}}

  # The same rows under the error that it defines, half the summed squares.
  - {method: bp, learning_rate: 0.8, momentum: 0.8}
  - {method: slope_bp, learning_rate: 0.7, momentum: 0.4}
  - {method: slope_bp, learning_rate: 0.6, momentum: 0.3}
  - {method: slope_bp, learning_rate: 0.7, momentum: 0.3}
  - {method: slope_bp, learning_rate: 0.8, momentum: 0.4}
  - {method: slope_bp, learning_rate: 0.9, momentum: 0.4}
