"""Limited-memory BFGS."""

from itertools import count
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from nnexp.data.problem import DatasetInfo, Problem
from nnexp.trainers import progress
from nnexp.trainers.method import CostEstimate, Fits
from nnexp.trainers.optimizers.second_order import SecondOrderMethod
from nnexp.trainers.search_space import SearchSpace

MAX_COMPILED_WEIGHT_COUNT = 10_000  # larger networks get their gradient from BLAS


class Lbfgs(SecondOrderMethod):
    """Limited-memory BFGS with a line search for the strong Wolfe conditions.

        Δw = −t · H g,   with H from the last `history_size` changes of w and g, and t from the search

    Liu and Nocedal (1989).
    """

    name = "lbfgs"
    version = "3"
    search_space: ClassVar[SearchSpace] = {
        "history_size": [3, 5, 10, 20, 40, 80],
        "initial_step": {"log_uniform": [0.1, 100]},
    }

    history_size: int = Field(10, ge=1, le=100, description="steps from which the curvature is estimated")
    initial_step: float = Field(1.0, gt=0, description="length of the first trial step")

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        weight_count = self.network(shape).size
        seconds_per_epoch = 1e-6 + weight_count * (2e-10 * shape.row_count + 1e-9 * self.history_size)
        return CostEstimate(1e-4 + (self.max_epochs + 1) * seconds_per_epoch)

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        from nnexp.trainers.kernels import lbfgs, solvers
        from nnexp.trainers.kernels.solver_state import Tolerances
        from nnexp.trainers.optimizers.second_order_driver import train_runs

        weight_count = self.network(problem.shape).size
        identity, tolerances = np.ones(weight_count), Tolerances(relative=self.tolerance)
        state = lbfgs.allocate_state(identity, weight_count, self.history_size, tolerances, self.initial_step)
        if weight_count <= MAX_COMPILED_WEIGHT_COUNT:
            return train_runs(self, problem, seeds, solvers.train_lbfgs, state)
        return self._train_with_blas(problem, seeds, state)

    def _train_with_blas(self, problem: Problem, seeds: range, state: Any) -> Fits:
        from nnexp.trainers.kernels.solvers import submit_lbfgs_trial

        monitor, rows = self.create_monitor(problem, seeds), problem.train
        for run_index in progress.track_steps(range(len(seeds))):
            state.scalars["step_count"], state.trial_weights[:] = 0, monitor.parameters[run_index]
            for epoch in count():
                trial_error, gradient, value = monitor.objective.evaluate(
                    state.trial_weights[None], rows.inputs, rows.targets, value=True
                )
                state.trial_gradient[:] = gradient[0]
                is_accepted, has_converged = submit_lbfgs_trial(state, value[0])
                if is_accepted:
                    error = trial_error
                if not monitor.record_epoch(
                    np.array([run_index]), epoch, state.weights[None], error, has_converged
                )[0]:
                    break
        return monitor.build_fits()
