# Pruning criteria at equal size on 17 real tables; --plugin FILE adds yours
# Then: nnexp table -e pruning-suite --summary --density 0.5,0.2,0.1, and nnexp report -e pruning-suite.
# Only the ranking differs. For each fold and seed, every criterion starts from the same trained network,
# removes one weight at a time down to none, moves the others by the same rule (`compensate`), and retrains
# at the same lambda. --set compensate=false gives textbook magnitude pruning and Optimal Brain Damage.
seeds: 4
dataset:  # hidden layers give 80 to 190 weights
  - {name: australian, folds: 3, settings: {hidden: [3]}}
  - {name: breast_cancer, folds: 3, settings: {hidden: [4]}}
  - {name: contraceptive, folds: 3, settings: {hidden: [5]}}
  - {name: glass, folds: 3, settings: {hidden: [8]}}
  - {name: heart, folds: 3, settings: {hidden: [6]}}
  - {name: housevotes, folds: 3, settings: {hidden: [3]}}
  - {name: ionosphere, folds: 3, settings: {hidden: [4]}}
  - {name: iris, folds: 3, settings: {hidden: [10]}}
  - {name: segment, folds: 3, settings: {hidden: [4]}}
  - {name: sonar, folds: 3, settings: {hidden: [3]}}
  - {name: tic_tac_toe, folds: 3, settings: {hidden: [4]}}
  - {name: vehicle, folds: 3, settings: {hidden: [5]}}
  - {name: wine, folds: 3, settings: {hidden: [6]}}
  - {name: auto, folds: 3, settings: {hidden: [10]}}
  - {name: concrete, folds: 3, settings: {hidden: [8]}}
  - {name: cpus, folds: 3, settings: {hidden: [10]}}
  - {name: diabetes, folds: 3, settings: {hidden: [8]}}
methods:
  - method: ngarp
    regularization: mackay_frozen
    saliency: [full, diagonal, magnitude, random, plugins]
