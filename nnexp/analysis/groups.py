"""Groups of cells that can be compared in one table, and the settings that distinguish their cells."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from nnexp.analysis import aggregates
from nnexp.csv_output import format_setting
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.metrics import EPOCHS, ERROR, VALIDATION_LOSS
from nnexp.store.stored_cell import StoredCell

STOPPING = ("target_error", "error_measure", "max_epochs")
RATES = ("learning_rate", "momentum")
SALIENCY = "saliency"
DERIVED_SETTINGS = ("slope_learning_rate", "output")  # each one's default follows another setting
MAX_VALUE_LENGTH = 24


class ReportedSeeds(Enum):
    """The seeds on which a selected cell is reported."""

    EVALUATION = auto()  # all tuning seeds selected it
    ODD = auto()  # the even seeds selected it
    ALL = auto()  # nothing was selected, or the validation rows of the only seed selected it


@dataclass(frozen=True)
class Tuning:
    """How the cells of a group were selected. The dictionaries are by method name, in the cells' order."""

    column: str  # the metric that selected
    candidates: dict[str, list[StoredCell]]  # the cells that competed, with their tuning runs
    reported_seeds: dict[str, ReportedSeeds]
    settings: tuple[str, ...]  # those that vary among the candidates of any method

    @property
    def has_selection(self) -> bool:
        return any(len(cells) > 1 for cells in self.candidates.values())


@dataclass(frozen=True, eq=False)
class Group:
    """Cells on the same data. Those that compare convergence also share their stopping rule."""

    cells: list[StoredCell]  # with their tuning runs, or under `tuning` with their reported runs
    compares_convergence: bool
    data: str  # the data set's name, with the options that distinguish it from others of that name
    evaluations: dict[str, StoredCell] = field(default_factory=dict)  # the evaluation runs, by cell ID
    notes: tuple[str, ...] = ()
    tuning: Tuning | None = None

    @property
    def max_epochs(self) -> int:
        return self.cells[0].info.settings["max_epochs"]

    @property
    def has_target_error(self) -> bool:
        return self.compares_convergence and aggregates.has_target_error(self.cells[0])

    @cached_property
    def has_trials(self) -> bool:
        return any(map(is_trial, self.cells))

    @property
    def ranked_column(self) -> str:
        """The metric by which methods are compared."""
        if self.compares_convergence:
            return EPOCHS if self.has_target_error else ERROR
        return aggregates.get_reported_score(self.cells[0])

    @property
    def sensitivity_column(self) -> str:
        """The metric by which settings are compared. It is never a test score, which invites selection."""
        if self.compares_convergence:
            return self.ranked_column
        if all(VALIDATION_LOSS in cell.runs for cell in self.cells):
            return VALIDATION_LOSS
        return aggregates.get_main_score(self.cells[0], "train")

    @cached_property
    def tuned_settings(self) -> tuple[str, ...]:
        return self.tuning.settings if self.tuning else ()

    @cached_property
    def differing_settings(self) -> list[str]:
        """The settings that distinguish the cells, or that were tuned."""
        differing = find_differing_settings(self.cells, STOPPING if self.compares_convergence else ())
        return list(dict.fromkeys([*differing, *self.tuned_settings]))

    @cached_property
    def names(self) -> list[str]:
        """A one-line name for each cell."""
        if self.tuning:
            return list(self.tuning.candidates)
        return [format_cell_name(cell, self.differing_settings, self.repeated_labels) for cell in self.cells]

    @cached_property
    def repeated_labels(self) -> set[str | None]:
        return {label for label, count in Counter(c.info.label for c in self.cells).items() if count > 1}

    @property
    def subject(self) -> str:
        experiment = self.cells[0].experiment
        return ("" if experiment == self.data else f"{experiment}: ") + self.data + format_layers(self.cells)


def group_cells(cells: Sequence[StoredCell]) -> list[Group]:
    """Group `cells`, and separate their evaluation runs, so that no aggregate mixes them with tuning runs."""
    members: dict[tuple[Any, ...], list[StoredCell]] = defaultdict(list)
    evaluations = {}
    for cell in cells:
        compares_convergence = aggregates.has_target_error(cell) or (
            cell.info.data.generated and aggregates.is_iterative(cell)
        )
        rule = tuple(cell.info.settings.get(name) for name in STOPPING) if compares_convergence else ()
        is_evaluation = cell.runs["seed"] >= FIRST_EVALUATION_SEED
        if is_evaluation.any():
            evaluations[cell.info.id] = cell.filter_runs(is_evaluation)
            cell = cell.filter_runs(~is_evaluation)
        if len(cell):
            members[cell.info.data.digest, rule].append(cell)
    names = _build_dataset_names(cells)
    return [Group(group, bool(rule), names[digest], evaluations) for (digest, rule), group in members.items()]


def is_comparable(cell: StoredCell) -> bool:
    return not cell.missing_run_count and not cell.superseded


def is_trial(cell: StoredCell) -> bool:
    return cell.info.trial is not None


def list_non_default_names(cells: Sequence[StoredCell], excluded: Collection[str]) -> list[str]:
    names = dict.fromkeys(name for cell in cells for name in cell.info.non_default_names)
    return [name for name in names if name not in excluded]


def find_differing_settings(cells: Sequence[StoredCell], excluded: Collection[str] = ()) -> list[str]:
    """Return the settings that the user chose in some cell and that have several values among `cells`."""
    names = list_non_default_names(cells, excluded)
    return [name for name in names if len(group_methods_by_value(cells, name)) > 1]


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
    names = [name for name in settings if name in (*cell.info.non_default_names, *RATES, "hidden", SALIENCY)]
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
    text = format_setting(value) or "–"
    return text if len(text) <= MAX_VALUE_LENGTH else text[: MAX_VALUE_LENGTH - 3] + "..."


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
