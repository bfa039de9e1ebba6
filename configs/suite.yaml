# Every optimiser with the same tuning budget on twelve problems; --plugin FILE adds yours
# Then: nnexp table -e suite --summary, and nnexp report -e suite.
seeds: 10
trials: 32
max_epochs: 500
initializer: glorot
dataset:
  # Without test rows: epochs until the error is below 0.1.
  - {name: xor, settings: {hidden: [3]}}
  - {name: parity3, settings: {hidden: [5]}}
  - {name: parity4, settings: {hidden: [8], activation: tanh}}
  - {name: encoder4, settings: {hidden: [2]}}
  - {name: encoder8, settings: {hidden: [3]}}
  # With test rows: the test score after early stopping.
  - {name: spirals, settings: {hidden: [8, 8], patience: 200}}
  - {name: monk1, settings: {hidden: [4]}}
  - {name: monk2, settings: {hidden: [3]}}
  - {name: monk3, settings: {hidden: [3]}}
  - {name: glass_l, settings: {hidden: [5]}}
  - {name: sine, settings: {hidden: [8], patience: 200}}
  - {name: friedman1, settings: {hidden: [5]}}
methods: [bp, slope_bp, rprop, adam, lbfgs, lm, plugins]
