"""The expected result of the selected setting, against the number of settings that were tried."""

from collections.abc import Iterator
from math import isfinite

import numpy as np

from nnexp.analysis import summary
from nnexp.analysis.best import compute_selection_key, get_reported_runs
from nnexp.analysis.study import Study, StudyRow
from nnexp.metrics import EPOCHS, get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import draw_axis, exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, Layout, LineStyle
from nnexp.reporting.plots.options import PlotOptions


def compute_expected_scores(scores: Array) -> Array:
    """Return the expected score of the selected trial for each budget from 1 to `len(scores)`.

    `scores` is in the order of selection. With k of n trials drawn without replacement, the one at index i
    is selected with probability C(n − 1 − i, k − 1) / C(n, k).
    """
    trial_count, expected = len(scores), []
    remaining_counts = np.arange(trial_count - 1, 0, -1)
    for budget in range(1, trial_count + 1):
        ratios = (remaining_counts - budget + 1).clip(0) / remaining_counts  # of consecutive probabilities
        expected.append(budget / trial_count * np.cumprod([1.0, *ratios]) @ scores)
    return np.array(expected)


def compute_tuning_curves(row: StudyRow) -> dict[str, Array]:
    """Return `compute_expected_scores` for each method on one data set, with unbounded losses capped."""
    assert row.group.tuning is not None
    scores = {}
    for method, cells in row.group.tuning.candidates.items():
        ordered = sorted(cells, key=lambda cell: compute_selection_key(cell, row.group))
        reported = (
            [get_reported_runs(cell, row.group) for cell in ordered] if _has_selection(row) else ordered
        )
        scores[method] = np.array([summary.compute_average(cell, row.column) for cell in reported])
    cap = _get_loss_cap(row, np.concatenate(list(scores.values())))
    # The selected trial is not capped unless it failed, so that the curve ends at the summary's entry.
    return {
        method: compute_expected_scores(np.fmin(values, max(cap, values[0]) if isfinite(values[0]) else cap))
        for method, values in scores.items()
    }


def _has_selection(row: StudyRow) -> bool:
    return row.group.tuning is not None and any(
        len(cells) > 1 for cells in row.group.tuning.candidates.values()
    )


def _get_loss_cap(row: StudyRow, scores: Array) -> float:
    if get_metric(row.column).higher_is_better:
        return np.inf
    if row.column == EPOCHS:
        return row.group.max_epochs
    baseline = summary.get_baseline_score(row.group.cells[0], row.column)
    return baseline if isfinite(baseline) else scores[np.isfinite(scores)].max(initial=0)


def draw_tuning_curves(study: Study, options: PlotOptions) -> Iterator[Drawing]:
    rows = list(filter(_has_selection, [*study.rows, *study.incomplete_rows]))
    if not rows:
        return
    curves = list(map(compute_tuning_curves, rows))
    method_styles = options.palette.assign_styles([study.rows[0].cells[method] for method in study.methods])
    styles = dict(zip(study.methods, method_styles, strict=True))
    y_scales = []
    for row, row_curves in zip(rows, curves, strict=True):
        values = np.concatenate(list(row_curves.values()))
        y_scales.append(
            fit_scale(values, not get_metric(row.column).higher_is_better and exceeds_ratio(values, 5))
        )
    max_budget = max(len(curve) for row_curves in curves for curve in row_curves.values())
    x_scale = fit_scale([1, max_budget], is_log=True, padding=0.03, is_integer=True)
    caption = (
        "The expected result of the trial that the summary's rule selects from a random subset of the "
        "stored trials. Selection uses validation rows or other seeds, so a curve can worsen."
    )
    if any(row.column == EPOCHS for row in rows):
        caption += " An unsolved trial counts as the epoch limit."
    if any(row.column != EPOCHS and not get_metric(row.column).higher_is_better for row in rows):
        caption += " A loss counts as at most that of a constant prediction, or else the worst finite one."
    margin, column_count = canvas.measure_left_margin(*y_scales), canvas.get_column_count(len(rows))
    title = f"Expected result against the tuning budget, {rows[0].group.cells[0].experiment}"
    drawing = canvas.create_drawing(
        FigureText(title, caption, list(styles.items())),
        Layout(
            1.9,
            2.6 if len(rows) <= column_count else 1.7,
            column_count,
            margin,
            column_gap=margin + 0.1,
            row_gap=0.35,
        ),
        [row.name for row in rows],
    )
    for index, (panel, row) in enumerate(zip(drawing.panels, rows, strict=True)):
        draw_axis(panel, "bottom", x_scale, "Trials" * (index + column_count >= len(rows)))
        draw_axis(
            panel,
            "left",
            y_scales[index],
            canvas.capitalize_first(get_description(row.column)),
            has_grid=True,
        )
        for method, curve in curves[index].items():
            marker: LineStyle = {"marker": "o", "markersize": 4} if len(curve) == 1 else {}
            panel.plot(np.arange(1, len(curve) + 1), curve, **styles[method] | marker)
    yield drawing
