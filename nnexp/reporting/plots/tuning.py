"""Searches across data sets: the expected result of each tuning budget, and the rank of each trial."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nnexp.analysis.study import Study
from nnexp.analysis.tuning import compute_tuning_curves, has_tuning_curves, rank_trials
from nnexp.metrics import get_description, get_metric
from nnexp.reporting.plots.axes import exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle, Panel, create_drawing
from nnexp.reporting.plots.palette import BLACK, assign_styles, get_color
from nnexp.reporting.plots.sweep_axes import build_setting_axis
from nnexp.store.stored_cell import StoredCell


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


def draw_trial_ranks(study: Study) -> Iterator[Drawing]:
    ranks = {method: rank_trials(study, method) for method in study.methods}
    trials: dict[tuple[str, str], list[StoredCell]] = defaultdict(list)  # by method and setting
    for method in study.methods:
        for cell in ranks[method]:
            for setting in cell.info.searched:
                trials[method, setting].append(cell)
    if len(study.rows) < 2 or not trials:
        return
    axes = {key: build_setting_axis(cells, key[1]) for key, cells in trials.items()}
    y_scale = fit_scale([rank for each in ranks.values() for rank in each.values()], "Rank", is_integer=True)
    caption = (
        f"A point is one trial on one of {len(study.rows)} data sets, at its rank among its method's trials "
        "there; 1 is best. Rings mark the selected trials. The other searched settings vary too."
    )
    text = FigureText(f"Sensitivity to each searched setting, {study.subject}", caption)
    drawing = create_drawing(text, [Panel(axis.scale, y_scale, method) for (method, _), axis in axes.items()])
    selected_ids = {cell.info.id for row in study.rows for cell in row.group.cells}
    for panel, ((method, _), cells), axis in zip(drawing.panels, trials.items(), axes.values(), strict=True):
        points = np.array([axis.get_positions(cells), [ranks[method][cell] for cell in cells]])
        panel.plot(*points, ".", color=get_color(cells[0]), markersize=4, alpha=0.5, markeredgewidth=0)
        selected = points[:, [cell.info.id in selected_ids for cell in cells]]
        panel.plot(*selected, "o", color=BLACK, markersize=4, markerfacecolor="none", markeredgewidth=0.7)
    yield drawing
