"""Accuracy on real tables, which are not stored here.

python benchmarks/accuracy.py compact            beside scikit-learn, on tables held out from tuning
python benchmarks/accuracy.py rprop DIRECTORY    beside Prechelt's figures, on PROBEN1's .dt files
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import development_tables
import heldout_tables
from heldout_tables import Table

import nnexp

# Test error in percent, mean and sd of 60 runs, from PROBEN1 (L. Prechelt, 1994).
PRECHELT = {
    "cancer1": (1.38, 0.49),
    "card1": (14.05, 1.03),
    "diabetes1": (24.10, 1.91),
    "glass1": (32.70, 5.34),
}


def run_table(table: Table, is_regression: bool, methods: list[str] | None, cache: Path) -> dict[str, Any]:
    """Return the `TableResult` of each of `methods` (by default all) on `table`."""
    from accuracy_runs import cross_validate, list_methods, load_datasets

    with tempfile.TemporaryDirectory() as directory:
        datasets = load_datasets(table, is_regression, Path(directory))
    results = {
        method: cross_validate(datasets, method, cache)
        for method in list_methods(is_regression)
        if methods is None or method in methods
    }
    print(f"finished {table.name}", file=sys.stderr)
    return results


def benchmark_compact(arguments: argparse.Namespace) -> None:
    from accuracy_report import format_report

    arguments.cache.mkdir(parents=True, exist_ok=True)
    source = development_tables if arguments.development else heldout_tables
    run = partial(run_table, methods=arguments.methods, cache=arguments.cache)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures_by_task = [
            {
                table.name: pool.submit(run, table, is_regression)
                for table in tables
                if not arguments.tables or table.name in arguments.tables
            }
            for is_regression, tables in ((False, source.CLASSIFICATION), (True, source.REGRESSION))
        ]
    results = [{name: future.result() for name, future in futures.items()} for futures in futures_by_task]
    if not any(results):
        sys.exit(f"--tables {' '.join(arguments.tables)}: {source.__name__}.py lists no such table.")
    if arguments.methods is None:
        print(format_report(*results))


def benchmark_rprop(arguments: argparse.Namespace) -> None:
    print("| Data | `rprop` test error % | Prechelt | Distance in his sd |\n|---|---|---|---|")
    for name, (mean, sd) in PRECHELT.items():
        config = {"dataset": {"path": arguments.directory / f"{name}.dt"}, "seeds": 60, "methods": ["rprop"]}
        with tempfile.TemporaryDirectory() as output_directory:
            errors = 100 - nnexp.run(config, out=output_directory).test_accuracy
        print(
            f"| {name} | {errors.mean():.2f} ± {errors.std():.2f} | {mean:.2f} ± {sd:.2f} "
            f"| {(errors.mean() - mean) / sd:+.1f} |"
        )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    compact = commands.add_parser("compact")
    compact.add_argument("--development", action="store_true", help="use the development tables")
    compact.add_argument("--tables", nargs="+", help="only these tables")
    compact.add_argument("--methods", nargs="+", help="only fill the cache for these, such as mlp boosting")
    compact.add_argument("--cache", type=Path, default=Path(".accuracy_cache"), help="each fold's result")
    compact.add_argument("--jobs", type=int, help="processes; by default one for each CPU")
    compact.set_defaults(benchmark=benchmark_compact)
    rprop = commands.add_parser("rprop")
    rprop.add_argument("directory", type=Path)
    rprop.set_defaults(benchmark=benchmark_rprop)
    return parser.parse_args()


if __name__ == "__main__":
    parsed_arguments = parse_arguments()
    parsed_arguments.benchmark(parsed_arguments)
