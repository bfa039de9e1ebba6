"""When an iterative run ends, and what is recorded of it. `kernels.monitoring` compiles these rules."""

from typing import Any, NamedTuple

import numpy as np

from nnexp.network import Array
from nnexp.status import CONVERGED, DIVERGED, MAX_EPOCHS, RUNNING

DIVERGENCE_THRESHOLD = 1e30  # an error this large counts as diverged

CURVE_POINT_COUNT = 64  # evenly spaced, and as many again spaced evenly on a logarithmic axis
CURVE_LOSS_COUNT = 2  # a curve point starts with the error and the validation loss

# A run is on the initial plateau until its validation loss is below this fraction of the loss of predicting
# the training mean. There, early stopping waits this many times longer.
PLATEAU_LOSS_FRACTION, PLATEAU_PATIENCE_FACTOR = 0.9, 10

RUN_DTYPE = np.dtype(
    [
        ("target_error", "f8"),
        ("max_epochs", "i8"),
        ("patience", "i8"),
        ("status", "i8"),
        ("epochs", "i8"),
        ("error", "f8"),  # of the result
        ("best_loss", "f8"),
        ("best_epoch", "i8"),
        ("cell_index", "i8"),  # in `Records.curve_epochs`
        ("curve_index", "i8"),  # in `Records.curves`, or -1
        ("point_index", "i8"),  # of the next curve point
    ]
)


class Records(NamedTuple):
    """The stopping rules, results and curves of a batch of runs."""

    runs: Array  # (run_count,) of RUN_DTYPE
    parameters: Array  # (run_count, parameter_count): the initial values, and later the results
    is_prunable: Array  # of the same shape, or without columns for a method that sets no weight to 0
    curve_epochs: Array  # (cell_count, point_count), padded with an epoch that no run reaches
    curves: Array  # (curve_count, point_count, CURVE_LOSS_COUNT + trailing parameters)
    has_validation: bool
    plateau_loss: float


def get_status(error: Any, epoch: Any, target_error: Any, max_epochs: Any) -> Any:
    """Return the status of one run that has `error` after `epoch` epochs, without early stopping."""
    if not error < DIVERGENCE_THRESHOLD:
        return DIVERGED
    if error < target_error:
        return CONVERGED
    return MAX_EPOCHS if epoch >= max_epochs else RUNNING


def should_stop_early(epochs_since_best: int, patience: int, best_loss: float, plateau_loss: float) -> bool:
    """Whether a run ends whose least validation loss, `best_loss`, is `epochs_since_best` epochs old."""
    return epochs_since_best >= patience * (1 if best_loss < plateau_loss else PLATEAU_PATIENCE_FACTOR)


def get_curve_epochs(max_epochs: int) -> Array:
    """Return the epochs at which curves are recorded, from 0 to `max_epochs`."""
    spaced = (
        np.linspace(0, max_epochs, CURVE_POINT_COUNT),
        np.geomspace(1, max(max_epochs, 1), CURVE_POINT_COUNT),
    )
    return np.array(sorted({min(round(epoch), max_epochs) for epoch in np.concatenate(spaced).tolist()}))
