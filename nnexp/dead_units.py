"""Clears the hidden units that pruning has left without input or output."""

from itertools import pairwise

from nnexp.network import Array, Network


def clear_dead_units(network: Network, weights: Array, mask: Array) -> None:
    """Remove their weights from `weights` and `mask`, in place, without changing the network's outputs.

    `weights` (network.size,) is zero outside `mask`.
    """
    layers = list(pairwise(zip(network.layers(weights), network.layers(mask), strict=True)))
    # A unit without input outputs f(bias), which moves into the next biases. Later units may become constant.
    for (layer, layer_mask), (next_layer, next_mask) in layers:
        has_input = layer_mask[:, :-1].any(axis=1)
        if len(units := (next_mask[:, :-1] > has_input).any(axis=0).nonzero()[0]):
            offsets = next_layer[:, units] @ network.get_activation().compute_output(layer[units, -1])
            next_layer[:, -1] += offsets
            next_mask[:, -1] |= offsets != 0
            next_layer[:, units], next_mask[:, units] = 0.0, False
    for (layer, layer_mask), (_, next_mask) in reversed(layers):
        is_unused = ~next_mask[:, :-1].any(axis=0)
        layer[is_unused], layer_mask[is_unused] = 0.0, False
