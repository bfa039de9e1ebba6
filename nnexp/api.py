"""The Python interface: what the commands do, with a DataFrame for a result."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnexp.analysis.frames import build_curve_frame, build_path_frame, build_run_frame
from nnexp.config.documents import Config
from nnexp.config.yaml_parser import Node, from_python, normalize_key
from nnexp.errors import ErrorCollector
from nnexp.execution.runner import RunOptions
from nnexp.store.results import read_results
from nnexp.store.selection import Selection
from nnexp.store.stored_cell import StoredCell
from nnexp.workflows.run import execute_runs, plan_runs

if TYPE_CHECKING:
    import pandas as pd

type Location = str | os.PathLike[str]


def run(
    *configs: Config,
    out: Location = "results",
    jobs: int | None = None,
    plugins: Location | Iterable[Location] = (),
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
    plugin_paths = tuple(map(Path, [plugins] if isinstance(plugins, str | os.PathLike) else plugins))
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
    experiment: str | Iterable[str] | None = None,
    *,
    superseded: bool = False,
    latest: bool = False,
) -> pd.DataFrame:
    """Return a row for each stored run, as `nnexp table --runs` does. `superseded` is its `--all`."""
    return build_run_frame(_load_cells(folder, experiment, superseded, latest))


def load_curves(
    folder: Location = "results",
    experiment: str | Iterable[str] | None = None,
    *,
    superseded: bool = False,
    latest: bool = False,
) -> pd.DataFrame:
    """Return a row for each recorded epoch of each run that has curves. Parameters are as in `load_runs`."""
    return build_curve_frame(_load_cells(folder, experiment, superseded, latest))


def load_paths(
    folder: Location = "results",
    experiment: str | Iterable[str] | None = None,
    *,
    superseded: bool = False,
    latest: bool = False,
) -> pd.DataFrame:
    """Return a row for each pruning step of each run that has a path. Parameters are as in `load_runs`."""
    return build_path_frame(_load_cells(folder, experiment, superseded, latest))


def _load_cells(
    directory: Location, experiment: str | Iterable[str] | None, superseded: bool, latest: bool
) -> list[StoredCell]:
    names = (experiment,) if isinstance(experiment, str) else tuple(experiment or ())
    selection = Selection(names, latest=latest, include_superseded=superseded)
    return [cell for each in read_results(Path(directory), selection, _print_message) for cell in each.cells]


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
