"""Stored cells with given runs, for tests of reporting that need no training."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from types import SimpleNamespace

import numpy as np

from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.network import Network
from nnexp.reporting.tables.render import View, render_results
from nnexp.status import STATUSES
from nnexp.store.records import CellInfo, DataInfo
from nnexp.store.stored_cell import StoredCell

CONVERGENCE_SETTINGS = {"target_error": 0.1, "error_measure": "half_sse", "max_epochs": 100}

_cell_numbers = count()


@dataclass(eq=False)
class SyntheticBatch:
    fold: int
    seeds: range
    header: SimpleNamespace
    load_arrays: Callable
    runs = np.zeros(0, [("status", int)])  # without a validation loss, so that no curve is corrected


def make_cell(method, runs, settings=None, *, dataset="d", is_latest=True, missing=0, baseline=None, **info):
    """Return a cell of `runs`, a list for each column. The columns decide the kind of data set."""
    runs = {name: np.array(values) for name, values in runs.items()}
    run_count = len(next(iter(runs.values())))
    runs["status"] = np.array([STATUSES.index(name) for name in runs.get("status", ["stopped"] * run_count)])
    is_regression, settings = "test_rmse" in runs, settings or {}
    defaults = {
        "fold": np.zeros(run_count, int),
        "seed": np.arange(run_count),
        "epochs": np.full(run_count, 100),
        "weights": np.full(run_count, 9),
        "train_rmse" if is_regression else "train_accuracy": np.ones(run_count),
    }
    is_generated = not is_regression and "test_accuracy" not in runs
    data = DataInfo(dataset, {"name": dataset}, dataset, is_generated, is_regression, info.pop("folds", None))
    cell_info = CellInfo(
        id=f"{next(_cell_numbers):016x}",
        method=method,
        version="1",
        settings={"validation_fraction": 0.2} | (CONVERGENCE_SETTINGS if is_generated else {}) | settings,
        non_default_names=list(settings),
        layers=[2, *settings.get("hidden", [2]), 1],
        data=data,
        **info,
    )
    batches = [make_batch(range(run_count), baseline=baseline)]
    return StoredCell("e", cell_info, defaults | runs, batches, missing, is_latest=is_latest)


def make_batch(seeds, *, fold=0, baseline=None, cpu_seconds=None, arrays=None):
    arrays = {name: np.array(values) for name, values in (arrays or {}).items()}
    header = SimpleNamespace(baseline=baseline or {}, cpu_seconds=cpu_seconds, array_names=tuple(arrays))
    header.network = Network((7, 11, 1), "tanh", "linear")  # 100 weights
    return SyntheticBatch(fold, seeds, header, lambda *prefixes: arrays)


def add_evaluation_runs(cell, evaluation):
    """Return `cell` with the runs of the cell `evaluation` as its evaluation runs."""
    extra = evaluation.runs | {"seed": evaluation.runs["seed"] + FIRST_EVALUATION_SEED}
    runs = {name: np.append(values, extra[name]) for name, values in cell.runs.items()}
    return replace(cell, runs=runs, evaluation_seed_count=len(evaluation))


def make_convergence_cell(method, epochs, settings=None, *, failure="max_epochs", **options):
    """Return a cell that is solved after `epochs`. A negative number is a run that ended with `failure`."""
    epochs = np.array(epochs)
    status = np.where(epochs >= 0, "converged", failure)
    runs = {"status": status, "epochs": np.abs(epochs), "error": np.where(epochs >= 0, 0.05, 0.5)}
    return make_cell(method, runs, settings, **options)


def render_cells(cells, output_format="text", **options):
    return "".join(render_results([SimpleNamespace(cells=cells)], View(**options), output_format))


def read_records(cells, **options):
    return json.loads(render_cells(cells, "json", **options))


def parse_markdown_tables(markdown):
    """Return each table in `markdown` as a dictionary from its first column to its rows by heading."""
    tables = []
    for block in re.findall(r"(?:^\|.*\n)+", markdown, re.MULTILINE):
        header, _, *rows = ([entry.strip() for entry in line[1:-1].split("|")] for line in block.splitlines())
        tables.append({row[0]: dict(zip(header, row, strict=True)) for row in rows})
    return tables


def read_tables(cells, **options):
    return parse_markdown_tables(render_cells(cells, "markdown", **options))
