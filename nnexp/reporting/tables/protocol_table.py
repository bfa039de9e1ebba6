"""The protocol of a summary: how each data set's methods were trained, selected and reported."""

from collections.abc import Iterable

from nnexp.analysis.best import filter_seed_parity
from nnexp.analysis.groups import ReportedSeeds, format_short_value
from nnexp.analysis.study import Study, StudyRow
from nnexp.reporting.descriptions import describe_sample_size, describe_selection_measure
from nnexp.reporting.number_formats import NONE, format_heading
from nnexp.reporting.tables.table import Table, TableColumn, build_table
from nnexp.store.stored_cell import StoredCell

# Those that `trials` gives to all methods. Without it, the table shows where the methods differ in them.
PROTOCOL_SETTINGS = (
    "activation", "initializer", "init_range", "loss", "reduction", "weight_decay", "batch_size",
    "validation_fraction", "patience", "target_error", "error_measure", "max_epochs",
)  # fmt: skip


def build_protocol_table(study: Study) -> Table:
    """Return a row for each data set. What is the same on all of them is in a note, and has no column."""
    records = list(map(_build_record, study.rows))
    columns, shared_parts = [TableColumn("Data set", [row.name for row in study.rows])], []
    for name in dict.fromkeys(name for record in records for name in record):
        entries = [record.get(name, NONE) for record in records]
        if len(set(entries)) > 1:
            columns.append(TableColumn(format_heading(name), entries, is_text=True))
        else:
            shared_parts.append(f"{name.replace('_', ' ')} {entries[0]}")
    notes = [f"On every data set: {'; '.join(shared_parts)}."] if shared_parts else []
    if any(" / " in entry for record in records for entry in record.values()):
        notes.append("A slash separates values in which the methods differ.")
    return build_table("Protocol", columns, notes, label="tab:summary-protocol")


def _join_distinct(texts: Iterable[str]) -> str:
    return " / ".join(dict.fromkeys(texts))


def _build_record(row: StudyRow) -> dict[str, str]:
    infos, seeds = [cell.info for cell in row.group.cells], row.tuning.reported_seeds
    record = {"network": _join_distinct("-".join(map(str, info.layers)) for info in infos)}
    if row.tuning.has_selection:
        record["selected_by"] = describe_selection_measure(row.tuning)
        record["selected_on"] = _join_distinct(
            _describe_runs(filter_seed_parity(cell, 0) if seeds[method] == ReportedSeeds.ODD else cell)
            for method, (cell, *_) in row.tuning.candidates.items()
        )
    record["reported_on"] = _join_distinct(map(_describe_runs, row.group.cells))
    for name in dict.fromkeys([*PROTOCOL_SETTINGS, *(name for info in infos for name in info.protocol)]):
        texts = {
            method: "tuned" if name in cell.info.searched else format_short_value(cell.info.settings[name])
            for method, cell in row.cells.items()
            if name in cell.info.settings
        }
        others = ", ".join(method for method in row.cells if method not in texts)
        record[name] = _join_distinct(texts.values()) + (f" (except {others})" if texts and others else "")
    return {name: text for name, text in record.items() if text}


def _describe_runs(cell: StoredCell) -> str:
    return "".join(describe_sample_size([cell]))
