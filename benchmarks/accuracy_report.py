"""Formats the results of the accuracy benchmark as Markdown tables."""

from collections.abc import Iterator, Sequence

import numpy as np
from accuracy_runs import BUDGETS, TableResult

type Results = dict[str, dict[str, TableResult]]  # by table, then by method

LARGE_ROW_COUNT = 2000
MAIN_METHODS = ("linear", "boosting", "mlp", "compact")


def format_report(classification: Results, regression: Results) -> str:
    tables = []
    if classification:
        tables.append(_format_classification(classification))
    if regression:
        tables.append(_format_regression(regression))
    tables.append(format_table(["Measure", "Result"], _list_measures(classification, regression)))
    return "\n\n".join(tables)


def _format_classification(results: Results) -> str:
    budget_methods = [f"{name}{budget}" for budget in BUDGETS for name in ("compact", "sklearn")]
    headings = [
        "Table",
        "Rows",
        "`linear` %",
        "Boosting %",
        "MLP %",
        "`compact` %",
        "Log loss: MLP",
        "`compact`",
    ]
    headings += ["Weights: MLP", "`compact`"]
    headings += [text for budget in BUDGETS for text in (f"Within {budget}: `compact` %", "scikit-learn %")]
    rows = [
        [
            name,
            f"{len(result['mlp'].row_errors):,}",
            *(f"{_get_accuracy(result[method]):.1f}" for method in MAIN_METHODS),
            *(f"{result[method].log_loss:.3f}" for method in ("mlp", "compact")),
            *(f"{result[method].size:.0f}" for method in ("mlp", "compact")),
            *(f"{_get_accuracy(result[method]):.1f}" for method in budget_methods),
        ]
        for name, result in results.items()
    ]
    means = [
        f"{np.mean([_get_accuracy(result[method]) for result in results.values()]):.2f}"
        for method in (*MAIN_METHODS, *budget_methods)
    ]
    return format_table(headings, [*rows, ["Mean", "", *means[:4], "", "", "", "", *means[4:]]])


def _format_regression(results: Results) -> str:
    methods = ("linear", "boosting", "compact")
    headings = [
        "Table",
        "Rows",
        "MLP RMSE",
        "Ratio: `linear`",
        "Boosting",
        "`compact`",
        "Weights: MLP",
        "`compact`",
    ]
    rows = [
        [
            name,
            f"{len(result['mlp'].row_errors):,}",
            f"{float(f'{_get_rmse(result["mlp"]):.4g}'):,g}",
            *(f"{_get_rmse_ratio(result, method):.3f}" for method in methods),
            *(f"{result[method].size:.0f}" for method in ("mlp", "compact")),
        ]
        for name, result in results.items()
    ]
    means = [
        f"{np.mean([_get_rmse_ratio(result, method) for result in results.values()]):.3f}"
        for method in methods
    ]
    return format_table(headings, [*rows, ["Mean", "", "", *means, "", ""]])


def _list_measures(classification: Results, regression: Results) -> Iterator[list[str]]:
    def compare_accuracy(measure: str, method: str, peer: str) -> list[str]:
        gaps = [
            _get_accuracy(result[method]) - _get_accuracy(result[peer]) for result in classification.values()
        ]
        return [f"{measure}, mean points", format_mean(gaps, "+.2f")]

    if classification:
        yield compare_accuracy("Accuracy over the MLP's", "compact", "mlp")
        ratios = [result["compact"].log_loss / result["mlp"].log_loss for result in classification.values()]
        yield ["Log loss, mean ratio to the MLP's", format_mean(ratios, ".3f")]
        for budget in BUDGETS:
            measure = f"Accuracy over scikit-learn's within {budget} weights"
            yield compare_accuracy(measure, f"compact{budget}", f"sklearn{budget}")
    if regression:
        ratios = [_get_rmse_ratio(result, "compact") for result in regression.values()]
        yield ["RMSE, mean ratio to the MLP's", format_mean(ratios, ".3f")]
    for task, results in (("classification", classification), ("regression", regression)):
        if ratios := [result["compact"].size / result["mlp"].size for result in results.values()]:
            yield [f"Weights, median ratio to the MLP's, {task}", f"{np.median(ratios):.3f}"]
    results = classification | regression
    excess_errors = {
        name: _compute_z_score(result["compact"].row_errors - result["linear"].row_errors)
        for name, result in results.items()
    }
    worst = max(excess_errors, key=excess_errors.__getitem__)
    measure = "Error above `linear`'s on the worst table, in paired standard errors"
    yield [measure, f"{excess_errors[worst]:+.1f} ({worst})"]
    for is_large, size in ((False, "under"), (True, "from")):
        if ratios := [
            result["compact"].cpu_seconds / result["mlp"].cpu_seconds
            for result in results.values()
            if (len(result["mlp"].row_errors) >= LARGE_ROW_COUNT) == is_large
        ]:
            measure = f"CPU time, median ratio to the MLP's search, {size} {LARGE_ROW_COUNT:,} rows"
            yield [measure, f"{np.median(ratios):.2f} (at most {max(ratios):.2f})"]


def _get_accuracy(result: TableResult) -> float:
    return 100 - result.row_errors.mean()


def _get_rmse(result: TableResult) -> float:
    return np.sqrt(result.row_errors.mean())


def _get_rmse_ratio(result: dict[str, TableResult], method: str) -> float:
    return _get_rmse(result[method]) / _get_rmse(result["mlp"])


def _compute_standard_error(values: Sequence[float] | np.ndarray) -> float:
    return np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan


def _compute_z_score(differences: np.ndarray) -> float:
    return differences.mean() / _compute_standard_error(differences) if differences.any() else 0.0


def format_mean(values: Sequence[float] | np.ndarray, spec: str) -> str:
    """Return the mean of `values` in the format `spec`, with its standard error."""
    return f"{np.mean(values):{spec}} ± {_compute_standard_error(values):{spec.lstrip('+')}}"


def format_table(headings: list[str], rows: Sequence[list[str]] | Iterator[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
