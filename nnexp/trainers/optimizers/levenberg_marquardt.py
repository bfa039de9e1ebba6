"""Levenberg-Marquardt."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from nnexp.data.problem import DatasetInfo, Problem
from nnexp.limits import MAX_FISHER_WEIGHT_COUNT
from nnexp.trainers.method import CostEstimate, Fits
from nnexp.trainers.optimizers.second_order import SecondOrderMethod
from nnexp.trainers.search_space import SearchSpace

MIN_DAMPING = 1e-12


class LevenbergMarquardt(SecondOrderMethod):
    """Levenberg-Marquardt: damped Gauss-Newton steps, for up to 2,000 weights.

        (G + (λ + μ) I) Δw = −g

    G is the Gauss-Newton matrix of the loss summed over the rows (for cross-entropy, the Fisher matrix), λ
    the weight decay on that scale, and g the gradient. A step that does not lower the objective is rejected.
    μ is divided by 3 after a step that achieves over 3/4 of its predicted decrease, and multiplied by 4
    after one that achieves at most 1/4.

    Marquardt (1963); Hagan and Menhaj (1994).
    """

    name = "lm"
    search_space: ClassVar[SearchSpace] = {"initial_damping": {"log_uniform": [1e-4, 1e5]}}

    initial_damping: float = Field(1.0, gt=0, le=1e6, description="μ of the first step")

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if (weight_count := self.network(shape).size) > MAX_FISHER_WEIGHT_COUNT:
            yield (
                "hidden",
                f"{weight_count:,} weights exceed the limit of {MAX_FISHER_WEIGHT_COUNT:,}. "
                "Use fewer units, or the method lbfgs.",
            )

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        weight_count = self.network(shape).size
        seconds_per_epoch = 3e-6 + weight_count**2 * (3e-11 * shape.row_count + 2e-11 * weight_count + 1e-9)
        return CostEstimate(1e-4 + (self.max_epochs + 1) * seconds_per_epoch)

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        from nnexp.trainers.kernels import gauss_newton, solvers
        from nnexp.trainers.kernels.solver_state import Tolerances
        from nnexp.trainers.optimizers.second_order_driver import train_runs
        from nnexp.trainers.sparse_objective import allocate_fisher_workspace

        network = self.network(problem.shape)
        rule = gauss_newton.DampingRule(
            self.initial_damping, MIN_DAMPING, MIN_DAMPING, max_factor_use_count=1
        )
        work = allocate_fisher_workspace(network, network.size)
        state = gauss_newton.allocate_state(
            network.size, rule, Tolerances(relative=self.tolerance), work, None
        )
        return train_runs(self, problem, seeds, solvers.train_gauss_newton, state)
