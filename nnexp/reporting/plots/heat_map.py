"""Sensitivity to two settings, with each cell's median as a colour: a grid, or scattered trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize

from nnexp.analysis import summary
from nnexp.analysis.groups import Group
from nnexp.errors import format_count
from nnexp.metrics import get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import Scale, draw_axis
from nnexp.reporting.plots.canvas import SMALL_FONT_SIZE, Drawing, FigureText, Layout
from nnexp.reporting.plots.palette import GREY
from nnexp.reporting.plots.sweep_data import Sweep, build_category_axis, build_setting_axis, fit_metric_scale
from nnexp.reporting.tables.grids import get_grid_metric
from nnexp.reporting.tables.table import format_heading, format_short_percent

MAX_ANNOTATED_VALUE_COUNT = 12  # rows or columns of a grid; beyond it there is no space for numbers
COLOR_BAR_GAP, COLOR_BAR_WIDTH = 0.2, 0.15  # inches
COLOR_BAR_STEP_COUNT = 64
FAILED_COLOR = "#dddddd"
LUMINANCE_WEIGHTS = (0.3, 0.59, 0.11)


@dataclass(frozen=True)
class ColorScale:
    """One scale for all sweeps of a group, so that their colours can be compared. Lighter is better."""

    group: Group
    sweeps: Sequence[Sweep]

    @cached_property
    def column(self) -> str:
        return get_grid_metric(self.group)[0]

    @cached_property
    def scale(self) -> Scale:
        medians = np.concatenate([sweep.compute_medians(self.column) for sweep in self.sweeps])
        return fit_metric_scale(medians, get_metric(self.column).loss_sign, padding=0)

    @property
    def margin(self) -> float:
        return COLOR_BAR_GAP + COLOR_BAR_WIDTH + canvas.measure_left_margin(self.scale)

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
        draw_axis(bar, "right", self.scale, canvas.capitalize_first(get_grid_metric(self.group)[1]))


def draw_grids(group: Group, grids: Sequence[Sweep]) -> Iterator[Drawing]:
    color_scale = ColorScale(group, grids)
    return (_draw_grid(group, grid, color_scale) for grid in grids)


def _draw_grid(group: Group, grid: Sweep, color_scale: ColorScale) -> Drawing:
    y_axis, x_axis = (build_category_axis(grid.cells, setting) for setting in grid.settings)
    rows, columns = y_axis.get_positions(grid.cells), x_axis.get_positions(grid.cells)
    medians = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    medians[rows, columns] = grid.compute_medians(color_scale.column)
    row_count, column_count = medians.shape
    is_annotated = max(medians.shape) <= MAX_ANNOTATED_VALUE_COUNT
    caption = f"Up to {format_count(max(map(len, grid.cells)), 'run')} a cell."
    caption += " Under the median: the share solved." * (group.has_target_error and is_annotated)
    caption += " Grey: most runs unsolved or diverged, or no runs." * (not np.isfinite(medians).all())
    caption += " ?: runs are missing." * any(cell.missing_run_count for cell in grid.cells)
    layout = Layout(
        0.65 * min(column_count, 14),
        max(2.0, 0.45 * min(row_count, 14)),
        left=canvas.measure_left_margin(y_axis.scale),
        right=color_scale.margin,
    )
    drawing = canvas.create_drawing(
        FigureText(f"{grid.name}, {group.subject}", caption, (), (grid.name,)), layout
    )
    (panel,), colors = drawing.panels, color_scale.get_colors(medians)
    panel.pcolormesh(np.arange(column_count + 1) - 0.5, np.arange(row_count + 1) - 0.5, colors, zorder=0)
    draw_axis(panel, "bottom", x_axis.scale, format_heading(x_axis.setting))
    draw_axis(panel, "left", y_axis.scale, format_heading(y_axis.setting))
    for cell, row, column in zip(grid.cells, rows, columns, strict=True) if is_annotated else ():
        text = summary.format_value(cell, color_scale.column, medians[row, column])
        text += "?" * bool(cell.missing_run_count)
        if group.has_target_error:
            text += "\n" + format_short_percent(summary.compute_solved_percent(cell))
        color = "white" if colors[row, column, :3] @ LUMINANCE_WEIGHTS < 0.5 else "black"
        panel.text(column, row, text, ha="center", va="center", fontsize=SMALL_FONT_SIZE, color=color)
    color_scale.draw_bar(drawing)
    return drawing


def draw_trials(group: Group, sweeps: Sequence[Sweep], settings: tuple[str, ...]) -> Drawing:
    """Draw a panel for each of `sweeps`, with the first of `settings` upwards and the second across."""
    color_scale, cells = ColorScale(group, sweeps), [cell for sweep in sweeps for cell in sweep.cells]
    axes = [[build_setting_axis(sweep.cells, setting) for setting in settings] for sweep in sweeps]
    margin = canvas.measure_left_margin(*(y_axis.scale for y_axis, _ in axes))
    caption = f"A point is one trial, of up to {format_count(max(map(len, cells)), 'run')}."
    caption += " Other swept settings vary too." * any(len(sweep.settings) > 2 for sweep in sweeps)
    caption += " Crosses: most runs unsolved or diverged."
    subject = " and ".join(format_heading(setting).lower() for setting in settings)
    drawing = canvas.create_drawing(
        FigureText(f"Sensitivity to {subject}, {group.subject}", caption, (), settings),
        Layout(
            2.4,
            2.4,
            canvas.get_column_count(len(sweeps)),
            left=margin,
            right=color_scale.margin,
            column_gap=margin + 0.15,
            row_gap=canvas.AXIS_HEIGHT + 0.05,
        ),
        [sweep.name for sweep in sweeps],
    )
    for panel, sweep, (y_axis, x_axis) in zip(drawing.panels, sweeps, axes, strict=True):
        draw_axis(panel, "bottom", x_axis.scale, format_heading(x_axis.setting))
        draw_axis(panel, "left", y_axis.scale, format_heading(y_axis.setting))
        x, y = x_axis.get_positions(sweep.cells), y_axis.get_positions(sweep.cells)
        medians = sweep.compute_medians(color_scale.column)
        is_finite = np.isfinite(medians)
        colors = color_scale.get_colors(medians)[is_finite]
        panel.scatter(x[is_finite], y[is_finite], 55, facecolors=colors, edgecolors=GREY, linewidths=0.4)
        panel.plot(x[~is_finite], y[~is_finite], "x", color=GREY, markersize=5)
    color_scale.draw_bar(drawing)
    return drawing
