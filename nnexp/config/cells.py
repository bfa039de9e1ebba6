"""A cell is one method with one value for every setting, on one data set. An experiment is a list of them."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from nnexp.data.dataset import Dataset
from nnexp.plugins.versions import get_version
from nnexp.trainers.method import Method


@dataclass(frozen=True, eq=False)
class Cell:
    dataset: Dataset
    method: Method
    non_default_names: tuple[str, ...]  # of the settings that differ from their defaults
    label: str | None = None
    published: dict[str, float | str] = field(default_factory=dict)
    # Under `trials`. Like the label, these are no part of the ID.
    trial: int | None = None  # the index of the draw
    searched: tuple[str, ...] = ()  # the settings that were drawn
    protocol: dict[str, Any] = field(default_factory=dict)  # the settings that all methods share
    protocol_deviations: tuple[str, ...] = ()  # those that this method lacks or sets otherwise

    @cached_property
    def version(self) -> str:
        return get_version(self.method)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.method.model_dump(mode="json")

    @cached_property
    def id(self) -> str:
        """The hash of what determines the cell's numbers."""
        added = self.method.get_added_settings()
        settings = {
            key: value
            for key, value in self.settings.items()
            if key not in self.method.identity_excluded_settings and (key, value) not in added.items()
        }
        identity = [self.method.name, self.version, settings, self.dataset.digest]
        return sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Experiment:
    name: str
    cells: list[Cell]
    seed_count: int
    config: str  # the text that it was read from
    config_path: Path | None  # None for a mapping from Python
    has_overrides: bool  # an override changed its cells
    has_seed_override: bool
    warnings: tuple[str, ...]
    evaluation_seed_count: int = 0  # further runs of each selected trial

    @property
    def run_count(self) -> int:
        return sum(
            (cell.dataset.folds or 1) * (self.seed_count + self.evaluation_seed_count * (cell.trial == 0))
            for cell in self.cells
        )
