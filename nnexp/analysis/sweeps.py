"""Sweeps: the cells of one method, or of one variant of it, and the settings that they vary."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nnexp.analysis import aggregates
from nnexp.analysis.groups import (
    DERIVED_SETTINGS,
    SALIENCY,
    find_differing_settings,
    format_assignments,
    format_method_name,
    is_trial,
)
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell


@dataclass(frozen=True)
class Sweep:
    name: str
    cells: list[StoredCell]

    @cached_property
    def settings(self) -> list[str]:
        return find_differing_settings(self.cells)

    @property
    def has_trials(self) -> bool:
        return is_trial(self.cells[0])

    def compute_medians(self, column: str) -> Array:
        return np.array([aggregates.compute_median(cell, column) for cell in self.cells])

    def split_into_grids(self, axes: Sequence[str]) -> list[Sweep]:
        """Return a sweep over the settings `axes` for each combination of the others with several cells."""
        grids = defaultdict(list)
        for cell in self.cells:
            # A derived setting that the cell leaves at its default follows another, and is no further axis.
            names = [
                name
                for name in self.settings
                if name not in axes and (name in cell.info.non_default_names or name not in DERIVED_SETTINGS)
            ]
            values = repr([cell.info.settings.get(name) for name in names])  # the name may abbreviate them
            grids[" ".join([self.name, *format_assignments(cell, names)]), values].append(cell)
        return [Sweep(name, cells) for (name, _), cells in grids.items() if len(cells) > 1]


def group_into_sweeps(cells: Sequence[StoredCell]) -> list[Sweep]:
    """Group `cells` by label, method, pruning criterion, and whether they are trials.

    A sweep's name is its label or method, followed by what distinguishes it from others of that name.
    """
    members = defaultdict(list)
    for cell in cells:
        info = cell.info
        saliency = "" if SALIENCY in info.searched else info.settings.get(SALIENCY, "")
        key = format_method_name(cell), info.method, str(saliency), "trials" if is_trial(cell) else ""
        members[key].append(cell)
    sweeps = []
    for key, sweep_cells in members.items():
        similar_keys = [other for other in members if other[0] == key[0]]
        parts = [
            part for index, part in enumerate(key) if any(other[index] != part for other in similar_keys)
        ]
        # If one method's criteria are all that is compared, they are the names.
        is_criterion = len(similar_keys) == len(members) and parts == [key[2]] and key[2]
        name = key[2] if is_criterion else " ".join(filter(None, [key[0], *parts]))
        sweeps.append(Sweep(name, sorted(sweep_cells, key=lambda cell: cell.info.trial or 0)))
    return sweeps


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def list_distinct_values(cells: Sequence[StoredCell], setting: str) -> list[Any]:
    """Return the values of `setting` in ascending order. Layer sizes are ordered as lists of numbers."""

    def get_sort_key(value: Any) -> tuple[list[float], str]:
        return list(filter(is_number, value if isinstance(value, list) else [value])), str(value)

    values = (cell.info.settings.get(setting) for cell in cells)
    return sorted({repr(value): value for value in values}.values(), key=get_sort_key)
