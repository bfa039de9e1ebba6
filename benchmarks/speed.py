"""Measures nnexp beside its peers, with each target. docs/performance.md summarises the rows.

python benchmarks/speed.py [--avx2] [NAME...]

--avx2 limits nnexp and its peers to AVX2.
"""

import os
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for every implementation alike, before any loads it
if "--avx2" in sys.argv:
    sys.argv.remove("--avx2")
    os.environ |= {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
    }

import commands
import deployment
import growth
import large_csv
import optimizers
import second_order
import suite
import training

BENCHMARKS = {
    benchmark.__name__.removeprefix("measure_"): benchmark
    for benchmark in (
        training.measure_epochs, optimizers.measure_adam, optimizers.measure_rprop, optimizers.measure_online,
        optimizers.measure_minibatch, optimizers.measure_plugin, second_order.measure_second_order,
        optimizers.measure_single_run, training.measure_large, training.measure_glass,
        training.measure_pruning, training.measure_compact, suite.measure_suite, suite.measure_search,
        deployment.measure_deployment, large_csv.measure_large_csv, commands.measure_sweep,
        commands.measure_startup, commands.measure_cores, commands.measure_million, commands.measure_loop,
        growth.measure_growth, optimizers.measure_activations, optimizers.measure_schedule,
        optimizers.measure_untuned,
    )
}  # fmt: skip


def run_benchmark(name: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        try:
            for result in BENCHMARKS[name](Path(directory)):
                print(result, flush=True)
        except (ImportError, OSError) as error:
            print(f"{name} was not measured: {error}", file=sys.stderr)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    print("| Work | nnexp | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or BENCHMARKS:
        process = Process(target=run_benchmark, args=(name,))  # so that no peer's threads outlast it
        process.start()
        process.join()
