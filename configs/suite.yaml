# Every optimiser with the same tuning budget on 26 problems; --plugin FILE adds yours
# Then: nnexp table -e suite --summary, and nnexp report -e suite.
seeds: 8
trials: 16
evaluation_seeds: 64
max_epochs: 500
initializer: glorot
hidden: [3]
dataset:
  # Without test rows: epochs until the error is below 0.1.
  - xor
  - {name: parity3, settings: {hidden: [5]}}
  - {name: parity4, settings: {hidden: [8], activation: tanh}}
  - {name: encoder4, settings: {hidden: [2]}}
  - encoder8
  # With test rows: the test score after early stopping. Generated problems first.
  - {name: spirals, settings: {hidden: [8, 8], patience: 200}}
  - {name: monk1, settings: {hidden: [4]}}
  - monk2
  - monk3
  - {name: sine, settings: {hidden: [8], patience: 200}}
  - {name: friedman1, settings: {hidden: [5]}}
  # Real tables of classes.
  - {name: glass_l, settings: {hidden: [5]}}
  - iris
  - wine
  - breast_cancer
  - ionosphere
  - {name: sonar, settings: {hidden: [2]}}
  - heart
  - housevotes
  - australian
  - tic_tac_toe
  - vehicle
  # Real regressions.
  - diabetes
  - cpus
  - auto
  - {name: concrete, settings: {hidden: [5]}}
methods: [bp, slope_bp, rprop, adam, lbfgs, lm, plugins]
