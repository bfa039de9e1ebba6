# Glass on all three PROBEN1 partitions, with both exponents of the selection criterion
dataset: [glass_s, glass_l, glass2_s, glass2_l, glass3_s, glass3_l]
seeds: 20
hidden: [6]
selection: granger
bic_exponent: [1, 0.6]
methods: [ssearp, ngnrp, ngarp]
