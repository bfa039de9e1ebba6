"""Time and peak memory of reading a large CSV file, beside pandas.read_csv.

Each reader runs in a new process on one CPU, so both figures include its imports. nnexp's also include type
inference, the search for copied records, the split, the hash and fitting the encoders.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import BenchmarkResult, format_seconds, time_interleaved

BLOCK_ROW_COUNT = 10_000
READERS = (
    "from pathlib import Path; from nnexp.data.loading import load_file;"
    "from nnexp.data.spec import DataSpec;"
    "dataset = load_file(DataSpec(path=sys.argv[1], target=['y']), Path()); dataset.digest, dataset.info",
    "import pandas; pandas.read_csv(sys.argv[1])",
)
# ru_maxrss would start at the parent's peak.
PRINT_PEAK = "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"


def build_numeric_block(random: np.random.Generator, start: int) -> pd.DataFrame:
    frame = pd.DataFrame(random.normal(size=(BLOCK_ROW_COUNT, 20)).round(3)).add_prefix("x")
    return frame.assign(y=random.choice(["yes", "no"], BLOCK_ROW_COUNT))


def build_mixed_block(random: np.random.Generator, start: int) -> pd.DataFrame:
    rows = np.arange(start, start + BLOCK_ROW_COUNT)
    columns: dict[str, object] = {"id": rows, "day": np.datetime64("2020-01-01") + rows // 500}
    for index in range(4):
        amounts = random.lognormal(3, 1, BLOCK_ROW_COUNT).round(2)
        columns[f"amount{index}"] = np.where(random.random(BLOCK_ROW_COUNT) < 0.05, np.nan, amounts)
        columns[f"count{index}"] = random.integers(10 ** (index + 1), size=BLOCK_ROW_COUNT)
        columns[f"kind{index}"] = random.choice(["north", "south", "east", "west"], BLOCK_ROW_COUNT)
    return pd.DataFrame(columns).assign(y=random.normal(size=BLOCK_ROW_COUNT).round(4))


def run_reader(code: str, path: Path, peaks: dict[str, float]) -> None:
    """Run `code` on `path` in a new process, and record its peak resident megabytes in `peaks`."""
    setup = "import os, sys; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"
    output = subprocess.check_output([sys.executable, "-c", f"{setup}; {code}; {PRINT_PEAK}", path])
    peaks[code] = int(output) * 1024 / 1e6


def measure_large_csv(directory: Path, megabytes: float = 65) -> Iterator[BenchmarkResult]:
    for kind, build_block in (("numeric", build_numeric_block), ("mixed", build_mixed_block)):
        with tempfile.TemporaryDirectory(dir=directory) as subdirectory:
            path, random, row_count = Path(subdirectory, "table.csv"), np.random.default_rng(0), 0
            while not row_count or path.stat().st_size < megabytes * 1e6:
                build_block(random, row_count).to_csv(path, mode="a", header=not row_count, index=False)
                row_count += BLOCK_ROW_COUNT
            peaks: dict[str, float] = {}
            readers = (partial(run_reader, code, path, peaks) for code in READERS)
            seconds = time_interleaved(*readers, round_count=3)
        for measure, (ours, peer), format_value in (
            ("time", seconds, format_seconds),
            ("peak memory", map(peaks.get, READERS), "{:.0f} MB".format),
        ):
            work = f"Read a {kind} CSV of {megabytes:g} MB, beside pandas.read_csv: {measure}"
            yield BenchmarkResult(work, format_value(ours), format_value(peer), ours / peer, 2, at_most=True)
