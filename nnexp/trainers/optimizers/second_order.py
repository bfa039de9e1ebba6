"""The settings and defaults that `lbfgs` and `lm` share."""

from contextvars import Context
from typing import Any

import numpy as np
from pydantic import Field

from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.trainers.iterative import Iterative


class SecondOrderMethod(Iterative):
    """Every evaluation of the objective counts as an epoch, whether or not its point is accepted."""

    tolerance: float = Field(
        1e-7, ge=0, lt=1, description="stop when 10 steps lower the objective by less than this fraction"
    )

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        defaults = super().get_data_defaults(shape)
        if shape.generated:
            return defaults
        # On the mean loss, 1 / row_count is a standard normal prior on the weights.
        return defaults | {"validation_fraction": 0.0, "weight_decay": float(f"{1 / shape.row_count:.0e}")}

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        # A run with a target must cross plateaus, on which any tolerance would stop it.
        has_target = bool(settings.get("target_error"))
        return super().get_derived_defaults(settings, shape) | ({"tolerance": 0.0} if has_target else {})

    def load_kernels(self, shape: DatasetInfo) -> None:
        """Evaluate one run on one row, which calls only the kernels that this network needs."""
        rows = Rows(np.ones((shape.input_count + 1, 1)), np.zeros((shape.output_count, 1)))
        method = self.model_copy(update={"max_epochs": 0, "trace_row": 0})
        progress_context = Context()  # has no listener, so that this run is not reported as progress
        progress_context.run(method.fit_seeds, Problem(shape, rows, None), range(1))
