"""The Python interface: what the commands do, with DataFrames for results.

After `run` on a DataFrame, `data` is that frame. The keywords of `**where` select cells as `--where` does:
`method="compact"`.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nnexp.analysis import aggregates
from nnexp.analysis.evaluation import build_evaluation_tables, build_row_columns
from nnexp.analysis.frames import build_curve_frame, build_path_frame, build_run_frame, get_identity
from nnexp.config.documents import Config
from nnexp.config.yaml_parser import Node, from_python, normalize_key
from nnexp.csv_output import format_setting
from nnexp.data.dataset import Dataset
from nnexp.errors import ErrorCollector, InputError
from nnexp.model.exporters import validate_suffix
from nnexp.model.predictor import Predictor, emit_warning, load_model
from nnexp.model.source_files import record_source_files
from nnexp.status import DIVERGED
from nnexp.store.overwrite_guard import reject_input_overwrite
from nnexp.store.results import read_results
from nnexp.store.selection import Selection
from nnexp.store.stored_cell import StoredCell
from nnexp.workflows.evaluate import evaluate_model, evaluate_runs
from nnexp.workflows.export import build_export_model
from nnexp.workflows.export_selection import select_cell
from nnexp.workflows.stored_runs import StoredRuns, Threshold

type Location = str | os.PathLike[str]
type Plugins = Location | Iterable[Location]
type Experiments = str | Iterable[str] | None


def run(
    *configs: Config,
    out: Location = "results",
    jobs: int | None = None,
    plugins: Plugins = (),
    shard: tuple[int, int] | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **overrides: Any,
) -> pd.DataFrame:
    """Compute the runs that are not yet stored, and return a row for each requested run.

    A config is a path, the name of a bundled one, or a dict with a config's keys. Further keywords override
    it, and a list sweeps as it does in a file: `run("xor", seeds=20, learning_rate=[0.5, 0.8])`.

    Raises InputError before any training, and RunsFailed after it if a cell raised an error.
    """
    from nnexp.execution.runner import RunOptions  # the trainers are slow to import
    from nnexp.workflows.run import execute_runs, plan_runs

    plugin_paths = _list_paths(plugins)
    nodes = {normalize_key(key): Node([from_python(value, key)], key) for key, value in overrides.items()}
    options = RunOptions(Path(out), plugin_paths, jobs, shard, scheduler, quiet)
    runner = plan_runs(configs, nodes, options, _print_message, ErrorCollector())
    keywords = ({"plugins": plugin_paths} if plugin_paths else {}) | overrides
    arguments = [
        *map(_format_argument, configs),
        *(f"{k}={_format_argument(v)}" for k, v in keywords.items()),
    ]
    all_results = execute_runs(runner, f"nnexp.run({', '.join(arguments)})")
    runner.raise_failures()
    return build_run_frame([cell for results in all_results for cell in results.cells])


def load_runs(
    folder: Location = "results",
    experiment: Experiments = None,
    *,
    superseded: bool = False,
    latest: bool = False,
) -> pd.DataFrame:
    """Return a row for each stored run, as `nnexp table --runs` does. `superseded` is its `--all`."""
    return build_run_frame(_load_cells(folder, experiment, superseded, latest))


def load_curves(
    folder: Location = "results",
    experiment: Experiments = None,
    *,
    superseded: bool = False,
    latest: bool = False,
) -> pd.DataFrame:
    """Return a row for each recorded epoch of each run that has curves. Parameters are as in `load_runs`."""
    return build_curve_frame(_load_cells(folder, experiment, superseded, latest))


def load_paths(
    folder: Location = "results",
    experiment: Experiments = None,
    *,
    superseded: bool = False,
    latest: bool = False,
) -> pd.DataFrame:
    """Return a row for each pruning step of each run that has a path. Parameters are as in `load_runs`."""
    return build_path_frame(_load_cells(folder, experiment, superseded, latest))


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
    if output is not None:
        reject_input_overwrite(Path(output), *_list_paths(plugins), results_directory=Path(folder))
        validate_suffix(Path(output))
    runs = _load_stored_runs(folder, experiment, data, plugins, where)
    model = build_export_model(runs, refit, seed, fold, threshold, emit_warning)
    if output is not None:
        Predictor(record_source_files(model, runs.results.input_paths, Path(output))).export(output)
    return Predictor(model)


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
        table = Path(data) if isinstance(data, str | os.PathLike) else data
        evaluation = evaluate_model(model, table, None, threshold, emit_warning)
    else:
        runs = _load_stored_runs(source, experiment, data, plugins, where)
        evaluation = evaluate_runs(runs, seed, fold, threshold)
    predictions = evaluation.predictions
    if output is not None:
        from nnexp.reporting.evaluation_page import render_evaluation_page  # imports Matplotlib

        Path(output).write_text(render_evaluation_page(evaluation.title, predictions), "utf-8")
    frames = {name: pd.DataFrame(columns) for name, columns in build_evaluation_tables(predictions).items()}
    if predictions.task == "classification":
        actual, predicted = (pd.Index(predictions.names, name=name) for name in ("actual", "prediction"))
        frames["confusion_matrix"] = pd.DataFrame(predictions.confusion_matrix, actual, predicted)
    return frames | {"predictions": pd.DataFrame(build_row_columns(predictions))}


def load_predictions(
    folder: Location = "results",
    experiment: Experiments = None,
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
    for results in read_results(Path(folder), _build_selection(experiment, where, latest), emit_warning):
        datasets: dict[str, Dataset] = {}
        for cell in filter(aggregates.has_test_rows, results.cells):
            runs, info = StoredRuns(results, cell, _list_paths(plugins), data, datasets), cell.info
            names = get_identity(cell) | {"cell": info.id}
            file = info.data.source.get("test") or info.data.source.get("path")
            for index in np.flatnonzero(cell.runs["status"] != DIVERGED).tolist():
                run = {"fold": cell.runs["fold"][index], "seed": cell.runs["seed"][index], "file": file}
                frames.append(pd.DataFrame(names | run | build_row_columns(runs.predict_test_rows(index))))
    if not frames:
        raise InputError(f"No selected run in {folder} has held-out rows. Run with folds or a test_fraction.")
    return pd.concat(frames, ignore_index=True)


def _load_stored_runs(
    directory: Location, experiment: str | None, data: Any, plugins: Plugins, where: Mapping[str, Any]
) -> StoredRuns:
    results, cell = select_cell(Path(directory), _build_selection(experiment, where), emit_warning)
    if data is not None and cell.info.data.source.keys() & {"path", "bundled", "generated"}:
        raise InputError(
            f"The runs on {cell.info.data.name} did not use a DataFrame, so omit `data`. For other rows, "
            "call nnexp.evaluate(nnexp.export(...), data=data)."
        )
    return StoredRuns(results, cell, _list_paths(plugins), data)


def _load_cells(
    directory: Location, experiment: Experiments, superseded: bool, latest: bool
) -> list[StoredCell]:
    selection = _build_selection(experiment, {}, latest, superseded)
    return [cell for each in read_results(Path(directory), selection, _print_message) for cell in each.cells]


def _build_selection(
    experiment: Experiments, where: Mapping[str, Any], latest: bool = False, superseded: bool = False
) -> Selection:
    names = (experiment,) if isinstance(experiment, str) else tuple(experiment or ())
    conditions = tuple((key, format_setting(value) or "none") for key, value in where.items())
    return Selection(names, conditions, latest, superseded)


def _list_paths(plugins: Plugins) -> tuple[Path, ...]:
    return tuple(map(Path, [plugins] if isinstance(plugins, str | os.PathLike) else plugins))


def _format_argument(value: Any) -> str:
    """Return `value` as Python source for the record of the call. A table is reduced to its shape."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_format_argument(item)}" for key, item in value.items()) + "}"
    if len(shape := getattr(value, "shape", ())) > 1:
        return f"<{type(value).__name__} of shape {tuple(shape)}>"
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_argument, value))}]"
    return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _print_message(message: str) -> None:
    print(message, file=sys.stderr)
