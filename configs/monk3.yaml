# The pruning paper's MONK-3 table
dataset: monk3
seeds: 20
hidden: [5]
selection: granger
bic_exponent: 1
methods:
  - method: ssearp
    published: {weights: 11.6, train_accuracy: 97.6, test_accuracy: 100}
  - method: ngnrp
    published: {weights: 17.0, train_accuracy: 95.9, test_accuracy: 97.2}
  - method: ngarp
    published: {weights: 10.6, train_accuracy: 96.5, test_accuracy: 100}
  - method: ngarp
    label: ngarp, eq. 5
    regularization: eq5  # the paper's own rule for lambda, applied once
