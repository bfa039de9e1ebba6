"""A table of text that is independent of the output format, and the formatting of its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import floor, isfinite, isnan, log10

from nnexp.metrics import get_metric

TERMINAL_WIDTH = 100
NONE = "–"


class Best(str):
    """The best entry among comparable ones: bold, in the formats that have bold."""


@dataclass(frozen=True)
class TableColumn:
    heading: str
    entries: list[str]
    is_text: bool = False  # text is aligned left, and numbers right


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    left: int = 1  # the number of leading columns that identify a row; they are aligned left
    breaks: tuple[int, ...] = ()  # indices of the rows that start a block
    text_columns: tuple[int, ...] = ()  # indices of further columns that are aligned left
    caption: str = ""  # sentences that follow the title
    label: str = ""  # for LaTeX's \label

    @property
    def width(self) -> int:
        """The width as text, with each word of a heading on its own line."""
        columns = zip(self.header, *self.rows, strict=True)
        return sum(max(map(len, [*heading.split(), *entries])) + 2 for heading, *entries in columns) - 2

    def is_left_aligned(self, column_index: int) -> bool:
        return column_index < self.left or column_index in self.text_columns


def build_table(title: str, columns: Sequence[TableColumn], notes: list[str]) -> Table:
    rows = [list(row) for row in zip(*(column.entries for column in columns), strict=True)]
    text_columns = tuple(index for index, column in enumerate(columns) if column.is_text)
    return Table(title, [column.heading for column in columns], rows, notes, text_columns=text_columns)


def mark_best(entries: list[str], losses: Sequence[float | None]) -> list[str]:
    """Return `entries` with those of the least loss as `Best`, unless all entries tie.

    An entry whose loss is None or not finite is never marked.
    """
    least = min((loss for loss in losses if loss is not None and isfinite(loss)), default=None)
    if least is None or all(loss == least for loss in losses):
        return entries
    return [Best(entry) if loss == least else entry for entry, loss in zip(entries, losses, strict=True)]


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
        return "+" * (value > 0) + format_significant(value)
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


def format_p_relation(p: float) -> str:
    """Return `p` for use in a sentence: `p = 0.012` or `p < 0.001`."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def format_range(counts: Sequence[int]) -> str:
    return f"{min(counts)}" + f"–{max(counts)}" * (min(counts) < max(counts))


def format_heading(setting: str) -> str:
    return setting.replace("_", " ").capitalize().replace("Bic ", "BIC ")
