"""L-BFGS and Levenberg-Marquardt in SciPy, Optax and Optimistix, on a logistic network with one hidden layer.

Each builder returns a function from initial weights (run_count, weight_count) to the runs' last errors. A
run ends at the target error, at the evaluation limit, or when its optimiser can make no progress.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import equinox
import jax
import jax.numpy as jnp
import lineax
import numpy as np
import optax
import optimistix
from scipy import optimize, special

jax.config.update("jax_enable_x64", True)

type Trainer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Task:
    inputs: np.ndarray  # (input_count + 1, row_count), ones last
    targets: np.ndarray  # (output_count, row_count)
    hidden_count: int
    target_error: float  # of ½ Σ r²
    max_evaluation_count: int

    def run_forward_pass(self, weights: Any, logistic: Any = special.expit) -> tuple[Any, Any, Any]:
        """Return the hidden units' outputs, the outputs, and the output layer's weights without biases."""
        split = self.hidden_count * len(self.inputs)
        top = weights[split:].reshape(len(self.targets), -1)
        hidden = logistic(weights[:split].reshape(self.hidden_count, -1) @ self.inputs)
        return hidden, logistic(top[:, :-1] @ hidden + top[:, -1:]), top[:, :-1]

    def compute_jax_residuals(self, weights: Any) -> Any:
        return (self.run_forward_pass(weights, jax.nn.sigmoid)[1] - self.targets).ravel()


class _TargetReached(Exception):
    pass


def _build_scipy_loop(task: Task, minimize_run: Callable[[np.ndarray, Any], object]) -> Trainer:
    def train_run(initial_weights: np.ndarray) -> float:
        least_error = np.inf

        def record_error(error: float) -> None:
            nonlocal least_error
            least_error = min(least_error, error)
            if error < task.target_error:
                raise _TargetReached

        with suppress(_TargetReached):
            minimize_run(initial_weights, record_error)
        return least_error

    return lambda initial_weights: np.array([train_run(weights) for weights in initial_weights])


def build_scipy_lbfgs(task: Task) -> Trainer:
    def evaluate(weights: np.ndarray, record_error: Any) -> tuple[float, np.ndarray]:
        hidden, outputs, top = task.run_forward_pass(weights)
        residuals = outputs - task.targets
        record_error(error := 0.5 * np.vdot(residuals, residuals))
        delta = residuals * outputs * (1 - outputs)
        bottom_gradient = (top.T @ delta * hidden * (1 - hidden)) @ task.inputs.T
        top_gradient = np.concatenate([delta @ hidden.T, delta.sum(axis=1, keepdims=True)], axis=1)
        return error, np.concatenate([bottom_gradient.ravel(), top_gradient.ravel()])

    # The default tolerances would end most parity runs on the initial plateau.
    options = {
        "ftol": 0,
        "gtol": 0,
        "maxfun": task.max_evaluation_count,
        "maxiter": task.max_evaluation_count,
    }
    return _build_scipy_loop(
        task,
        lambda weights, record_error: optimize.minimize(
            evaluate, weights, (record_error,), "L-BFGS-B", jac=True, options=options
        ),
    )


def build_scipy_lm(task: Task) -> Trainer:
    """MINPACK with an analytic Jacobian. It needs as many residuals as weights, so zeros are appended."""
    (output_count, row_count), residual_count = task.targets.shape, task.targets.size
    split = task.hidden_count * len(task.inputs)
    weight_count = split + output_count * (task.hidden_count + 1)
    residuals = np.zeros(max(residual_count, weight_count))
    jacobian = np.zeros((weight_count, len(residuals)))
    hidden_with_bias, diagonal = np.ones((task.hidden_count + 1, row_count)), np.arange(output_count)
    top_block = np.zeros((output_count, task.hidden_count + 1, output_count, row_count))

    def compute_residuals(weights: np.ndarray, record_error: Any) -> np.ndarray:
        residuals[:residual_count] = (task.run_forward_pass(weights)[1] - task.targets).ravel()
        record_error(0.5 * residuals @ residuals)
        return residuals.copy()

    def compute_jacobian(weights: np.ndarray, record_error: Any) -> np.ndarray:
        hidden, outputs, top = task.run_forward_pass(weights)
        slopes, hidden_with_bias[:-1] = outputs * (1 - outputs), hidden
        deltas = top.T[:, :, None] * slopes * (hidden * (1 - hidden))[:, None]
        jacobian[:split, :residual_count] = (deltas[:, None] * task.inputs[:, None]).reshape(split, -1)
        top_block[diagonal, :, diagonal] = slopes[:, None] * hidden_with_bias
        jacobian[split:, :residual_count] = top_block.reshape(-1, residual_count)
        return jacobian

    # Unit scaling and a small first trust region: MINPACK's defaults saturate the units at the first step.
    options = {"col_deriv": True, "full_output": True, "diag": np.ones(weight_count), "factor": 1.0}
    return _build_scipy_loop(
        task,
        lambda weights, record_error: optimize.leastsq(
            compute_residuals,
            weights,
            (record_error,),
            compute_jacobian,
            ftol=1e-15,
            xtol=1e-15,
            maxfev=task.max_evaluation_count,
            **options,
        ),
    )


def _compile_loop(train_run: Callable[[Any], Any]) -> Trainer:
    compiled = jax.jit(jax.vmap(train_run))
    return lambda initial_weights: np.asarray(compiled(initial_weights))


def build_optax_lbfgs(task: Task) -> Trainer:
    def compute_error(weights: Any) -> Any:
        return 0.5 * jnp.sum(task.compute_jax_residuals(weights) ** 2)

    solver, evaluate = optax.lbfgs(), optax.value_and_grad_from_state(compute_error)

    def take_step(carry: Any) -> Any:
        weights, state, _, _, evaluation_count = carry
        error, gradient = evaluate(weights, state=state)
        update, state = solver.update(
            gradient, state, weights, value=error, grad=gradient, value_fn=compute_error
        )
        evaluation_count += optax.tree.get(state, "num_linesearch_steps")
        return weights + update, state, error, optax.tree.get(state, "value"), evaluation_count

    def is_active(carry: Any) -> Any:
        _, _, previous_error, error, evaluation_count = carry
        has_budget = evaluation_count < task.max_evaluation_count
        return (evaluation_count == 0) | (error >= task.target_error) & (error < previous_error) & has_budget

    return _compile_loop(
        lambda weights: jax.lax.while_loop(
            is_active, take_step, (weights, solver.init(weights), jnp.inf, jnp.inf, jnp.int64(0))
        )[3]
    )


def build_optimistix_lm(task: Task) -> Trainer:
    solver = optimistix.LevenbergMarquardt(0.0, 0.0, linear_solver=lineax.Normal(lineax.Cholesky()))
    structure = jax.ShapeDtypeStruct((task.targets.size,), jnp.float64)

    def compute_residuals(weights: Any, arguments: None) -> tuple[Any, None]:
        return task.compute_jax_residuals(weights), None

    def train_run(initial_weights: Any) -> Any:
        function = equinox.filter_closure_convert(compute_residuals, initial_weights, None)
        state = solver.init(function, initial_weights, None, {}, structure, None, frozenset())
        arrays, static = equinox.partition(state, equinox.is_array)

        def take_step(carry: Any) -> Any:
            weights, arrays, _ = carry
            state = equinox.combine(arrays, static)
            weights, state, _ = solver.step(function, weights, None, {}, state, frozenset())
            return weights, equinox.filter(state, equinox.is_array), 0.5 * jnp.sum(state.f_info.residual**2)

        def is_active(carry: Any) -> Any:
            _, state, error = carry
            is_improving = state.num_steps_since_acceptance < 25
            return (
                (error >= task.target_error) & (state.num_steps <= task.max_evaluation_count) & is_improving
            )

        return jax.lax.while_loop(is_active, take_step, (initial_weights, arrays, jnp.inf))[2]

    return _compile_loop(train_run)
