"""Each feature on an input and on ten times that input. None may cost more than its work grows."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from timing import NNEXP, BenchmarkResult, format_seconds, run_command, time_interleaved

ROW_COUNT, SEED_COUNT = 5000, 1000


def _write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    numbers, soils = random.normal(size=(rows, 12)), random.choice(["clay", "sand", "peat"], rows)
    labels = np.where(
        numbers[:, 0] * numbers[:, 1] + (soils == "clay") + random.normal(0, 0.3, rows) > 0.3, "yes", "no"
    )
    header = ",".join([*(f"x{n}" for n in range(12)), "soil", "grows"])
    np.savetxt(
        path, np.column_stack([numbers.round(4), soils, labels]), "%s", ",", header=header, comments=""
    )


def _prepare_features(directory: Path, scale: int) -> dict[str, Callable[[], object]]:
    directory.mkdir()
    nnexp, call_indices = partial(run_command, NNEXP, directory=directory), count()
    _write_table(directory / "data.csv", ROW_COUNT * scale)
    nnexp("run", "xor-controls", "--seeds", SEED_COUNT * scale)
    nnexp("init", "data.csv", "--target", "grows", "-o", "own.yaml")
    nnexp("run", "own.yaml", "--seeds", 1, "--out", "own")
    nnexp("export", "own", "--method", "compact", "-o", "model.json")
    runs, rows = f"{17 * SEED_COUNT:,} runs", f"{ROW_COUNT:,} rows"
    features: dict[str, Callable[[], object]] = {
        f"`{' '.join(arguments)}`, {runs}": partial(nnexp, *arguments)
        for arguments in (
            ["table"],
            ["table", "--stats"],
            ["table", "--runs", "--format", "csv"],
            ["plot"],
            ["report"],
        )
    }
    for code in (
        "nnexp.load_runs()",
        f"nnexp.run('xor-controls', seeds={SEED_COUNT * scale}, out=tempfile.mkdtemp(dir='.'))",
    ):
        command = partial(
            run_command, sys.executable, "-c", f"import nnexp, tempfile; {code}", directory=directory
        )
        features[f"`{code.partition('(')[0]}` in a new process, {runs}"] = command
    features[f"`init`, {rows}"] = partial(nnexp, "init", "data.csv", "--target", "grows")
    features[f"`predict`, {rows}"] = partial(nnexp, "predict", "model.json", "data.csv")
    for method in ("linear", "compact", "ngarp", "bp", "rprop", "adam", "lbfgs"):
        (directory / f"{method}.yaml").write_text(
            f"dataset: {{path: data.csv, target: grows}}\nseeds: 1\nmethods: [{method}]"
        )
        features[f"`run` of one `{method}`, {rows}"] = lambda method=method: nnexp(
            "run", f"{method}.yaml", "--out", next(call_indices)
        )
    return features


def measure_growth(directory: Path) -> Iterator[BenchmarkResult]:
    small, large = _prepare_features(directory / "small", 1), _prepare_features(directory / "large", 10)
    for name in small:
        small_seconds, large_seconds = time_interleaved(small[name], large[name], round_count=2)
        yield BenchmarkResult(
            name,
            format_seconds(small_seconds),
            f"ten times as many: {format_seconds(large_seconds)}",
            large_seconds / small_seconds,
            11,
            True,
        )
