"""The tables of `--summary`."""

from collections.abc import Callable, Sequence
from math import isinf, isnan

from nnexp.analysis import aggregates, statistics
from nnexp.analysis.pruning_paths import get_starting_size
from nnexp.analysis.statistics import ALPHA
from nnexp.analysis.study import PairResult, Study, StudyRow
from nnexp.errors import format_count, format_list
from nnexp.metrics import EPOCHS, get_heading, get_metric
from nnexp.reporting.descriptions import format_average_with_interval, get_seed_noun, join_sentences
from nnexp.reporting.number_formats import (
    NONE,
    format_metric,
    format_p_value,
    format_percent,
    format_range,
    format_significant,
)
from nnexp.reporting.tables.group_columns import CPU_TIME_NOTE
from nnexp.reporting.tables.protocol_table import build_protocol_table
from nnexp.reporting.tables.table import Bold, Table
from nnexp.store.stored_cell import StoredCell


def build_study_tables(studies: Sequence[Study], shows_cpu_time: bool = False) -> list[Table]:
    """Return the scores and the paired tests of `studies`, which differ in density, and the protocol."""
    tables = []
    for study in studies:
        tables.append(_build_score_table(study, shows_cpu_time))
        tables += [_build_pair_table(study)] if study.pairs else []
    return [*tables, build_protocol_table(studies[0])]


def _name_table(study: Study, title: str, label: str) -> tuple[str, str]:
    if study.density is None:
        return title, label
    return f"{title}, at {100 * study.density:g}% of the starting weights", f"{label}-{study.density:g}"


def _build_score_table(study: Study, shows_cpu_time: bool) -> Table:
    deviations = {method: study.list_deviations(method) for method in study.methods}
    headings = ["Data set", "Metric"] if study.density is None else ["Data set", "Metric", "Weights"]
    rows = []
    for row in (*study.rows, *study.incomplete_rows):
        rows.append([row.name if row in study.rows else f"({row.name})", *_format_row(study, row)])
        if row.column == EPOCHS:
            rows += _format_target_rows(study, row, shows_cpu_time)
    totals = _format_totals(study, shows_cpu_time)
    size = f"{format_count(len(study.methods), 'method')} on {format_count(len(study.rows), 'data set')}"
    title, label = _name_table(study, size, "tab:summary")
    return Table(
        title,
        [*headings, *(f"{method}†" if deviations[method] else method for method in study.methods)],
        rows + [[name, *[""] * (len(headings) - 1), *entries] for name, entries in totals.items()],
        _build_notes(study, deviations, shows_cpu_time),
        left=len(headings),
        breaks=(len(rows),),
        caption=_build_caption(study),
        bold_note="Bold: not detectably worse than the best of its data set (paired over seeds, 5% level).",
        label=label,
    )


def _build_caption(study: Study) -> str:
    cells = [cell for row in study.rows for cell in row.group.cells]
    counts = format_range([len(set(cell.runs["seed"])) for cell in cells])
    noun = get_seed_noun(cells) + ("" if counts == "1" else "s")
    is_median = {aggregates.is_summarized_by_median(row.column) for row in study.rows}
    texts = {False: "mean ± 95% interval", True: "median [95% interval]"}
    averages = [texts[key] for key in sorted(is_median)]
    return join_sentences(
        "Each method at its best setting." if any(row.tuning.has_selection for row in study.rows) else "",
        "" if study.density is None else "Each run gives the largest network on its path within that size.",
        f"{' or '.join(averages).capitalize()} over {counts} {noun}.",
    )


def _format_row(study: Study, row: StudyRow) -> list[str]:
    entries = {method: _format_entry(cell, row.column) for method, cell in row.cells.items()}
    if len(entries) > 1:
        entries |= {method: Bold(entries[method]) for method in row.best_methods}
    heading = f"{get_heading(row.column)} {'↑' if get_metric(row.column).higher_is_better else '↓'}"
    size = [] if study.density is None else [f"{row.weight_limit} of {get_starting_size(row.group.cells)}"]
    return [heading, *size, *(entries.get(method, NONE) for method in study.methods)]


def _format_target_rows(study: Study, row: StudyRow, shows_cpu_time: bool) -> list[list[str]]:
    """Return the rows under one of epochs: the share solved, and the CPU time to the target."""
    formatters: dict[str, Callable[[StoredCell], str]] = {
        "Solved % ↑": lambda cell: format_percent(aggregates.compute_solved_percent(cell))
    }
    if shows_cpu_time:
        formatters["CPU ms ↓"] = lambda c: format_significant(
            1000 * aggregates.compute_cpu_seconds_to_target(c)
        )
    return [
        ["", heading, *(format_cell(row.cells[m]) if m in row.cells else NONE for m in study.methods)]
        for heading, format_cell in formatters.items()
    ]


def _format_entry(cell: StoredCell, column: str) -> str:
    if aggregates.is_summarized_by_median(column):
        entry = format_average_with_interval(cell, column)
    else:
        low, high = statistics.compute_mean_interval(aggregates.compute_seed_means(cell, column)[1])
        entry = format_metric(aggregates.compute_average(cell, column), column, (high - low) / 2)
    return f"{entry}‡" if column != EPOCHS and aggregates.count_diverged_runs(cell) else entry


def _format_totals(study: Study, shows_cpu_time: bool) -> dict[str, list[str]]:
    """Return the entries of the rows below the data sets, by their heading."""
    ranks, methods = {"Mean rank": study.ranks}, study.methods
    if study.cpu_time_ranks is not None:
        ranks |= {"Rank by epochs": study.epoch_ranks, "Rank by CPU time": study.cpu_time_ranks}
    totals = {name: [f"{rank:.2f}" for rank in values.mean(axis=0)] for name, values in ranks.items()}
    totals["Wins/ties/losses"] = ["/".join(map(str, study.count_outcomes(m, methods))) for m in methods]
    if any(row.tuning.has_selection for row in study.rows):
        totals["Settings tried"] = [format_range(study.count_candidates(method)) for method in methods]
    if study.density is not None:
        totals["% of size used"] = [f"{study.compute_used_size_percent(method):.0f}" for method in methods]
    if shows_cpu_time:
        totals["CPU seconds"] = [format_significant(study.sum_cpu_seconds(method)) for method in methods]
    return totals


def _build_notes(study: Study, deviations: dict[str, list[str]], shows_cpu_time: bool) -> list[str]:
    notes = ["Rank 1 is best. Wins, ties and losses are against every other method on every data set."]
    if not isnan(study.friedman.p):
        degrees = len(study.methods) - 1
        relation = "p < 0.001" if study.friedman.p < 0.001 else f"p = {study.friedman.p:.3f}"
        notes.append(f"Friedman's test: χ²({degrees}) = {study.friedman.statistic:.2f}, {relation}.")
    notes += _describe_insufficient_datasets(study)
    if parts := [f"{m} ({', '.join(names).replace('_', ' ')})" for m, names in deviations.items() if names]:
        notes.append(f"† Does not follow the shared protocol: {'; '.join(parts)}.")
    cells = [(row.column, cell) for row in (*study.rows, *study.incomplete_rows) for cell in row.group.cells]
    if any(column != EPOCHS and aggregates.count_diverged_runs(cell) for column, cell in cells):
        notes.append("‡ Includes diverged runs, which count with the worst score.")
    if any(column == EPOCHS and isinf(aggregates.compute_average(cell, EPOCHS)) for column, cell in cells):
        notes.append("Methods whose median run is unsolved are ranked by their share of solved runs.")
    counts_by_dataset = zip(*(study.count_candidates(method) for method in study.methods), strict=True)
    if any(len(set(counts)) > 1 for counts in counts_by_dataset):
        notes.append("The methods tried different numbers of settings, which favours those that tried more.")
    if study.incomplete_rows:
        notes.append(
            "A data set in parentheses lacks a method, and is excluded from the ranks and the tests."
        )
    if study.cpu_time_ranks is not None:
        size = format_count(len(study.cpu_time_ranks), "data set")
        notes.append(f"The ranks by epochs and by CPU time to the target are means over {size}.")
    if shows_cpu_time:
        notes.append("CPU seconds are totals of the tuning runs of all settings.")
    if shows_cpu_time or study.cpu_time_ranks is not None:
        notes.append(CPU_TIME_NOTE)
    return notes + [f"{format_list(names)}: {note}" for note, names in study.notes.items()]


def _describe_insufficient_datasets(study: Study) -> list[str]:
    if study.has_enough_datasets or not study.pairs:
        return []
    return [
        f"Too few data sets to conclude that one method beats another: with {len(study.rows)}, no paired "
        f"test can reach p < {ALPHA}. That takes at least {study.min_dataset_count} for "
        f"{format_count(len(study.tested_pairs), 'comparison')}."
    ]


def _build_pair_table(study: Study) -> Table:
    notes = _describe_insufficient_datasets(study)
    test = "the exact two-sided sign test, with Holm's correction"
    test += f" for {format_count(len(study.tested_pairs), 'comparison')}"
    title, label = _name_table(
        study, f"Paired tests over {format_count(len(study.rows), 'data set')}", "tab:summary-pairs"
    )
    if study.baseline:
        results = {
            method: result for (method, other), result in study.pairs.items() if other == study.baseline
        }
        rows = [
            [method, _format_outcomes(result), _format_p_entry(result)] for method, result in results.items()
        ]
        caption = f"Each method against {study.baseline}. p is from {test}."
        return Table(title, ["Method", "Wins/ties/losses", "p"], rows, notes, caption=caption, label=label)
    rows = [
        [
            method,
            *(_format_p_entry(study.pairs[method, other]) for other in study.methods[:index]),
            NONE,
            *(_format_outcomes(study.pairs[method, other]) for other in study.methods[index + 1 :]),
        ]
        for index, method in enumerate(study.methods)
    ]
    caption = f"Above the diagonal: wins/ties/losses of the row against the column. Below it: p from {test}."
    return Table(title, ["Method", *study.methods], rows, notes, caption=caption, label=label)


def _format_outcomes(result: PairResult) -> str:
    return f"{result.wins}/{result.ties}/{result.losses}"


def _format_p_entry(result: PairResult) -> str:
    return Bold(format_p_value(result.p)) if result.p <= ALPHA else format_p_value(result.p)
