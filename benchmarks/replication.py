"""Runs the papers' experiments, and prints the tables of docs/replication.md.

python benchmarks/replication.py
"""

import io
import tempfile

import numpy as np
import pandas as pd
from timing import NNEXP, run_command

import nnexp

SCORES = ["weights", "train_accuracy", "test_accuracy"]


def _read_cells(directory: str, config: str, *options: str) -> pd.DataFrame:
    nnexp.run(config, out=directory)
    text = run_command(NNEXP, "table", directory, "-e", config, "--format", "csv", *options)
    return pd.read_csv(io.StringIO(text))


def _print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"{title}\n\n|{'|'.join(f' {head} ' for head in header)}|\n|{'---|' * len(header)}")
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")


def _format_convergence(cell: pd.Series) -> str:
    epochs = f">{cell.max_epochs}" if cell.epochs_censored else f"{cell.epochs:g}"
    return f"{epochs} ({cell.solved:.1f}%)"


def _format_name(cell: pd.Series) -> str:
    return f"`{cell.method}` {cell.learning_rate:g} / {cell.momentum:g}"


def _format_published(cell: pd.Series) -> str:
    figure = str(cell.get("published_epochs", "nan")).removesuffix(".0")
    return "" if figure == "nan" else figure


def _format_result(cell: pd.Series) -> list[str]:
    return [_format_name(cell), _format_published(cell), _format_convergence(cell), f"{cell.error:#.3g}"]


def print_slope_tables(directory: str) -> None:
    cells = [cell for _, cell in _read_cells(directory, "xor-controls").iterrows()]
    rows = [["0.8 / 0.8", _format_published(cells[0]), "", "", "", _format_convergence(cells[0])]]
    for group in (cells[start : start + 4] for start in range(1, len(cells), 4)):
        rows.append(
            [
                _format_name(group[0]).split(" ", 1)[1],
                _format_published(group[0]),
                *map(_format_convergence, group),
            ]
        )
    _print_table(
        "XOR",
        ["Rate / momentum", "Paper", "Learned from 1.2", "Learned from 1.0", "Fixed at 1.2", "`bp`"],
        rows,
    )
    rows = [
        [config, *_format_result(cell)]
        for config, options in (("xor-sweep", ["--best"]), ("parity", []), ("saturation", []))
        for _, cell in _read_cells(directory, config, *options).iterrows()
    ]
    _print_table(
        "The other problems", ["Config", "Method, rate / momentum", "Paper", "Ours", "Median error"], rows
    )


def print_encoder_table(directory: str) -> None:
    cells = _read_cells(directory, "encoder")
    sum_abs, half_sse = (cells[cells.error_measure == name].iterrows() for name in ("sum_abs", "half_sse"))
    rows = [
        [*_format_result(cell), _format_convergence(other)]
        for (_, cell), (_, other) in zip(sum_abs, half_sse, strict=True)
    ]
    header = ["Encoder: method, rate / momentum", "Paper", "`sum_abs`", "Median error", "`half_sse`"]
    _print_table("The encoder", header, rows)


def _format_scores(cell: pd.Series, prefix: str = "") -> str:
    values = [cell.get(prefix + name, np.nan) for name in SCORES]
    return " / ".join("–" if np.isnan(value) else f"{value:.1f}" for value in values).replace("– / – / –", "")


def print_pruning_tables(directory: str) -> None:
    rows = []
    for config in ("monk3", "glass", "monks"):
        for _, cell in _read_cells(directory, config).iterrows():
            if config != "monks" or cell.method == "ngarp":
                name = f"`{cell.method}`" + {"eq5": ", eq. 5"}.get(cell.regularization, "")
                name += ", standard BIC" if cell.selection == "bic" else ""
                spread = f"{cell.weights_sd:.1f} / {cell.test_accuracy_sd:.1f}"
                rows.append(
                    [cell.dataset, name, _format_scores(cell, "published_"), _format_scores(cell), spread]
                )
    _print_table("Pruning", ["Data", "Method", "Published", "Ours", "sd of weights / test %"], rows)
    cells = _read_cells(directory, "glass-partitions")
    texts = cells.assign(
        text=[f"{cell.weights:.0f} / {cell.test_accuracy:.1f}" for _, cell in cells.iterrows()]
    )
    table = texts.pivot(index=["bic_exponent", "method"], columns="dataset", values="text")[
        cells.dataset.unique()
    ]
    means = cells.groupby(["bic_exponent", "method"])[SCORES].mean()
    rows = [
        [
            f"{d:g}",
            f"`{method}`",
            *row,
            f"{means.weights[d, method]:.0f} / {means.test_accuracy[d, method]:.1f}",
        ]
        for (d, method), row in table.iterrows()
    ]
    _print_table("Glass on all partitions", ["d", "Method", *table.columns, "Mean"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_slope_tables(temporary_directory)
        print_encoder_table(temporary_directory)
        print_pruning_tables(temporary_directory)
