"""The change of each unit's output from one epoch to the next, on one training row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnexp.analysis import summary
from nnexp.analysis.groups import Group
from nnexp.metrics import EPOCHS
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle
from nnexp.reporting.plots.curves import load_curves
from nnexp.reporting.plots.options import PlotOptions, format_run_counts, select_cells
from nnexp.reporting.plots.palette import BLUE, VERMILION
from nnexp.store.stored_cell import StoredCell

OUTPUTS = "outputs"
MIN_CHANGE = 1e-9
MAX_ROW_COUNT, MAX_COLUMN_COUNT = 4, 4
STYLES: dict[bool, LineStyle] = {True: {"color": BLUE}, False: {"color": VERMILION, "linestyle": "--"}}


@dataclass(frozen=True)
class OutputChanges:
    epochs: Array  # (point_count,)
    values: Array  # (run_count, point_count, unit_count); NaN after a run has ended
    is_solved: Array  # (run_count,)


def compute_output_changes(cell: StoredCell) -> OutputChanges | None:
    """Return the changes between consecutive epochs, or None if no run of `cell` has any."""
    if (curves := load_curves(cell, OUTPUTS)) is None:
        return None
    indices = np.flatnonzero(np.diff(curves.epochs) == 1) + 1
    values = np.abs(curves.values[:, indices] - curves.values[:, indices - 1]).clip(MIN_CHANGE)
    values[curves.epochs[indices] > cell.runs[EPOCHS][curves.run_indices, None]] = np.nan
    if not np.isfinite(values).any():
        return None
    return OutputChanges(curves.epochs[indices], values, summary.get_converged_mask(cell)[curves.run_indices])


def draw_saturation(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_cells(group, options, lambda cell: OUTPUTS in cell.curve_names, MAX_ROW_COUNT)
    rows = [
        (cell, name, changes)
        for cell, name in zip(plotted.cells, plotted.names, strict=True)
        if (changes := compute_output_changes(cell))
    ]
    if not rows:
        return
    column_count = min(MAX_COLUMN_COUNT, *(changes.values.shape[2] for _, _, changes in rows))
    titles, series = [], []
    for cell, name, changes in rows:
        hidden_count, unit_count = sum(cell.info.layers[1:-1]), changes.values.shape[2]
        first_hidden_units = range(min(hidden_count, column_count - 1))
        for unit in [*first_hidden_units, *range(hidden_count, unit_count)][:column_count]:
            unit_name = f"hidden {unit + 1}" if unit < hidden_count else f"output {unit - hidden_count + 1}"
            titles.append(f"{name}: {unit_name}")
            series.append((changes, changes.values[..., unit]))
    trace_rows = "/".join(dict.fromkeys(str(cell.info.settings["trace_row"]) for cell, _, _ in rows))
    caption = (
        f"Each unit's change from one epoch to the next, on training row {trace_rows}. A line is one of "
        f"{format_run_counts([len(changes.values) for _, _, changes in rows])}, and ends with it. "
        f"Changes under {MIN_CHANGE:g} are drawn at that value. {plotted.note}"
    )
    last_epoch = max(
        changes.epochs[np.isfinite(changes.values).any(axis=(0, 2))][-1] for _, _, changes in rows
    )
    legend = [("solved", STYLES[True]), ("unsolved", STYLES[False])]
    drawing = canvas.create_panel_grid(
        FigureText(f"Saturation, {group.subject}", caption, legend),
        titles,
        {
            "Epoch": fit_scale([1, max(last_epoch, 2)], is_log=True, padding=0.02, is_integer=True),
            "|Change of output|": fit_scale(np.concatenate([v.ravel() for _, v in series]), is_log=True),
        },
        column_count,
    )
    for panel, (changes, values) in zip(drawing.panels, series, strict=True):
        for run_values, is_solved in zip(values, changes.is_solved.tolist(), strict=True):
            marker = "." if np.isfinite(run_values).sum() == 1 else ""  # one point makes no line
            panel.plot(
                changes.epochs, run_values, linewidth=0.8, alpha=0.7, marker=marker, **STYLES[is_solved]
            )
    yield drawing
