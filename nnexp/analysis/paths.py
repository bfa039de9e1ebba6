"""Pruning paths: the networks of a run at each size."""

import numpy as np

from nnexp.metrics import WEIGHTS
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell

SIZE_FACTORS = (2, 1 / 2, 1 / 4)  # of the selected weight count, at which costs are listed


def has_paths(cell: StoredCell) -> bool:
    return "paths" in cell.header.array_names


def load_paths(cell: StoredCell) -> list[Array]:
    """Return for each run of `cell`, which `has_paths`, a record for each pruning step."""
    batches = [cell.locate_run(index)[0] for index in range(len(cell))]
    steps = {batch: batch.load_arrays("paths")["paths"] for batch in dict.fromkeys(batches)}
    return [steps[b][steps[b]["seed"] == seed] for b, seed in zip(batches, cell.runs["seed"], strict=True)]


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
