"""Update rules in JAX, with mini-batches and early stopping: `jit` around one loop over `vmap`ped epochs.

The row orders are an argument, so shuffling costs this peer nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
import peer_jax

from nnexp.data.problem import Problem
from nnexp.trainers.stopping import DIVERGENCE_THRESHOLD, PLATEAU_PATIENCE_FACTOR


def create_rprop() -> optax.GradientTransformation:
    """iRprop− with nnexp's defaults. `optax.rprop` applies each step one update late."""

    def init(layers: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, layers), jax.tree.map(lambda w: jnp.full_like(w, 0.05), layers)

    def update(gradient: Any, state: Any, _: Any = None) -> Any:
        agreement = jax.tree.map(lambda g, sign: jnp.sign(g) * sign, gradient, state[0])
        sizes = jax.tree.map(
            lambda a, size: jnp.clip(size * jnp.where(a > 0, 1.2, jnp.where(a < 0, 0.5, 1.0)), 1e-6, 50.0),
            agreement,
            state[1],
        )
        signs = jax.tree.map(lambda a, g: jnp.where(a < 0, 0.0, jnp.sign(g)), agreement, gradient)
        return jax.tree.map(lambda sign, size: -sign * size, signs, sizes), (signs, sizes)

    return optax.GradientTransformation(init, update)


OPTIMIZERS = {
    "adam": optax.adam(0.01),
    "rprop": create_rprop(),
    "bp": optax.sgd(0.1, momentum=0.5),
    "lion": optax.lion(0.003, weight_decay=0.0),
}
ACTIVATIONS = {
    "logistic": jax.nn.sigmoid,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "softsign": jax.nn.soft_sign,
    "sine": jnp.sin,
    "mish": jax.nn.mish,
}


def build_trainer(
    name: str, activation: str, problem: Problem, batch_size: int, plateau_loss: float
) -> Callable[..., Any]:
    """Return a function from (layers, orders, max_epochs, patience) to each run's (layers, error, epochs).

    `orders` has shape (epoch_count, run_count, row_count).
    """
    optimizer, validation = OPTIMIZERS[name], problem.validation
    inputs, targets = jnp.array(problem.train.inputs[:-1]), jnp.array(problem.train.targets)
    input_rows, target_rows = inputs.T, targets.T
    predict_outputs = partial(peer_jax.predict_outputs, activation=ACTIVATIONS[activation])
    compute_error = partial(peer_jax.compute_error, activation=ACTIVATIONS[activation])

    def apply_gradient(layers: Any, state: Any, gradient: Any) -> Any:
        changes, state = optimizer.update(gradient, state, layers)
        return optax.apply_updates(layers, changes), state

    def train_batch(carry: Any, batch: Any) -> Any:
        gradient = jax.grad(compute_error)(carry[0], input_rows[batch].T, target_rows[batch].T)
        return apply_gradient(*carry, gradient), None

    def train_epoch(layers: Any, state: Any, order: Any) -> Any:
        """Return the error before the epoch, and the layers and state after it."""
        if not batch_size:
            error, gradient = jax.value_and_grad(compute_error)(layers, inputs, targets)
            return error, apply_gradient(layers, state, gradient)
        stop = len(order) - len(order) % batch_size
        carry, _ = jax.lax.scan(train_batch, (layers, state), order[:stop].reshape(-1, batch_size))
        if stop < len(order):
            carry, _ = train_batch(carry, order[stop:])
        return compute_error(layers, inputs, targets), carry

    def compute_validation_loss(layers: Any) -> Any:
        assert validation is not None
        return jnp.mean((predict_outputs(layers, validation.inputs[:-1]) - validation.targets) ** 2)

    def train_fixed_epochs(layers: Any, orders: Any, max_epochs: Any, _: Any) -> Any:
        def run_epoch(epoch: Any, carry: Any) -> Any:
            error, (layers, state) = jax.vmap(train_epoch)(carry[0], carry[1], orders[epoch])
            return layers, state, jnp.where(error < DIVERGENCE_THRESHOLD, carry[2] + 1, carry[2])

        start = layers, jax.vmap(optimizer.init)(layers), jnp.zeros(len(layers[0][0]), int)
        layers, _, epochs = jax.lax.fori_loop(0, max_epochs, run_epoch, start)
        return layers, jax.vmap(compute_error, (0, None, None))(layers, inputs, targets), epochs

    def train_with_early_stopping(layers: Any, orders: Any, max_epochs: Any, patience: Any) -> Any:
        def run_epoch(carry: Any) -> Any:
            epoch, is_active, epochs, layers, state, best = carry
            loss = jax.vmap(compute_validation_loss)(layers)
            error, (next_layers, state) = jax.vmap(train_epoch)(layers, state, orders[epoch])
            is_best = is_active & (loss < best[0])
            best = jax.tree.map(
                jax.vmap(jnp.where), jax.tree.map(lambda _: is_best, best),
                (loss, jnp.full_like(epochs, epoch), error, layers), best,
            )  # fmt: skip
            timeout = patience * jnp.where(best[0] < plateau_loss, 1, PLATEAU_PATIENCE_FACTOR)
            epochs = jnp.where(is_active, epoch, epochs)
            is_active &= (epoch - best[1] < timeout) & (epoch < max_epochs) & (error < DIVERGENCE_THRESHOLD)
            return epoch + 1, is_active, epochs, next_layers, state, best

        zeros = jnp.zeros(len(layers[0][0]), int)
        best = zeros + jnp.inf, zeros, zeros + 0.0, layers
        start = 0, zeros == 0, zeros, layers, jax.vmap(optimizer.init)(layers), best
        _, _, epochs, _, _, best = jax.lax.while_loop(lambda carry: carry[1].any(), run_epoch, start)
        return best[3], best[2], epochs

    return jax.jit(train_fixed_epochs if validation is None else train_with_early_stopping)
