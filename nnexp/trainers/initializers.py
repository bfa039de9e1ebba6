"""Initial weights. Every initialiser transforms the same uniform numbers, which depend only on the seed."""

from typing import Literal

import numpy as np

from nnexp.network import Array, Network

type Initializer = Literal["uniform", "glorot", "nguyen_widrow"]


def initialize_weights(network: Network, initializer: Initializer, init_range: float, seeds: range) -> Array:
    """Return weights (len(seeds), network.size). Seed s takes the s-th segment of one random stream."""
    stream = np.random.Generator(np.random.PCG64(0).advance(seeds.start * network.size))
    weights = 2 * stream.random((len(seeds), network.size)) - 1
    if initializer == "uniform":
        return weights * init_range
    layers = network.layers(weights)
    for layer in layers:
        unit_count, fan_in = layer.shape[1], layer.shape[2] - 1
        if initializer == "glorot":  # Glorot and Bengio (2010)
            layer *= np.sqrt(6 / (fan_in + unit_count))
            layer[..., -1] = 0.0
        elif layer is layers[-1]:
            layer *= init_range
        else:  # Nguyen and Widrow (1990), for tanh; logistic(2x) has the same shape as tanh(x)
            layer[..., :-1] /= np.linalg.norm(layer[..., :-1], axis=-1, keepdims=True)
            layer *= 0.7 * unit_count ** (1 / fan_in) * (2 if network.activation == "logistic" else 1)
    return weights
