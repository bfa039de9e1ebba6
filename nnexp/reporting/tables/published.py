"""Published values as text, with their percentiles and sources."""

from collections import defaultdict
from collections.abc import Sequence

from nnexp.analysis import aggregates
from nnexp.analysis.published import compute_percentile, get_published_values, round_to_published
from nnexp.errors import format_list
from nnexp.reporting.number_formats import format_short_percent
from nnexp.store.stored_cell import StoredCell

SOLVED, SOURCE = "solved", "source"  # the keys of `published` besides `<column>` and `<column>_sd`


def format_published_value(cell: StoredCell, column: str, *, is_brief: bool = False) -> str:
    """Return the published value of `column` with its sd and its percentile, or "" if there is none."""
    if (value := get_published_values(cell).get(column)) is None:
        return ""
    if isinstance(value, str):
        return f"{value} (like {format_short_percent(100 - aggregates.compute_solved_percent(cell))} of runs)"
    sd = cell.info.published.get(f"{column}_sd")
    text = f"{value}" if sd is None else f"{value} ± {sd}"
    if (percentile := compute_percentile(cell, column)) is None:
        return text
    if percentile in (0, 100):
        runs = "all" if is_brief else f"all {len(cell):,} runs" if len(cell) > 1 else "our run"
        return f"{text} ({'above' if percentile else 'below'} {runs})"
    if (equal_percent := 100 * float((round_to_published(cell, column, value) == value).mean())) >= 50:
        return f"{text} (like {format_short_percent(equal_percent)}{'' if is_brief else ' of runs'})"
    rank = min(max(round(percentile), 1), 99)
    suffix = "th" if rank // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{text} ({rank}{suffix} {'pctl' if is_brief else 'percentile'})"


def describe_sources(cells: Sequence[StoredCell]) -> list[str]:
    """Return a note for each published source in `cells`. It names the rows unless it covers all of them."""
    published_cells = [cell for cell in cells if cell.info.published]
    names_by_source: dict[str, list[str]] = defaultdict(list)
    for cell in published_cells:
        if source := cell.info.published.get(SOURCE):
            names_by_source[str(source)].append(cell.info.label or cell.info.method)
    return [
        f"Published ({format_list(dict.fromkeys(names))}): {source}"
        if len(names) < len(published_cells)
        else f"Published: {source}"
        for source, names in names_by_source.items()
    ]
