"""Sensitivity to one setting at a time: each cell's median against the value of the setting."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nnexp.analysis.groups import Group
from nnexp.analysis.sweeps import Sweep
from nnexp.errors import format_count
from nnexp.metrics import get_metric
from nnexp.network import Array
from nnexp.reporting.number_formats import format_heading
from nnexp.reporting.plots.canvas import Drawing, FigureText, Panel, create_drawing
from nnexp.reporting.plots.palette import assign_styles
from nnexp.reporting.plots.sweep_axes import build_setting_axis, fit_metric_scale

FAILED_OFFSET = 0.04  # of the crosses from the panel's edge, as a fraction of its height


def compute_best_by_position(positions: Array, medians: Array, loss_sign: int) -> tuple[Array, Array]:
    """Return the distinct `positions`, and the best of `medians` at each."""
    distinct, indices = np.unique(positions, return_inverse=True)
    losses = np.full(len(distinct), np.inf)
    np.fmin.at(losses, indices, loss_sign * medians)
    return distinct, loss_sign * losses


def draw_marginals(group: Group, sweeps: Sequence[Sweep], requested_settings: Sequence[str]) -> Drawing:
    """Draw a panel for each setting of each method's trials. Grids of one setting share its panel."""
    column, cells = group.sensitivity_column, [cell for sweep in sweeps for cell in sweep.cells]
    loss_sign, y_scale = get_metric(column).loss_sign, fit_metric_scale(sweeps, column, padding=0.12)
    medians = {sweep.name: sweep.compute_medians(column) for sweep in sweeps}
    is_shown = {name: (values >= y_scale.low) & (values <= y_scale.high) for name, values in medians.items()}
    styles = assign_styles({sweep.name: sweep.cells[0] for sweep in sweeps})
    members = defaultdict(list)  # by the panel's title and setting
    for sweep in sweeps:
        for setting in requested_settings or sweep.settings:
            members[sweep.name if sweep.has_trials else "", setting].append(sweep)
    axes = {key: build_setting_axis([c for s in members[key] for c in s.cells], key[1]) for key in members}

    legend = [(sweep.name, styles[sweep.name]) for sweep in sweeps if not sweep.has_trials]
    caption = f"A point is one cell, of up to {format_count(max(map(len, cells)), 'run')}."
    if any(len(sweep.settings) > 1 for sweep in sweeps):
        caption += " The other swept settings vary too."
        caption += " A line joins the best cell at each value." if legend else ""
    if not all(mask.all() for mask in is_shown.values()):
        caption += " Crosses on grey: most runs unsolved or diverged, or a median beyond the axis."
    caption += " Some cells have missing runs." if any(cell.missing_run_count for cell in cells) else ""
    settings = tuple(dict.fromkeys(setting for _, setting in members))
    tags = settings if len(settings) == 1 else ()
    subject = format_heading(tags[0]).lower() if tags else "each swept setting"
    drawing = create_drawing(
        FigureText(f"Sensitivity to {subject}, {group.subject}", caption, legend, tags),
        [Panel(axis.scale, y_scale, title) for (title, _), axis in axes.items()],
    )
    failed_y = 1 - FAILED_OFFSET if loss_sign > 0 else FAILED_OFFSET
    for panel, (key, axis) in zip(drawing.panels, axes.items(), strict=True):
        for sweep in members[key]:
            x, y, mask = axis.get_positions(sweep.cells), medians[sweep.name], is_shown[sweep.name]
            style = {"color": styles[sweep.name]["color"], "markersize": 3.5}
            panel.plot(x[mask], y[mask], "o", alpha=0.85, **style)
            if not mask.all():
                band = (failed_y - FAILED_OFFSET, failed_y + FAILED_OFFSET)
                panel.axvspan(axis.scale.low, axis.scale.high, *band, facecolor="#ececec")
                panel.plot(
                    x[~mask], [failed_y] * sum(~mask), "x", transform=panel.get_xaxis_transform(), **style
                )
            if not sweep.has_trials:
                panel.plot(*compute_best_by_position(x, y, loss_sign), **styles[sweep.name])
    return drawing
