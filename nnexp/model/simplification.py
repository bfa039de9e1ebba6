"""Removes the units that pruning has disconnected, without changing the network's outputs."""

from itertools import pairwise

import numpy as np

from nnexp.activations import apply_activation
from nnexp.network import Array, Network


def remove_dead_units(network: Network, weights: Array) -> tuple[Network, Array, Array]:
    """Return the equivalent network of live units, its weights, and a mask of the inputs that it keeps.

    A live unit lies on a path from an input to an output. `weights` has shape (network.size,).
    """
    layers = [layer.copy() for layer in network.layers(weights)]
    shortcuts = np.zeros((network.sizes[-1], network.sizes[0]))
    if network.shortcuts:
        shortcuts = network.get_shortcut_weights(weights)
    for layer, next_layer in pairwise(layers):
        # A unit without a source has a constant output, which moves into the next layer's biases.
        constant_units = np.flatnonzero(~layer[:, :-1].any(axis=1))
        outputs = apply_activation(network.activation, layer[constant_units, -1])
        next_layer[:, -1] += next_layer[:, constant_units] @ outputs
        next_layer[:, constant_units] = 0.0
    is_live = np.ones(network.sizes[-1], bool)
    for index in reversed(range(len(layers))):
        layer = layers[index][is_live]
        is_live = layer[:, :-1].any(axis=0)
        if index == 0:
            is_live |= shortcuts.any(axis=0)
        layers[index] = layer[:, np.append(is_live, True)]
    shortcuts = shortcuts[:, is_live]
    if not len(layers[0]):  # no hidden unit is live, so the shortcuts are the only layer
        layers = [np.column_stack([shortcuts, layers[-1][:, -1]])]
    has_shortcuts = len(layers) > 1 and bool(shortcuts.any())
    sizes = (int(is_live.sum()), *map(len, layers))
    matrices = [*layers, shortcuts] if has_shortcuts else layers
    return (
        Network(sizes, network.activation, network.output, has_shortcuts),
        np.concatenate([matrix.ravel() for matrix in matrices]),
        is_live,
    )
