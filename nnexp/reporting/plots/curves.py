"""Learning curves and learned slopes: the median and the quartiles over runs, against epochs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from nnexp.analysis import summary
from nnexp.analysis.groups import Group
from nnexp.metrics import EPOCHS, ERROR, VALIDATION_LOSS, get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import Scale, draw_axis, exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, Layout, LineStyle
from nnexp.reporting.plots.options import PlotOptions, PlottedCells, format_run_counts, select_cells
from nnexp.reporting.plots.palette import BLACK, GREY
from nnexp.status import MAX_EPOCHS, STOPPED
from nnexp.store.stored_cell import Curves, StoredCell

SLOPES = "slopes"
MAX_OVERLAID_CELL_COUNT = 8
MAX_GROWTH, MAX_DECREASE = 100, 1e5  # factors from the largest initial loss to the ends of its axis
DIVERGED_VALUE = 1e300
TARGET_STYLE: LineStyle = {"color": BLACK, "linestyle": ":", "linewidth": 0.8}


@dataclass(frozen=True)
class Band:
    epochs: Array  # (point_count,)
    quartiles: Array  # (3, point_count, ...); NaN where diverged runs decide the quartile
    run_count: int
    last_epoch: int  # of the longest run


def load_curves(cell: StoredCell, name: str) -> Curves | None:
    """Return the curves `name` of `cell`, or None if they have no point after epoch 0.

    Format 1, which has no validation curves, continues an early-stopped run's curve with the value of its
    restored weights, which belongs to an earlier epoch. Those points get the last value recorded in training.
    """
    curves = cell.load_curves(name)
    if curves is None or len(curves.epochs) < 2:
        return None
    values = curves.values.astype(float)
    for row, run_index in enumerate(curves.run_indices if VALIDATION_LOSS in cell.runs else ()):
        is_format_1 = f"curve_{VALIDATION_LOSS}" not in cell.locate_run(run_index)[0].header.array_names
        if is_format_1 and cell.runs["status"][run_index] in (STOPPED, MAX_EPOCHS):
            end = max(1, int(curves.epochs.searchsorted(cell.runs[EPOCHS][run_index])))
            values[row, end:] = values[row, end - 1]
    return replace(curves, values=values)


def compute_band(cell: StoredCell, name: str) -> Band | None:
    """Return the quartiles of the curves `name` from epoch 1. A diverged run has the worst value."""
    if (curves := load_curves(cell, name)) is None:
        return None
    worst_value = DIVERGED_VALUE if name == SLOPES else min(get_metric(name).worst_value, DIVERGED_VALUE)
    is_shown = curves.epochs > 0
    values = np.nan_to_num(
        curves.values[:, is_shown], nan=worst_value, posinf=worst_value, neginf=worst_value
    )
    quartiles = np.quantile(values, (0.25, 0.5, 0.75), axis=0)
    quartiles[np.abs(quartiles) > 1e30] = np.nan
    last_epoch = int(cell.runs[EPOCHS][curves.run_indices].max())
    return Band(curves.epochs[is_shown], quartiles, len(values), last_epoch)


def _compute_bands(plotted: PlottedCells, name: str) -> dict[StoredCell, Band]:
    return {cell: band for cell in plotted.cells if (band := compute_band(cell, name))}


def _draw_band(panel: Axes, epochs: Array, quartiles: Array, style: LineStyle, alpha: float = 0.2) -> None:
    low, median, high = quartiles
    is_finite = np.isfinite(low + high)
    if is_finite.any():
        x, low, high = epochs[is_finite], low[is_finite], high[is_finite]
        outline = np.column_stack([np.concatenate([x, x[::-1]]), np.concatenate([low, high[::-1]])])
        panel.add_artist(Polygon(outline, facecolor=style["color"], alpha=alpha, linewidth=0))
    panel.plot(epochs, median, **style)


def _fit_epoch_scale(bands: Sequence[Band]) -> Scale:
    end = max(min(band.epochs[-1], 1.5 * band.last_epoch) for band in bands)
    return fit_scale([1, max(end, 2)], is_log=True, padding=0.02, is_integer=True)


def _fit_value_scale(bands: Sequence[Band], column: str, group: Group) -> Scale:
    values = np.concatenate([band.quartiles.ravel() for band in bands])
    if get_metric(column).higher_is_better:
        return fit_scale(values)
    initial_value = max(np.nan_to_num(band.quartiles[1, 0]) for band in bands)
    if initial_value > 0:
        values = values.clip(initial_value / MAX_DECREASE, initial_value * MAX_GROWTH)
    if column == ERROR and group.has_target_error:
        values = np.append(values, group.cells[0].info.settings["target_error"])
    medians = np.concatenate([band.quartiles[1] for band in bands])
    if exceeds_ratio(medians[medians > 0], 20):
        return fit_scale(values, is_log=True)
    return fit_scale(np.append(values, 0) if column == ERROR else values)


def _describe_bands(bands: Sequence[Band]) -> str:
    run_counts = format_run_counts([band.run_count for band in bands])
    return f"Median and quartiles of {run_counts}. A finished run holds its last recorded value."


def _get_axis_label(column: str, cells: Sequence[StoredCell]) -> str:
    label = canvas.capitalize_first(get_description(column))
    if column != ERROR:
        return label
    measures = dict.fromkeys(cell.info.settings.get("error_measure", "own measure") for cell in cells)
    return f"{label} ({'/'.join(measures)})"


def _draw_target(panel: Axes, group: Group) -> None:
    if group.has_target_error:
        target = group.cells[0].info.settings["target_error"]
        panel.plot(panel.get_xlim(), [target, target], **TARGET_STYLE)


def draw_learning_curves(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_cells(group, options, lambda cell: ERROR in cell.curve_names)
    if not (bands := _compute_bands(plotted, ERROR)):
        return
    if not plotted.is_best:
        yield _draw_separate_curves(group, options, plotted, bands)
    columns = (VALIDATION_LOSS, summary.get_main_score(group.cells[0], "test"))
    if plotted.is_best or len(bands) <= MAX_OVERLAID_CELL_COUNT:
        holdout_bands = {
            column: column_bands for column in columns if (column_bands := _compute_bands(plotted, column))
        }
        if plotted.is_best or holdout_bands:
            yield _draw_overlaid_curves(group, options, plotted, {ERROR: bands} | holdout_bands)


def _draw_separate_curves(
    group: Group, options: PlotOptions, plotted: PlottedCells, bands: dict[StoredCell, Band]
) -> Drawing:
    first, *others = all_bands = list(bands.values())
    caption = _describe_bands(all_bands) + " Dashed: the first panel's median." * bool(others)
    caption += " Dotted: the target." * group.has_target_error
    drawing = canvas.create_panel_grid(
        FigureText(f"Learning curves, {group.subject}", f"{caption} {plotted.note}"),
        [name for cell, name in zip(plotted.cells, plotted.names, strict=True) if cell in bands],
        {
            "Epoch": _fit_epoch_scale(all_bands),
            _get_axis_label(ERROR, list(bands)): _fit_value_scale(all_bands, ERROR, group),
        },
    )
    for panel, (cell, band) in zip(drawing.panels, bands.items(), strict=True):
        if band is not first:
            panel.plot(first.epochs, first.quartiles[1], "--", color=GREY, linewidth=1)
        _draw_band(panel, band.epochs, band.quartiles, {"color": options.palette.get_color(cell)})
        _draw_target(panel, group)
    return drawing


def _draw_overlaid_curves(
    group: Group, options: PlotOptions, plotted: PlottedCells, bands: dict[str, dict[StoredCell, Band]]
) -> Drawing:
    """Draw a panel for each metric in `bands`, with a line for each cell."""
    styles = dict(zip(plotted.cells, options.palette.assign_styles(plotted.cells), strict=True))
    legend = [
        (name, style)
        for name, (c, style) in zip(plotted.names, styles.items(), strict=True)
        if c in bands[ERROR]
    ]
    legend += [("target", TARGET_STYLE)] * group.has_target_error
    error_bands = list(bands[ERROR].values())
    caption = _describe_bands(error_bands)
    caption += " Tables score the weights that early stopping restores." * (VALIDATION_LOSS in bands)
    scales = {
        column: _fit_value_scale(list(by_cell.values()), column, group) for column, by_cell in bands.items()
    }
    margin = canvas.measure_left_margin(*scales.values())
    drawing = canvas.create_drawing(
        FigureText(f"Learning curves, {group.subject}", f"{caption} {plotted.note}", legend, ("overlay",)),
        Layout(2.4, 2.6, len(bands), left=margin, column_gap=margin + 0.15),
        [""] * len(bands),
    )
    epoch_scale = _fit_epoch_scale(error_bands)
    for panel, (column, column_bands) in zip(drawing.panels, bands.items(), strict=True):
        draw_axis(panel, "bottom", epoch_scale, "Epoch")
        draw_axis(panel, "left", scales[column], _get_axis_label(column, list(column_bands)), has_grid=True)
        for cell, band in column_bands.items():
            _draw_band(panel, band.epochs, band.quartiles, styles[cell], alpha=0.12)
    _draw_target(drawing.panels[0], group)
    return drawing


def draw_slopes(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_cells(group, options, lambda cell: SLOPES in cell.curve_names)
    if not (bands := _compute_bands(plotted, SLOPES)):
        return
    all_bands = list(bands.values())
    output_style = {"color": options.palette.get_color(plotted.cells[0])}
    hidden_style = {"color": GREY, "linestyle": "--"}
    caption = f"The mean slope of each layer. {_describe_bands(all_bands)} {plotted.note}"
    legend = [("output layer", output_style), ("hidden layer", hidden_style)]
    drawing = canvas.create_panel_grid(
        FigureText(f"Learned slopes, {group.subject}", caption, legend),
        [name for cell, name in zip(plotted.cells, plotted.names, strict=True) if cell in bands],
        {
            "Epoch": _fit_epoch_scale(all_bands),
            "Slope T": fit_scale(np.concatenate([band.quartiles.ravel() for band in all_bands])),
        },
    )
    for panel, band in zip(drawing.panels, all_bands, strict=True):
        *hidden_layers, output_layer = np.moveaxis(band.quartiles, 2, 0)
        for quartiles in hidden_layers:
            _draw_band(panel, band.epochs, quartiles, hidden_style)
        _draw_band(panel, band.epochs, output_layer, output_style)
    yield drawing
