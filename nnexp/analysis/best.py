"""Each method at its best setting, reported on other seeds than selected it. Test rows select nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nnexp.analysis import aggregates
from nnexp.analysis.groups import (
    Group,
    ReportedSeeds,
    Tuning,
    find_differing_settings,
    group_cells,
    is_comparable,
)
from nnexp.analysis.sweeps import Sweep, group_into_sweeps
from nnexp.csv_output import format_setting
from nnexp.errors import InputError, format_count, format_list
from nnexp.metrics import EPOCHS, ERROR, VALIDATION_LOSS, WEIGHTS, get_metric
from nnexp.store.stored_cell import StoredCell

# Settings of the task and not of the optimiser. Methods are compared only where these agree.
CONDITIONS = ("hidden", "activation", "max_epochs")


def select_trials(cells: Sequence[StoredCell]) -> list[StoredCell]:
    """Return the trial to evaluate for each method and data set of `cells`, by all its tuning runs."""
    selected_ids = set()
    for group in group_cells(cells):
        for part in _split_by_conditions(group) if any(map(is_comparable, group.cells)) else ():
            sweeps = group_into_sweeps(part.cells)
            column = _get_selection_column(part, sweeps)
            selected_ids |= {
                _select_cell(_list_candidates(sweep, column), column).info.id
                for sweep in sweeps
                if sweep.has_trials
            }
    return [cell for cell in cells if cell.info.id in selected_ids]


def select_best_settings(group: Group) -> Group:
    """Return the first of `select_best_groups`."""
    return _select_cells(_split_by_conditions(group)[0])


def select_best_groups(group: Group) -> list[Group]:
    """Return a group with one cell per method for each set of conditions, that of the latest config first."""
    return list(map(_select_cells, _split_by_conditions(group)))


def compute_selection_key(cell: StoredCell, column: str) -> tuple[float, ...]:
    """Return the key by which the runs of `cell` compete. Less is better."""
    diverged_count = aggregates.count_diverged_runs(cell)
    if column == EPOCHS:
        return (
            aggregates.compute_expected_epochs(cell),
            aggregates.compute_median(cell, ERROR),
            diverged_count,
        )
    loss = get_metric(column).loss_sign * aggregates.compute_average(cell, column)
    if column == ERROR:
        return loss, diverged_count
    return diverged_count, loss, aggregates.compute_mean(cell, WEIGHTS)


def filter_seed_parity(cell: StoredCell, parity: int) -> StoredCell:
    """Return the runs of `cell` whose seed has `parity`, or all of them if there are none."""
    is_selected = cell.runs["seed"] % 2 == parity
    return cell.filter_runs(is_selected) if is_selected.any() else cell


def _get_conditions(cell: StoredCell) -> dict[str, str]:
    names = [name for name in CONDITIONS if name in cell.info.settings and name not in cell.info.searched]
    conditions = {name: format_setting(cell.info.settings[name]) for name in names}
    return conditions | {"protocol": format_setting(cell.info.protocol)}


def _split_by_conditions(group: Group) -> list[Group]:
    """Split the comparable cells of `group` so that no method has a network or a budget that others lack.

    The first part has the conditions of the latest config, narrowed to those that all its methods tried.
    """
    cells = list(filter(is_comparable, group.cells))
    if not cells:
        raise InputError(f"no cell of {group.subject} is complete. Repeat its `nnexp run` command.")
    notes = []
    if excluded_count := len(group.cells) - len(cells):
        notes.append(f"Excluded as incomplete or superseded: {excluded_count} of {len(group.cells)} cells.")
    conditions = {cell: _get_conditions(cell) for cell in cells}
    main_cells = cells
    for name in (*CONDITIONS, "protocol"):
        cells_with_setting = [cell for cell in main_cells if name in conditions[cell]]
        allowed = {
            conditions[cell][name]
            for cell in [c for c in cells_with_setting if c.is_latest] or cells_with_setting
        }
        values_by_method = defaultdict(set)
        for cell in cells_with_setting:
            if conditions[cell][name] in allowed:
                values_by_method[cell.info.method].add(conditions[cell][name])
        allowed = allowed.intersection(*values_by_method.values()) or allowed
        main_cells = [c for c in main_cells if name not in conditions[c] or conditions[c][name] in allowed]
    parts: dict[tuple[tuple[str, str], ...] | None, list[StoredCell]] = {None: main_cells}
    main_set = set(main_cells)
    for cell in cells:
        if cell not in main_set:
            parts.setdefault(tuple(conditions[cell].items()), []).append(cell)
    if other_count := len(cells) - len(main_cells):
        notes.append(
            f"Not compared here: {format_count(other_count, 'cell')} with another network, epoch limit or "
            "protocol."
        )
    return [replace(group, cells=part, notes=() if key else tuple(notes)) for key, part in parts.items()]


def _get_selection_column(group: Group, sweeps: list[Sweep]) -> str:
    first = group.cells[0]
    tuned_cells = [sweep.cells for sweep in sweeps if len(sweep.cells) > 1] or [group.cells]
    has_validation = all(any(VALIDATION_LOSS in cell.runs for cell in cells) for cells in tuned_cells)
    if aggregates.has_test_rows(first) and (has_validation or not group.has_target_error):
        return VALIDATION_LOSS
    return group.ranked_column


def _list_candidates(sweep: Sweep, column: str) -> list[StoredCell]:
    """Return the cells whose `column` is comparable: for a validation loss, of the most common fraction."""
    validated = [cell for cell in sweep.cells if VALIDATION_LOSS in cell.runs]
    if column != VALIDATION_LOSS or not validated:
        return sweep.cells
    ((fraction, _),) = Counter(cell.info.settings["validation_fraction"] for cell in validated).most_common(1)
    return [cell for cell in validated if cell.info.settings["validation_fraction"] == fraction]


def _select_cell(cells: list[StoredCell], column: str) -> StoredCell:
    return min(cells, key=lambda cell: compute_selection_key(cell, column))


def _select_reported_runs(
    cells: list[StoredCell], column: str, group: Group, has_selection: bool
) -> tuple[StoredCell, ReportedSeeds]:
    """Return the reported runs of the best of one method's `cells`."""
    best = _select_cell(cells, column)
    if (evaluation := group.evaluations.get(best.info.id)) and not evaluation.missing_evaluation_run_count:
        return evaluation, ReportedSeeds.EVALUATION
    if has_selection and all(cell.runs["seed"].max() > 0 for cell in cells):
        best = min(cells, key=lambda cell: compute_selection_key(filter_seed_parity(cell, 0), column))
        return filter_seed_parity(best, 1), ReportedSeeds.ODD
    if len(cells) > 1 and column != VALIDATION_LOSS:
        raise InputError(
            f"{group.subject} needs 2 or more seeds: without evaluation runs, a setting is selected on the "
            "even seeds and reported on the odd ones."
        )
    return best, ReportedSeeds.ALL


def _select_cells(group: Group) -> Group:
    sweeps, notes = group_into_sweeps(group.cells), list(group.notes)
    column = _get_selection_column(group, sweeps)
    candidates = {sweep.name: _list_candidates(sweep, column) for sweep in sweeps}
    for name, cells in candidates.items():
        if len(cells) > 1 and column not in cells[0].runs:
            raise InputError(
                f"{name} on {group.subject} has no validation rows, and test rows must not select a setting. "
                "Run it again with --set validation_fraction=0.2, or with that setting in the config."
            )
    if excluded_count := len(group.cells) - sum(map(len, candidates.values())):
        notes.append(
            f"Excluded for lack of the same validation rows: {format_count(excluded_count, 'cell')}."
        )
    has_selection = any(len(cells) > 1 for cells in candidates.values())
    best_cells, reported_seeds, unevaluated_names = [], {}, []
    for name, cells in candidates.items():
        cell, reported_seeds[name] = _select_reported_runs(cells, column, group, has_selection)
        best_cells.append(cell)
        if cell.evaluation_seed_count and reported_seeds[name] != ReportedSeeds.EVALUATION:
            unevaluated_names.append(name)
    if unevaluated_names:
        notes.append(
            f"The selected trial of {format_list(unevaluated_names)} lacks its evaluation runs, so tuning "
            f"runs are reported. Repeat the `nnexp run` command of {group.cells[0].experiment} to add them."
        )
    settings = dict.fromkeys(name for cells in candidates.values() for name in find_differing_settings(cells))
    tuning = Tuning(column, candidates, reported_seeds, tuple(settings))
    return replace(group, cells=best_cells, notes=tuple(notes), tuning=tuning)
