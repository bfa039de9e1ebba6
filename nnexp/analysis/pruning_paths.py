"""Pruning paths: the networks of a run at each size."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nnexp.analysis import aggregates
from nnexp.metrics import WEIGHTS, get_metric
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell

SIZE_FACTORS = (2, 1 / 2, 1 / 4)  # of the selected weight count, at which costs are listed


def load_paths(cell: StoredCell) -> list[Array]:
    """Return for each run of `cell`, which `has_paths`, a record for each pruning step.

    A plugin may return a path for only some seeds. The result of another run is then its only step.
    """
    steps = {b: b.load_arrays("paths")["paths"] for b in cell.batches if "paths" in b.header.array_names}
    no_steps, paths = next(iter(steps.values()))[:0], []
    for run_index, seed in enumerate(cell.runs["seed"]):
        batch_steps = steps.get(cell.locate_run(run_index)[0], no_steps)
        if not len(path := batch_steps[batch_steps["seed"] == seed]):
            result = {name: values[run_index] for name, values in cell.runs.items()} | {"selected": True}
            path = np.array([tuple(result.get(name, np.nan) for name in path.dtype.names or ())], path.dtype)
        paths.append(path)
    return paths


def get_starting_size(cells: Iterable[StoredCell]) -> int:
    """Return the weight count before pruning. Where it differs, the least, so that all have equal limits."""
    return min(cell.header.network.size for cell in cells)


def limit_sizes(cell: StoredCell, column: str, weight_limits: Sequence[int]) -> list[StoredCell]:
    """Return `cell` at each of `weight_limits`: each run has the size and `column` of one step of its path.

    That step is the largest network within the limit. A run without one predicts a constant, with no weights.
    """
    sizes, scores = np.empty((2, len(weight_limits), len(cell)))
    baseline_score = aggregates.get_baseline_score(cell, column)
    for run_index, steps in enumerate(load_paths(cell)):
        steps = steps[steps[WEIGHTS] > 0]  # an empty network predicts the first class, not the majority
        steps = steps[steps[WEIGHTS].argsort(kind="stable")]
        indices = steps[WEIGHTS].searchsorted(weight_limits, side="right")
        sizes[:, run_index] = np.append(0, steps[WEIGHTS])[indices]
        scores[:, run_index] = np.append(baseline_score, steps[column])[indices]
    scores[np.isnan(scores)] = get_metric(column).worst_value
    return [
        replace(cell, runs=cell.runs | {WEIGHTS: x, column: y}) for x, y in zip(sizes, scores, strict=True)
    ]


def compute_size_curve(cell: StoredCell, column: str, weight_limits: Sequence[int]) -> Array:
    """Return shape (3, limit_count): the mean of `column` under `limit_sizes`, within its interval."""
    cells = limit_sizes(cell, column, weight_limits)
    low, high = np.transpose([aggregates.compute_interval(each, column) for each in cells])
    return np.array([low, [aggregates.compute_average(each, column) for each in cells], high])


def select_cost_steps(steps: Array) -> list[int]:
    """Return the indices into `steps`, largest first, of the networks whose cost is listed.

    They are the selected one and, within each of `SIZE_FACTORS` times its weight count, the largest.
    """
    selected, sizes = int(steps["selected"].argmax()), steps[WEIGHTS].astype(int)
    indices = {sizes[selected]: selected}
    for factor in SIZE_FACTORS:
        if (is_within := sizes <= factor * sizes[selected]).any():
            index = int(np.where(is_within, sizes, -1).argmax())
            indices.setdefault(sizes[index], index)
    return [indices[size] for size in sorted(indices, reverse=True)]
