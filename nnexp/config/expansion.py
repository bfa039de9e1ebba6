"""Expands a config's method entries and data sets into its distinct cells."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nnexp import limits
from nnexp.config import fields, trials
from nnexp.config.cells import Cell
from nnexp.config.datasets import DatasetEntry
from nnexp.config.entries import Entry, read_sweep
from nnexp.config.sweeps import Overrides
from nnexp.config.yaml_parser import Node, normalize_key
from nnexp.errors import ErrorCollector
from nnexp.plugins.definitions import Definitions
from nnexp.trainers.optimizers.update_rule import UpdateRule


def expand_cells(
    entries: list[Entry],
    datasets: list[DatasetEntry],
    shared: dict[str, Node],
    overrides: Overrides,
    trial_count: int | None,
    is_same_data: bool,
    location: str,
    errors: ErrorCollector,
) -> tuple[list[Cell], list[str]]:
    """Return the cells, and warnings about merged labels and about plugins that `trials` cannot tune.

    `shared` holds the top-level settings. `is_same_data` is false where an override replaced the data that
    the config's labels and published figures describe.
    """
    entries_by_dataset = [
        [entry.add_shared_settings(each.settings, errors) for entry in entries] if each.settings else entries
        for each in datasets
    ]
    cell_count = sum(
        entry.count_cells(trial_count) for group in entries_by_dataset or [entries] for entry in group
    )
    if cell_count > limits.MAX_CELL_COUNT:
        errors.append(
            f"{location}: the sweeps make {cell_count:,} cells, past the limit of {limits.MAX_CELL_COUNT:,}. "
            "Use fewer values."
        )
        return [], []
    for entry in [entry for group in entries_by_dataset if group is not entries for entry in group] + entries:
        entry.check_values(trial_count is not None, errors)
    cells: dict[str, Cell] = {}
    warnings = []
    for dataset_entry, method_entries in zip(datasets, entries_by_dataset, strict=True):
        dataset, validation_fractions = dataset_entry.dataset, set()
        protocol = {}
        if trial_count and not errors:
            protocol = _build_protocol(dataset_entry, shared, overrides, entries[0].registry)
        for entry in method_entries:
            if trial_count and entry.is_untuned_plugin:
                warnings.append(
                    f"{entry.method_class.name} has no search_space and no float field learning_rate, so it "
                    f"gets 1 trial, not {trial_count}. Declare a search_space, or {{}} if it needs no tuning."
                )
            is_bundled = "path" not in dataset.source
            is_described = is_same_data or (is_bundled and normalize_key(dataset.name) in entry.published)
            for cell in _build_entry_cells(entry, dataset_entry, trial_count, protocol, errors):
                if not is_described:
                    cell = replace(cell, label=cell.label if cell.searched else None, published={})
                validation_fractions.add(cell.method.validation_fraction)
                # Of equal cells, the first that the config describes is kept.
                if (existing := cells.get(cell.id)) is None or not (existing.label or existing.published):
                    cells[cell.id] = cell
                elif cell.label not in (None, existing.label):
                    existing_name = existing.label or existing.method.name
                    warnings.append(
                        f"{entry.location}: '{cell.label}' and '{existing_name}' are the same cell on "
                        f"{dataset.name}. It is shown once, as '{existing_name}'."
                    )
        for fraction in validation_fractions:
            with errors.collect_errors(f"{location}: {dataset.name}"):
                dataset.get_row_indices(0, 0.0 if dataset.generated else fraction)
    return list(cells.values()), list(dict.fromkeys(warnings))


def _build_entry_cells(
    entry: Entry,
    dataset_entry: DatasetEntry,
    trial_count: int | None,
    protocol: dict[str, Any],
    errors: ErrorCollector,
) -> Iterator[Cell]:
    if trial_count is None:
        yield from entry.build_grid_cells(dataset_entry.dataset, errors)
    elif not errors:
        yield from entry.build_trial_cells(dataset_entry.dataset, trial_count, protocol, errors)


def _build_protocol(
    dataset_entry: DatasetEntry, shared: dict[str, Node], overrides: Overrides, registry: Definitions
) -> dict[str, Any]:
    """Return the protocol on one data set, without the settings that the config searches for all methods."""
    ignored = ErrorCollector()  # the entries have reported these
    sweep = read_sweep(UpdateRule, shared, registry, ignored)
    sweep |= read_sweep(UpdateRule, dataset_entry.settings, registry, ignored)
    sweep |= read_sweep(UpdateRule, overrides, registry, ignored, is_override=True)
    values = {
        key: fields.get_typed_value(UpdateRule.model_fields[key], nodes[0])
        for key, nodes in sweep.items()
        if not trials.is_searched(nodes)
    }
    protocol = trials.build_protocol(dataset_entry.dataset.info, values)
    return {key: value for key, value in protocol.items() if key in values or key not in sweep}
