"""What a driver is given: frozen descriptions of cells, with no method class behind them."""

from dataclasses import dataclass
from typing import Literal

from nnexp.network import Array, Network
from nnexp.trainers.measures import ErrorMeasure
from nnexp.trainers.schedules import CONSTANT_SCHEDULE, Schedule

# What the SIMD lanes of the backward pass hold: different runs, or rows of one run. "blas" has no lanes.
type LaneLayout = Literal["runs", "rows", "blas"]

MAX_SMALL_BATCH_SIZE = 4  # up to this, the lane driver fills all lanes of a tile with runs


@dataclass(frozen=True)
class TrainingSpec:
    network: Network
    cross_entropy: bool
    mean: bool
    weight_decay: float
    error_measure: ErrorMeasure
    target_error: float
    max_epochs: int
    patience: int
    trace_row: int
    batch_size: int = 0  # 0 is all rows; any other value is below the row count
    schedule: Schedule = CONSTANT_SCHEDULE
    slope_learning_rate: float | None = None  # None unless the parameters end with a slope for each unit

    @property
    def has_slopes(self) -> bool:
        return self.slope_learning_rate is not None

    def get_sharing_key(self) -> tuple[object, ...]:
        """Return what must be equal in cells whose runs are trained together."""
        loss = self.cross_entropy, self.mean, self.error_measure
        return self.network, loss, self.batch_size, self.has_slopes, bool(self.trace_row)


@dataclass(frozen=True)
class CellRuns:
    """Consecutive seeds of one cell."""

    spec: TrainingSpec
    seeds: range
    initial_parameters: Array  # (len(seeds), parameter_count)
