"""Groups of cells that can be compared in one table, and the settings that distinguish their cells."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nnexp.analysis import summary
from nnexp.csv_output import format_setting
from nnexp.errors import format_count, format_list
from nnexp.reporting.tables.table import NONE
from nnexp.store.stored_cell import StoredCell

STOPPING = ("target_error", "error_measure", "max_epochs")
RATES = ("learning_rate", "momentum")
DERIVED_SETTINGS = ("slope_learning_rate", "output")  # each one's default follows another setting
LIMIT_SETTINGS = ("max_weights",)  # these only refuse input, and change no result
MAX_VALUE_LENGTH = 24


@dataclass(frozen=True)
class Tuning:
    """How the cells of a group were selected, one for each method."""

    criterion: str  # a sentence
    column: str  # the metric that selected
    # By method name, in the order of the group's cells: the cells that competed, with all their seeds.
    candidates: dict[str, list[StoredCell]]
    settings: tuple[str, ...]  # those that vary among the candidates of any method


@dataclass(frozen=True)
class Group:
    """Cells on the same data. Those that compare convergence also share their stopping rule."""

    cells: list[StoredCell]
    compares_convergence: bool
    data: str  # the data set's name, with the options that distinguish it from others of that name
    notes: tuple[str, ...] = ()
    tuning: Tuning | None = None
    shows_cpu_time: bool = False

    @property
    def max_epochs(self) -> int:
        return self.cells[0].info.settings["max_epochs"]

    @property
    def has_target_error(self) -> bool:
        return self.compares_convergence and summary.has_target_error(self.cells[0])

    @cached_property
    def has_trials(self) -> bool:
        return any(map(is_trial, self.cells))

    @property
    def target(self) -> str:
        """The condition under which a run is solved."""
        settings = self.cells[0].info.settings
        return f"{settings['error_measure']} < {settings['target_error']}"

    @cached_property
    def tuned_settings(self) -> tuple[str, ...]:
        return self.tuning.settings if self.tuning else ()

    @cached_property
    def differing(self) -> list[str]:
        """The settings that distinguish the cells, or that were tuned."""
        differing = find_differing_settings(self.cells, STOPPING if self.compares_convergence else ())
        return list(dict.fromkeys([*differing, *self.tuned_settings]))

    @cached_property
    def names(self) -> list[str]:
        """A one-line name for each cell."""
        return [self.get_cell_name(cell) for cell in self.cells]

    def get_cell_name(self, cell: StoredCell) -> str:
        return self._method_names.get(cell.info.id) or format_cell_name(
            cell, self.differing, self.repeated_labels
        )

    @cached_property
    def _method_names(self) -> dict[str, str]:
        names = self.tuning.candidates if self.tuning else ()
        return {cell.info.id: name for cell, name in zip(self.cells, names, strict=False)}

    @cached_property
    def repeated_labels(self) -> set[str | None]:
        return {label for label, count in Counter(c.info.label for c in self.cells).items() if count > 1}

    @property
    def subject(self) -> str:
        experiment = self.cells[0].experiment
        return ("" if experiment == self.data else f"{experiment}: ") + self.data + format_layers(self.cells)

    @property
    def title(self) -> str:
        parts, settings = [self.subject, *describe_sample_size(self.cells)], self.cells[0].info.settings
        if self.has_target_error:
            parts.append(f"until {self.target} or {self.max_epochs} epochs")
        elif self.compares_convergence:
            parts.append(f"{self.max_epochs} epochs, error as {settings['error_measure']}")
        excluded = (*self.differing, "hidden", *((*STOPPING, *RATES) if self.compares_convergence else ()))
        return ", ".join(parts + describe_common_settings(self.cells, excluded))


def group_cells(cells: Sequence[StoredCell]) -> list[Group]:
    members: dict[tuple[Any, ...], list[StoredCell]] = defaultdict(list)
    for cell in cells:
        compares_convergence = summary.has_target_error(cell) or (
            cell.info.data.generated and summary.is_iterative(cell)
        )
        rule = tuple(cell.info.settings.get(name) for name in STOPPING) if compares_convergence else ()
        members[cell.info.data.digest, rule].append(cell)
    names = _build_dataset_names(cells)
    return [Group(group, bool(rule), names[digest]) for (digest, rule), group in members.items()]


def is_comparable(cell: StoredCell) -> bool:
    return not cell.missing_run_count and not cell.superseded


def is_trial(cell: StoredCell) -> bool:
    return cell.info.trial is not None


def find_differing_settings(cells: Sequence[StoredCell], excluded: Collection[str] = ()) -> list[str]:
    """Return the settings that the user chose in some cell and that have several values among `cells`."""
    non_default_names = dict.fromkeys(
        name for cell in cells for name in cell.info.non_default_names if name not in excluded
    )
    return [name for name in non_default_names if len(group_methods_by_value(cells, name)) > 1]


def describe_common_settings(cells: Sequence[StoredCell], excluded: Collection[str]) -> list[str]:
    """Describe each non-default setting not in `excluded`, with its methods if some cells lack it."""
    parts = []
    for name in dict.fromkeys(
        name for cell in cells for name in cell.info.non_default_names if name not in excluded
    ):
        cells_with_setting = [cell for cell in cells if name in cell.info.settings]
        methods = format_list(dict.fromkeys(cell.info.method for cell in cells_with_setting))
        value = format_short_value(cells_with_setting[0].info.settings[name])
        parts.append(f"{name} {value}" + f" ({methods})" * (len(cells_with_setting) < len(cells)))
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


def group_methods_by_value(cells: Sequence[StoredCell], setting: str) -> dict[str, dict[str, None]]:
    """Return the methods, as an ordered set, that have each value of `setting`."""
    methods_by_value: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in cells:
        if setting in cell.info.settings:
            methods_by_value[format_setting(cell.info.settings[setting])][cell.info.method] = None
    return methods_by_value


def format_method_name(cell: StoredCell) -> str:
    return (cell.info.label or cell.info.method) + (" (superseded)" if cell.superseded else "")


def format_cell_name(cell: StoredCell, settings: Sequence[str], repeated_labels: set[str | None]) -> str:
    """Return the label of `cell` if it is unique, else its method with its values of `settings`."""
    if cell.info.label and cell.info.label not in repeated_labels:
        return format_method_name(cell)
    names = [name for name in settings if name in cell.info.non_default_names or name in (*RATES, "hidden")]
    return " ".join([format_method_name(cell), *format_assignments(cell, names)])


def format_assignments(cell: StoredCell, settings: Sequence[str]) -> list[str]:
    """Return `name=value` for each of `settings` that `cell` has."""
    return [
        f"{'lr' if name == 'learning_rate' else name}={format_short_value(cell.info.settings[name])}"
        for name in settings
        if name in cell.info.settings
    ]


def format_layers(cells: Sequence[StoredCell]) -> str:
    """Return the layer sizes as a suffix, such as ` (2-2-1)`, if all `cells` share them."""
    layers = {"-".join(map(str, cell.info.layers)) for cell in cells}
    return f" ({layers.pop()})" if len(layers) == 1 else ""


def format_short_value(value: Any) -> str:
    text = format_setting(value) or NONE
    return text if len(text) <= MAX_VALUE_LENGTH else text[: MAX_VALUE_LENGTH - 3] + "..."


def describe_sample_size(cells: Sequence[StoredCell]) -> list[str]:
    """Return the seed and fold counts as a part of a title, or no part if they differ among `cells`."""
    sizes = {(len(cell), cell.info.data.folds or 1) for cell in cells}
    run_count, fold_count = next(iter(sizes))
    if len(sizes) > 1 or run_count % fold_count or any(cell.missing_run_count for cell in cells):
        return []
    return [format_count(run_count // fold_count, "seed") + f" × {fold_count} folds" * (fold_count > 1)]


def describe_missing_runs(cells: Sequence[StoredCell]) -> list[str]:
    note = (
        "A cell with missing runs is excluded from comparisons. Repeat its `nnexp run` command to finish it."
    )
    return [note] if any(cell.missing_run_count for cell in cells) else []


def _build_dataset_names(cells: Sequence[StoredCell]) -> dict[str, str]:
    """Return a distinct name for the hash of each data set in `cells`."""
    datasets = {cell.info.data.digest: cell.info.data for cell in cells}
    names = {}
    for digest, data in datasets.items():
        same_name_sources = [other.source for other in datasets.values() if other.name == data.name]
        words = [
            f"{key}={format_short_value(value)}"
            for key, value in data.source.items()
            if any(source.get(key) != value for source in same_name_sources)
        ]
        suffix = [digest[:6]] if same_name_sources.count(data.source) > 1 else []
        names[digest] = " ".join([data.name, *words, *suffix])
    return names
