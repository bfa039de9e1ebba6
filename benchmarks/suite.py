"""The bundled suites as a user runs them, and a whole search beside Optax."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import NNEXP, BenchmarkResult, format_seconds, pin_to_one_core, run_command, time_interleaved

import nnexp
from nnexp.config.experiments import read_experiments
from nnexp.config.sweeps import parse_overrides
from nnexp.errors import ErrorCollector
from nnexp.plugins.registry import load_registry

TARGET_SECONDS = 120


def measure_suite(directory: Path) -> Iterator[BenchmarkResult]:
    run_nnexp_command = partial(run_command, NNEXP, directory=directory)
    for name, options in (("suite", []), ("pruning-suite", ["--density", "0.5,0.2,0.1"])):
        run_nnexp_command("run", name, "--set", "dataset=iris", "--seeds", 1, "--out", "compiled")
        commands = (
            ["run", name],
            ["table", "-e", name, "--summary", *options, "-o", f"{name}.tex"],
            ["report", "-e", name, "-o", f"{name}.html"],
        )
        seconds = time_interleaved(*(partial(run_nnexp_command, *each) for each in commands), round_count=1)
        yield BenchmarkResult(
            f"`{name}`: `run`, `table --summary` and `report`",
            " + ".join(map(format_seconds, seconds)),
            format_seconds(TARGET_SECONDS),
            sum(seconds) / TARGET_SECONDS,
            1,
            True,
        )


def measure_search(directory: Path) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        for name in ("parity4", "monk1", "heart", "breast_cancer"):
            yield from _measure_adam_search(name, directory / name)


def _measure_adam_search(name: str, directory: Path) -> Iterator[BenchmarkResult]:
    import jax
    from peer_optax import build_adam_search

    options = {"dataset": name, "methods": "adam", "trials": 32, "seeds": 10, "evaluation_seeds": 20}
    errors = ErrorCollector()
    overrides = parse_overrides([("--set", f"{key}={value}") for key, value in options.items()], errors)
    (experiment,) = read_experiments(["suite"], overrides, load_registry(), errors)
    methods = {cell.id: cell.method for cell in experiment.cells}
    cell = experiment.cells[0]
    problem = cell.dataset.build_split(0, cell.method.validation_fraction).problem

    def run_nnexp():
        shutil.rmtree(directory, ignore_errors=True)
        return nnexp.run("suite", **options, out=directory, jobs=1, quiet=True)

    runs = run_nnexp().set_index("cell")
    tuning_runs, evaluation_runs = runs[~runs.is_evaluation].loc[list(methods)], runs[runs.is_evaluation]
    evaluation_seeds = range(evaluation_runs.seed.min(), evaluation_runs.seed.max() + 1)
    tune = build_adam_search(problem, list(methods.values()), range(experiment.seed_count))
    evaluate = build_adam_search(problem, [methods[evaluation_runs.index[0]]], evaluation_seeds)

    def search():
        return np.concatenate([tune(), evaluate()])

    def run_with_compilation():
        jax.clear_caches()
        search()

    # Rounding makes a few long runs at high learning rates end at other epochs.
    assert np.mean(np.concatenate([tuning_runs.epochs, evaluation_runs.epochs]) == search()) > 0.9
    (cold_seconds,) = time_interleaved(run_with_compilation, round_count=2)
    our_seconds, warm_seconds = time_interleaved(run_nnexp, search, round_count=5)
    work = f"32 trials × 10 seeds of `adam` on {name}, and 20 evaluation seeds, by `nnexp.run`"
    for peer, seconds in (("Optax", cold_seconds), ("Optax, compiled beforehand,", warm_seconds)):
        peer_text = f"{peer} {format_seconds(seconds)}"
        yield BenchmarkResult(work, format_seconds(our_seconds), peer_text, seconds / our_seconds, 3)
