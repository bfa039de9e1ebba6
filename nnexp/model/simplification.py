"""Removes the units that pruning has disconnected, without changing the network's outputs."""

from dataclasses import replace

import numpy as np

from nnexp.dead_units import clear_dead_units
from nnexp.network import Array, Network


def remove_dead_units(network: Network, weights: Array) -> tuple[Network, Array, Array]:
    """Return the equivalent network of live units, its weights, and a mask of the inputs that it keeps.

    A live unit lies on a path from an input to an output. `weights` has shape (network.size,).
    """
    weights = weights.copy()
    clear_dead_units(network, weights, weights != 0)
    layers, shortcuts = network.layers(weights), np.zeros((network.sizes[-1], network.sizes[0]))
    if network.shortcuts:
        shortcuts = network.get_shortcut_weights(weights)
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
        replace(network, sizes=sizes, shortcuts=has_shortcuts),
        np.concatenate([matrix.ravel() for matrix in matrices]),
        is_live,
    )
