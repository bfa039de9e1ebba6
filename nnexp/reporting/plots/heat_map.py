"""Sensitivity to two settings, with each cell's median as a colour: a grid, or scattered trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize

from nnexp.analysis import aggregates
from nnexp.analysis.groups import Group
from nnexp.analysis.sweeps import Sweep
from nnexp.errors import format_count
from nnexp.metrics import get_metric
from nnexp.network import Array
from nnexp.reporting.descriptions import format_value, join_sentences
from nnexp.reporting.number_formats import format_heading, format_short_percent
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import Scale, draw_axis
from nnexp.reporting.plots.canvas import SMALL_FONT_SIZE, Drawing, FigureText, Panel, create_drawing
from nnexp.reporting.plots.palette import GREY
from nnexp.reporting.plots.sweep_axes import build_category_axis, build_setting_axis, fit_metric_scale

MAX_ANNOTATED_VALUE_COUNT = 12  # rows or columns of a grid; beyond it there is no space for numbers
COLOR_BAR_GAP, COLOR_BAR_WIDTH = 0.2, 0.15  # inches
COLOR_BAR_STEP_COUNT = 64
FAILED_COLOR = "#dddddd"
LUMINANCE_WEIGHTS = (0.3, 0.59, 0.11)


@dataclass(frozen=True)
class ColorScale:
    """One scale for all sweeps of a group, so that their colours can be compared. Lighter is better."""

    column: str
    scale: Scale

    @property
    def margins(self) -> tuple[float, float]:
        return 0.0, COLOR_BAR_GAP + COLOR_BAR_WIDTH + canvas.measure_axis_width(self.scale)

    def get_colors(self, values: Array) -> Array:
        """Return RGBA colours of shape (*values.shape, 4)."""
        color_map = colormaps["viridis" if get_metric(self.column).higher_is_better else "viridis_r"]
        norm = (LogNorm if self.scale.is_log else Normalize)(self.scale.low, self.scale.high)
        return color_map.with_extremes(bad=FAILED_COLOR)(norm(np.ma.masked_invalid(values)))

    def draw_bar(self, drawing: Drawing) -> None:
        """Draw the colour bar to the right of the first row of panels."""
        boxes = [
            panel.bbox.transformed(drawing.figure.dpi_scale_trans.inverted()) for panel in drawing.panels
        ]
        x = max(box.x1 for box in boxes) + COLOR_BAR_GAP
        bar = canvas.add_panel(drawing.figure, x, boxes[0].y0, COLOR_BAR_WIDTH, boxes[0].height)
        spacing = np.geomspace if self.scale.is_log else np.linspace
        edges = spacing(self.scale.low, self.scale.high, COLOR_BAR_STEP_COUNT + 1)
        colors = self.get_colors((edges[1:] + edges[:-1]) / 2)[:, None]
        bar.pcolormesh([0, 1], edges, colors, rasterized=True, zorder=0)
        draw_axis(bar, "right", self.scale)


def fit_color_scale(group: Group, sweeps: Sequence[Sweep]) -> ColorScale:
    return ColorScale(group.sensitivity_column, fit_metric_scale(sweeps, group.sensitivity_column, padding=0))


def draw_grid(group: Group, grid: Sweep, axes: Sequence[str], color_scale: ColorScale) -> Drawing:
    y_axis, x_axis = (build_category_axis(grid.cells, setting) for setting in axes)
    rows, columns = y_axis.get_positions(grid.cells), x_axis.get_positions(grid.cells)
    medians = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    medians[rows, columns] = grid.compute_medians(color_scale.column)
    row_count, column_count = medians.shape
    is_annotated = max(medians.shape) <= MAX_ANNOTATED_VALUE_COUNT
    caption = join_sentences(
        f"Up to {format_count(max(map(len, grid.cells)), 'run')} a cell.",
        "Under the median: the share solved." if group.has_target_error and is_annotated else "",
        "" if np.isfinite(medians).all() else "Grey: most runs unsolved or diverged, or no runs.",
        "?: runs are missing." if any(cell.missing_run_count for cell in grid.cells) else "",
    )
    drawing = create_drawing(
        FigureText(f"{grid.name}, {group.subject}", caption, (), (grid.name,)),
        [Panel(x_axis.scale, y_axis.scale)],
        (0.65 * min(column_count, 14), max(2.0, 0.45 * min(row_count, 14))),
        margins=color_scale.margins,
    )
    (panel,), colors = drawing.panels, color_scale.get_colors(medians)
    panel.pcolormesh(np.arange(column_count + 1) - 0.5, np.arange(row_count + 1) - 0.5, colors)
    for cell, row, column in zip(grid.cells, rows, columns, strict=True) if is_annotated else ():
        text = format_value(cell, color_scale.column, medians[row, column])
        text += "?" if cell.missing_run_count else ""
        if group.has_target_error:
            text += "\n" + format_short_percent(aggregates.compute_solved_percent(cell))
        color = "white" if colors[row, column, :3] @ LUMINANCE_WEIGHTS < 0.5 else "black"
        panel.text(column, row, text, ha="center", va="center", fontsize=SMALL_FONT_SIZE, color=color)
    color_scale.draw_bar(drawing)
    return drawing


def draw_trials(group: Group, sweeps: Sequence[Sweep], settings: tuple[str, ...]) -> Drawing:
    """Draw a panel for each of `sweeps`, with the first of `settings` upwards and the second across."""
    color_scale, cells = fit_color_scale(group, sweeps), [cell for sweep in sweeps for cell in sweep.cells]
    axes = [[build_setting_axis(sweep.cells, setting) for setting in settings] for sweep in sweeps]
    caption = join_sentences(
        f"A point is one trial, of up to {format_count(max(map(len, cells)), 'run')}.",
        "Other swept settings vary too." if any(len(sweep.settings) > 2 for sweep in sweeps) else "",
        "Crosses: most runs unsolved or diverged.",
    )
    subject = " and ".join(format_heading(setting).lower() for setting in settings)
    text = FigureText(f"Sensitivity to {subject}, {group.subject}", caption, (), settings)
    panels = [Panel(x.scale, y.scale, sweep.name) for sweep, (y, x) in zip(sweeps, axes, strict=True)]
    drawing = create_drawing(text, panels, (2.4, 2.4), margins=color_scale.margins)
    for panel, sweep, (y_axis, x_axis) in zip(drawing.panels, sweeps, axes, strict=True):
        x, y = x_axis.get_positions(sweep.cells), y_axis.get_positions(sweep.cells)
        medians = sweep.compute_medians(color_scale.column)
        is_finite = np.isfinite(medians)
        colors = color_scale.get_colors(medians)[is_finite]
        panel.scatter(x[is_finite], y[is_finite], 55, facecolors=colors, edgecolors=GREY, linewidths=0.4)
        panel.plot(x[~is_finite], y[~is_finite], "x", color=GREY, markersize=5)
    color_scale.draw_bar(drawing)
    return drawing
