"""Back-propagation with momentum in JAX. As a script: an XOR sweep with early stopping, saved to a file."""

import sys
from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

RATES, MOMENTA = np.arange(1, 11) / 5, np.arange(10) / 10


def split_layers(weights: np.ndarray, sizes: tuple[int, ...]) -> list[tuple[Any, Any]]:
    """Matrices and biases, from flat vectors (run_count, weight_count) with a row per unit, bias last."""
    layers = []
    for fan_in, units in pairwise(sizes):
        layer, weights = np.split(weights, [units * (fan_in + 1)], axis=1)
        layer = layer.reshape(-1, units, fan_in + 1)
        layers.append((jnp.array(layer[..., :-1]), jnp.array(layer[..., -1:])))
    return layers


def predict_outputs(layers: Any, inputs: Any, activation: Callable[[Any], Any] = jax.nn.sigmoid) -> Any:
    for matrix, bias in layers[:-1]:
        inputs = activation(matrix @ inputs + bias)
    matrix, bias = layers[-1]
    return jax.nn.sigmoid(matrix @ inputs + bias)


def compute_error(
    layers: Any, inputs: Any, targets: Any, activation: Callable[[Any], Any] = jax.nn.sigmoid
) -> Any:
    return 0.5 * jnp.sum((predict_outputs(layers, inputs, activation) - targets) ** 2)


def apply_momentum(layers: Any, steps: Any, gradient: Any, rate: float, momentum: float) -> tuple[Any, Any]:
    steps = jax.tree.map(lambda step, g: momentum * step - rate * g, steps, gradient)
    return jax.tree.map(jnp.add, layers, steps), steps


def build_trainer(
    inputs: Any, targets: Any, rate: float, momentum: float, epochs: int
) -> Callable[[Any], Any]:
    """From the layers of many runs to their last errors."""

    def train(layers: Any) -> Any:
        def run_epoch(_: int, state: Any) -> Any:
            return apply_momentum(*state, jax.grad(compute_error)(state[0], inputs, targets), rate, momentum)

        state = jax.lax.fori_loop(0, epochs, run_epoch, (layers, jax.tree.map(jnp.zeros_like, layers)))
        return compute_error(state[0], inputs, targets)

    return jax.jit(jax.vmap(train))


def count_epochs_to_target(layers: Any, rate: float, momentum: float) -> Any:
    inputs, targets = jnp.array([[0.0, 0, 1, 1], [0, 1, 0, 1]]), jnp.array([[0.0, 1, 1, 0]])

    def run_epoch(state: Any) -> Any:
        count, layers, steps, _, gradient = state
        layers, steps = apply_momentum(layers, steps, gradient, rate, momentum)
        return count + 1, layers, steps, *jax.value_and_grad(compute_error)(layers, inputs, targets)

    first = (
        0,
        layers,
        jax.tree.map(jnp.zeros_like, layers),
        *jax.value_and_grad(compute_error)(layers, inputs, targets),
    )
    return jax.lax.while_loop(lambda state: (state[0] < 5000) & (state[3] >= 0.1), run_epoch, first)[0]


if __name__ == "__main__":
    seeds, output = int(sys.argv[1]), sys.argv[2]
    starts = split_layers((2 * np.random.default_rng(0).random((seeds, 9)) - 1) * 0.3, (2, 2, 1))
    sweep = jax.jit(jax.vmap(count_epochs_to_target, (0, None, None)))
    # A call for each cell keeps its runs in cache, and lets it end with its own slowest run.
    np.save(output, [sweep(starts, rate, momentum) for rate, momentum in product(RATES, MOMENTA)])
