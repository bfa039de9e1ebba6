"""The change of each unit's output from one epoch to the next, on one training row."""

from collections.abc import Iterator

import numpy as np

from nnexp.analysis.curves import MIN_CHANGE, OUTPUTS, compute_output_changes
from nnexp.analysis.groups import Group
from nnexp.reporting.plots.axes import fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle, Panel, create_drawing
from nnexp.reporting.plots.palette import BLUE, VERMILION
from nnexp.reporting.plots.plotted_cells import PlotOptions, format_run_counts, select_cells

MAX_ROW_COUNT, MAX_COLUMN_COUNT = 4, 4
STYLES: dict[bool, LineStyle] = {True: {"color": BLUE}, False: {"color": VERMILION, "linestyle": "--"}}


def draw_saturation(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_cells(group, options, lambda cell: OUTPUTS in cell.curve_names, MAX_ROW_COUNT)
    rows = [
        (cell, name, changes)
        for name, cell in plotted.cells.items()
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
    x_scale = fit_scale([1, max(last_epoch, 2)], "Epoch", is_log=True, padding=0.02, is_integer=True)
    y_scale = fit_scale(np.concatenate([v.ravel() for _, v in series]), "|Change of output|", is_log=True)
    text = FigureText(f"Saturation, {group.subject}", caption, legend)
    drawing = create_drawing(text, [Panel(x_scale, y_scale, title) for title in titles], None, column_count)
    for panel, (changes, values) in zip(drawing.panels, series, strict=True):
        for run_values, is_solved in zip(values, changes.is_solved.tolist(), strict=True):
            marker = "." if np.isfinite(run_values).sum() == 1 else ""  # one point makes no line
            panel.plot(
                changes.epochs, run_values, linewidth=0.8, alpha=0.7, marker=marker, **STYLES[is_solved]
            )
    yield drawing
