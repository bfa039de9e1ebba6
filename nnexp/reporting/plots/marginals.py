"""Sensitivity to one setting at a time: each cell's median against the value of the setting."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from nnexp.analysis.groups import Group, is_trial
from nnexp.errors import format_count
from nnexp.metrics import get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import Scale, draw_axis
from nnexp.reporting.plots.canvas import Drawing, FigureText, Layout, LineStyle
from nnexp.reporting.plots.options import PlotOptions
from nnexp.reporting.plots.sweep_data import Sweep, build_setting_axis, fit_metric_scale
from nnexp.reporting.tables.grids import get_grid_metric
from nnexp.reporting.tables.table import format_heading

FAILED_OFFSET = 0.04  # of the crosses from the panel's edge, as a fraction of its height


def compute_best_by_position(positions: Array, medians: Array, loss_sign: int) -> tuple[Array, Array]:
    """Return the distinct `positions`, and the best of `medians` at each."""
    distinct, indices = np.unique(positions, return_inverse=True)
    losses = np.full(len(distinct), np.inf)
    np.fmin.at(losses, indices, loss_sign * medians)
    return distinct, loss_sign * losses


def draw_marginals(group: Group, options: PlotOptions, sweeps: Sequence[Sweep]) -> Drawing:
    """Draw a panel for each setting of each method's trials. Grids of one setting share its panel."""
    column, description = get_grid_metric(group)
    loss_sign = get_metric(column).loss_sign
    medians = [sweep.compute_medians(column) for sweep in sweeps]
    styles = options.palette.assign_styles([sweep.cells[0] for sweep in sweeps])
    sweep_indices = defaultdict(list)  # by the panel's title and setting
    for index, sweep in enumerate(sweeps):
        for setting in options.settings or sweep.settings:
            sweep_indices[sweep.name * is_trial(sweep.cells[0]), setting].append(index)
    y_scale = fit_metric_scale(np.concatenate(medians), loss_sign, padding=0.12)

    cells = [cell for sweep in sweeps for cell in sweep.cells]
    legend = [(s.name, style) for s, style in zip(sweeps, styles, strict=True) if not is_trial(s.cells[0])]
    caption = f"A point is one cell, of up to {format_count(max(map(len, cells)), 'run')}."
    if any(len(sweep.settings) > 1 for sweep in sweeps):
        caption += " The other swept settings vary too."
        caption += " A line joins the best cell at each value." * bool(legend)
    if not all(_is_on_scale(values, y_scale).all() for values in medians):
        caption += " Crosses on grey: most runs unsolved or diverged, or a median beyond the axis."
    caption += " Some cells have missing runs." * any(cell.missing_run_count for cell in cells)
    settings = tuple(dict.fromkeys(setting for _, setting in sweep_indices))
    subject = format_heading(settings[0]).lower() if len(settings) == 1 else "each swept setting"
    column_count = canvas.get_column_count(len(sweep_indices))
    drawing = canvas.create_drawing(
        FigureText(
            f"Sensitivity to {subject}, {group.subject}", caption, legend, settings * (len(settings) == 1)
        ),
        Layout(
            2.1,
            2.6 if len(sweep_indices) <= column_count else 1.5,
            column_count,
            left=canvas.measure_left_margin(y_scale),
            row_gap=canvas.AXIS_HEIGHT + 0.05,
        ),
        [title for title, _ in sweep_indices],
    )
    for panel_index, ((_, setting), indices) in enumerate(sweep_indices.items()):
        panel, is_first_in_row = drawing.panels[panel_index], panel_index % column_count == 0
        axis = build_setting_axis([cell for index in indices for cell in sweeps[index].cells], setting)
        draw_axis(panel, "bottom", axis.scale, format_heading(setting))
        y_label = canvas.capitalize_first(description) * is_first_in_row
        draw_axis(panel, "left", y_scale, y_label, is_first_in_row, has_grid=True)
        if not all(_is_on_scale(medians[index], y_scale).all() for index in indices):
            band_start = (loss_sign > 0) * (1 - 2 * FAILED_OFFSET)
            band = Rectangle((0, band_start), 1, 2 * FAILED_OFFSET, facecolor="#ececec", zorder=1)
            panel.add_artist(band).set_transform(panel.transAxes)
        for index in indices:
            positions = axis.get_positions(sweeps[index].cells)
            _draw_points(panel, positions, medians[index], y_scale, styles[index], loss_sign)
            if not is_trial(sweeps[index].cells[0]):
                panel.plot(*compute_best_by_position(positions, medians[index], loss_sign), **styles[index])
    return drawing


def _is_on_scale(values: Array, scale: Scale) -> Array:
    return (values >= scale.low) & (values <= scale.high)


def _draw_points(
    panel: Axes, positions: Array, medians: Array, scale: Scale, style: LineStyle, loss_sign: int
) -> None:
    is_shown = _is_on_scale(medians, scale)
    panel.plot(positions[is_shown], medians[is_shown], "o", color=style["color"], markersize=3.5, alpha=0.85)
    if not is_shown.all():
        heights = np.full((~is_shown).sum(), 1 - FAILED_OFFSET if loss_sign > 0 else FAILED_OFFSET)
        transform = panel.get_xaxis_transform()
        panel.plot(
            positions[~is_shown], heights, "x", color=style["color"], markersize=4, transform=transform
        )
