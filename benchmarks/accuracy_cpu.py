"""The CPU time of `compact` beside that of another checkout of nnexp, on one split of held-out tables.

python benchmarks/accuracy_cpu.py CHECKOUT
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import heldout_tables
import numpy as np
import pandas as pd
from accuracy_runs import MAX_TRAINING_ROW_COUNT, write_table

SMALL_TABLE_NAMES = {"Boston", "Credit", "CPS85", "Fishing", "Mode", "OJ", "Participation", "crabs"}

# Uses only the public estimators. It prints the CPU seconds of one fit, after a fit that loads the kernels.
TIMING_SCRIPT = """
import pickle, sys, time
import nnexp
while True:
    try:
        X, y, is_regression = pickle.load(sys.stdin.buffer)
    except EOFError:
        break
    estimator = nnexp.CompactRegressor() if is_regression else nnexp.CompactClassifier()
    start = time.process_time()
    estimator.fit(X, y)
    print(time.process_time() - start, flush=True)
"""


def read_training_rows(table: heldout_tables.Table, is_regression: bool, directory: Path) -> tuple:
    options = write_table(table, is_regression, directory)
    frame = pd.read_csv(options["path"], header=0 if options.get("header", True) else None)
    target = table.target or frame.columns[-1]
    frame = frame.dropna(subset=[target])
    frame = frame.sample(min(MAX_TRAINING_ROW_COUNT, len(frame) * 3 // 4), random_state=0)
    return frame.drop(columns=target), frame[target], is_regression


def time_fit(process: subprocess.Popen, problem: tuple) -> float:
    pickle.dump(problem, process.stdin)
    process.stdin.flush()
    return float(process.stdout.readline())


def main(checkout: Path, directory: Path) -> None:
    processes = [
        subprocess.Popen(
            [sys.executable, "-Wignore", "-c", TIMING_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            cwd=directory, env=os.environ | {"PYTHONPATH": str(root.resolve()), "OPENBLAS_NUM_THREADS": "1"},
        )
        for root in (Path(__file__).parents[1], checkout)
    ]  # fmt: skip
    small = [
        [table for table in tables if table.name in SMALL_TABLE_NAMES]
        for tables in (heldout_tables.CLASSIFICATION, heldout_tables.REGRESSION)
    ]
    for process in processes:
        time_fit(process, read_training_rows(small[0][0], False, directory))
    large = heldout_tables.LARGE_CLASSIFICATION, heldout_tables.LARGE_REGRESSION
    for size, tables_by_task in (("Small", small), ("Large", large)):
        ratios = []
        for is_regression, tables in zip((False, True), tables_by_task, strict=True):
            for table in tables:
                problem = read_training_rows(table, is_regression, directory)
                seconds, other_seconds = (time_fit(process, problem) for process in processes)
                ratios.append(seconds / other_seconds)
                print(f"{table.name}: {seconds:.2f} s against {other_seconds:.2f} s", flush=True)
        print(f"{size} tables: median ratio {np.median(ratios):.2f}, at most {max(ratios):.2f}")
    for process in processes:
        process.communicate()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
