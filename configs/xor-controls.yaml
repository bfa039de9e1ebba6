# XOR again, with controls: is the gain from learning slopes, or from starting steeper?
# Each of the paper's settings runs from both starting slopes that it names (1.2, the default, and 1.0),
# with the slopes fixed, and as plain bp.
dataset: xor
seeds: 1000
hidden: [2]
target_error: 0.1
max_epochs: 5000
methods:
  - {method: bp, learning_rate: 0.8, momentum: 0.8, published: {epochs: 312}}

  - {method: slope_bp, learning_rate: 0.98, momentum: 0.92, published: {epochs: 100}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.92, hidden_slope: 1.0, published: {epochs: 100}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.92, slope_learning_rate: 0}
  - {method: bp, learning_rate: 0.98, momentum: 0.92}

  - {method: slope_bp, learning_rate: 0.98, momentum: 0.7, published: {epochs: 78}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.7, hidden_slope: 1.0, published: {epochs: 78}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.7, slope_learning_rate: 0}
  - {method: bp, learning_rate: 0.98, momentum: 0.7}

  - {method: slope_bp, learning_rate: 0.98, momentum: 0.6, published: {epochs: 46}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.6, hidden_slope: 1.0, published: {epochs: 46}}
  - {method: slope_bp, learning_rate: 0.98, momentum: 0.6, slope_learning_rate: 0}
  - {method: bp, learning_rate: 0.98, momentum: 0.6}

  - {method: slope_bp, learning_rate: 0.92, momentum: 0.8, published: {epochs: 35}}
  - {method: slope_bp, learning_rate: 0.92, momentum: 0.8, hidden_slope: 1.0, published: {epochs: 35}}
  - {method: slope_bp, learning_rate: 0.92, momentum: 0.8, slope_learning_rate: 0}
  - {method: bp, learning_rate: 0.92, momentum: 0.8}
