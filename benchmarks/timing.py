"""Timing for the benchmarks: the compared functions are interleaved, and each counts with its best time."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).parent
NNEXP = str(Path(sys.executable).with_name("nnexp"))


@dataclass(frozen=True)
class BenchmarkResult:
    work: str
    ours: str
    peer: str
    ratio: float
    target: float | None = None
    at_most: bool = False  # the ratio is ours over the peer's; otherwise the peer's over ours

    def __str__(self) -> str:
        verdict = ""
        if self.target is not None:
            met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
            verdict = f"{'≤' if self.at_most else '≥'} {self.target:g}×: {'met' if met else 'MISSED'}"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio:.2f}× | {verdict} |"


def time_interleaved(
    *functions: Callable[[], object], round_count: int = 5, summary: Callable[[list[float]], float] = min
) -> list[float]:
    """Return the `summary` of each function's times in seconds."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(round_count):
        for index, function in enumerate(functions):
            start = time.perf_counter()
            function()
            times[index].append(time.perf_counter() - start)
    return list(map(summary, times))


def run_command(*command: object, directory: Path | None = None) -> str:
    process = subprocess.run(list(map(str, command)), cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr)
    return process.stdout


@contextmanager
def pin_to_one_core(core_index: int = 0) -> Iterator[None]:
    """Set the CPU affinity of this thread, and the threads and processes that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(cores)[core_index]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def format_seconds(value: float) -> str:
    unit, scale = next((u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)) if value * s >= 1)
    return f"{float(f'{value * scale:.3g}'):g} {unit}"
