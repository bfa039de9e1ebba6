"""The cells of one method as a function of the settings that they vary."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnexp.analysis import summary
from nnexp.analysis.groups import Group, find_differing_settings, format_short_value, is_trial
from nnexp.network import Array
from nnexp.reporting.plots.axes import Scale, build_category_scale, exceeds_ratio, fit_scale
from nnexp.store.stored_cell import StoredCell

MIN_LOG_RATIO = 10  # of the largest to the least value on a logarithmic axis


@dataclass(frozen=True)
class Sweep:
    name: str
    cells: list[StoredCell]
    settings: tuple[str, ...]

    def list_values(self, setting: str) -> list[Any]:
        return list_distinct_values(self.cells, setting)

    def compute_medians(self, column: str) -> Array:
        return np.array([summary.compute_median(cell, column) for cell in self.cells])


@dataclass(frozen=True)
class SettingAxis:
    setting: str
    scale: Scale
    categories: list[Any] | None  # the value at each integer position; None if positions are the values

    def get_positions(self, cells: Sequence[StoredCell]) -> Array:
        values = [cell.info.settings.get(self.setting) for cell in cells]
        return np.array(values if self.categories is None else list(map(self.categories.index, values)))


def find_sweeps(group: Group) -> list[Sweep]:
    """Return a sweep for each method of `group` whose cells differ. Trials are a separate sweep."""
    cells_by_name = defaultdict(list)
    for cell in group.cells:
        has_sweep_label = is_trial(cell) or cell.info.label in group.repeated_labels
        name = (cell.info.label if has_sweep_label else None) or cell.info.method
        cells_by_name[name + " (superseded)" * cell.superseded, cell.info.method, is_trial(cell)].append(cell)
    return [
        Sweep(name, cells, tuple(settings))
        for (name, _, _), cells in cells_by_name.items()
        if (settings := find_differing_settings(cells))
    ]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def list_distinct_values(cells: Sequence[StoredCell], setting: str) -> list[Any]:
    """Return the values of `setting` in ascending order. Layer sizes are ordered as lists of numbers."""

    def get_sort_key(value: Any) -> tuple[list[float], str]:
        return list(filter(_is_number, value if isinstance(value, list) else [value])), str(value)

    values = (cell.info.settings.get(setting) for cell in cells)
    return sorted({repr(value): value for value in values}.values(), key=get_sort_key)


def build_category_axis(cells: Sequence[StoredCell], setting: str, max_tick_count: int = 12) -> SettingAxis:
    values = list_distinct_values(cells, setting)
    labels = [f"{value:g}" if _is_number(value) else format_short_value(value) for value in values]
    return SettingAxis(setting, build_category_scale(labels, max_tick_count), values)


def build_setting_axis(cells: Sequence[StoredCell], setting: str) -> SettingAxis:
    """Return a linear or a logarithmic axis, whichever is more even, or an axis of categories."""
    values = list_distinct_values(cells, setting)
    if not all(map(_is_number, values)):
        return build_category_axis(cells, setting)
    if values[0] == 0 and not is_trial(cells[0]) and _is_log_spaced(values[1:]):  # such as a weight decay
        return build_category_axis(cells, setting, max_tick_count=8)
    is_integer = all(isinstance(value, int) for value in values)
    return SettingAxis(setting, fit_scale(values, _is_log_spaced(values), 0.07, is_integer), None)


def _is_log_spaced(values: Sequence[float]) -> bool:
    """Return whether the median of the ascending `values` is more central on a logarithmic axis."""
    if not exceeds_ratio(values, MIN_LOG_RATIO):
        return False
    low, median, high = values[0], np.median(values), values[-1]
    return abs(np.log(median / low) / np.log(high / low) - 0.5) < abs((median - low) / (high - low) - 0.5)


def fit_metric_scale(values: Array, loss_sign: int, padding: float) -> Scale:
    """Return a scale for the medians `values`. It ends at a loss 100 times the median, near divergence."""
    values = values[np.isfinite(values)]
    if not len(values):
        return Scale(0, 1, False, (), ())
    if loss_sign > 0 and np.median(values) > 0:
        values = values[values <= 100 * np.median(values)]
    return fit_scale(values, loss_sign > 0 and exceeds_ratio(values, MIN_LOG_RATIO), padding)
