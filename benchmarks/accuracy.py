"""Accuracy on real tables, which are not stored here.

python benchmarks/accuracy.py compact            beside scikit-learn, on tables held out from tuning
python benchmarks/accuracy.py trees              on large tables, beside boosting and emlearn on a Cortex-M0
python benchmarks/accuracy.py rprop DIRECTORY    beside Prechelt's figures, on PROBEN1's .dt files
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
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


def run_tables(arguments: argparse.Namespace, run: Callable[[Table, bool], Any], prefix: str) -> list[dict]:
    """Return for each task the result of `run` by table. `prefix` selects the lists of tables."""
    arguments.cache.mkdir(parents=True, exist_ok=True)
    source = development_tables if arguments.development else heldout_tables
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures_by_task = [
            {
                table.name: pool.submit(run, table, task == "REGRESSION")
                for table in getattr(source, prefix + task)
                if not arguments.tables or table.name in arguments.tables
            }
            for task in ("CLASSIFICATION", "REGRESSION")
        ]
    results = [{name: future.result() for name, future in futures.items()} for futures in futures_by_task]
    if not any(results):
        sys.exit(f"--tables {' '.join(arguments.tables)}: {source.__name__}.py lists no such table.")
    return results


def benchmark_compact(arguments: argparse.Namespace) -> None:
    from accuracy_report import format_report

    results = run_tables(arguments, partial(run_table, methods=arguments.methods, cache=arguments.cache), "")
    if arguments.methods is None:
        print(format_report(*results))


def benchmark_trees(arguments: argparse.Namespace) -> None:
    import accuracy_trees

    run = partial(accuracy_trees.run_table, cache=arguments.cache)
    print(accuracy_trees.format_report(*run_tables(arguments, run, "LARGE_")))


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
    tables = argparse.ArgumentParser(add_help=False)
    tables.add_argument("--development", action="store_true", help="use the development tables")
    tables.add_argument("--tables", nargs="+", help="only these tables")
    tables.add_argument("--cache", type=Path, default=Path(".accuracy_cache"), help="each fit's result")
    tables.add_argument("--jobs", type=int, help="processes; by default one for each CPU")
    compact = commands.add_parser("compact", parents=[tables])
    compact.add_argument("--methods", nargs="+", help="only fill the cache for these, such as mlp boosting")
    compact.set_defaults(benchmark=benchmark_compact)
    commands.add_parser("trees", parents=[tables]).set_defaults(benchmark=benchmark_trees)
    rprop = commands.add_parser("rprop")
    rprop.add_argument("directory", type=Path)
    rprop.set_defaults(benchmark=benchmark_rprop)
    return parser.parse_args()


if __name__ == "__main__":
    parsed_arguments = parse_arguments()
    parsed_arguments.benchmark(parsed_arguments)
