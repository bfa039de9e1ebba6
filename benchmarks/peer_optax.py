"""A hyperparameter search of Adam in Optax: all trials and seeds under one `jit(vmap(while_loop))`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from nnexp.data.problem import Problem
from nnexp.trainers.optimizers.adaptive import Adam
from nnexp.trainers.stopping import PLATEAU_LOSS_FRACTION, PLATEAU_PATIENCE_FACTOR

jax.config.update("jax_enable_x64", True)


def build_adam_search(problem: Problem, methods: list[Adam], seeds: range) -> Callable[[], np.ndarray]:
    """Return a function that trains a 2-class tanh network for each method and seed, and returns its epochs.

    It applies nnexp's stopping rule and keeps the best weights, but records no curves or test scores.
    """
    protocol, train, validation = methods[0], problem.train, problem.validation
    weights = np.tile(protocol.initialize_parameters(problem.shape, seeds), (len(methods), 1))
    initial = [(w[..., :-1], w[..., -1:]) for w in protocol.network(problem.shape).layers(weights)]
    settings = np.repeat([[method.learning_rate, method.beta1] for method in methods], len(seeds), axis=0)

    def compute_logits(layers: Any, inputs: np.ndarray) -> Any:
        values = inputs[:-1]
        for matrix, bias in layers[:-1]:
            values = jnp.tanh(matrix @ values + bias)
        return layers[-1][0] @ values + layers[-1][1]

    def compute_loss(layers: Any) -> Any:
        logits = compute_logits(layers, train.inputs)
        if protocol.loss == "cross_entropy":
            return optax.sigmoid_binary_cross_entropy(logits, train.targets).mean()
        return 0.5 * jnp.sum((jax.nn.sigmoid(logits) - train.targets) ** 2)

    def train_run(layers: Any, setting: Any) -> Any:
        optimizer = optax.adam(setting[0], setting[1])

        def run_epoch(carry: Any) -> Any:
            epoch, layers, state, best, _ = carry
            loss, gradient = jax.value_and_grad(compute_loss)(layers)
            if validation is None:
                has_ended, best = loss < protocol.target_error, (loss, epoch, layers)
            else:
                outputs = jax.nn.sigmoid(compute_logits(layers, validation.inputs))
                loss = jnp.mean((outputs - validation.targets) ** 2)
                is_better = loss < best[0]
                best = jax.tree.map(lambda a, b: jnp.where(is_better, a, b), (loss, epoch, layers), best)
                plateau = PLATEAU_LOSS_FRACTION * np.mean((validation.targets - train.targets.mean()) ** 2)
                factor = jnp.where(best[0] < plateau, 1, PLATEAU_PATIENCE_FACTOR)
                has_ended = epoch - best[1] >= protocol.patience * factor
            updates, state = optimizer.update(gradient, state)
            has_ended |= epoch >= protocol.max_epochs
            return epoch + 1, optax.apply_updates(layers, updates), state, best, has_ended

        carry = 0, layers, optimizer.init(layers), (jnp.inf, 0, layers), False
        epoch, _, _, best, _ = jax.lax.while_loop(lambda carry: ~carry[-1], run_epoch, carry)
        return epoch - 1, best[2]

    search = jax.jit(jax.vmap(train_run))
    return lambda: np.asarray(jax.block_until_ready(search(initial, settings))[0])
