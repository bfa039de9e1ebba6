"""Cells, groups and their aggregates in words, for both tables and figures."""

from collections.abc import Collection, Sequence
from math import isinf, isnan

import numpy as np

from nnexp.analysis import aggregates
from nnexp.analysis.groups import (
    DERIVED_SETTINGS,
    RATES,
    STOPPING,
    Group,
    ReportedSeeds,
    Tuning,
    format_short_value,
    group_methods_by_value,
    list_non_default_names,
)
from nnexp.errors import format_count, format_list
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.metrics import EPOCHS, get_description
from nnexp.reporting.number_formats import NONE, format_interval, format_metric
from nnexp.status import CONVERGED, MAX_EPOCHS
from nnexp.store.stored_cell import StoredCell

UNSOLVED = "unsolved"
LIMIT_SETTINGS = ("max_weights",)  # these only refuse input, and change no result
_SEED_PHRASES = {
    ReportedSeeds.EVALUATION: " on the tuning seeds, reported on the evaluation seeds",
    ReportedSeeds.ODD: " on the even seeds, reported on the odd ones",
    ReportedSeeds.ALL: "",
}


def join_sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def describe_target(group: Group) -> str:
    """Return the condition under which a run is solved."""
    settings = group.cells[0].info.settings
    return f"{settings['error_measure']} < {settings['target_error']}"


def format_title(group: Group) -> str:
    parts = [group.subject, *describe_sample_size(group.cells)]
    if group.has_target_error:
        parts.append(f"until {describe_target(group)} or {group.max_epochs} epochs")
    elif group.compares_convergence:
        parts.append(f"{group.max_epochs} epochs, error as {group.cells[0].info.settings['error_measure']}")
    excluded = [
        *group.differing_settings,
        "hidden",
        *(STOPPING + RATES if group.compares_convergence else ()),
    ]
    return ", ".join(parts + describe_common_settings(group.cells, excluded))


def describe_selection_measure(tuning: Tuning) -> str:
    if tuning.column == EPOCHS:
        return "epochs with restarts"
    average = "median" if aggregates.is_summarized_by_median(tuning.column) else "mean"
    return f"{average} {get_description(tuning.column)}"


def describe_tuning(tuning: Tuning) -> str:
    if not tuning.has_selection:
        return "Each method has one setting, so nothing was selected."
    names_by_phrase: dict[str, list[str]] = {}
    for name, seeds in tuning.reported_seeds.items():
        names_by_phrase.setdefault(_SEED_PHRASES[seeds], []).append(name)
    phrases = [
        f"{phrase} ({format_list(names)})" if len(names_by_phrase) > 1 else phrase
        for phrase, names in names_by_phrase.items()
    ]
    measure = describe_selection_measure(tuning)
    return f"Each method at its best setting: selected by {measure}{';'.join(phrases)}."


def describe_common_settings(cells: Sequence[StoredCell], excluded: Collection[str]) -> list[str]:
    """Describe each non-default setting not in `excluded`, with its methods if some cells lack it."""
    parts = []
    for name in list_non_default_names(cells, excluded):
        cells_with_setting = [cell for cell in cells if name in cell.info.settings]
        methods = format_list(dict.fromkeys(cell.info.method for cell in cells_with_setting))
        value = format_short_value(cells_with_setting[0].info.settings[name])
        parts.append(f"{name} {value}" + (f" ({methods})" if len(cells_with_setting) < len(cells) else ""))
    return parts


def describe_differing_defaults(cells: Sequence[StoredCell], excluded: Collection[str]) -> list[str]:
    """Return a note on the settings not in `excluded` that differ because the methods' defaults do."""
    parts = []
    for name in dict.fromkeys(name for cell in cells for name in cell.info.settings):
        if name in (*excluded, *DERIVED_SETTINGS, *LIMIT_SETTINGS):
            continue
        if len(methods_by_value := group_methods_by_value(cells, name)) > 1:
            values = (f"{value} ({format_list(methods)})" for value, methods in methods_by_value.items())
            parts.append(f"{name} {' / '.join(values)}")
    return [f"Defaults that differ: {'; '.join(parts)}."] if parts else []


def get_seed_noun(cells: Sequence[StoredCell]) -> str:
    return "evaluation seed" if all(c.runs["seed"][0] >= FIRST_EVALUATION_SEED for c in cells) else "seed"


def describe_sample_size(cells: Sequence[StoredCell]) -> list[str]:
    """Return the seed and fold counts as a part of a title, or no part if they differ among `cells`."""
    sizes = {(len(cell), cell.info.data.folds or 1) for cell in cells}
    run_count, fold_count = next(iter(sizes))
    if len(sizes) > 1 or run_count % fold_count or any(cell.missing_run_count for cell in cells):
        return []
    seeds = format_count(run_count // fold_count, get_seed_noun(cells))
    return [f"{seeds} × {fold_count} folds" if fold_count > 1 else seeds]


def describe_missing_runs(cells: Sequence[StoredCell]) -> list[str]:
    note = (
        "A cell with missing runs is excluded from comparisons. Repeat its `nnexp run` command to finish it."
    )
    return [note] if any(cell.missing_run_count for cell in cells) else []


def format_value(cell: StoredCell, column: str, value: float) -> str:
    """Format `value`, an aggregate of `column` over the runs of `cell`."""
    if column != EPOCHS:
        return format_metric(value, column)
    if isinf(value):  # `>max_epochs` would be false of a run that ended earlier
        has_reached_limit = np.isin(cell.runs["status"], (CONVERGED, MAX_EPOCHS)).all()
        return f">{cell.info.settings['max_epochs']}" if has_reached_limit else UNSOLVED
    return NONE if isnan(value) else f"{value:.1f}".removesuffix(".0")


def format_average(cell: StoredCell, column: str) -> str:
    """Format `compute_average`: a median alone, or a mean with its standard deviation."""
    if aggregates.is_summarized_by_median(column):
        return format_value(cell, column, aggregates.compute_median(cell, column))
    return format_metric(aggregates.compute_mean(cell, column), column, aggregates.compute_sd(cell, column))


def format_average_with_interval(cell: StoredCell, column: str) -> str:
    def format_bound(value: float) -> str:
        return "∞" if isinf(value) else format_value(cell, column, value)

    average = format_value(cell, column, aggregates.compute_average(cell, column))
    return average + format_interval(aggregates.compute_interval(cell, column), format_bound)
