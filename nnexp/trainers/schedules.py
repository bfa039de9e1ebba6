"""The factor on an update rule's step in each epoch. The lane kernel compiles `compute_step_scale`."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

type Values = Any  # an array or a SIMD vector

ScheduleName = Literal["constant", "linear", "cosine"]

TABLE_EPOCH_COUNT = 256  # NumPy takes about as long for this many epochs as for one


class Schedule(NamedTuple):
    """The arguments of `compute_step_scale` after `epoch`."""

    warmup_epochs: float
    warmup_rate: float  # 1 / warmup_epochs
    decay_rate: float  # 1 / the number of epochs after the warm-up, or 0 without a decay
    is_cosine: float


CONSTANT_SCHEDULE = Schedule(0.0, 1.0, 0.0, 0.0)


def build_schedule(name: ScheduleName, warmup_epochs: int, max_epochs: int) -> Schedule:
    decay_rate = 0.0 if name == "constant" else 1 / max(max_epochs - warmup_epochs, 1)
    return Schedule(float(warmup_epochs), 1 / max(warmup_epochs, 1), decay_rate, float(name == "cosine"))


def compute_step_scale(
    epoch: Values, warmup_epochs: Values, warmup_rate: Values, decay_rate: Values, is_cosine: Values
) -> Values:
    """Return the factor after `epoch` epochs: rising to 1 in the warm-up, decaying to 0 at `max_epochs`."""
    progress = (epoch - warmup_epochs) * decay_rate
    decay = np.where(is_cosine, 0.5 + 0.5 * np.cos(np.pi * progress), 1.0 - progress)
    return np.where(epoch < warmup_epochs, (epoch + 1.0) * warmup_rate, decay)


def get_step_scale(schedule: Schedule, epoch: int) -> float:
    return _tabulate_step_scales(schedule, epoch // TABLE_EPOCH_COUNT)[epoch % TABLE_EPOCH_COUNT]


@lru_cache(maxsize=1024)
def _tabulate_step_scales(schedule: Schedule, table_index: int) -> list[float]:
    epochs = np.arange(TABLE_EPOCH_COUNT) + table_index * TABLE_EPOCH_COUNT
    return compute_step_scale(epochs, *schedule).tolist()
