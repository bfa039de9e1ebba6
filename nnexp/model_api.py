"""The Python interface to `export` and `evaluate`, and to the held-out predictions of stored runs.

After `nnexp.run` on a DataFrame, `data` is that frame. Further keywords select cells as `--where` does:
`method="compact"`.
"""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nnexp.analysis import summary
from nnexp.analysis.evaluation import build_evaluation_tables, build_row_columns
from nnexp.csv_output import format_setting
from nnexp.data.dataset import Dataset
from nnexp.errors import InputError
from nnexp.model.predictor import Predictor, load_model
from nnexp.status import DIVERGED
from nnexp.store.overwrite_guard import reject_input_overwrite
from nnexp.store.results import read_results
from nnexp.store.selection import Selection
from nnexp.workflows.evaluate import evaluate_model, evaluate_runs
from nnexp.workflows.export import build_export_model
from nnexp.workflows.export_selection import select_cell
from nnexp.workflows.stored_runs import StoredRuns, Threshold

type Location = str | PathLike[str]
type Plugins = Location | Iterable[Location]

_warn = partial(warnings.warn, skip_file_prefixes=(str(Path(__file__).parent),))


def export(
    folder: Location = "results",
    experiment: str | None = None,
    *,
    data: Any = None,
    refit: bool = False,
    seed: int | None = None,
    fold: int | None = None,
    threshold: Threshold = None,
    plugins: Plugins = (),
    output: Location | None = None,
    **where: Any,
) -> Predictor:
    """Return the model that `nnexp export` writes, like the result of `load_model`. Write it to `output`."""
    reject_input_overwrite(None if output is None else Path(output), results_directory=Path(folder))
    runs = _load_runs(folder, experiment, data, plugins, where)
    predictor = Predictor(build_export_model(runs, refit, seed, fold, threshold, _warn))
    if output is not None:
        predictor.export(output)
    return predictor


def evaluate(
    source: Location | Predictor = "results",
    experiment: str | None = None,
    *,
    data: Any = None,
    seed: int | None = None,
    fold: int | None = None,
    threshold: Threshold = None,
    plugins: Plugins = (),
    output: Location | None = None,
    **where: Any,
) -> dict[str, pd.DataFrame]:
    """Return the tables of `nnexp evaluate` by name, and write its HTML page to `output`.

    `source` is a results directory, or else a model, its path or a fitted estimator, for which `data` is a
    labelled frame or its path.
    """
    if output is not None and Path(output).suffix.lower() != ".html":
        raise InputError(f"output is {output}. Give a name that ends in .html.")
    source = getattr(source, "model_", source)
    if isinstance(source, Predictor) or Path(source).is_file():
        if data is None or where or (experiment, seed, fold) != (None, None, None):
            raise InputError(
                "A model is evaluated on `data`, and takes no arguments that select stored runs."
            )
        model = (source if isinstance(source, Predictor) else load_model(source)).model
        table = Path(data) if isinstance(data, str | PathLike) else data
        evaluation = evaluate_model(model, table, None, threshold, _warn)
    else:
        evaluation = evaluate_runs(
            _load_runs(source, experiment, data, plugins, where), seed, fold, threshold
        )
    predictions = evaluation.predictions
    if output is not None:
        from nnexp.reporting.evaluation_page import render_evaluation_page  # imports Matplotlib
        from nnexp.reporting.tables.evaluation_tables import build_tables

        page = render_evaluation_page(build_tables(evaluation.title, predictions), predictions)
        Path(output).write_text(page, "utf-8")
    frames = {name: pd.DataFrame(columns) for name, columns in build_evaluation_tables(predictions).items()}
    if predictions.task == "classification":
        actual, predicted = (pd.Index(predictions.names, name=name) for name in ("actual", "prediction"))
        frames["confusion_matrix"] = pd.DataFrame(predictions.confusion_matrix, actual, predicted)
    return frames | {"predictions": pd.DataFrame(build_row_columns(predictions))}


def load_predictions(
    folder: Location = "results",
    experiment: str | Iterable[str] | None = None,
    *,
    data: Any = None,
    plugins: Plugins = (),
    latest: bool = False,
    **where: Any,
) -> pd.DataFrame:
    """Return a row for each held-out row of each run that did not diverge.

    `row` is the index from 0 among the records of `file`, or among the rows of `data`.
    """
    frames = []
    for results in read_results(Path(folder), _build_selection(experiment, where, latest), _warn):
        datasets: dict[str, Dataset] = {}
        for cell in filter(summary.has_test_rows, results.cells):
            runs, info = StoredRuns(results, cell, _list_paths(plugins), data, datasets), cell.info
            names: dict[str, Any] = {
                "experiment": cell.experiment,
                "dataset": info.data.name,
                "method": info.method,
            }
            names |= {"label": info.label, "cell": info.id}
            file = info.data.source.get("test") or info.data.source.get("path")
            for index in np.flatnonzero(cell.runs["status"] != DIVERGED).tolist():
                run = {"fold": cell.runs["fold"][index], "seed": cell.runs["seed"][index], "file": file}
                frames.append(pd.DataFrame(names | run | build_row_columns(runs.predict_test_rows(index))))
    if not frames:
        raise InputError(f"No selected run in {folder} has held-out rows. Run with folds or a test_fraction.")
    return pd.concat(frames, ignore_index=True)


def _load_runs(
    folder: Location, experiment: str | None, data: Any, plugins: Plugins, where: Mapping[str, Any]
) -> StoredRuns:
    results, cell = select_cell(Path(folder), _build_selection(experiment, where), _warn)
    if data is not None and cell.info.data.source.keys() & {"path", "bundled", "generated"}:
        raise InputError(
            f"The runs on {cell.info.data.name} did not use a DataFrame, so omit `data`. For other rows, "
            "call nnexp.evaluate(nnexp.export(...), data=data)."
        )
    return StoredRuns(results, cell, _list_paths(plugins), data)


def _build_selection(
    experiment: str | Iterable[str] | None, where: Mapping[str, Any], latest: bool = False
) -> Selection:
    names = (experiment,) if isinstance(experiment, str) else tuple(experiment or ())
    return Selection(
        names, tuple((key, format_setting(value) or "none") for key, value in where.items()), latest
    )


def _list_paths(plugins: Plugins) -> tuple[Path, ...]:
    return tuple(map(Path, [plugins] if isinstance(plugins, str | PathLike) else plugins))
