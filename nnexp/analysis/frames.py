"""Results as rows of plain values: one for each run, point of a curve, pruning step or cell."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from nnexp import metrics
from nnexp.analysis import aggregates, published
from nnexp.analysis.aggregates import has_paths
from nnexp.analysis.pruning_paths import load_paths
from nnexp.csv_output import format_setting
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.metrics import EPOCHS, ERROR, EVIDENCE, VALIDATION_LOSS, WEIGHTS
from nnexp.network import Array
from nnexp.status import STATUSES
from nnexp.store.stored_cell import StoredCell

if TYPE_CHECKING:
    import pandas as pd

IDENTITY = ("experiment", "dataset", "method", "label")
RESULTS = ("status", EPOCHS, ERROR, WEIGHTS)
EVALUATION = "is_evaluation"

type Columns = dict[str, Array]


def _list_setting_names(cells: Sequence[StoredCell]) -> list[str]:
    trial = ["trial"] if any(cell.info.trial is not None for cell in cells) else []
    return trial + list(dict.fromkeys(name for cell in cells for name in cell.info.settings))


def _list_run_identifiers(cells: Sequence[StoredCell]) -> list[str]:
    has_evaluation = any(cell.runs["seed"].max() >= FIRST_EVALUATION_SEED for cell in cells)
    return [*IDENTITY, "fold", "seed", *([EVALUATION] if has_evaluation else []), *_list_setting_names(cells)]


def build_run_header(cells: Sequence[StoredCell]) -> list[str]:
    recorded = dict.fromkeys(name for cell in cells for name in cell.runs)
    main_scores = [
        metrics.get_main_score(is_regression, partition)
        for is_regression in sorted({cell.info.data.regression for cell in cells})
        for partition in metrics.PARTITIONS
    ]
    leading = [*_list_run_identifiers(cells), *RESULTS, *main_scores]
    return list(dict.fromkeys([*leading, *recorded, "cell"]))


def iterate_run_rows(cells: Sequence[StoredCell], convert: Callable[[Any], Any]) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each run, in the order of `build_run_header`.

    `convert` is applied to each value that is constant in a cell, and to each column with a non-finite value.
    """
    header = build_run_header(cells)
    for cell in cells:
        constants, columns = _get_cell_values(cell), _get_run_columns(cell)
        lists = {name: values.tolist() for name, values in columns.items()}
        for name, values in columns.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                lists[name] = list(map(convert, lists[name]))
        yield from zip(
            *(lists.get(name) or repeat(convert(constants.get(name))) for name in header), strict=False
        )


def build_run_frame(cells: Sequence[StoredCell]) -> pd.DataFrame:
    return _build_frame(build_run_header(cells), cells, list(map(_get_run_columns, cells)))


def build_curve_frame(cells: Sequence[StoredCell]) -> pd.DataFrame:
    """Return a row for each recorded epoch of each run that has curves, up to the end of the run.

    The first point at or after a run's last epoch holds the values of that epoch, and is given that epoch.
    """
    columns_by_cell = {cell: columns for cell in cells if (columns := _get_curve_columns(cell))}
    recorded = {name for columns in columns_by_cell.values() for name in columns}
    curve_names = [name for name in metrics.METRIC_BY_COLUMN if name in {*recorded, ERROR, VALIDATION_LOSS}]
    header = [*_list_run_identifiers(list(columns_by_cell)), "status", "epoch", *curve_names]
    header += [*sorted(name for name in recorded if metrics.get_target_name(name)), "cell"]
    return _build_frame(header, list(columns_by_cell), list(columns_by_cell.values()))


def _get_curve_columns(cell: StoredCell) -> Columns:
    curves = {n: c for n in sorted(cell.curve_names) if metrics.is_metric(n) and (c := cell.load_curves(n))}
    if not curves:
        return {}
    # A batch that predates a curve lacks it, so each curve is aligned with the one that has the most runs.
    reference = max(curves.values(), key=lambda curve: len(curve.run_indices))
    last_epochs = cell.runs[EPOCHS][reference.run_indices, None]
    is_recorded = np.append(-1, reference.epochs[:-1]) < last_epochs  # (run_count, point_count)
    columns = _get_identifier_columns(cell, reference.run_indices.repeat(is_recorded.sum(axis=1)))
    columns["epoch"] = np.minimum(reference.epochs, last_epochs)[is_recorded]
    for name, curve in curves.items():
        values = np.full(is_recorded.shape, np.nan)
        rows = np.ix_(
            np.isin(reference.run_indices, curve.run_indices), np.isin(reference.epochs, curve.epochs)
        )
        values[rows] = curve.values
        columns[name] = values[is_recorded]
    return columns


def build_path_frame(cells: Sequence[StoredCell]) -> pd.DataFrame:
    """Return a row for each pruning step of each run of those `cells` that prune."""
    cells = list(filter(has_paths, cells))
    columns = list(map(_get_path_columns, cells))
    recorded = [name for cell_columns in columns for name in cell_columns]
    header = [*_list_run_identifiers(cells), "status", "step", WEIGHTS, "density", "selected"]
    header += [name for name in recorded if name != EVALUATION]
    return _build_frame(list(dict.fromkeys([*header, "cell"])), cells, columns)


def _get_path_columns(cell: StoredCell) -> Columns:
    paths = load_paths(cell)
    steps, step_counts = np.concatenate(paths), list(map(len, paths))
    columns = _get_identifier_columns(cell, np.arange(len(cell)).repeat(step_counts))
    columns["step"] = np.concatenate(list(map(np.arange, step_counts)))
    columns["density"] = steps[WEIGHTS] / cell.header.network.size
    return columns | {name: steps[name] for name in steps.dtype.names or ()}


def _get_identifier_columns(cell: StoredCell, run_indices: Array) -> Columns:
    columns = _get_run_columns(cell)
    return {
        name: columns[name][run_indices] for name in ("fold", "seed", EVALUATION, "status") if name in columns
    }


def _build_frame(header: list[str], cells: Sequence[StoredCell], columns: list[Columns]) -> pd.DataFrame:
    """Return the rows of `columns`, which has an item for each of `cells`, with the cells' constants."""
    import pandas as pd

    constants = list(map(_get_cell_values, cells))
    row_counts = [len(cell_columns["seed"]) for cell_columns in columns]
    frame = {}
    for name in header:
        # Lists become text, as in the CSV, so that rows can be grouped by them.
        values = [
            format_setting(v) if isinstance(v := record.get(name), list | dict) else v for record in constants
        ]
        if any(name in cell_columns for cell_columns in columns):
            fills = [np.array(np.nan) if value is None else np.array(value, object) for value in values]
            parts = [
                cell_columns[name] if name in cell_columns else fill.repeat(row_count)
                for cell_columns, fill, row_count in zip(columns, fills, row_counts, strict=True)
            ]
            frame[name] = np.concatenate(parts)
        else:
            is_empty = all(value is None for value in values) and name != "label"
            frame[name] = pd.Series(values, dtype=float if is_empty else None).array.repeat(row_counts)
    return pd.DataFrame(frame, copy=False)


def get_identity(cell: StoredCell) -> dict[str, Any]:
    info = cell.info
    return dict(zip(IDENTITY, (cell.experiment, info.data.name, info.method, info.label), strict=True))


def _get_cell_values(cell: StoredCell) -> dict[str, Any]:
    trial = {} if cell.info.trial is None else {"trial": cell.info.trial}
    return get_identity(cell) | trial | cell.info.settings | {"cell": cell.info.id}


def _get_run_columns(cell: StoredCell) -> Columns:
    """Return the columns of `cell.runs`. A plugin's setting hides a metric of the same name."""
    excluded = {*cell.info.settings, *([] if cell.info.data.folds else ["fold"])}
    columns = {name: values for name, values in cell.runs.items() if name not in excluded}
    columns[EVALUATION] = cell.runs["seed"] >= FIRST_EVALUATION_SEED
    return columns | {"status": np.array(STATUSES, object)[cell.runs["status"]]}


def build_cell_record(cell: StoredCell) -> dict[str, Any]:
    """Return the aggregates of `cell` at full precision. An infinite one is unsolved or diverged."""
    record: dict[str, Any] = {
        "runs": len(cell),
        "missing": cell.missing_run_count,
        "diverged": aggregates.count_diverged_runs(cell),
    }
    if aggregates.has_target_error(cell):
        record["solved"] = aggregates.compute_solved_percent(cell)
        record[EPOCHS] = aggregates.compute_median(cell, EPOCHS)
        record[f"{EPOCHS}_censored"] = record[EPOCHS] == inf
        record[f"{EPOCHS}_with_restarts"] = aggregates.compute_expected_epochs(cell)
    if aggregates.is_iterative(cell):
        record |= {column: aggregates.compute_median(cell, column) for column in (EPOCHS, ERROR)}
    for column in filter(metrics.is_metric, cell.runs):
        if column in cell.info.settings:
            continue
        if column != EVIDENCE and not aggregates.is_summarized_by_median(column):
            record[column] = aggregates.compute_mean(cell, column)
            record[f"{column}_sd"] = aggregates.compute_sd(cell, column)
        if metrics.get_partition(column) == "test":
            record[f"{column}_baseline"] = aggregates.get_baseline_score(cell, column)
    record |= published.build_published_record(cell)
    return _get_cell_values(cell) | record | {"superseded": cell.superseded}


def build_record_header(cells: Sequence[StoredCell], records: Sequence[dict[str, Any]]) -> list[str]:
    names = [name for record in records for name in record if name != "cell"]
    return list(dict.fromkeys([*IDENTITY, *_list_setting_names(cells), *names, "cell"]))
