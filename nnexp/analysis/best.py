"""Each method at its best setting, selected on other rows or other seeds than it is reported on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nnexp.analysis import summary
from nnexp.analysis.groups import Group, Tuning, find_differing_settings, group_cells, is_comparable, is_trial
from nnexp.csv_output import format_setting
from nnexp.errors import InputError, format_count
from nnexp.metrics import EPOCHS, ERROR, VALIDATION_LOSS, WEIGHTS, get_metric
from nnexp.store.stored_cell import StoredCell

FIRST_EVALUATION_SEED = 10**9
# Settings of the task and not of the optimiser. Methods are compared only where these agree.
CONDITIONS = ("hidden", "activation", "max_epochs")


def select_trials(cells: Sequence[StoredCell]) -> list[StoredCell]:
    """Return the trial to evaluate for each method and data set of `cells`, by all its tuning runs."""
    return [
        min(trials, key=lambda cell: _compute_tuning_key(cell, _get_selection_column(part)))
        for group in group_cells(cells)
        if any(map(is_comparable, group.cells))
        for part in _split_by_conditions(group)
        for trials in _group_by_method(part.cells).values()
        if any(map(is_trial, trials))
    ]


def select_best_settings(group: Group) -> Group:
    """Return the first of `select_best_groups`."""
    return _select_cells(_split_by_conditions(group)[0])


def select_best_groups(group: Group) -> list[Group]:
    """Return a group with one cell per method for each set of conditions, that of the latest config first."""
    return list(map(_select_cells, _split_by_conditions(group)))


def get_reported_runs(cell: StoredCell, group: Group) -> StoredCell:
    """Return the runs of `cell` that are reported if it is selected in `group`."""
    return cell if _get_selection_column(group) == VALIDATION_LOSS else _filter_seed_parity(cell, 1)


def compute_selection_key(cell: StoredCell, group: Group) -> tuple[float, ...]:
    """Return the key by which `cell` competes in `group`. Less is better."""
    column = _get_selection_column(group)
    if column != VALIDATION_LOSS:  # the metric that selects is also reported
        cell = _filter_seed_parity(cell, 0)
    return _compute_tuning_key(cell, column)


def _compute_tuning_key(cell: StoredCell, column: str) -> tuple[float, ...]:
    cell = cell.filter_runs(cell.runs["seed"] < FIRST_EVALUATION_SEED)
    loss = get_metric(column).loss_sign * summary.compute_average(cell, column)
    diverged_count = summary.count_diverged_runs(cell)
    if column == EPOCHS:
        return summary.compute_expected_epochs(cell), summary.compute_median(cell, ERROR), diverged_count
    if column == ERROR:
        return loss, diverged_count
    return diverged_count, loss, summary.compute_mean_std(cell, WEIGHTS).mean


def _filter_seed_parity(cell: StoredCell, parity: int) -> StoredCell:
    is_selected = cell.runs["seed"] % 2 == parity
    return cell.filter_runs(is_selected) if is_selected.any() else cell


def _get_conditions(cell: StoredCell) -> dict[str, str]:
    names = [name for name in CONDITIONS if name in cell.info.settings and name not in cell.info.searched]
    conditions = {name: format_setting(cell.info.settings[name]) for name in names}
    return conditions | ({"protocol": format_setting(cell.info.protocol)} if is_trial(cell) else {})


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


def _group_by_method(cells: list[StoredCell]) -> dict[str, list[StoredCell]]:
    """Return `cells` by method name. A labelled sweep or set of trials counts as a separate method."""
    by_method: dict[str, list[StoredCell]] = defaultdict(list)
    for cell in cells:
        by_method[cell.info.method].append(cell)
    by_name: dict[str, list[StoredCell]] = defaultdict(list)
    for method, method_cells in by_method.items():
        labels = {cell.info.label for cell in method_cells}
        uses_labels = (len(labels) < len(method_cells) and None not in labels) or len(method_cells) == 1
        for cell in method_cells:
            by_name[(cell.info.label if uses_labels or is_trial(cell) else None) or method].append(cell)
    return {name: sorted(group, key=lambda cell: cell.info.trial or 0) for name, group in by_name.items()}


def _get_selection_column(group: Group) -> str:
    if group.tuning:
        return group.tuning.column
    first = group.cells[0]
    if summary.has_test_rows(first) and (not group.has_target_error or _has_validation_in_sweeps(group)):
        return VALIDATION_LOSS
    if group.has_target_error:
        return EPOCHS
    return ERROR if group.compares_convergence else summary.get_main_score(first, "train")


def _has_validation_in_sweeps(group: Group) -> bool:
    """Whether each method with several settings in `group` has a cell with validation rows."""
    sweeps = [cells for cells in _group_by_method(group.cells).values() if len(cells) > 1] or [group.cells]
    return all(any(VALIDATION_LOSS in cell.runs for cell in cells) for cells in sweeps)


def _filter_cells_with_validation(name: str, cells: list[StoredCell], group: Group) -> list[StoredCell]:
    """Return those of `cells` with the most common `validation_fraction`, whose losses are comparable."""
    validated = [cell for cell in cells if VALIDATION_LOSS in cell.runs]
    if not validated:
        raise InputError(
            f"{name} on {group.subject} has no validation rows, and test rows must not select a setting. "
            "Run it again with --set validation_fraction=0.2, or with that setting in the config."
        )
    ((fraction, _),) = Counter(cell.info.settings["validation_fraction"] for cell in validated).most_common(1)
    return [cell for cell in validated if cell.info.settings["validation_fraction"] == fraction]


def _select_cells(group: Group) -> Group:
    candidates, column, notes = _group_by_method(group.cells), _get_selection_column(group), group.notes
    if all(len(cells) == 1 for cells in candidates.values()):
        tuning = Tuning("Each method has one setting, so nothing was selected.", column, candidates, ())
        return replace(group, cells=[cell for (cell,) in candidates.values()], tuning=tuning)
    if column == VALIDATION_LOSS:
        candidates = {
            name: _filter_cells_with_validation(name, cells, group) if len(cells) > 1 else cells
            for name, cells in candidates.items()
        }
        if excluded_count := len(group.cells) - sum(map(len, candidates.values())):
            notes += (
                f"Excluded for lack of the same validation rows: {format_count(excluded_count, 'cell')}.",
            )
    elif any(cell.runs["seed"].max() == 0 for cell in group.cells):
        raise InputError(
            f"{group.subject} needs 2 or more seeds: a setting is selected on the even seeds and reported on "
            "the odd ones."
        )
    criterion = f"Each method at its best setting: selected by {summary.describe_average(column)}"
    criterion += " over all folds" * bool(group.cells[0].info.data.folds)
    criterion += "." if column == VALIDATION_LOSS else " on the even seeds, reported on the odd ones."
    settings = [name for cells in candidates.values() for name in find_differing_settings(cells)]
    group = replace(group, tuning=Tuning(criterion, column, candidates, tuple(dict.fromkeys(settings))))
    best_cells = [
        min(cells, key=lambda cell: compute_selection_key(cell, group)) for cells in candidates.values()
    ]
    return replace(group, cells=[get_reported_runs(cell, group) for cell in best_cells], notes=notes)
