"""The loss of a batch of networks and its gradient, by back-propagation on NumPy and BLAS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nnexp.activations import compute_network_outputs
from nnexp.data.problem import Problem, Rows
from nnexp.network import Array, Network
from nnexp.trainers.measures import (
    Measures,
    add_error,
    build_measures,
    get_output_range,
    measure_validation_loss,
    sum_per_run,
)
from nnexp.trainers.spec import TrainingSpec


class Evaluation(NamedTuple):
    error: Array  # (run_count,), in the error measure
    gradient: Array  # (run_count, weight_count)
    value: Array  # (run_count,), of the objective; only computed with `value=True`


@dataclass(frozen=True, eq=False)
class Objective:
    network: Network
    cross_entropy: bool
    mean: bool
    weight_decay: float
    measures: Measures
    activate: Callable[[Array, bool], Array]  # `activate_array` with the hidden activation's address

    def compute_error(self, weights: Array, rows: Rows) -> Array:
        residual = self._predict(weights, rows) - rows.targets
        return self.measures.error_factor * add_error(self.measures, residual, np.zeros(len(weights)))

    def compute_validation_loss(self, weights: Array, rows: Rows) -> Array:
        return measure_validation_loss(self._predict(weights, rows), rows.targets, self.measures.output_range)

    def evaluate(self, weights: Array, inputs: Array, targets: Array, *, value: bool = False) -> Evaluation:
        """Evaluate `weights` (run_count, weight_count). `inputs` and `targets` may have an axis of runs."""
        network, row_count = self.network, inputs.shape[-1]
        error, loss, gradient = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros_like(weights)
        layers, layer_gradients = network.layers(weights), network.layers(gradient)
        derivatives: list[Array] = []  # of the hidden layers that the backward pass has yet to visit

        def activate(net: Array) -> Array:
            outputs, derivative = self.activate(net, True)
            derivatives.append(derivative)
            return outputs

        for block in network.iterate_blocks(row_count):
            values, net = network.forward(weights, inputs[..., block], activate)
            if value:
                loss += self._compute_loss(net, targets[..., block])
            outputs = compute_network_outputs(network.output, net)
            delta = outputs - targets[..., block]
            error = add_error(self.measures, delta, error)
            if network.output == "logistic" and not self.cross_entropy:
                delta *= outputs * (1.0 - outputs)
            for index in reversed(range(len(layers))):
                layer_gradients[index] += delta @ values[index].mT
                if index:
                    transposed = layers[index][..., :-1].mT
                    # BLAS is slow at rank one.
                    delta = transposed * delta if transposed.shape[-1] == 1 else transposed @ delta
                    delta *= derivatives.pop()[:, :-1]
        if self.mean:
            gradient /= row_count
            loss /= row_count
        if self.weight_decay:
            gradient += self.weight_decay * weights
            loss += 0.5 * self.weight_decay * sum_per_run(weights * weights)
        return Evaluation(self.measures.error_factor * error, gradient, loss)

    def _predict(self, weights: Array, rows: Rows) -> Array:
        return self.network.predict(weights, rows.inputs, lambda net: self.activate(net, False)[0])

    def _compute_loss(self, net: Array, targets: Array) -> Array:
        if not self.cross_entropy:
            return 0.5 * sum_per_run((compute_network_outputs(self.network.output, net) - targets) ** 2)
        if self.network.output == "logistic":
            return sum_per_run(np.maximum(net, 0) + np.log1p(np.exp(-np.abs(net))) - targets * net)
        net = net - net.max(axis=1, keepdims=True)
        return sum_per_run(np.log(np.exp(net).sum(axis=1))) - sum_per_run(targets * net)


def build_objective(spec: TrainingSpec, problem: Problem) -> Objective:
    from nnexp.trainers.kernels.activation_compiler import activate_array, compile_activation  # imports Numba

    measures = build_measures(spec.error_measure, problem)
    activate = partial(activate_array, compile_activation(spec.network))
    return Objective(spec.network, spec.cross_entropy, spec.mean, spec.weight_decay, measures, activate)


def compute_validation_loss(network: Network, weights: Array, rows: Rows, regression: bool) -> Array:
    """Return the validation loss (run_count,) of the networks that any method has fitted."""
    outputs = network.predict(weights, rows.inputs)
    return measure_validation_loss(outputs, rows.targets, get_output_range(regression))
