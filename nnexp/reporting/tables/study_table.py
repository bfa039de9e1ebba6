"""The tables and records of `--summary`."""

from math import isinf, isnan, nan
from typing import Any

from nnexp.analysis import summary
from nnexp.analysis.statistics import ALPHA
from nnexp.analysis.study import PairResult, Study, StudyRow, compute_rank_key
from nnexp.errors import format_count, format_list
from nnexp.metrics import EPOCHS, get_heading, get_metric
from nnexp.reporting.descriptions import describe_sample_size, format_average
from nnexp.reporting.number_formats import (
    NONE,
    format_p_relation,
    format_p_value,
    format_range,
    format_short_percent,
    format_significant,
)
from nnexp.reporting.tables.columns import CPU_TIME_NOTE
from nnexp.reporting.tables.protocol_table import build_protocol_table
from nnexp.reporting.tables.table import Bold, Table, mark_best
from nnexp.store.stored_cell import StoredCell


def build_study_tables(study: Study, shows_cpu_time: bool = False) -> list[Table]:
    """Return the table of data sets against methods, that of paired tests, and the protocol."""
    pair_tables = [_build_pair_table(study)] if study.pairs else []
    return [_build_score_table(study, shows_cpu_time), *pair_tables, build_protocol_table(study)]


def _build_score_table(study: Study, shows_cpu_time: bool) -> Table:
    rows = [[row.name, *_format_row(study, row)] for row in study.rows]
    rows += [[f"({row.name})", *_format_row(study, row)] for row in study.incomplete_rows]
    dataset_row_count, mean_ranks = len(rows), study.mean_ranks.tolist()
    outcomes = [study.count_outcomes(method, study.methods) for method in study.methods]
    rows.append(["Mean rank", "", *mark_best([f"{rank:.2f}" for rank in mean_ranks], mean_ranks)])
    rows.append(["Wins/ties/losses", "", *("/".join(map(str, counts)) for counts in outcomes)])
    rows.append(["Settings tried", "", *(format_range(_count_candidates(study, m)) for m in study.methods)])
    if shows_cpu_time:
        rows.append(
            ["CPU seconds", "", *(format_significant(_sum_cpu_seconds(study, m)) for m in study.methods)]
        )
    deviations = {method: _list_deviations(study, method) for method in study.methods}
    return Table(
        f"{format_count(len(study.methods), 'method')} on {format_count(len(study.rows), 'data set')}",
        ["Data set", "Metric", *(f"{method}†" if deviations[method] else method for method in study.methods)],
        rows,
        _build_notes(study, deviations, shows_cpu_time),
        left=2,
        breaks=(dataset_row_count,),
        caption=_build_caption(study),
        label="tab:summary",
    )


def _build_caption(study: Study) -> str:
    sizes = describe_sample_size([cell for row in study.rows for cell in row.group.cells])
    return f"Entries are over {sizes[0] if sizes else 'the seeds'}."


def _format_row(study: Study, row: StudyRow) -> list[str]:
    cells = [row.cells.get(method) for method in study.methods]
    keys = {cell: compute_rank_key(cell, row.column) for cell in row.cells.values()}
    best_key = min(keys.values())
    entries = []
    for cell in cells:
        entry = NONE if cell is None else _format_entry(cell, row.column)
        is_best = cell is not None and keys[cell] == best_key and len(set(keys.values())) > 1
        entries.append(Bold(entry) if is_best else entry)
    arrow = "↑" if get_metric(row.column).higher_is_better else "↓"
    return [f"{get_heading(row.column)} {arrow}", *entries]


def _format_entry(cell: StoredCell, column: str) -> str:
    entry = format_average(cell, column)
    if column == EPOCHS and (solved_percent := summary.compute_solved_percent(cell)) < 100:
        return f"{entry} ({format_short_percent(solved_percent)})"
    return f"{entry}‡" if summary.count_diverged_runs(cell) else entry


def _count_candidates(study: Study, method: str) -> list[int]:
    return list(map(len, study.list_candidates(method)))


def _sum_cpu_seconds(study: Study, method: str) -> float:
    cells = [cell for candidates in study.list_candidates(method) for cell in candidates]
    return sum(nan if cell.cpu_seconds is None else cell.cpu_seconds for cell in cells)


def _list_deviations(study: Study, method: str) -> list[str]:
    names = (name for row in study.rows for name in row.cells[method].info.protocol_deviations)
    return list(dict.fromkeys(names))


def _build_notes(study: Study, deviations: dict[str, list[str]], shows_cpu_time: bool) -> list[str]:
    notes = ["Rank 1 is best. Wins, ties and losses are against every other method on every data set."]
    if not isnan(study.friedman.p):
        degrees = len(study.methods) - 1
        relation = format_p_relation(study.friedman.p)
        notes.append(f"Friedman's test: χ²({degrees}) = {study.friedman.statistic:.2f}, {relation}.")
    notes += _describe_insufficient_datasets(study)
    if parts := [f"{m} ({', '.join(names).replace('_', ' ')})" for m, names in deviations.items() if names]:
        notes.append(f"† Does not follow the shared protocol: {'; '.join(parts)}.")
    rows = [*study.rows, *study.incomplete_rows]
    if any(
        summary.count_diverged_runs(c) for row in rows if row.column != EPOCHS for c in row.cells.values()
    ):
        notes.append("‡ Includes diverged runs, which count with the worst score.")
    if any(
        row.column == EPOCHS and isinf(summary.compute_average(c, EPOCHS))
        for row in rows
        for c in row.cells.values()
    ):
        notes.append("Methods whose median run is unsolved are ranked by their share of solved runs.")
    counts_by_dataset = zip(*(_count_candidates(study, method) for method in study.methods), strict=True)
    if any(len(set(counts)) > 1 for counts in counts_by_dataset):
        notes.append("The methods tried different numbers of settings, which favours those that tried more.")
    if study.incomplete_rows:
        notes.append(
            "A data set in parentheses lacks a method, and is excluded from the ranks and the tests."
        )
    if shows_cpu_time:
        notes.append(f"CPU seconds are totals of all settings tried. {CPU_TIME_NOTE}")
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
    title, label = f"Paired tests over {format_count(len(study.rows), 'data set')}", "tab:summary-pairs"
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


def build_study_records(study: Study, shows_cpu_time: bool = False) -> list[dict[str, Any]]:
    """Return a record for each method. A key that ends in `:<name>` refers to a data set or an opponent."""
    records = []
    for index, method in enumerate(study.methods):
        record: dict[str, Any] = {"method": method, "mean_rank": float(study.mean_ranks[index])}
        record |= zip(("wins", "ties", "losses"), study.count_outcomes(method, study.methods), strict=True)
        record |= {
            "datasets": len(study.rows),
            "enough_datasets": study.has_enough_datasets,
            "friedman_statistic": study.friedman.statistic,
            "friedman_p": study.friedman.p,
            "protocol_deviations": " ".join(_list_deviations(study, method)),
        }
        record |= {"cpu_seconds": _sum_cpu_seconds(study, method)} if shows_cpu_time else {}
        tried_counts = _count_candidates(study, method)
        for row, rank, tried_count in zip(
            study.rows, study.ranks[:, index].tolist(), tried_counts, strict=True
        ):
            cell = row.cells[method]
            record[f"{row.column}:{row.name}"] = summary.compute_average(cell, row.column)
            record |= (
                {f"solved:{row.name}": summary.compute_solved_percent(cell)} if row.column == EPOCHS else {}
            )
            record |= {f"rank:{row.name}": rank, f"settings_tried:{row.name}": tried_count}
            record[f"cell:{row.name}"] = cell.info.id
        for other in study.methods:
            result = study.pairs.get((method, other))
            values = (result.wins, result.ties, result.losses, result.p) if result else (None,) * 4
            record |= zip((f"{key}:{other}" for key in ("wins", "ties", "losses", "p")), values, strict=True)
        records.append(record)
    return records
