"""Selects the figures of each method's sensitivity to the settings that its cells vary."""

from collections.abc import Iterator, Sequence
from math import prod

from nnexp.analysis.groups import RATES, Group
from nnexp.analysis.sweeps import Sweep, group_into_sweeps, list_distinct_values
from nnexp.reporting.plots import heat_map, marginals
from nnexp.reporting.plots.canvas import Drawing
from nnexp.reporting.plots.plotted_cells import MAX_CELL_COUNT, PlotOptions

MIN_FILLED_FRACTION = 2 / 3  # of a grid that is drawn without being requested


def draw_sweeps(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    requested = options.settings
    marginal_sweeps, scatter_sweeps = [], []
    grids: list[tuple[Sweep, Sequence[str]]] = []  # each with its axes
    for sweep in group_into_sweeps(group.cells):
        if not sweep.settings or not set(requested) <= set(sweep.settings):
            continue
        if len(requested) == 2 and sweep.has_trials:
            scatter_sweeps.append(sweep)
        elif len(requested) == 2:
            grids += [(grid, requested) for grid in sweep.split_into_grids(requested)]
        elif requested or sweep.has_trials:
            marginal_sweeps.append(sweep)
        elif set(RATES) <= set(sweep.settings):
            grids += [(grid, RATES) for grid in sweep.split_into_grids(RATES) if _is_filled(grid, RATES)]
        elif len(sweep.settings) > 1 and _is_filled(sweep, sweep.settings):
            axes = sorted(sweep.settings, key=lambda name: -len(list_distinct_values(sweep.cells, name)))[:2]
            grids += [(grid, axes) for grid in sweep.split_into_grids(axes)]
        elif len(sweep.settings) == 1 and (len(sweep.cells) > 2 or sweep.settings[0] in RATES):
            marginal_sweeps.append(sweep)
    if marginal_sweeps:
        yield marginals.draw_marginals(group, marginal_sweeps, requested)
    if scatter_sweeps:
        yield heat_map.draw_trials(group, scatter_sweeps, requested)
    if grids := grids[:MAX_CELL_COUNT]:
        color_scale = heat_map.fit_color_scale(group, [grid for grid, _ in grids])
        yield from (heat_map.draw_grid(group, grid, axes, color_scale) for grid, axes in grids)


def _is_filled(grid: Sweep, axes: Sequence[str]) -> bool:
    point_count = prod(len(list_distinct_values(grid.cells, name)) for name in axes)
    return len(grid.cells) > MIN_FILLED_FRACTION * point_count
