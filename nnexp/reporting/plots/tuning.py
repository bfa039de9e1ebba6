"""The expected result of the selected setting, against the number of settings that were tried."""

from collections.abc import Iterator

import numpy as np

from nnexp.analysis.study import Study
from nnexp.analysis.tuning_curves import compute_tuning_curves, has_tuning_curves
from nnexp.metrics import get_description, get_metric
from nnexp.reporting.plots.axes import exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle, Panel, create_drawing
from nnexp.reporting.plots.palette import assign_styles


def draw_tuning_curves(study: Study) -> Iterator[Drawing]:
    rows = [row for row in (*study.rows, *study.incomplete_rows) if has_tuning_curves(row)]
    if not rows:
        return
    curves, styles = list(map(compute_tuning_curves, rows)), assign_styles(study.rows[0].cells)
    max_budget = max(len(curve) for row_curves in curves for curve in row_curves.values())
    x_scale, panels = fit_scale([1, max_budget], "Trials", is_log=True, padding=0.03, is_integer=True), []
    for row, row_curves in zip(rows, curves, strict=True):
        values = np.concatenate(list(row_curves.values()))
        is_log = not get_metric(row.column).higher_is_better and exceeds_ratio(values, 5)
        panels.append(Panel(x_scale, fit_scale(values, get_description(row.column), is_log), row.name))
    caption = (
        "The expected result of the trial that is selected from a random subset of the stored trials. The "
        "even tuning seeds select and the odd ones are shown, so a curve can worsen. An unsolved trial "
        "counts as the epoch limit, and a loss as at most that of a constant prediction."
    )
    title = f"Expected result against the tuning budget, {study.subject}"
    drawing = create_drawing(FigureText(title, caption, list(styles.items())), panels)
    for panel, row_curves in zip(drawing.panels, curves, strict=True):
        for method, curve in row_curves.items():
            marker: LineStyle = {"marker": "o", "markersize": 4} if len(curve) == 1 else {}
            panel.plot(np.arange(1, len(curve) + 1), curve, **styles[method] | marker)
    yield drawing
