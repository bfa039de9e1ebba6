"""The wall time of the second-order and pruning methods, in this checkout and in another one.

    python benchmarks/regression.py OTHER_CHECKOUT

Each checkout has a process that stays alive, so imports and compilation are excluded. They take turns at
`nnexp.run` on one core, and each counts with its best time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from timing import BENCHMARK_DIRECTORY, BenchmarkResult, format_seconds, pin_to_one_core

ROUND_COUNT, MAX_RATIO = 4, 1.1
CASES: list[tuple[str, str, int, dict[str, Any]]] = [  # the method, data set, seed count and settings
    ("lbfgs", "parity4", 2000, {"hidden": [12], "init_range": 2.0}),
    ("lbfgs", "glass_l", 100, {"weight_decay": 0.006}),
    ("lm", "parity4", 500, {"hidden": [12], "init_range": 2.0}),
    ("lm", "glass_l", 5, {"weight_decay": 0.006}),
    ("ssearp", "glass_l", 6, {}),
    ("ngnrp", "glass_l", 6, {}),
    ("ngnrp", "monk3", 20, {}),
    ("ngarp", "monk3", 8, {}),
    ("ngarp", "glass_l", 8, {}),
    ("ngarp", "friedman1", 3, {"hidden": [15]}),
    ("compact", "glass_l", 2, {}),
    ("compact", "friedman1", 3, {}),
]


def serve_requests() -> None:
    """Run the config on each line of standard input, and print its wall time: it trains in a child."""
    import nnexp

    for line in sys.stdin:
        with tempfile.TemporaryDirectory() as directory:
            start = time.perf_counter()
            nnexp.run(json.loads(line), out=directory, jobs=1)
            print(time.perf_counter() - start, flush=True)


def _start_worker(checkout: Path) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, __file__, "--worker"], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def _measure_seconds(worker: subprocess.Popen[str], config: dict[str, Any]) -> float:
    assert worker.stdout
    print(json.dumps(config), file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare_checkouts(other_checkout: Path) -> None:
    print("| Work | This checkout | The other | Ratio | Target |\n|---|---|---|---|---|")
    with _start_worker(BENCHMARK_DIRECTORY.parent) as own, _start_worker(other_checkout) as other:
        for method, dataset, seed_count, settings in CASES:
            config = {"dataset": dataset, "seeds": seed_count, "methods": [{"method": method} | settings]}
            rounds = [[_measure_seconds(each, config) for each in (own, other)] for _ in range(ROUND_COUNT)]
            seconds = [min(times) for times in zip(*rounds, strict=True)]
            work, ratio = f"`{method}`, {dataset}, {seed_count} seeds", seconds[0] / seconds[1]
            own_time, other_time = map(format_seconds, seconds)
            print(BenchmarkResult(work, own_time, other_time, ratio, MAX_RATIO, at_most=True), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--worker":
        serve_requests()
    else:
        with pin_to_one_core():
            compare_checkouts(Path(sys.argv[1]))
