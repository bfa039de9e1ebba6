"""Finds the settings that each method's cells vary, and selects the figures of its sensitivity to them."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from nnexp.analysis.groups import DERIVED_SETTINGS, RATES, Group, format_assignments, is_trial
from nnexp.reporting.plots import heat_map, marginals
from nnexp.reporting.plots.canvas import Drawing
from nnexp.reporting.plots.options import MAX_CELL_COUNT, PlotOptions
from nnexp.reporting.plots.sweep_data import Sweep, find_sweeps

MIN_FILLED_FRACTION = 2 / 3  # of a grid that is drawn without being requested


def draw_sweeps(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    requested = options.settings
    marginal_sweeps, scatter_sweeps, grids = [], [], []
    for sweep in find_sweeps(group):
        if not set(requested) <= set(sweep.settings):
            continue
        if len(requested) == 2 and is_trial(sweep.cells[0]):
            scatter_sweeps.append(sweep)
        elif len(requested) == 2:
            grids += _split_into_grids(sweep, requested)
        elif requested or is_trial(sweep.cells[0]):
            marginal_sweeps.append(sweep)
        elif set(RATES) <= set(sweep.settings):
            grids += filter(_is_filled, _split_into_grids(sweep, RATES))
        elif len(sweep.settings) > 1:
            by_value_count = sorted(sweep.settings, key=lambda name: -len(sweep.list_values(name)))
            grids += _split_into_grids(sweep, tuple(by_value_count[:2])) if _is_filled(sweep) else []
        elif len(sweep.cells) > 2 or sweep.settings[0] in RATES:
            marginal_sweeps.append(sweep)
    if marginal_sweeps:
        yield marginals.draw_marginals(group, options, marginal_sweeps)
    if scatter_sweeps:
        yield heat_map.draw_trials(group, scatter_sweeps, requested)
    yield from heat_map.draw_grids(group, grids[:MAX_CELL_COUNT])


def _split_into_grids(sweep: Sweep, settings: tuple[str, ...]) -> list[Sweep]:
    """Return a sweep over `settings` for each combination of the other settings of `sweep`."""
    cells_by_name = defaultdict(list)
    for cell in sweep.cells:
        # A derived setting that the cell leaves at its default follows another one, and is no further axis.
        names = [
            name
            for name in sweep.settings
            if name not in settings and (name in cell.info.non_default_names or name not in DERIVED_SETTINGS)
        ]
        values = repr([cell.info.settings.get(name) for name in names])  # the name may abbreviate them
        cells_by_name[" ".join([sweep.name, *format_assignments(cell, names)]), values].append(cell)
    return [Sweep(name, cells, settings) for (name, _), cells in cells_by_name.items() if len(cells) > 1]


def _is_filled(grid: Sweep) -> bool:
    return len(grid.cells) > MIN_FILLED_FRACTION * prod(len(grid.list_values(name)) for name in grid.settings)
