"""Clears the hidden units that pruning has left without input or output."""

import numpy as np

from nnexp.network import Array, Network


def clear_dead_units(network: Network, weights: Array, mask: Array) -> None:
    """Remove their weights from `weights` and `mask`, in place, without changing the network's outputs.

    `weights` (network.size,) is zero outside `mask`.
    """
    (sources, targets), bias_unit = network.connections, sum(network.sizes)
    input_count, first_output = network.sizes[0], bias_unit - network.sizes[-1]
    is_bias = sources == bias_unit
    while True:  # a cleared unit can leave its neighbours dead
        input_counts = np.bincount(targets, mask > is_bias, bias_unit + 1)
        is_dead = input_counts * np.bincount(sources, mask) == 0
        is_dead[:input_count] = is_dead[first_output:] = False
        if not len(indices := ((is_dead[sources] | is_dead[targets]) & mask).nonzero()[0]):
            return
        # A unit without input outputs f(bias), which moves into the biases of its targets.
        if len(folded := indices[is_dead[sources[indices]] & (input_counts[sources[indices]] == 0)]):
            biases = weights[is_bias]  # of each unit after the inputs
            constants = network.get_activation().compute_output(biases[sources[folded] - input_count])
            offsets = np.bincount(targets[folded] - input_count, constants * weights[folded], len(biases))
            weights[is_bias] += offsets
            mask[is_bias] |= offsets != 0
        weights[indices], mask[indices] = 0.0, False
