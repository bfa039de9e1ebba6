"""The caption of `--summary`: the tuning budget, the shared protocol and the meaning of the entries."""

from collections.abc import Iterable
from typing import Any

from nnexp.analysis import summary
from nnexp.analysis.groups import describe_sample_size, format_short_value, group_methods_by_value, is_trial
from nnexp.analysis.study import Study, StudyRow
from nnexp.errors import format_list
from nnexp.metrics import EPOCHS, VALIDATION_LOSS, get_description
from nnexp.reporting.tables.table import format_range

# For each setting of the protocol: its phrase, and the setting that switches it off when it is zero.
PHRASES = {
    "activation": ("{} hidden units", None),
    "initializer": ("{} initialisation", None),
    "init_range": ("initial weights within ±{}", None),
    "loss": ("{} loss", None),
    "reduction": ("the {} over rows", None),
    "weight_decay": ("weight decay {}", "weight_decay"),
    "batch_size": ("{} batches", None),
    "validation_fraction": ("a validation fraction of {} unless the data has its own", "validation_fraction"),
    "patience": ("early stopping with patience {}", "validation_fraction"),
    "target_error": ("a target error of {}", "target_error"),
    "error_measure": ("measured as {}", "target_error"),
    "max_epochs": ("at most {} epochs", None),
}
VALUE_NAMES = {
    "squared_error": "squared-error",
    "cross_entropy": "cross-entropy",
    "glorot": "Glorot",
    "nguyen_widrow": "Nguyen-Widrow",
    "relu": "ReLU",
}


def build_caption(study: Study, shows_sd: bool) -> str:
    return " ".join([_describe_tuning(study), *_describe_protocol(study), _describe_entries(study, shows_sd)])


def _format_with_exceptions(template: str, values: Iterable[tuple[str, StudyRow]]) -> str:
    """Fill `template` with the most common of `values`, and append the others with their data sets."""
    names_by_value: dict[str, dict[str, None]] = {}
    for value, row in values:
        names_by_value.setdefault(value, {})[row.name] = None
    (common_value, _), *others = sorted(names_by_value.items(), key=lambda item: -len(item[1]))
    exceptions = "; ".join(f"{value} on {format_list(names)}" for value, names in others)
    return template.format(common_value) + f" ({exceptions})" * bool(others)


def _describe_tuning(study: Study) -> str:
    counts = [len(cells) for method in study.methods for cells in study.list_candidates(method)]
    if max(counts) == 1:
        return "Each method has one setting."
    has_only_trials = all(is_trial(cell) for row in study.rows for cell in row.cells.values())
    noun = "quasi-random trials" if has_only_trials else "settings"
    tuned_rows = [
        row for row in study.rows if any(len(cells) > 1 for cells in row.tuning.candidates.values())
    ]
    criteria = [(summary.describe_average(row.tuning.column), row) for row in tuned_rows]
    split_names = [row.name for row in tuned_rows if row.tuning.column != VALIDATION_LOSS]
    text = f"Each method is shown at the best of its {format_range(counts)} {noun} on each data set, "
    text += _format_with_exceptions("selected by {}", criteria)
    if len(split_names) == len(tuned_rows):
        return f"{text} on the even seeds and reported on the odd seeds."
    exception = f" On {format_list(split_names)}, the even seeds select and the odd seeds are reported."
    return f"{text}." + exception * bool(split_names)


def _describe_protocol(study: Study) -> list[str]:
    """Return sentences on the settings common to all data sets, then on those of each kind of data set."""
    protocols = [(protocol, row) for row in study.rows if (protocol := _get_shared_settings(row))]
    if not protocols:
        names = [
            name.replace("_", " ")
            for name in PHRASES
            if any(len(group_methods_by_value(row.group.cells, name)) > 1 for row in study.rows)
        ]
        return [f"The methods share no protocol: they differ in {', '.join(names)}."] * bool(names)
    with_target = _build_phrases([item for item in protocols if item[1].group.has_target_error])
    without_target = _build_phrases([item for item in protocols if not item[1].group.has_target_error])
    common = [phrase for phrase in with_target if phrase in without_target]
    if not with_target or not without_target:
        common = with_target or without_target
    scope = (
        "" if len(protocols) == len(study.rows) else f" on {format_list(row.name for _, row in protocols)}"
    )
    sentences = [f"The methods share one protocol{scope}" + f": {', '.join(common)}" * bool(common) + "."]
    for prefix, phrases in ("Where epochs are reported", with_target), ("Elsewhere", without_target):
        if remaining := [phrase for phrase in phrases if phrase not in common]:
            sentences.append(f"{prefix}: {', '.join(remaining)}.")
    tuned = dict.fromkeys(
        f"{method} tunes its own {name.replace('_', ' ')}"
        for row in study.rows
        for method, cell in row.cells.items()
        for name in cell.info.searched
        if name in cell.info.protocol
    )
    return sentences + [f"As an exception, {', '.join(tuned)}."] * bool(tuned)


def _get_shared_settings(row: StudyRow) -> dict[str, Any]:
    """Return the protocol of the trials in `row`, or nothing if they have none or several."""
    protocols = [cell.info.protocol for cell in row.cells.values() if is_trial(cell)]
    return protocols[0] if protocols and protocols.count(protocols[0]) == len(protocols) else {}


def _build_phrases(protocols: list[tuple[dict[str, Any], StudyRow]]) -> list[str]:
    """Return a phrase for each setting that has an effect in any of `protocols`."""
    phrases = []
    for name in dict.fromkeys([*PHRASES, *(name for protocol, _ in protocols for name in protocol)]):
        protocols_with_setting = [(protocol, row) for protocol, row in protocols if name in protocol]
        if any(_has_effect(name, protocol) for protocol, _ in protocols_with_setting):
            template = PHRASES[name][0] if name in PHRASES else f"{name} {{}}"
            values = [(_format_value(name, protocol[name]), row) for protocol, row in protocols_with_setting]
            phrases.append(_format_with_exceptions(template, values))
    return phrases


def _has_effect(name: str, protocol: dict[str, Any]) -> bool:
    if name == "init_range":
        return protocol.get("initializer", "uniform") == "uniform"
    switch = PHRASES[name][1] if name in PHRASES else None
    return switch is None or bool(protocol.get(switch))


def _format_value(name: str, value: Any) -> str:
    if name == "batch_size":
        return f"{value}-row" if value else "full"
    return VALUE_NAMES.get(value, value) if isinstance(value, str) else format_short_value(value)


def _describe_entries(study: Study, shows_sd: bool) -> str:
    sizes = describe_sample_size([cell for row in study.rows for cell in row.cells.values()])
    columns = {row.column for row in study.rows}
    median_columns = sorted(filter(summary.is_summarized_by_median, columns))
    parts = ["mean ± sd" if shows_sd else "mean"] * (len(median_columns) < len(columns))
    parts += [f"median {get_description(column)}" for column in median_columns]
    suffix = " The share of solved runs is in parentheses where it is below 100%." * (EPOCHS in columns)
    return f"Entries are the {' or the '.join(parts)} over {sizes[0] if sizes else 'the seeds'}.{suffix}"
