dataset: xor
seeds: 2
trials: 2
max_epochs: 10
methods: [adam, quickprop]
