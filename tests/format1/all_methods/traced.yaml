dataset: xor
seeds: 2
hidden: [2]
max_epochs: 30
trace_row: 2
methods: [bp, quickprop]
