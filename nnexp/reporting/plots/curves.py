"""Learning curves and learned slopes: the median and the quartiles over runs, against epochs."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes

from nnexp.analysis import aggregates
from nnexp.analysis.curves import SLOPES, Band, compute_band
from nnexp.analysis.groups import Group, group_methods_by_value
from nnexp.analysis.study import Study
from nnexp.metrics import ERROR, VALIDATION_LOSS, get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.descriptions import join_sentences
from nnexp.reporting.plots.axes import Scale, exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle, Panel, create_drawing
from nnexp.reporting.plots.palette import BLACK, GREY, METHOD_COLORS, assign_styles, get_color
from nnexp.reporting.plots.plotted_cells import PlotOptions, PlottedCells, format_run_counts, select_cells
from nnexp.store.stored_cell import StoredCell

MAX_OVERLAID_CELL_COUNT = 8
MAX_GROWTH, MAX_DECREASE = 100, 1e5  # factors from the largest initial loss to the ends of its axis
MAX_BAND_RATIO = 2  # of the end of that axis to the largest median
REFERENCE_STYLE: LineStyle = {"color": BLACK, "linestyle": ":", "linewidth": 0.8}


def _compute_bands(cells: Mapping[str, StoredCell], column: str) -> dict[str, Band]:
    return {name: band for name, cell in cells.items() if (band := compute_band(cell, column))}


def draw_band(panel: Axes, x: Array, values: Array, style: LineStyle, alpha: float = 0.2) -> None:
    """Draw the middle row of `values` (3, point_count) as a line, in a band between the other two."""
    panel.fill_between(x, values[0], values[2], facecolor=style["color"], alpha=alpha, linewidth=0)
    panel.plot(x, values[1], **style)


def _fit_epoch_scale(bands: Iterable[Band]) -> Scale:
    end = max(min(band.epochs[-1], 1.5 * band.last_epoch) for band in bands)
    return fit_scale([1, max(end, 2)], "Epoch", is_log=True, padding=0.02, is_integer=True)


def _fit_value_scale(bands: dict[str, Band], column: str, group: Group) -> Scale:
    quartiles, label = np.hstack([band.quartiles for band in bands.values()]), get_description(column)
    if get_metric(column).higher_is_better:
        return fit_scale(quartiles, label)
    values, medians = quartiles.ravel(), quartiles[1]
    if (initial_value := max(np.nan_to_num(band.quartiles[1, 0]) for band in bands.values())) > 0:
        highest = min(initial_value * MAX_GROWTH, MAX_BAND_RATIO * np.nanmax(medians))
        values = values.clip(initial_value / MAX_DECREASE, highest)
    is_log = exceeds_ratio(medians[medians > 0], 20)
    if column == ERROR:
        label += f" ({'/'.join(group_methods_by_value(group.cells, 'error_measure')) or 'own measure'})"
        target = group.cells[0].info.settings["target_error"] if group.has_target_error else 0
        values = np.append(values, [0, target])
    return fit_scale(values, label, is_log)


def _describe_bands(bands: Iterable[Band]) -> str:
    run_counts = format_run_counts([band.run_count for band in bands])
    return f"Median and quartiles of {run_counts}. A finished run holds its last recorded value."


def _draw_target(panel: Axes, group: Group) -> None:
    if group.has_target_error:
        panel.axhline(group.cells[0].info.settings["target_error"], **REFERENCE_STYLE)


def draw_learning_curves(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_cells(group, options, lambda cell: ERROR in cell.curve_names)
    if not (bands := _compute_bands(plotted.cells, ERROR)):
        return
    if not plotted.is_best:
        yield _draw_separate_curves(group, plotted, bands)
    if plotted.is_best or len(bands) <= MAX_OVERLAID_CELL_COUNT:
        columns = (VALIDATION_LOSS, aggregates.get_main_score(group.cells[0], "test"))
        holdout_bands = {name: each for name in columns if (each := _compute_bands(plotted.cells, name))}
        if plotted.is_best or holdout_bands:
            yield _draw_overlaid_curves(group, plotted, {ERROR: bands} | holdout_bands)


def _draw_separate_curves(group: Group, plotted: PlottedCells, bands: dict[str, Band]) -> Drawing:
    first, *others = bands.values()
    caption = join_sentences(
        _describe_bands(bands.values()),
        "Dashed: the first panel's median." if others else "",
        "Dotted: the target." if group.has_target_error else "",
        plotted.note,
    )
    scales = _fit_epoch_scale(bands.values()), _fit_value_scale(bands, ERROR, group)
    text = FigureText(f"Learning curves, {group.subject}", caption)
    drawing = create_drawing(text, [Panel(*scales, name) for name in bands])
    for panel, (name, band) in zip(drawing.panels, bands.items(), strict=True):
        if band is not first:
            panel.plot(first.epochs, first.quartiles[1], "--", color=GREY, linewidth=1)
        draw_band(panel, band.epochs, band.quartiles, {"color": get_color(plotted.cells[name])})
        _draw_target(panel, group)
    return drawing


def _draw_overlaid_curves(group: Group, plotted: PlottedCells, bands: dict[str, dict[str, Band]]) -> Drawing:
    """Draw a panel for each metric in `bands`, with a line for each cell."""
    styles, epoch_scale = assign_styles(plotted.cells), _fit_epoch_scale(bands[ERROR].values())
    legend = [(name, styles[name]) for name in bands[ERROR]]
    legend += [("target", REFERENCE_STYLE)] if group.has_target_error else []
    restoration = "Tables score the weights that early stopping restores." if VALIDATION_LOSS in bands else ""
    caption = join_sentences(_describe_bands(bands[ERROR].values()), restoration, plotted.note)
    drawing = create_drawing(
        FigureText(f"Learning curves, {group.subject}", caption, legend, ("overlay",)),
        [Panel(epoch_scale, _fit_value_scale(each, column, group)) for column, each in bands.items()],
    )
    _overlay_bands(drawing, bands.values(), styles)
    _draw_target(drawing.panels[0], group)
    return drawing


def _overlay_bands(drawing: Drawing, bands: Iterable[dict[str, Band]], styles: dict[str, LineStyle]) -> None:
    for panel, panel_bands in zip(drawing.panels, bands, strict=True):
        for name, band in panel_bands.items():
            draw_band(panel, band.epochs, band.quartiles, styles[name], alpha=0.12)


def draw_convergence(study: Study) -> Iterator[Drawing]:
    """Draw the training error of each method at its best setting, with a panel for each data set."""
    rows = (*study.rows, *study.incomplete_rows)
    bands = {row.group: each for row in rows if (each := _compute_bands(row.cells, ERROR))}
    if len(bands) < 2:
        return
    styles = assign_styles(study.rows[0].cells)
    all_bands = [band for each in bands.values() for band in each.values()]
    caption = f"Each method at its best setting. {_describe_bands(all_bands)} Dotted: any target."
    epoch_scale = _fit_epoch_scale(all_bands)
    legend = [(name, style) for name, style in styles.items() if any(name in each for each in bands.values())]
    panels = [Panel(epoch_scale, _fit_value_scale(each, ERROR, g), g.data) for g, each in bands.items()]
    drawing = create_drawing(FigureText(f"Learning curves, {study.subject}", caption, legend), panels)
    _overlay_bands(drawing, bands.values(), styles)
    for panel, group in zip(drawing.panels, bands, strict=True):
        _draw_target(panel, group)
    yield drawing


def draw_slopes(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_cells(group, options, lambda cell: SLOPES in cell.curve_names)
    if not (bands := _compute_bands(plotted.cells, SLOPES)):
        return
    output_style, hidden_style = {"color": METHOD_COLORS["slope_bp"]}, {"color": GREY, "linestyle": "--"}
    caption = f"The mean slope of each layer. {_describe_bands(bands.values())} {plotted.note}"
    legend = [("output layer", output_style), ("hidden layer", hidden_style)]
    slopes = np.concatenate([band.quartiles.ravel() for band in bands.values()])
    scales = _fit_epoch_scale(bands.values()), fit_scale(slopes, "Slope T")
    text = FigureText(f"Learned slopes, {group.subject}", caption, legend)
    drawing = create_drawing(text, [Panel(*scales, name) for name in bands])
    for panel, band in zip(drawing.panels, bands.values(), strict=True):
        *hidden_layers, output_layer = np.moveaxis(band.quartiles, 2, 0)
        for quartiles in hidden_layers:
            draw_band(panel, band.epochs, quartiles, hidden_style)
        draw_band(panel, band.epochs, output_layer, output_style)
    yield drawing
