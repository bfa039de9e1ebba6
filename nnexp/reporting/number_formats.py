"""The formatting of numbers in tables and figures."""

from collections.abc import Callable, Sequence
from math import floor, isfinite, isnan, log10

from nnexp.metrics import get_metric

NONE = "–"


def compute_rounded_loss(value: float, column: str) -> float:
    """Return `value` at its printed precision, signed so that less is better."""
    rounded = round(value, count_metric_decimals(value, column)) if isfinite(value) else value
    return get_metric(column).loss_sign * rounded


def count_decimals(value: float, digit_count: int) -> int:
    """Return the number of decimals that show `digit_count` significant digits of the finite `value`."""
    if not value:
        return 0
    return max(0, digit_count - 1 - floor(log10(abs(float(f"{value:.{digit_count - 1}e}")))))


def count_metric_decimals(value: float, column: str) -> int:
    decimal_counts = {"percent": 1, "count": 1, "fraction": 3}
    return decimal_counts.get(get_metric(column).number_format) or count_decimals(value, 3)


def _needs_exponent(value: float) -> bool:
    return bool(value) and not 1e-4 <= abs(value) < 1e7


def format_significant(value: float, digit_count: int = 3) -> str:
    if not isfinite(value):
        return NONE if isnan(value) else "∞" if value > 0 else "-∞"
    if _needs_exponent(value):
        return f"{value:.{digit_count - 1}e}"
    return f"{value:.{count_decimals(value, digit_count)}f}"


def _has_fixed_decimals(value: float, column: str) -> bool:
    if get_metric(column).number_format == "significant":
        return isfinite(value) and not _needs_exponent(value)
    return abs(value) < 1e7


def format_metric(value: float, column: str, sd: float | None = None) -> str:
    """Return `value` in the format of the metric in `column`, followed by `sd` if that is finite."""
    has_sd = sd is not None and isfinite(sd) and isfinite(value)
    if not _has_fixed_decimals(value, column):
        return format_significant(value) + (f" ± {format_significant(sd or 0.0, 2)}" if has_sd else "")
    decimal_count = count_metric_decimals(value, column)
    return f"{value:z.{decimal_count}f}" + (f" ± {sd:.{decimal_count}f}" if has_sd else "")


def format_difference(value: float, column: str) -> str:
    """Return a signed difference of the metric in `column`. A non-zero `value` is never printed as zero."""
    if not _has_fixed_decimals(value, column):
        return ("+" if value > 0 else "") + format_significant(value)
    decimal_count = max(count_metric_decimals(value, column), count_decimals(value, 1))
    return f"{value:+z.{decimal_count}f}"


def format_percent(value: float) -> str:
    """Return `value` with one decimal. Only an exact 0 or 100 is printed as such."""
    if 0 < value < 0.05 or 99.95 <= value < 100:
        return "<0.1" if value < 1 else ">99.9"
    return f"{value:.1f}"


def format_short_percent(value: float) -> str:
    return format_percent(value).removesuffix(".0") + "%"


def format_p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def format_range(counts: Sequence[int]) -> str:
    return f"{min(counts)}–{max(counts)}" if min(counts) < max(counts) else str(counts[0])


def format_heading(setting: str) -> str:
    return setting.replace("_", " ").capitalize().replace("Bic ", "BIC ")


def format_interval(interval: tuple[float, float], format_number: Callable[[float], str]) -> str:
    return "" if isnan(interval[0]) else f" [{format_number(interval[0])}, {format_number(interval[1])}]"
