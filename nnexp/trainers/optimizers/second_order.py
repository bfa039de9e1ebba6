"""The settings and defaults that `lbfgs` and `lm` share."""

from contextvars import Context
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.monitor import Monitor

NOISE_FACTOR = 2.0  # chosen by cross-validation inside the training rows of smooth, noisy and real tables
MAX_SAMPLE_COUNT = 500


class SecondOrderMethod(Iterative):
    """Every evaluation of the objective counts as an epoch, whether or not its point is accepted."""

    weight_decay: Literal["auto"] | Annotated[float, Field(ge=0)] = Field(  # type: ignore[assignment]
        0.0, description="adds ½ · decay · ‖w‖² to the loss; auto scales it with the targets' noise"
    )
    tolerance: float = Field(
        1e-7, ge=0, lt=1, description="stop when 10 steps lower the objective by less than this fraction"
    )

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        defaults = super().get_data_defaults(shape)
        return (
            defaults if shape.generated else defaults | {"validation_fraction": 0.0, "weight_decay": "auto"}
        )

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        # A run with a target must cross plateaus, on which any tolerance would stop it.
        has_target = bool(settings.get("target_error"))
        return super().get_derived_defaults(settings, shape) | ({"tolerance": 0.0} if has_target else {})

    def create_monitor(self, problem: Problem, seeds: range) -> Monitor:
        if not isinstance(self.weight_decay, str):
            return super().create_monitor(problem, seeds)
        # On the summed loss, a standard normal prior on the weights is a decay of 1 for cross-entropy, and of
        # the noise variance for squared error.
        decay = NOISE_FACTOR * estimate_noise_variance(problem.train) if problem.shape.regression else 1.0
        decay /= len(problem.train) if self.reduction == "mean" else 1
        return self.model_copy(update={"weight_decay": decay}).create_monitor(problem, seeds)

    def load_kernels(self, shape: DatasetInfo) -> None:
        """Evaluate one run on one row, which calls only the kernels that this network needs."""
        rows = Rows(np.ones((shape.input_count + 1, 1)), np.zeros((shape.output_count, 1)))
        method = self.model_copy(update={"max_epochs": 0, "trace_row": 0})
        progress_context = Context()  # has no listener, so that this run is not reported as progress
        progress_context.run(method.fit_seeds, Problem(shape, rows, None), range(1))


def estimate_noise_variance(rows: Rows) -> float:
    """Return half the mean squared difference of the targets of nearest neighbours.

    It also counts the signal between neighbours, so on sparse inputs it tends to the targets' variance of 1.
    """
    sample = np.linspace(0, len(rows) - 1, min(len(rows), MAX_SAMPLE_COUNT)).astype(int)
    table = np.hstack([rows.inputs[:, sample].T, rows.targets[:, sample].T])
    table = np.array(list({row.tobytes(): row for row in table}.values()))  # a copy of a row shows no noise
    inputs, targets = np.hsplit(table, [len(rows.inputs)])
    distances = (inputs**2).sum(axis=1) - 2 * inputs @ inputs.T  # less a constant for each row
    np.fill_diagonal(distances, np.inf)
    return 0.5 * float(np.mean((targets - targets[distances.argmin(axis=1)]) ** 2))
