"""A stored cell: the runs of its batches as columns, with access to their weights, curves and paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.network import Array, Network
from nnexp.store.batches import Batch
from nnexp.store.old_formats import correct_curves
from nnexp.store.records import BatchHeader, CellInfo, PlannedSeeds

_SEED_BIT_COUNT = 40  # a run's sort key is its fold, followed by this many bits of its seed


@dataclass(frozen=True)
class Curves:
    run_indices: Array  # (run_count,), into `StoredCell.runs`
    epochs: Array  # (point_count,)
    values: Array  # (run_count, point_count, ...)


@dataclass(frozen=True, eq=False)
class StoredCell:
    experiment: str
    info: CellInfo
    runs: dict[str, Array]  # columns, in the order of fold and seed; only those that apply
    batches: list[Batch]
    missing_run_count: int  # of those that its newest plan requests, without evaluation runs
    superseded: bool = False
    is_latest: bool = True  # whether the experiment's last `run` names it
    evaluation_seed_count: int = 0  # that its newest plan requests for a selected trial
    missing_evaluation_run_count: int = 0  # 0 for a cell without any evaluation run

    def __len__(self) -> int:
        return len(self.runs["seed"])

    @property
    def header(self) -> BatchHeader:
        return self.batches[0].header

    @property
    def has_evaluation_runs(self) -> bool:
        return bool((self.runs["seed"] >= FIRST_EVALUATION_SEED).any())

    @cached_property
    def _batch_indices(self) -> Array:
        """For each run, the index of the first batch that holds it."""
        keys, indices = _compute_run_keys(self.runs), np.zeros(len(self), int)
        for index, batch in reversed(list(enumerate(self.batches))):
            first_key = batch.fold << _SEED_BIT_COUNT | batch.seeds.start
            indices[slice(*keys.searchsorted([first_key, first_key + len(batch.seeds)]))] = index
        return indices

    @property
    def cpu_seconds(self) -> float | None:
        """The CPU time of its runs, or None if one of them was stored without it."""
        totals = np.array([batch.header.cpu_seconds for batch in self.batches], float)
        seconds = (totals / [len(batch.seeds) for batch in self.batches])[self._batch_indices].sum()
        return None if np.isnan(seconds) else float(seconds)

    @property
    def curve_names(self) -> set[str]:
        names = {name for batch in self.batches for name in batch.header.array_names}
        return {name.removeprefix("curve_") for name in names if name.startswith("curve_")} - {"epochs"}

    def filter_runs(self, mask: Array) -> StoredCell:
        return replace(self, runs={name: values[mask] for name, values in self.runs.items()})

    def locate_run(self, run_index: int) -> tuple[Batch, int]:
        """Return the batch that holds a run, and the run's index in it."""
        batch = self.batches[self._batch_indices[run_index]]
        return batch, int(self.runs["seed"][run_index]) - batch.seeds.start

    def load_network(self, run_index: int) -> tuple[Batch, Network, Array]:
        """Return a run's batch, its network and its weights."""
        batch, index = self.locate_run(run_index)
        return batch, batch.header.network, batch.load_arrays("weights")["weights"][index]

    def load_curves(self, name: str) -> Curves | None:
        """Return the curve `name` of every run that has it, at the epochs that all of them recorded."""
        parts = []
        for index, batch in enumerate(self.batches):
            if f"curve_{name}" in batch.header.array_names:
                arrays = batch.load_arrays(f"curve_{name}", "curve_epochs")
                values, offsets = arrays[f"curve_{name}"], self.runs["seed"] - batch.seeds.start
                correct_curves(batch, arrays["curve_epochs"], values)
                run_indices = np.flatnonzero((self._batch_indices == index) & (offsets < len(values)))
                if len(run_indices):
                    parts.append(Curves(run_indices, arrays["curve_epochs"], values[offsets[run_indices]]))
        if not parts:
            return None
        epochs = reduce(np.intersect1d, [part.epochs for part in parts])
        run_indices = np.concatenate([part.run_indices for part in parts])
        values = np.concatenate([part.values[:, part.epochs.searchsorted(epochs)] for part in parts])
        order = run_indices.argsort()
        return Curves(run_indices[order], epochs, values[order])


def _compute_run_keys(runs: dict[str, Array]) -> Array:
    return runs["fold"].astype(np.int64) << _SEED_BIT_COUNT | runs["seed"]


def merge_batches(
    experiment: str, info: CellInfo, batches: Iterable[Batch], seeds: PlannedSeeds, only_planned_seeds: bool
) -> StoredCell | None:
    """Concatenate the runs of `batches`, or return None if there are none.

    A column that a batch lacks is NaN for its runs. Of a run that is stored twice, the copy in the file whose
    name sorts first counts.
    """
    batches = [b for b in batches if not only_planned_seeds or seeds.contains(np.array(b.seeds.start))]
    if not batches:
        return None
    batches.sort(key=lambda batch: batch.path.name)
    runs = {
        "fold": np.concatenate([np.full(len(batch.runs), batch.fold, np.int32) for batch in batches]),
        "seed": np.concatenate([np.arange(batch.seeds.start, batch.seeds.stop) for batch in batches]),
    }
    names_by_batch = [batch.runs.dtype.names or () for batch in batches]
    for name in dict.fromkeys(name for names in sorted(names_by_batch, key=len)[::-1] for name in names):
        runs[name] = np.concatenate(
            [
                batch.runs[name] if name in names else np.full(len(batch.runs), np.nan)
                for batch, names in zip(batches, names_by_batch, strict=True)
            ]
        )
    if len(batches) > 1:
        first_indices = np.unique(_compute_run_keys(runs), return_index=True)[1]
        runs = {name: values[first_indices] for name, values in runs.items()}
    is_planned, fold_count = seeds.contains(runs["seed"]), info.data.folds or 1
    evaluation_run_count = int((is_planned & (runs["seed"] >= FIRST_EVALUATION_SEED)).sum())
    planned_evaluation_run_count = seeds.evaluation_count * fold_count if evaluation_run_count else 0
    cell = StoredCell(
        experiment,
        info,
        runs,
        batches,
        missing_run_count=seeds.count * fold_count - int((runs["seed"] < seeds.count).sum()),
        evaluation_seed_count=seeds.evaluation_count,
        missing_evaluation_run_count=planned_evaluation_run_count - evaluation_run_count,
    )
    return cell.filter_runs(is_planned) if only_planned_seeds else cell


def sort_cells(
    cells: Iterable[CellInfo], config_cells: Sequence[CellInfo], planned_cells: Iterable[CellInfo]
) -> list[CellInfo]:
    """Return `cells` in the order of `config_cells`, then the others by data set, method and settings.

    Data sets and methods follow their first appearance in `config_cells`, then in `planned_cells`.
    """
    cell_indices = {cell.id: index for index, cell in enumerate(config_cells)}
    all_cells = [*config_cells, *planned_cells]
    dataset_names = dict.fromkeys(cell.data.name for cell in all_cells)
    dataset_indices = {name: index for index, name in enumerate(dataset_names)}
    methods = dict.fromkeys(cell.method for cell in all_cells)
    method_indices = {method: index for index, method in enumerate(methods)}

    def get_cell_key(cell: CellInfo) -> tuple[Any, ...]:
        if cell.id in cell_indices:
            return (cell_indices[cell.id],)
        rates = ("learning_rate", "momentum")
        names = [
            *(n for n in cell.non_default_names if n not in rates),
            *(n for n in rates if n in cell.settings),
        ]
        values = [(name not in rates, name, _get_value_key(cell.settings[name])) for name in names]
        return (
            len(config_cells),
            dataset_indices[cell.data.name],
            method_indices[cell.method],
            values,
            cell.id,
        )

    return sorted(cells, key=get_cell_key)


def _get_value_key(value: Any) -> tuple[int, Any]:
    if isinstance(value, list):
        return 2, [_get_value_key(item) for item in value]
    return (0, value) if isinstance(value, int | float) else (1, str(value))
