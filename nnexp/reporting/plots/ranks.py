"""Methods across data sets: mean ranks with their paired tests, and performance profiles."""

from collections.abc import Iterator
from itertools import combinations
from math import ceil

import numpy as np

from nnexp.analysis.statistics import ALPHA
from nnexp.analysis.study import Study
from nnexp.errors import format_count
from nnexp.metrics import get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import fit_scale, measure_text_width
from nnexp.reporting.plots.canvas import (
    FONT_SIZE,
    SMALL_FONT_SIZE,
    Drawing,
    FigureText,
    Panel,
    create_drawing,
)
from nnexp.reporting.plots.palette import BLACK, assign_styles, get_color

BAR_SPACING, LABEL_SPACING, TICK_HEIGHT = 0.1, 0.24, 0.25  # inches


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


def draw_ranks(study: Study) -> Iterator[Drawing]:
    if not study.has_ranking:
        return
    order = np.argsort(study.mean_ranks, kind="stable")
    methods, ranks = [study.methods[index] for index in order], study.mean_ranks[order]
    is_different = [[a != b and study.pairs[a, b].p <= ALPHA for b in methods] for a in methods]
    ranges, method_count = find_indistinct_ranges(np.array(is_different)), len(methods)
    caption = (
        f"Each method at its best setting, on {format_count(len(study.rows), 'data set')}; 1 is best. A bar "
        f"joins methods of which no two differ at the {ALPHA:.0%} level (sign test, with Holm's correction)."
    )
    if not study.has_enough_datasets:
        caption += f" Too few data sets: no test can be significant with under {study.min_dataset_count}."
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
    text = FigureText(f"Mean ranks, {study.subject}", caption)
    drawing = create_drawing(text, [Panel()], (3.5, depth + TICK_HEIGHT), margins=(margin, margin))
    (panel,) = drawing.panels
    panel.set(xlim=(1, method_count), ylim=(-depth, TICK_HEIGHT))  # y is in inches from the rank axis
    ticks = range(1, method_count + 1)
    panel.plot(
        ticks, np.zeros(method_count), color=BLACK, linewidth=0.8, marker=2, markersize=4, clip_on=False
    )
    for tick in ticks:
        panel.text(tick, 0.09, str(tick), ha="center", va="bottom", fontsize=SMALL_FONT_SIZE)
    for index, (first, last) in enumerate(ranges, 1):
        y = -BAR_SPACING * index
        panel.plot(ranks[[first, last]], [y, y], color=BLACK, linewidth=3.5, zorder=3, clip_on=False)
    for index, (method, rank, label) in enumerate(zip(methods, ranks, labels, strict=True)):
        is_left, color = index < left_count, get_color(study.rows[0].cells[method])
        y = -first_label_depth - LABEL_SPACING * (index if is_left else method_count - 1 - index)
        x = 1 - 0.03 * (method_count - 1) if is_left else method_count + 0.03 * (method_count - 1)
        panel.plot(
            [rank, rank, x], [0, y, y], color=color, marker="o", markevery=[0], markersize=4.5, clip_on=False
        )
        panel.text(x, y, f" {label} ", ha="right" if is_left else "left", va="center")
    yield drawing


def draw_profiles(study: Study) -> Iterator[Drawing]:
    if not study.has_ranking:
        return
    ratios, styles = study.performance_ratios, assign_styles(study.rows[0].cells)
    last_factor = max(2.0, ratios[np.isfinite(ratios)].max(initial=1)) ** 1.08
    x_scale = fit_scale([1, last_factor], "Factor τ", is_log=True, padding=0.01)
    y_scale = fit_scale([0, 100], "Data sets within τ of the best (%)", padding=0.03)
    losses = dict.fromkeys(
        ("100 − " if get_metric(row.column).higher_is_better else "") + get_description(row.column)
        for row in study.rows
    )
    caption = (
        f"The share of {format_count(len(study.rows), 'data set')} on which a method, at its best setting, "
        f"is within a factor τ of the least loss. Losses: {'; '.join(losses)}."
    )
    if np.isinf(ratios).any():
        caption += " No factor covers an unsolved or diverged result, or a positive loss where the best is 0."
    text = FigureText(f"Performance profiles, {study.subject}", caption, list(styles.items()))
    drawing = create_drawing(text, [Panel(x_scale, y_scale)])
    # Lines of decreasing width stay visible where they coincide.
    widths = np.linspace(min(3.4, 1.2 + 0.6 * len(styles)), 1.1, len(styles))
    for method, method_ratios, width in zip(study.methods, np.sort(ratios.T), widths, strict=True):
        factors = np.union1d(method_ratios[np.isfinite(method_ratios)], [1, last_factor])
        percents = 100 * method_ratios.searchsorted(factors, side="right") / len(ratios)
        drawing.panels[0].plot(factors, percents, drawstyle="steps-post", linewidth=width, **styles[method])
    yield drawing
