"""Pruning paths: the criterion and the scores against the weight count, and the cost of each size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nnexp.analysis import summary
from nnexp.analysis.groups import Group
from nnexp.errors import format_count
from nnexp.metrics import WEIGHTS, get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.plots import canvas
from nnexp.reporting.plots.axes import Scale, draw_axis, exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, Layout, LineStyle
from nnexp.reporting.plots.options import PlotOptions, PlottedCells, select_cells
from nnexp.reporting.plots.palette import BLACK, GREY
from nnexp.reporting.tables.table import count_metric_decimals, format_metric
from nnexp.store.stored_cell import StoredCell

MAX_COLUMN_COUNT, MAX_RUN_COUNT = 4, 20
SIZE_FACTORS = (2, 1 / 2, 1 / 4)  # of the selected weight count, at which costs are listed
MIN_LOG_RATIO = 8  # of the largest to the selected value, from which an axis is logarithmic
SELECTED_STYLE: LineStyle = {"marker": "o", "markerfacecolor": "white", "linestyle": "", "zorder": 3}
BUDGET_STYLE: LineStyle = {"color": BLACK, "linestyle": ":", "linewidth": 1}
TRAIN_STYLE: LineStyle = {"color": GREY, "linestyle": "--", "linewidth": 1.2}


@dataclass(frozen=True)
class CellPaths:
    cell: StoredCell
    name: str
    preferred: Array  # a record for each step of the run that `export` takes
    others: list[Array]  # the same for the first runs


def select_pruned_cells(group: Group, options: PlotOptions) -> PlottedCells:
    return select_cells(group, options, lambda cell: "paths" in cell.header.array_names, 2 * MAX_COLUMN_COUNT)


def select_exported_run(cell: StoredCell) -> tuple[int, str]:
    """Return the index of the run that `export` takes from the first fold, and its criterion."""
    folds = cell.runs["fold"]
    run_index, criterion = summary.select_preferred_run(cell, np.flatnonzero(folds == folds[0]))
    return run_index, criterion + f" on fold {folds[0]}" * bool(cell.info.data.folds)


def select_cost_steps(steps: Array) -> list[int]:
    """Return the indices into `steps`, largest first, of the networks whose cost is listed.

    They are the selected one and, within each of `SIZE_FACTORS` times its weight count, the largest.
    """
    selected, sizes = int(steps["selected"].argmax()), steps[WEIGHTS].astype(int)
    indices = {sizes[selected]: selected}
    for factor in SIZE_FACTORS:
        if (is_within := sizes <= factor * sizes[selected]).any():
            index = int(np.where(is_within, sizes, -1).argmax())
            indices.setdefault(sizes[index], index)
    return [indices[size] for size in sorted(indices, reverse=True)]


def format_costs(steps: Array, column: str) -> str:
    """Return a line for each of `select_cost_steps`: its size, and its `column` against the selected one."""
    selected, lines = int(steps["selected"].argmax()), []
    selected_score = float(steps[column][selected])
    decimal_count = count_metric_decimals(selected_score, column) if np.isfinite(selected_score) else 0
    for index in select_cost_steps(steps):
        score = float(steps[column][index])
        difference = f"{score - selected_score:+z.{decimal_count}f}".replace("-", "−")
        annotation = "selected" if index == selected else difference
        lines.append(f"{steps[WEIGHTS][index]}: {format_metric(score, column)} ({annotation})")
    return "\n".join(lines)


def _load_paths(cell: StoredCell, name: str) -> CellPaths | None:
    preferred = cell.load_path(select_exported_run(cell)[0])
    if preferred is None or len(preferred) < 2:
        return None
    run_indices = range(min(len(cell), MAX_RUN_COUNT))
    locations = [(cell.locate_run(index)[0], cell.runs["seed"][index]) for index in run_indices]
    steps = {batch: batch.load_arrays("paths")["paths"] for batch in {batch for batch, _ in locations}}
    return CellPaths(cell, name, preferred, [steps[b][steps[b]["seed"] == seed] for b, seed in locations])


def draw_paths(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_pruned_cells(group, options)
    paths = list(filter(None, map(_load_paths, plotted.cells, plotted.names, strict=True)))
    column_count = len(paths) if len(paths) <= MAX_COLUMN_COUNT else (len(paths) + 1) // 2
    for start in range(0, len(paths), column_count or 1):
        yield _draw_figure(group, options, paths[start : start + column_count], plotted.note)


def _fit_size_scale(paths: CellPaths) -> Scale:
    sizes = np.concatenate([steps[WEIGHTS] for steps in (paths.preferred, *paths.others)])
    selected_size = paths.preferred[WEIGHTS][paths.preferred["selected"].argmax()]
    is_log = sizes.max() >= MIN_LOG_RATIO * selected_size > 0
    return fit_scale(sizes, bool(is_log), is_integer=True)


def _fit_criterion_scale(paths: CellPaths) -> Scale:
    values = np.concatenate([steps["criterion"] for steps in (paths.preferred, *paths.others)])
    return fit_scale(values, is_log=exceeds_ratio(values, MIN_LOG_RATIO))


def _draw_figure(group: Group, options: PlotOptions, all_paths: Sequence[CellPaths], note: str) -> Drawing:
    cells = [paths.cell for paths in all_paths]
    train_column = summary.get_main_score(cells[0], "train")
    has_test_rows = summary.has_test_rows(cells[0])
    column = summary.get_main_score(cells[0], "test") if has_test_rows else train_column
    score_scale = fit_scale(
        np.concatenate([p.preferred[c] for p in all_paths for c in (train_column, column)])
    )
    criterion_scales = list(map(_fit_criterion_scale, all_paths))
    legend = [("train", TRAIN_STYLE), ("test", {"color": BLACK})] * has_test_rows
    legend += [("selected", SELECTED_STYLE | {"color": BLACK})]
    legend += [("weight budget", BUDGET_STYLE)] * any(
        cell.info.settings.get("weight_budget") for cell in cells
    )
    caption = (
        f"Pruning runs from right to left. In colour: the run with {select_exported_run(cells[0])[1]}. Thin: "
        f"the first {format_count(max(len(paths.others) for paths in all_paths), 'run')}. Lists: the "
        f"weight count and {get_description(column)} at about 2, 1, ½ and ¼ times the selected size. "
        f"Test rows select nothing. {note}"
    )
    margin = canvas.measure_left_margin(score_scale, *criterion_scales)
    drawing = canvas.create_drawing(
        FigureText(f"Pruning paths, {group.subject}", caption, legend),
        Layout(2.1, 1.9, len(cells), left=margin, column_gap=margin + 0.1),
        [paths.name for paths in all_paths] + [""] * len(cells),
    )
    score_label = canvas.capitalize_first(get_description(column).partition(" ")[2])
    for index, paths in enumerate(all_paths):
        top, bottom = drawing.panels[index], drawing.panels[len(cells) + index]
        size_scale, settings = _fit_size_scale(paths), paths.cell.info.settings
        draw_axis(top, "bottom", size_scale, has_tick_labels=False)
        draw_axis(
            top, "left", criterion_scales[index], f"Criterion ({settings.get('selection', 'evidence')})"
        )
        draw_axis(bottom, "bottom", size_scale, "Live weights")
        draw_axis(bottom, "left", score_scale, score_label * (index == 0))
        style = {"color": options.palette.get_color(paths.cell)}
        lines = [_get_points(steps, "criterion", size_scale) for steps in paths.others]
        top.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, alpha=0.5), autolim=False)
        _draw_path(top, paths.preferred, "criterion", size_scale, style)
        if has_test_rows:
            _draw_path(bottom, paths.preferred, train_column, size_scale, TRAIN_STYLE)
        _draw_path(bottom, paths.preferred, column, size_scale, style)
        _draw_costs(bottom, paths.preferred, column, style)
        if budget := settings.get("weight_budget"):
            for panel in (top, bottom):
                panel.plot([budget, budget], panel.get_ylim(), **BUDGET_STYLE)
    return drawing


def _get_points(steps: Array, column: str, size_scale: Scale) -> Array:
    """Return shape (step_count, 2), without an empty network if `size_scale` is logarithmic."""
    return np.column_stack([steps[WEIGHTS], steps[column]])[steps[WEIGHTS] >= size_scale.is_log]


def _draw_path(panel: Axes, steps: Array, column: str, size_scale: Scale, style: LineStyle) -> None:
    panel.plot(*_get_points(steps, column, size_scale).T, **style)
    selected = steps[steps["selected"]]
    panel.plot(selected[WEIGHTS], selected[column], **style | SELECTED_STYLE)


def _draw_costs(panel: Axes, steps: Array, column: str, style: LineStyle) -> None:
    listed = steps[select_cost_steps(steps)]
    panel.plot(listed[WEIGHTS], listed[column], "o", markersize=4, **style)
    y, alignment = (0.03, "bottom") if get_metric(column).higher_is_better else (0.97, "top")
    panel.text(
        0.99, y, format_costs(steps, column), transform=panel.transAxes, ha="right", va=alignment, ma="left",
        fontsize=7.5, bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1},
    )  # fmt: skip
