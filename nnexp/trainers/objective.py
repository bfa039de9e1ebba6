"""The loss of a batch of networks and its gradient, by back-propagation on NumPy and BLAS."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnexp.activations import compute_network_outputs
from nnexp.data.problem import Problem, Rows
from nnexp.network import Array, Network
from nnexp.trainers import stopping
from nnexp.trainers.spec import TrainingSpec
from nnexp.trainers.stopping import ErrorMeasure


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
    error_measure: ErrorMeasure
    target_scales: Array  # (output_count,); residuals times these are in the target's units

    def compute_error(self, weights: Array, rows: Rows) -> Array:
        reduction_kind, factor = stopping.get_error_reduction(self.error_measure, rows.targets.size)
        residual = self.network.predict(weights, rows.inputs) - rows.targets
        return factor * self._reduce_residuals(reduction_kind, residual, np.zeros(len(weights)))

    def evaluate(self, weights: Array, inputs: Array, targets: Array, *, value: bool = False) -> Evaluation:
        """Evaluate `weights` (run_count, weight_count). `inputs` and `targets` may have an axis of runs."""
        network, row_count = self.network, inputs.shape[-1]
        reduction_kind, factor = stopping.get_error_reduction(
            self.error_measure, row_count * network.sizes[-1]
        )
        error, loss, gradient = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros_like(weights)
        layers, layer_gradients = network.layers(weights), network.layers(gradient)
        derivatives: list[Array] = []  # of the hidden layers that the backward pass has yet to visit

        def activate(net: Array) -> None:
            derivatives.append(network.get_activation().compute_derivative(net))
            net[:] = network.get_activation().compute_output(net)

        for block in network.iterate_blocks(row_count):
            values, net = network.forward(weights, inputs[..., block], activate)
            if value:
                loss += self._compute_loss(net, targets[..., block])
            outputs = compute_network_outputs(network.output, net)
            delta = outputs - targets[..., block]
            error = self._reduce_residuals(reduction_kind, delta, error)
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
            loss += 0.5 * self.weight_decay * _sum_per_run(weights * weights)
        return Evaluation(factor * error, gradient, loss)

    def _reduce_residuals(self, reduction_kind: int, residual: Array, total: Array) -> Array:
        residual = residual * self.target_scales[:, None]
        if reduction_kind == stopping.LARGEST:
            return np.maximum(total, np.abs(residual).max(axis=(1, 2)))
        return total + _sum_per_run(residual**2 if reduction_kind == stopping.SQUARES else np.abs(residual))

    def _compute_loss(self, net: Array, targets: Array) -> Array:
        if not self.cross_entropy:
            return 0.5 * _sum_per_run(
                (compute_network_outputs(self.network.output, net.copy()) - targets) ** 2
            )
        if self.network.output == "logistic":
            return _sum_per_run(np.maximum(net, 0) + np.log1p(np.exp(-np.abs(net))) - targets * net)
        net = net - net.max(axis=1, keepdims=True)
        return _sum_per_run(np.log(np.exp(net).sum(axis=1))) - _sum_per_run(targets * net)


def build_objective(spec: TrainingSpec, problem: Problem) -> Objective:
    network, scales = spec.network, get_target_scales(problem)
    return Objective(network, spec.cross_entropy, spec.mean, spec.weight_decay, spec.error_measure, scales)


def get_target_scales(problem: Problem) -> Array:
    if problem.target_scales is None:
        return np.ones(len(problem.train.targets))
    return np.array(problem.target_scales, float)


def compute_validation_loss(network: Network, weights: Array, rows: Rows, regression: bool) -> Array:
    """Return each run's mean squared error (for classes, the Brier score), whatever loss it minimises."""
    outputs = network.predict(weights, rows.inputs)
    residual = (outputs if regression else outputs.clip(0, 1)) - rows.targets
    return _sum_per_run(residual * residual) / rows.targets.size


def _sum_per_run(values: Array) -> Array:
    # One contiguous row for each run: NumPy then adds in the same order however many runs there are.
    return values.reshape(len(values), -1).sum(axis=1)
