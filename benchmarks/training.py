"""Training speed beside JAX, FANN, scikit-learn and RSNNS. Each row checks that both do the same work."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import keel
import numpy as np
from timing import (
    BENCHMARK_DIRECTORY,
    BenchmarkResult,
    format_seconds,
    pin_to_one_core,
    run_command,
    time_interleaved,
)

import nnexp
from nnexp.data.loading import load_file, load_named
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.data.spec import DataSpec
from nnexp.network import append_bias_row
from nnexp.trainers.optimizers.backprop import Backprop

RUN_COUNT = 256
SHAPES = (
    ("xor", [2], 4000),
    ("parity4", [4], 1000),
    ("encoder5", [3], 1000),
    ("monk3", [5], 100),
    ("glass_s", [6], 100),
    ("glass_s", [8, 6], 50),
)


def _prepare_fann(method: Backprop, problem: Problem) -> partial[np.ndarray]:
    from peer_fann import Fann

    rows, start = problem.train, method.initialize_parameters(problem.shape, range(1))[0]
    rate = method.learning_rate / (len(rows) if method.reduction == "mean" else 1)
    peer = Fann(method.network(problem.shape).sizes, rows.inputs[:-1], rows.targets, rate)
    brief = method.model_copy(update={"momentum": 0.0, "max_epochs": 10})
    np.testing.assert_allclose(
        peer.train(start, 10), Backprop.fit_cells(problem, [(brief, range(1))])[0].weights[0], atol=1e-5
    )
    return partial(peer.train, start, method.max_epochs)


def measure_epochs(directory: Path) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        for shape in SHAPES:
            yield from _time_epochs(*shape)


def _time_epochs(name: str, hidden: list[int], count: int) -> Iterator[BenchmarkResult]:
    import peer_jax

    problem = replace(load_named(name).build_split(0, 0.0).problem, has_test_rows=False)  # no snapshots
    rate = 2 / len(problem.train)
    method = Backprop(hidden=hidden, learning_rate=rate, momentum=0.5, target_error=0, max_epochs=count)
    sizes = method.network(problem.shape).sizes
    ours = partial(Backprop.fit_cells, problem, [(method, range(RUN_COUNT))])
    starts = peer_jax.split_layers(method.initialize_parameters(problem.shape, range(RUN_COUNT)), sizes)
    jitted = peer_jax.build_trainer(problem.train.inputs[:-1], problem.train.targets, rate, 0.5, count)
    np.testing.assert_allclose(jitted(starts), ours()[0].columns["error"], rtol=1e-5)
    fann = _prepare_fann(
        method.model_copy(update={"max_epochs": 32 * count}), problem
    )  # its runs go one by one
    our_seconds, jax, serial = time_interleaved(
        ours, lambda: jitted(starts).block_until_ready(), fann, round_count=7
    )
    work, each = (
        f"Run-epoch, {name} {'-'.join(map(str, sizes))}",
        format_seconds(our_seconds / RUN_COUNT / count),
    )
    yield BenchmarkResult(work, each, f"JAX {format_seconds(jax / RUN_COUNT / count)}", jax / our_seconds, 2)
    yield BenchmarkResult(
        work, each, f"FANN {format_seconds(serial / 32 / count)}", serial / 32 * RUN_COUNT / our_seconds, 10
    )


def measure_large(directory: Path) -> Iterator[BenchmarkResult]:
    for activation in ("logistic", "tanh", "relu"):
        yield _time_large_run(activation)


def _time_large_run(activation: str) -> BenchmarkResult:
    from peer_sklearn import fit_by_gradient_descent

    inputs = np.random.default_rng(0).normal(size=(10_000, 50))
    labels = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] > 0
    problem = Problem(
        DatasetInfo(50, 1, 10_000, False, False), Rows(append_bias_row(inputs.T), labels[None] * 1.0), None
    )
    method = Backprop(
        hidden=[64],
        activation=activation,
        loss="cross_entropy",
        reduction="mean",
        learning_rate=0.1,
        target_error=0,
        max_epochs=60,
    )
    layers = method.network(problem.shape).layers
    ours = partial(Backprop.fit_cells, problem, [(method, range(1))])
    peer = partial(
        fit_by_gradient_descent,
        inputs,
        labels,
        layers(method.initialize_parameters(problem.shape, range(1))[0]),
        activation,
        60,
    )
    with pin_to_one_core():
        np.testing.assert_allclose(peer().coefs_[0].T, layers(ours()[0].weights[0])[0][:, :-1], atol=1e-8)
        our_seconds, peer_seconds = time_interleaved(ours, peer)
    return BenchmarkResult(
        f"Epoch of one large run, {activation}",
        format_seconds(our_seconds / 60),
        f"scikit-learn {format_seconds(peer_seconds / 60)}",
        peer_seconds / our_seconds,
        2,
    )


def measure_glass(directory: Path) -> Iterator[BenchmarkResult]:
    settings, calls = {"hidden": [6], "max_epochs": 2000, "reduction": "mean", "target_error": 0}, count()
    fann = _prepare_fann(Backprop(**settings), load_named("glass_s").build_split(0, 0.0).problem)
    config = {"dataset": "glass_s", "seeds": 10, "methods": ["bp"], **settings}
    with pin_to_one_core():
        our_seconds, peer_seconds = time_interleaved(
            lambda: nnexp.run(config, out=directory / str(next(calls))), lambda: [fann() for _ in range(10)]
        )
    yield BenchmarkResult(
        "Ten seeds of `bp` on Glass, by `nnexp.run`",
        format_seconds(our_seconds),
        f"FANN {format_seconds(peer_seconds)}",
        peer_seconds / our_seconds,
        2,
    )


def measure_pruning(directory: Path) -> Iterator[BenchmarkResult]:
    if not shutil.which("Rscript"):
        raise OSError("Rscript with RSNNS is not on the path")
    split, calls = load_named("monk3").build_split(0, 0.0), count()
    for name, rows in (("train", split.train), ("test", split.test)):
        assert rows is not None
        np.savetxt(directory / name, np.vstack([rows.inputs[:-1], rows.labels]).T, "%g")
    ours = partial(nnexp.run, {"dataset": "monk3", "seeds": 20, "methods": ["ngarp"]})
    with pin_to_one_core():
        runs = ours(out=directory / "first")
        printed = run_command(
            "Rscript", BENCHMARK_DIRECTORY / "peer_rsnns.R", directory / "train", directory / "test"
        )
        our_seconds = time_interleaved(lambda: ours(out=directory / str(next(calls))), round_count=3)[0] / 20
    seconds, weights, accuracy = np.array(
        [line.split()[1:] for line in printed.splitlines() if line.startswith("result")], float
    ).mean(axis=0)
    yield BenchmarkResult(
        "One `ngarp` path on MONK-3",
        f"{format_seconds(our_seconds)} ({runs.weights.mean():.1f} weights, "
        f"{runs.test_accuracy.mean():.1f}%)",
        f"RSNNS {format_seconds(seconds)} ({weights:.1f} weights, {accuracy:.1f}%)",
        seconds / our_seconds,
        10,
    )


def measure_compact(directory: Path) -> Iterator[BenchmarkResult]:
    # The first two are development tables; no design choice used the others.
    for name, hidden in (("satimage", 7), ("magic", 25), ("phoneme", 43), ("optdigits", 4)):
        yield _time_compact(name, hidden, directory)


def _time_compact(name: str, hidden: int, directory: Path) -> BenchmarkResult:
    from peer_sklearn import score_tuned_mlp

    data, calls, results = (
        keel.write_table(name, directory, 5400) | {"test_fraction": 400 / 5400},
        count(),
        {},
    )
    split = load_file(DataSpec(**data), directory).build_split(0, 0.0)
    config = {"dataset": data, "seeds": 1, "hidden": hidden, "methods": ["compact"]}
    with pin_to_one_core():
        our_seconds, peer_seconds = time_interleaved(
            lambda: results.update(ours=nnexp.run(config, out=directory / str(next(calls)))),
            lambda: results.update(peer=score_tuned_mlp(split, hidden)),
            round_count=2,
        )
    (accuracy, size), run = results["peer"], results["ours"].iloc[0]
    return BenchmarkResult(
        f"`compact` on {name}, {len(split.train.labels):,} rows",
        f"{format_seconds(our_seconds)} ({run.weights} weights, {run.test_accuracy:.1f}%)",
        f"scikit-learn {format_seconds(peer_seconds)} ({size} weights, {accuracy:.1f}%)",
        peer_seconds / our_seconds,
        2,
    )
