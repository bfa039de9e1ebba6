"""Time of `nnexp evaluate` beside `nnexp predict`, as whole commands on one core.

Usage: python benchmarks/evaluation.py [ROW_COUNT]
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import NNEXP, BenchmarkResult, format_seconds, pin_to_one_core, run_command, time_interleaved

CONFIG = "dataset: {path: d.csv, target: y, folds: 5}\nseeds: 1\nmethods: [{method: rprop, max_epochs: 20}]\n"


def measure_evaluation(row_count: int = 100_000) -> Iterator[BenchmarkResult]:
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(row_count, 10)).round(3)).add_prefix("x")
    frame["region"] = generator.choice(["north", "east", "south", "west"], row_count)
    signal = frame["x0"] * frame["x1"] + frame["x2"] + generator.normal(size=row_count)
    for task, target in (("classes", np.where(signal > 2, "yes", "no")), ("regression", signal.round(3))):
        with tempfile.TemporaryDirectory() as name, pin_to_one_core():
            directory = Path(name)
            frame.assign(y=target).to_csv(directory / "d.csv", index=False)
            (directory / "c.yaml").write_text(CONFIG)
            run_nnexp = partial(run_command, NNEXP, directory=directory)
            run_nnexp("run", "c.yaml", "--jobs", 1)
            run_nnexp("export", "--fold", 0, "-o", "m.json")
            predict_time, *times = time_interleaved(
                partial(run_nnexp, "predict", "m.json", "d.csv", "-o", "out.csv"),
                partial(run_nnexp, "evaluate", "m.json", "d.csv"),
                partial(run_nnexp, "evaluate"),
                round_count=3,
            )
        for source, time in zip(("a model and a file", "stored folds"), times, strict=True):
            work = f"`evaluate` on {source}, {task}, {row_count:,} rows"
            peer = f"`predict` {format_seconds(predict_time)}"
            yield BenchmarkResult(work, format_seconds(time), peer, time / predict_time, 2, at_most=True)


if __name__ == "__main__":
    print(*measure_evaluation(*map(int, sys.argv[1:])), sep="\n")
