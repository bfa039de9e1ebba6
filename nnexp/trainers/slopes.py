"""Learned slopes on NumPy arrays. The parameters are the raw weights, and then a slope for each unit."""

from functools import cache

import numpy as np

from nnexp.network import Array, Network
from nnexp.trainers.spec import TrainingSpec


@cache
def get_slope_indices(network: Network) -> Array:
    """Return, for each weight, the index of its unit's slope among the parameters."""
    return network.connections[1] - network.sizes[0] + network.size


def get_weights(spec: TrainingSpec, parameters: Array) -> Array:
    """Return the weights of the plain network that `parameters` (..., parameter_count) stand for."""
    if not spec.has_slopes:
        return parameters
    return parameters[..., : spec.network.size] * parameters.take(get_slope_indices(spec.network), axis=-1)


def split_gradient(network: Network, parameters: Array, gradient: Array) -> tuple[Array, Array]:
    """Return the gradients of the raw weights and of the slopes, from that of `get_weights(parameters)`."""
    slope_gradients = [
        layer.sum(axis=-1) for layer in network.layers(parameters[..., : network.size] * gradient)
    ]
    weight_gradient = parameters.take(get_slope_indices(network), axis=-1) * gradient
    return weight_gradient, np.concatenate(slope_gradients, axis=-1)


def compute_mean_slopes(network: Network, parameters: Array) -> Array:
    """Return each layer's mean slope (..., layer_count), from an array that ends with the slopes."""
    unit_counts = network.sizes[1:]
    layers = np.split(parameters[..., -sum(unit_counts) :], np.cumsum(unit_counts)[:-1], axis=-1)
    return np.stack([layer.mean(axis=-1) for layer in layers], axis=-1)
