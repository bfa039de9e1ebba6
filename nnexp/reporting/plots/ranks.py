"""Methods across data sets: mean ranks with critical differences, and performance profiles."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import ceil

import numpy as np

from nnexp.analysis.statistics import ALPHA
from nnexp.analysis.study import Study
from nnexp.errors import format_count
from nnexp.metrics import get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import draw_axis, fit_scale, measure_text_width
from nnexp.reporting.plots.canvas import FONT_SIZE, SMALL_FONT_SIZE, Drawing, FigureText, Layout
from nnexp.reporting.plots.options import PlotOptions
from nnexp.reporting.plots.palette import BLACK
from nnexp.reporting.tables.table import format_p_relation

BAR_SPACING, LABEL_SPACING, RULER_HEIGHT = 0.1, 0.24, 0.65  # inches


def has_ranking(study: Study) -> bool:
    return len(study.methods) > 1 and len(study.rows) > 1


def find_indistinct_ranges(is_different: Array) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal range of two or more methods in which no pair differs.

    `is_different` has shape (method_count, method_count), with the methods in the order of their mean ranks.
    """
    ranges: list[tuple[int, int]] = []
    for first in range(len(is_different)):
        last = first
        while last + 1 < len(is_different) and not is_different[first : last + 1, last + 1].any():
            last += 1
        if last > first and (not ranges or last > ranges[-1][1]):
            ranges.append((first, last))
    return ranges


def _describe_tests(study: Study) -> str:
    caption = f"Each method at its best setting, on {format_count(len(study.rows), 'data set')}; 1 is best."
    if np.isfinite(study.friedman.p):
        caption += f" Friedman's test: {format_p_relation(study.friedman.p)}."
    caption += (
        f" A bar joins methods of which no two differ at the {ALPHA:.0%} level, by the sign tests of the "
        "summary, with Holm's correction. CD: Nemenyi's critical difference of mean ranks at that level."
    )
    if not study.has_enough_datasets:
        caption += (
            f" Too few data sets: no sign test can be significant with under {study.min_dataset_count}."
        )
    return caption


def draw_ranks(study: Study, options: PlotOptions) -> Iterator[Drawing]:
    if not has_ranking(study):
        return
    order = np.argsort(study.mean_ranks, kind="stable")
    methods, ranks = [study.methods[index] for index in order], study.mean_ranks[order]
    is_different = [[a != b and study.pairs[a, b].p <= ALPHA for b in methods] for a in methods]
    ranges, method_count = find_indistinct_ranges(np.array(is_different)), len(methods)
    caption = _describe_tests(study)
    unjoined_pairs = [
        f"{methods[first]} and {methods[last]}"
        for first, last in combinations(range(method_count), 2)
        if not is_different[first][last] and not any(a <= first and last <= b for a, b in ranges)
    ]
    if unjoined_pairs:
        caption += f" No bar can join these pairs, which do not differ either: {'; '.join(unjoined_pairs)}."
    labels = [
        canvas.wrap_text(name, 2.0, max_line_count=1) + f" ({r:.2f})"
        for name, r in zip(methods, ranks, strict=True)
    ]
    margin = max(measure_text_width(label, FONT_SIZE) for label in labels) + 0.3
    left_count = ceil(method_count / 2)
    first_label_depth = BAR_SPACING * (len(ranges) + 1) + 0.12
    depth = first_label_depth + LABEL_SPACING * (left_count - 0.5)
    drawing = canvas.create_drawing(
        FigureText(f"Mean ranks, {_get_subject(study)}", caption),
        Layout(3.5, depth + RULER_HEIGHT, left=margin, right=margin, bottom=0.1),
    )
    (panel,) = drawing.panels
    # The y coordinate is in inches from the rank axis.
    end = max(method_count, 1 + study.critical_difference)
    panel.set(xlim=(1, end), ylim=(-depth, RULER_HEIGHT))
    ticks = range(1, method_count + 1)
    panel.plot(
        ticks, np.zeros(method_count), color=BLACK, linewidth=0.8, marker=2, markersize=4, clip_on=False
    )
    for tick in ticks:
        panel.text(tick, 0.09, str(tick), ha="center", va="bottom", fontsize=SMALL_FONT_SIZE)
    ruler = [1, 1 + study.critical_difference]
    panel.plot(ruler, [0.42, 0.42], color=BLACK, linewidth=0.8, marker="|", clip_on=False)
    panel.text(sum(ruler) / 2, 0.47, f"CD = {study.critical_difference:.2f}", ha="center", va="bottom")
    for index, (first, last) in enumerate(ranges, 1):
        y = -BAR_SPACING * index
        panel.plot(ranks[[first, last]], [y, y], color=BLACK, linewidth=3.5, zorder=3, clip_on=False)
    for index, (method, rank, label) in enumerate(zip(methods, ranks, labels, strict=True)):
        is_left, color = index < left_count, options.palette.get_color(study.rows[0].cells[method])
        y = -first_label_depth - LABEL_SPACING * (index if is_left else method_count - 1 - index)
        x = 1 - 0.03 * (end - 1) if is_left else method_count + 0.03 * (end - 1)
        panel.plot(
            [rank, rank, x], [0, y, y], color=color, marker="o", markevery=[0], markersize=4.5, clip_on=False
        )
        panel.text(x, y, f" {label} ", ha="right" if is_left else "left", va="center")
    yield drawing


def compute_performance_ratios(losses: Array) -> Array:
    """Return `losses` (dataset_count, method_count) divided by the least of each data set.

    An infinite loss has an infinite ratio even if all methods have one. A tie with the best, even at 0, is 1.
    """
    least = losses.min(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(
            np.isfinite(losses), np.where(np.isclose(losses, least, 1e-11, 0), 1, losses / least), np.inf
        )


def compute_profile(ratios: Array, factors: Array) -> Array:
    """Return the percentage of `ratios` (dataset_count,) that are at most each of `factors`."""
    return 100 * np.sort(ratios).searchsorted(factors, side="right") / len(ratios)


def _describe_losses(columns: Sequence[str]) -> str:
    descriptions = (
        f"{get_metric(column).best_value:g} − " * get_metric(column).higher_is_better
        + get_description(column)
        for column in dict.fromkeys(columns)
    )
    return "; ".join(descriptions)


def _get_subject(study: Study) -> str:
    return ", ".join(dict.fromkeys(cell.experiment for row in study.rows for cell in row.cells.values()))


def draw_profiles(study: Study, options: PlotOptions) -> Iterator[Drawing]:
    if not has_ranking(study):
        return
    ratios = compute_performance_ratios(study.losses)
    last_factor = max(2.0, ratios[np.isfinite(ratios)].max(initial=1)) ** 1.08
    x_scale = fit_scale([1, last_factor], is_log=True, padding=0.01)
    y_scale = fit_scale([0, 100], padding=0.03)
    styles = options.palette.assign_styles([study.rows[0].cells[method] for method in study.methods])
    # Lines of decreasing width stay visible where they coincide.
    widths = np.linspace(min(3.4, 1.2 + 0.6 * len(styles)), 1.1, len(styles))
    styles = [style | {"linewidth": width} for style, width in zip(styles, widths, strict=True)]
    caption = (
        f"The share of {format_count(len(study.rows), 'data set')} on which a method, at its best setting, "
        "is within a factor τ of the least loss. "
        f"Losses: {_describe_losses([row.column for row in study.rows])}."
    )
    if np.isinf(ratios).any():
        caption += " No factor covers an unsolved or diverged result, or a positive loss where the best is 0."
    drawing = canvas.create_drawing(
        FigureText(
            f"Performance profiles, {_get_subject(study)}",
            caption,
            list(zip(study.methods, styles, strict=True)),
        ),
        Layout(4.8, 2.8, left=canvas.measure_left_margin(y_scale)),
    )
    (panel,) = drawing.panels
    draw_axis(panel, "bottom", x_scale, "Factor τ", has_grid=True)
    draw_axis(panel, "left", y_scale, "Data sets within τ of the best (%)", has_grid=True)
    for method_ratios, style in zip(ratios.T, styles, strict=True):
        factors = np.union1d(method_ratios[np.isfinite(method_ratios)], [1, last_factor])
        panel.plot(factors, compute_profile(method_ratios, factors), drawstyle="steps-post", **style)
    yield drawing
