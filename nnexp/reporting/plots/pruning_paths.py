"""Pruning paths: the criterion and the scores against the weight count, and the cost of each size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nnexp.analysis import aggregates
from nnexp.analysis.aggregates import has_paths
from nnexp.analysis.groups import Group
from nnexp.analysis.pruning_paths import load_paths, select_cost_steps
from nnexp.errors import format_count
from nnexp.metrics import WEIGHTS, get_description, get_metric
from nnexp.network import Array
from nnexp.reporting.number_formats import count_metric_decimals, format_metric
from nnexp.reporting.plots.axes import Scale, exceeds_ratio, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle, Panel, create_drawing
from nnexp.reporting.plots.curves import REFERENCE_STYLE
from nnexp.reporting.plots.palette import BLACK, GREY, get_color
from nnexp.reporting.plots.plotted_cells import PlotOptions, PlottedCells, select_cells
from nnexp.store.stored_cell import StoredCell

MAX_COLUMN_COUNT, MAX_RUN_COUNT = 4, 20
MIN_LOG_RATIO = 8  # of the largest to the selected value, from which an axis is logarithmic
SELECTED_STYLE: LineStyle = {"marker": "o", "markerfacecolor": "white", "linestyle": "", "zorder": 3}
TRAIN_STYLE: LineStyle = {"color": GREY, "linestyle": "--", "linewidth": 1.2}


@dataclass(frozen=True)
class CellPaths:
    cell: StoredCell
    name: str
    preferred: Array  # a record for each step of the run that `export` takes
    others: list[Array]  # the same for the first runs


def select_pruned_cells(group: Group, options: PlotOptions) -> PlottedCells:
    return select_cells(group, options, has_paths, 2 * MAX_COLUMN_COUNT)


def select_exported_run(cell: StoredCell) -> tuple[int, str]:
    """Return the index of the run that `export` takes from the first fold, and its criterion."""
    folds = cell.runs["fold"]
    run_index, criterion = aggregates.select_preferred_run(cell.runs, np.flatnonzero(folds == folds[0]))
    return run_index, f"{criterion} on fold {folds[0]}" if cell.info.data.folds else criterion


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


def _load_paths(name: str, cell: StoredCell) -> CellPaths | None:
    paths = load_paths(cell)
    preferred = paths[select_exported_run(cell)[0]]
    return CellPaths(cell, name, preferred, paths[:MAX_RUN_COUNT]) if len(preferred) > 1 else None


def draw_paths(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_pruned_cells(group, options)
    paths = [each for name, cell in plotted.cells.items() if (each := _load_paths(name, cell))]
    column_count = len(paths) if len(paths) <= MAX_COLUMN_COUNT else (len(paths) + 1) // 2
    for start in range(0, len(paths), column_count or 1):
        yield _draw_figure(group, paths[start : start + column_count], plotted.note)


def _fit_size_scale(paths: CellPaths) -> Scale:
    sizes = np.concatenate([steps[WEIGHTS] for steps in (paths.preferred, *paths.others)])
    selected_size = paths.preferred[WEIGHTS][paths.preferred["selected"].argmax()]
    is_log = sizes.max() >= MIN_LOG_RATIO * selected_size > 0
    return fit_scale(sizes, "Live weights", bool(is_log), is_integer=True)


def _fit_criterion_scale(paths: CellPaths) -> Scale:
    values = np.concatenate([steps["criterion"] for steps in (paths.preferred, *paths.others)])
    label = f"Criterion ({paths.cell.info.settings.get('selection', 'evidence')})"
    return fit_scale(
        values, label if np.isfinite(values).any() else "No criterion", exceeds_ratio(values, MIN_LOG_RATIO)
    )


def _draw_figure(group: Group, all_paths: Sequence[CellPaths], note: str) -> Drawing:
    cells = [paths.cell for paths in all_paths]
    train_column = aggregates.get_main_score(cells[0], "train")
    has_test_rows = aggregates.has_test_rows(cells[0])
    column = aggregates.get_reported_score(cells[0])
    scores = np.concatenate([paths.preferred[name] for paths in all_paths for name in (train_column, column)])
    score_scale = fit_scale(scores, get_description(column).partition(" ")[2])
    legend = [("train", TRAIN_STYLE), ("test", {"color": BLACK})] if has_test_rows else []
    legend.append(("selected", SELECTED_STYLE | {"color": BLACK}))
    if any(cell.info.settings.get("weight_budget") for cell in cells):
        legend.append(("weight budget", REFERENCE_STYLE))
    caption = (
        f"Pruning runs from right to left. In colour: the run with {select_exported_run(cells[0])[1]}. Thin: "
        f"the first {format_count(max(len(paths.others) for paths in all_paths), 'run')}. Lists: the "
        f"weight count and {get_description(column)} at about 2, 1, ½ and ¼ times the selected size. "
        f"Test rows select nothing. {note}"
    )
    size_scales = list(map(_fit_size_scale, all_paths))
    panels = [Panel(x, _fit_criterion_scale(p), p.name) for x, p in zip(size_scales, all_paths, strict=True)]
    panels += [Panel(size_scale, score_scale) for size_scale in size_scales]
    text = FigureText(f"Pruning paths, {group.subject}", caption, legend)
    drawing = create_drawing(text, panels, (2.1, 1.9), len(cells))
    for index, (paths, size_scale) in enumerate(zip(all_paths, size_scales, strict=True)):
        top, bottom = drawing.panels[index :: len(cells)]
        style = {"color": get_color(paths.cell)}
        lines = [_get_points(steps, "criterion", size_scale) for steps in paths.others]
        top.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, alpha=0.5), autolim=False)
        _draw_path(top, paths.preferred, "criterion", size_scale, style)
        if has_test_rows:
            _draw_path(bottom, paths.preferred, train_column, size_scale, TRAIN_STYLE)
        _draw_path(bottom, paths.preferred, column, size_scale, style)
        _draw_costs(bottom, paths.preferred, column, style)
        if budget := paths.cell.info.settings.get("weight_budget"):
            for panel in (top, bottom):
                panel.axvline(budget, **REFERENCE_STYLE)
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
