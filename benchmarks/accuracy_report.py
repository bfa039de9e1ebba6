"""Formats the results of the accuracy benchmark as Markdown tables."""

from collections.abc import Iterator, Sequence

import numpy as np
from accuracy_runs import BUDGETS, TableResult

type Results = dict[str, dict[str, TableResult]]  # by table, then by method

BUDGET_TARGETS = dict(zip(BUDGETS, (2, 1), strict=True))  # points of accuracy ahead of scikit-learn
LARGE_ROW_COUNT = 2000
MAIN_METHODS = ("linear", "boosting", "mlp", "compact")


def format_report(classification: Results, regression: Results) -> str:
    tables = []
    if classification:
        tables.append(_format_classification(classification))
    if regression:
        tables.append(_format_regression(regression))
    tables.append(
        _format_table(["Measure", "Target", "Result", "Met"], _list_targets(classification, regression))
    )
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
    return _format_table(headings, [*rows, ["Mean", "", *means[:4], "", "", "", "", *means[4:]]])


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
    return _format_table(headings, [*rows, ["Mean", "", "", *means, "", ""]])


def _list_targets(classification: Results, regression: Results) -> Iterator[list[str]]:
    def format_row(measure: str, target: str, value: str, is_met: bool) -> list[str]:
        return [measure, target, value, "yes" if is_met else "**no**"]

    def compare_accuracy(measure: str, method: str, peer: str, target: float) -> list[str]:
        gaps = [
            _get_accuracy(result[method]) - _get_accuracy(result[peer]) for result in classification.values()
        ]
        value = f"{np.mean(gaps):+.2f} ± {_compute_standard_error(gaps):.2f}"
        return format_row(
            f"{measure}, mean points ± standard error", f"≥ {target}", value, np.mean(gaps) >= target
        )

    def check_ratio(measure: str, ratio: float, target: float) -> list[str]:
        return format_row(measure, f"≤ {target}", f"{ratio:.3f}", ratio <= target)

    if classification:
        yield compare_accuracy("Accuracy over the MLP's", "compact", "mlp", 0)
        ratios = [result["compact"].log_loss / result["mlp"].log_loss for result in classification.values()]
        yield check_ratio("Log loss, mean ratio to the MLP's", np.mean(ratios), 1)
        for budget, target in BUDGET_TARGETS.items():
            measure = f"Accuracy over scikit-learn's within {budget} weights"
            yield compare_accuracy(measure, f"compact{budget}", f"sklearn{budget}", target)
    if regression:
        ratios = [_get_rmse_ratio(result, "compact") for result in regression.values()]
        yield check_ratio("RMSE, mean ratio to the MLP's", np.mean(ratios), 1)
        yield check_ratio("RMSE, median ratio to the MLP's", np.median(ratios), 1)
    for task, results in (("classification", classification), ("regression", regression)):
        if ratios := [result["compact"].size / result["mlp"].size for result in results.values()]:
            yield check_ratio(f"Weights, median ratio to the MLP's, {task}", np.median(ratios), 0.2)
    results = classification | regression
    excess_errors = {
        name: _compute_z_score(result["compact"].row_errors - result["linear"].row_errors)
        for name, result in results.items()
    }
    worst = max(excess_errors, key=excess_errors.__getitem__)
    measure = "Error above `linear`'s on the worst table, in paired standard errors"
    yield format_row(measure, "≤ 2", f"{excess_errors[worst]:+.1f} ({worst})", excess_errors[worst] <= 2)
    for is_large, size in ((False, "under"), (True, "from")):
        if ratios := [
            result["compact"].cpu_seconds / result["mlp"].cpu_seconds
            for result in results.values()
            if (len(result["mlp"].row_errors) >= LARGE_ROW_COUNT) == is_large
        ]:
            measure = f"CPU time, median ratio to the MLP's search, {size} {LARGE_ROW_COUNT:,} rows"
            value = f"{np.median(ratios):.2f} (at most {max(ratios):.2f})"
            yield format_row(measure, "≤ 0.5", value, np.median(ratios) <= 0.5)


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


def _format_table(headings: list[str], rows: Sequence[list[str]] | Iterator[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
