"""Whole processes, start-up and storage included."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
from timing import (
    BENCHMARK_DIRECTORY,
    NNEXP,
    BenchmarkResult,
    format_seconds,
    pin_to_one_core,
    run_command,
    time_interleaved,
)

import nnexp

CONFIG = "dataset: xor\nhidden: 2\nmethods: [bp]\n"
MINIMAL_NUMBA_SCRIPT = "import numba\n\n@numba.njit(cache=True)\ndef one(x):\n    return x + 1\n\none(1)\n"


def _prepare_run_command(directory: Path, *options: object) -> list[object]:
    (directory / "xor.yaml").write_text(CONFIG)
    run_command(NNEXP, "run", directory / "xor.yaml", "--out", directory / "warm")
    return [NNEXP, "run", directory / "xor.yaml", *options]


def measure_sweep(directory: Path) -> Iterator[BenchmarkResult]:
    seeds, call_indices = 500, count()
    run = _prepare_run_command(directory, "--lr", "0.2:2:0.2", "--momentum", "0:0.9:0.1", "--seeds", seeds)
    our_seconds, peer_seconds = time_interleaved(
        lambda: run_command(*run, "--out", directory / str(next(call_indices))),
        partial(
            run_command, sys.executable, BENCHMARK_DIRECTORY / "peer_jax.py", seeds, directory / "jax.npy"
        ),
        round_count=2,
    )
    assert (nnexp.load_runs(directory / "0").epochs == np.load(directory / "jax.npy").ravel()).mean() > 0.99
    yield BenchmarkResult(
        f"XOR sweep, 100 cells × {seeds} seeds",
        format_seconds(our_seconds),
        f"JAX {format_seconds(peer_seconds)}",
        peer_seconds / our_seconds,
        5,
    )


def measure_startup(directory: Path) -> Iterator[BenchmarkResult]:
    (directory / "bare.py").write_text(MINIMAL_NUMBA_SCRIPT)
    rates, run = count(1), _prepare_run_command(directory, "--out", directory / "loop", "--seeds", 100)

    def run_small_cell() -> None:
        run_command(*run, "--lr", 0.5 + next(rates) / 1000)

    our_seconds, reference_seconds = time_interleaved(
        run_small_cell, partial(run_command, sys.executable, directory / "bare.py"), round_count=15
    )
    yield BenchmarkResult(
        "One small `nnexp run`",
        format_seconds(our_seconds),
        f"one cached Numba call {format_seconds(reference_seconds)}",
        our_seconds / reference_seconds,
        1.6,
        True,
    )
    our_seconds, reference_seconds = time_interleaved(
        partial(run_command, NNEXP, "--help"),
        partial(run_command, sys.executable, "-c", "import numpy"),
        round_count=15,
    )
    yield BenchmarkResult(
        "`nnexp --help`",
        format_seconds(our_seconds),
        f"`import numpy` {format_seconds(reference_seconds)}",
        our_seconds / reference_seconds,
        1,
        True,
    )


def measure_loop(directory: Path) -> Iterator[BenchmarkResult]:
    rates, run = count(1), _prepare_run_command(directory, "--seeds", 100)

    def run_small_cell(out: str) -> None:
        run_command(*run, "--lr", next(rates) / 1000 + 0.5, "--out", directory / out)

    for _ in range(499):
        run_small_cell("full")
    # By the median, since the noise of the minimum exceeds the difference being measured.
    last_seconds, first = time_interleaved(
        partial(run_small_cell, "full"),
        lambda: run_small_cell(f"empty{next(rates)}"),
        round_count=41,
        summary=median,
    )
    yield BenchmarkResult(
        "The 500th call into a directory",
        format_seconds(last_seconds),
        f"the first {format_seconds(first)}",
        last_seconds / first,
        1.05,
        True,
    )


def measure_cores(directory: Path) -> Iterator[BenchmarkResult]:
    call_indices = count()
    for name, options in (
        ("parity", ("--seeds", 8000)),
        ("parity", ("--seeds", 32000)),
        ("glass", ("--seeds", 20)),
    ):

        def run(jobs: int, name: str = name, options: tuple[object, ...] = options) -> None:
            run_command(
                NNEXP, "run", name, *options, "--jobs", jobs, "--out", directory / str(next(call_indices))
            )

        def run_on_one_core(core: int = 0) -> None:
            with pin_to_one_core(core):
                run(1)

        def run_on_each_core() -> None:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(run_on_one_core, range(2)))

        two, one, both = time_interleaved(partial(run, 2), run_on_one_core, run_on_each_core, round_count=3)
        yield BenchmarkResult(
            f"`nnexp run {name} --seeds {options[1]}`, two cores",
            format_seconds(two),
            f"one core {format_seconds(one)}",
            one / two,
            1.8,
        )
        yield BenchmarkResult(
            "The machine's limit: that run on each core at once", format_seconds(both), "", 2 * one / both
        )


def _measure_time_and_memory(*command: object) -> tuple[float, float]:
    """Seconds, and the peak of the summed resident memory of the process and its workers, in MB."""
    import psutil

    peak = 0

    def poll_memory() -> None:
        nonlocal peak
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
                process.wait(0.1)
            except psutil.TimeoutExpired, psutil.NoSuchProcess:
                continue
        assert not process.returncode

    return time_interleaved(poll_memory, round_count=1)[0], peak / 1e6


def measure_million(directory: Path) -> Iterator[BenchmarkResult]:
    run = _prepare_run_command(directory, "--lr", "0.05:2:0.05", "--momentum", "0:0.96:0.04")
    tenth, _ = _measure_time_and_memory(*run, "--seeds", 100, "--out", directory / "tenth")
    whole, memory = _measure_time_and_memory(*run, "--seeds", 1000, "--out", directory / "whole")
    yield BenchmarkResult(
        "A million XOR runs in 1,000 cells",
        format_seconds(whole),
        f"a tenth of the seeds {format_seconds(tenth)}",
        whole / tenth,
        11,
        True,
    )
    yield BenchmarkResult(
        "Their peak memory, all processes", f"{memory:.0f} MB", "1,000 MB", memory / 1000, 1, True
    )
    size = sum(path.stat().st_blocks * 512 for path in (directory / "whole").rglob("*")) / 1e6
    yield BenchmarkResult(
        "Their disk blocks, for each run", f"{size:.0f} bytes", "300 bytes", size / 300, 1, True
    )
    our_seconds, pandas = time_interleaved(
        partial(run_command, NNEXP, "table", directory / "whole"),
        partial(run_command, sys.executable, "-c", "import pandas"),
    )
    yield BenchmarkResult(
        "`nnexp table` on them",
        format_seconds(our_seconds),
        f"`import pandas` {format_seconds(pandas)}",
        our_seconds / pandas,
        20,
        True,
    )
