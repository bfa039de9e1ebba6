"""The bundled suite as a user runs it, and the search on two of its problems beside Optax."""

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
    run_nnexp_command("run", "suite", "--set", "trials=1", "--seeds", 1, "--out", "compiled")
    commands = (["run", "suite"], ["table", "--summary", "-o", "summary.tex"], ["report"])
    seconds = time_interleaved(*(partial(run_nnexp_command, *command) for command in commands), round_count=1)
    yield BenchmarkResult(
        "The suite: `run`, `table --summary` and `report`",
        " + ".join(map(format_seconds, seconds)),
        format_seconds(TARGET_SECONDS),
        sum(seconds) / TARGET_SECONDS,
        1,
        True,
    )


def measure_search(directory: Path) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        for name in ("parity4", "monk1"):
            yield from _measure_adam_search(name, directory / name)


def _measure_adam_search(name: str, directory: Path) -> Iterator[BenchmarkResult]:
    import jax
    from peer_optax import build_adam_search

    errors = ErrorCollector()
    overrides = parse_overrides([("--set", f"dataset={name}"), ("--set", "methods=adam")], errors)
    (experiment,) = read_experiments(["suite"], overrides, load_registry(), errors)
    methods, seeds = [cell.method for cell in experiment.cells], range(experiment.seed_count)
    problem = experiment.cells[0].dataset.build_split(0, methods[0].validation_fraction).problem
    search = build_adam_search(problem, methods, seeds)

    def run_nnexp():
        shutil.rmtree(directory, ignore_errors=True)
        return nnexp.run("suite", dataset=name, methods="adam", out=directory, jobs=1, quiet=True)

    def run_with_compilation():
        jax.clear_caches()
        search()

    # Rounding makes a few long runs at high learning rates end at other epochs.
    runs = run_nnexp().set_index("cell").loc[[cell.id for cell in experiment.cells]]
    assert np.mean(runs.epochs.to_numpy() == search()) > 0.9
    (cold_seconds,) = time_interleaved(run_with_compilation, round_count=2)
    our_seconds, warm_seconds = time_interleaved(run_nnexp, search, round_count=3)
    work = f"{len(methods)} trials × {len(seeds)} seeds of `adam` on {name}, by `nnexp.run`"
    for peer, seconds in (("Optax", cold_seconds), ("Optax, compiled beforehand,", warm_seconds)):
        peer_text = f"{peer} {format_seconds(seconds)}"
        yield BenchmarkResult(work, format_seconds(our_seconds), peer_text, seconds / our_seconds, 5)
