"""Pruning methods at equal size: the score against the remaining weights, on each data set."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnexp.analysis import aggregates
from nnexp.analysis.aggregates import has_paths
from nnexp.analysis.groups import Group, format_layers
from nnexp.analysis.pruning_paths import compute_size_curve, get_starting_size
from nnexp.metrics import get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.descriptions import join_sentences
from nnexp.reporting.plots.axes import Scale, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, Panel, create_drawing
from nnexp.reporting.plots.curves import REFERENCE_STYLE, draw_band
from nnexp.reporting.plots.palette import assign_styles
from nnexp.reporting.plots.plotted_cells import PlotOptions, format_run_counts, select_cells

MAX_POINT_COUNT = 80  # of one curve
MAX_LOSS_RATIO = 1.5  # of the end of the axis to the loss of a constant prediction


def draw_sparsity(groups: Sequence[Group], options: PlotOptions) -> Iterator[Drawing]:
    selections = {group: each for group in groups if (each := select_cells(group, options, has_paths)).cells}
    if not selections:
        return
    panels, contents = [], []
    for group, plotted in selections.items():
        cells = plotted.cells.values()
        column, size = aggregates.get_reported_score(group.cells[0]), get_starting_size(cells)
        sizes = np.unique(np.geomspace(1, size, MAX_POINT_COUNT).round().astype(int))
        curves = {name: compute_size_curve(c, column, sizes.tolist()) for name, c in plotted.cells.items()}
        baseline_score = aggregates.get_baseline_score(group.cells[0], column)
        x_scale = fit_scale(sizes, "Remaining weights", is_log=True, padding=0.02, is_integer=True)
        y_scale = _fit_score_scale(np.hstack(list(curves.values()))[1], column, baseline_score)
        panels.append(Panel(x_scale, y_scale, group.data + format_layers(list(cells))))
        contents.append((sizes, curves, baseline_score))
    styles = assign_styles({name: cell for each in selections.values() for name, cell in each.cells.items()})
    run_counts = format_run_counts(
        [len(cell) for each in selections.values() for cell in each.cells.values()]
    )
    caption = join_sentences(
        f"The mean of {run_counts}, with its 95% interval over seeds.",
        "Each run gives the largest network on its pruning path within the size, biases included.",
        "The unpruned network is at the right end.",
        *dict.fromkeys(each.note for each in selections.values()),
    )
    legend = [*styles.items(), ("constant prediction", REFERENCE_STYLE)]
    title = f"Score against size, {groups[0].cells[0].experiment}"
    drawing = create_drawing(FigureText(title, caption, legend), panels)
    for panel, (sizes, curves, baseline_score) in zip(drawing.panels, contents, strict=True):
        panel.axhline(baseline_score, **REFERENCE_STYLE)
        for name, curve in curves.items():
            draw_band(panel, sizes, curve, styles[name], alpha=0.15)
    yield drawing


def _fit_score_scale(means: Array, column: str, baseline_score: float) -> Scale:
    if not get_metric(column).higher_is_better:
        means = np.fmin(means, max(MAX_LOSS_RATIO * baseline_score, MAX_LOSS_RATIO * means.min()))
    return fit_scale(np.append(means, baseline_score), get_description(column), padding=0.08)
