"""Typed columns: what a table's fields become, and what encoders are fitted to."""

from dataclasses import dataclass

import numpy as np

from nnexp.network import Array

MAX_DISCRETE_VALUE_COUNT = 10  # a numeric column with more distinct values is treated as a quantity
MISSING, UNSEEN = -1, -2  # in place of the index of a level


@dataclass(frozen=True)
class NumericColumn:
    name: str
    values: Array  # NaN where missing

    @property
    def missing(self) -> Array:
        return np.isnan(self.values)


@dataclass(frozen=True)
class CategoricalColumn:
    name: str
    values: Array  # indices into `levels`; -1 where missing
    levels: list[str]
    spellings: dict[str, int]  # each text in the table: its index into `levels`

    @property
    def missing(self) -> Array:
        return self.values < 0


type Column = NumericColumn | CategoricalColumn


def get_present_values(column: Column) -> Array:
    return column.values[~is_missing] if (is_missing := column.missing).any() else column.values


def has_fractions(values: Array) -> bool:
    """Return whether any of `values` is neither an integer nor NaN."""
    return any((np.floor(part) < part).any() for part in (values[:100], values))
