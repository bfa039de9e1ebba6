"""Assigns a table's rows to training, validation and test, or to folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nnexp.data.columns import Column
from nnexp.data.readers.raw_table import RawTable
from nnexp.data.spec import TEST_FRACTION, DataSpec
from nnexp.data.splitting import duplicates, splits
from nnexp.data.splitting.splits import TEST, TRAIN, VALIDATION, compute_strata
from nnexp.data.text_normalization import normalize_level
from nnexp.errors import InputError
from nnexp.network import Array

MAX_LINKED_FRACTION = 0.1  # of the rows that copied records may join into one group

_PARTITIONS = {"train": TRAIN, "training": TRAIN, "test": TEST}
_PARTITIONS |= dict.fromkeys(("validation", "valid", "val"), VALIDATION)


@dataclass(frozen=True)
class RowStructure:
    """How rows depend on each other. The fields are those of `Dataset`."""

    groups: Array
    has_hashed_groups: bool
    times: Array | None
    copied_row_count: int  # of the rows that repeat an earlier record
    unit: str  # what a split divides, for messages


def find_row_structure(
    inputs: list[Column],
    targets: list[Column],
    group: Column | Literal[False] | None,
    time: Column | None,
    given_assignments: Array | None = None,
    other_columns: Iterable[Array] = (),
) -> RowStructure:
    """`group` is False where all rows are independent. A copy equals its original in `other_columns` too."""
    equal_inputs = duplicates.group_equal_rows([column.values for column in inputs])
    groups = rows = np.arange(len(equal_inputs))
    if group is not False and (equal_inputs != rows).any():
        groups = duplicates.group_copied_rows([*(c.values for c in (*inputs, *targets)), *other_columns])
    copied_row_count, unit = int((groups != rows).sum()), "different rows"
    if group:
        labelled_groups = duplicates.group_equal_rows([np.where(group.missing, -1 - rows, group.values)])
        merged = duplicates.merge_groups(labelled_groups, groups)
        max_size = max(2.0 * int(np.bincount(labelled_groups).max()), MAX_LINKED_FRACTION * len(rows))
        groups = merged if np.bincount(merged).max() <= max_size else labelled_groups
        unit = f"groups of {group.name} (see the group option)"
    times = None
    if time is not None:
        times, unit = np.unique(time.values, return_inverse=True)[1], f"times in {time.name}"
        if group:  # a group is as late as its last row
            latest = np.zeros_like(times)
            np.maximum.at(latest, groups, times)
            times = latest[groups]
    can_train = slice(None) if given_assignments is None else given_assignments != TEST
    has_hashed_groups = bool((groups != equal_inputs)[can_train].any())
    return RowStructure(groups, has_hashed_groups, times, copied_row_count, unit)


def read_split_assignments(table: RawTable, name: str) -> Array:
    """Return TRAIN, VALIDATION or TEST for each row, from the text in column `name`."""
    texts, codes = table.get_column(name).dictionary
    for text in texts:
        if normalize_level(text) not in _PARTITIONS:
            raise table.build_value_error(name, text, "is no partition. Write train, validation or test.")
    return np.array([_PARTITIONS[normalize_level(text)] for text in texts])[codes]


def draw_split_assignments(spec: DataSpec, targets: list[Column], structure: RowStructure) -> Array:
    """Return `Dataset.split_assignments` for `spec.folds` or `spec.test_fraction`."""
    groups, times, seed = structure.groups, structure.times, (spec.split_seed, 0)
    strata = compute_strata(targets, groups if structure.has_hashed_groups else None)
    units = f"{np.count_nonzero(np.bincount(groups if times is None else times)):,} {structure.unit}"
    if spec.folds:
        if times is None:
            assignments, part_count = splits.assign_folds(groups, strata, spec.folds, seed), spec.folds
        else:  # the first period only trains
            assignments, part_count = splits.assign_time_blocks(times, spec.folds + 1) - 1, spec.folds + 1
        if len(np.unique(assignments)) < part_count:
            raise InputError(f"folds: {units} are too few for {spec.folds} folds. Use fewer.")
        return assignments
    fraction = TEST_FRACTION if spec.test_fraction is None else spec.test_fraction
    if times is None:
        is_test = splits.select_holdout_rows(groups, strata, fraction, seed)
    else:
        is_test = splits.select_latest_rows(times, fraction)
    if fraction and not is_test.any():
        problem = f"{units} are too few to hold out {fraction:g} of them"
        raise InputError(f"test_fraction: {problem}. To train on all, set 0.")
    return np.where(is_test, TEST, TRAIN)
