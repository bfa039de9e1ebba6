"""The summary across data sets as records, for CSV and JSON."""

from typing import Any

from nnexp.analysis import aggregates
from nnexp.analysis.study import Study, StudyRow
from nnexp.metrics import EPOCHS, WEIGHTS


def build_study_records(study: Study, includes_cpu_time: bool = False) -> list[dict[str, Any]]:
    """Return a record for each method. A key that ends in `:<name>` refers to a data set or an opponent."""
    records = []
    for index, method in enumerate(study.methods):
        record: dict[str, Any] = {} if study.density is None else {"density": study.density}
        record |= {"method": method, "mean_rank": float(study.mean_ranks[index])}
        if study.cpu_time_ranks is not None:
            record["mean_rank_by_epochs"] = float(study.epoch_ranks[:, index].mean())
            record["mean_rank_by_cpu_time"] = float(study.cpu_time_ranks[:, index].mean())
        record |= zip(("wins", "ties", "losses"), study.count_outcomes(method, study.methods), strict=True)
        record |= {
            "datasets": len(study.rows),
            "enough_datasets": study.has_enough_datasets,
            "friedman_statistic": study.friedman.statistic,
            "friedman_p": study.friedman.p,
            "protocol_deviations": " ".join(study.list_deviations(method)),
        }
        record |= {"cpu_seconds": study.sum_cpu_seconds(method)} if includes_cpu_time else {}
        for row, rank in zip(study.rows, study.ranks[:, index].tolist(), strict=True):
            entries = _build_dataset_record(row, method, includes_cpu_time) | {"rank": rank}
            record |= {f"{key}:{row.name}": value for key, value in entries.items()}
        for other in study.methods:
            result = study.pairs.get((method, other))
            values = (result.wins, result.ties, result.losses, result.p) if result else (None,) * 4
            record |= zip((f"{key}:{other}" for key in ("wins", "ties", "losses", "p")), values, strict=True)
        records.append(record)
    return records


def _build_dataset_record(row: StudyRow, method: str, includes_cpu_time: bool) -> dict[str, Any]:
    cell = row.cells[method]
    record: dict[str, Any] = {row.column: aggregates.compute_average(cell, row.column)}
    record["low"], record["high"] = aggregates.compute_interval(cell, row.column)
    record |= {"runs": len(cell), "among_best": method in row.best_methods}
    if row.column == EPOCHS:
        record["solved"] = aggregates.compute_solved_percent(cell)
        record |= {"cpu_seconds": aggregates.compute_cpu_seconds_to_target(cell)} if includes_cpu_time else {}
    if row.weight_limit is not None:
        record |= {"weight_limit": row.weight_limit, WEIGHTS: aggregates.compute_average(cell, WEIGHTS)}
    return record | {"settings_tried": len(row.tuning.candidates[method]), "cell": cell.info.id}
