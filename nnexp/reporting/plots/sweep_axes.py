"""The axes of the figures of sensitivity: one for a setting, and one for the medians of the cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnexp.analysis.groups import format_short_value, is_trial
from nnexp.analysis.sweeps import Sweep, is_number, list_distinct_values
from nnexp.metrics import get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.number_formats import format_heading
from nnexp.reporting.plots.axes import Scale, build_category_scale, exceeds_ratio, fit_scale
from nnexp.store.stored_cell import StoredCell

MIN_LOG_RATIO = 10  # of the largest to the least value on a logarithmic axis


@dataclass(frozen=True)
class SettingAxis:
    setting: str
    scale: Scale
    categories: list[Any] | None  # the value at each integer position; None if positions are the values

    def get_positions(self, cells: Sequence[StoredCell]) -> Array:
        values = [cell.info.settings.get(self.setting) for cell in cells]
        return np.array(values if self.categories is None else list(map(self.categories.index, values)))


def build_category_axis(cells: Sequence[StoredCell], setting: str, max_tick_count: int = 12) -> SettingAxis:
    values = list_distinct_values(cells, setting)
    labels = [f"{value:g}" if is_number(value) else format_short_value(value) for value in values]
    return SettingAxis(setting, build_category_scale(labels, format_heading(setting), max_tick_count), values)


def build_setting_axis(cells: Sequence[StoredCell], setting: str) -> SettingAxis:
    """Return a linear or a logarithmic axis, whichever is more even, or an axis of categories."""
    values = list_distinct_values(cells, setting)
    if not all(map(is_number, values)):
        return build_category_axis(cells, setting)
    if values[0] == 0 and not is_trial(cells[0]) and _is_log_spaced(values[1:]):  # such as a weight decay
        return build_category_axis(cells, setting, max_tick_count=8)
    is_integer = all(isinstance(value, int) for value in values)
    return SettingAxis(
        setting, fit_scale(values, format_heading(setting), _is_log_spaced(values), 0.07, is_integer), None
    )


def _is_log_spaced(values: Sequence[float]) -> bool:
    """Return whether the median of the ascending `values` is more central on a logarithmic axis."""
    if not exceeds_ratio(values, MIN_LOG_RATIO):
        return False
    low, median, high = values[0], np.median(values), values[-1]
    return abs(np.log(median / low) / np.log(high / low) - 0.5) < abs((median - low) / (high - low) - 0.5)


def fit_metric_scale(sweeps: Sequence[Sweep], column: str, padding: float) -> Scale:
    """Return a scale for the medians of `column`. It ends at 100 times the median loss, near divergence."""
    values = np.concatenate([sweep.compute_medians(column) for sweep in sweeps])
    values, label = values[np.isfinite(values)], f"Median {get_description(column)}"
    if not len(values):
        return Scale(label, 0, 1, False, (), ())
    is_loss = not get_metric(column).higher_is_better
    if is_loss and np.median(values) > 0:
        values = values[values <= 100 * np.median(values)]
    return fit_scale(values, label, is_loss and exceeds_ratio(values, MIN_LOG_RATIO), padding)
