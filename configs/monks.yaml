# All three MONK's problems with the standard BIC, beside Hassibi and Stork's figures
# Theirs are for Optimal Brain Surgeon on networks of their own, and stand here as a yardstick for ngarp.
dataset: [monk1, monk2, monk3]
seeds: 20
hidden: [5]
selection: bic
methods:
  - ssearp
  - ngnrp
  - method: ngarp
    published:
      monk1: {weights: 14, test_accuracy: 100}
      monk2: {weights: 15, test_accuracy: 100}
      monk3: {weights: 4, test_accuracy: 97.2}
