"""The percentage of runs that have met the target error, against epochs."""

from collections.abc import Iterator

import numpy as np

from nnexp.analysis import summary
from nnexp.analysis.groups import Group
from nnexp.metrics import EPOCHS
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import draw_axis, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, Layout
from nnexp.reporting.plots.options import PlotOptions, format_run_counts, select_cells
from nnexp.store.stored_cell import StoredCell


def compute_solved_steps(cell: StoredCell, last_epoch: int) -> tuple[Array, Array]:
    """Return epochs from 1 to `last_epoch`, and the percentage of runs solved by each of them."""
    solved_epochs = np.sort(cell.runs[EPOCHS][summary.get_converged_mask(cell)])
    epochs = np.union1d(solved_epochs.clip(1), [1, last_epoch])
    return epochs, 100 * solved_epochs.searchsorted(epochs, side="right") / len(cell)


def draw_solved_fraction(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    if not group.has_target_error:
        return
    plotted = select_cells(group, options, summary.has_target_error)
    styles, last_epoch = options.palette.assign_styles(plotted.cells), max(group.max_epochs, 2)
    earliest = min(summary.get_metric_values(cell, EPOCHS).min() for cell in plotted.cells)
    x_scale = fit_scale([max(1, min(earliest / 2, last_epoch / 20)), last_epoch], True, 0, is_integer=True)
    highest = max(map(summary.compute_solved_percent, plotted.cells))
    y_scale = fit_scale([0, 1.2 * highest if 0 < highest <= 20 else 100], padding=0.02)
    caption = f"Of {format_run_counts(list(map(len, plotted.cells)))} each. Solved: {group.target}."
    legend = list(zip(plotted.names, styles, strict=True))
    drawing = canvas.create_drawing(
        FigureText(f"Share of runs solved, {group.subject}", f"{caption} {plotted.note}", legend),
        Layout(4.8, 2.8, left=canvas.measure_left_margin(y_scale), right=0.2),
    )
    (panel,) = drawing.panels
    draw_axis(panel, "bottom", x_scale, "Epoch", has_grid=True)
    draw_axis(panel, "left", y_scale, "Runs solved (%)", has_grid=True)
    for cell, style in zip(plotted.cells, styles, strict=True):
        panel.plot(*compute_solved_steps(cell, last_epoch), drawstyle="steps-post", **style)
    yield drawing
