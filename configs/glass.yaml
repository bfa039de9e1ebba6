# The pruning paper's Glass table, on its small (S) and large (L) training sets
# The paper gives neither its partition nor the exponent. These two were chosen because they fit it, so
# agreement here is no evidence: glass-partitions has the others.
dataset: [glass_s, glass_l]
seeds: 20
hidden: [6]
selection: granger
bic_exponent: 0.6
methods:
  - method: ssearp
    published:
      glass_s: {weights: 53.8, train_accuracy: 73.83, test_accuracy: 70.10}
      glass_l: {weights: 49.8, train_accuracy: 72.05, test_accuracy: 70.6}
  - method: ngnrp
    published:
      glass_s: {weights: 67.2, train_accuracy: 79.43, test_accuracy: 62.26}
      glass_l: {weights: 62.5, train_accuracy: 78.88, test_accuracy: 69.05}
  - method: ngarp
    published:
      glass_s: {weights: 51.2, train_accuracy: 77.57, test_accuracy: 71.70}
      glass_l: {weights: 47.8, train_accuracy: 77.02, test_accuracy: 73.52}
  - method: ngarp
    label: ngarp, eq. 5
    regularization: eq5  # the paper's own rule for lambda, applied once
