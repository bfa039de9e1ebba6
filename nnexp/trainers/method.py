"""The base class of all methods, and the results that they return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nnexp import limits
from nnexp.activations import HiddenActivation
from nnexp.data.problem import DatasetInfo, Problem
from nnexp.metrics import EPOCHS, ERROR, EVIDENCE, VALIDATION_LOSS
from nnexp.network import Array, Network
from nnexp.status import STATUSES
from nnexp.trainers import progress
from nnexp.trainers.search_space import SearchSpace, build_default_search_space


@dataclass(frozen=True)
class Fit:
    """The result of one run."""

    weights: Array
    epochs: int = 0
    evidence: float | None = None  # the negative log evidence: lower is better
    path: Array | None = None  # a record for each pruning step
    path_weights: Array | None = None  # (step_count, weight_count)
    status: str = "stopped"  # or converged, max_epochs or diverged
    error: float | None = None  # in the method's `error_measure`
    curves: Mapping[str, Array] = field(default_factory=dict)  # `epochs`, and values at those epochs

    def __post_init__(self) -> None:
        if self.status not in STATUSES[1:]:
            raise ValueError(f"Fit.status is {self.status!r}. Choose from: {', '.join(STATUSES[1:])}.")
        if self.curves and not {EPOCHS, ERROR} <= set(self.curves):
            raise ValueError("Fit.curves must have the keys 'epochs' and 'error'.")
        for name in {ERROR, VALIDATION_LOSS} & set(self.curves):
            if (shape := np.shape(self.curves[name])) != (expected := np.shape(self.curves[EPOCHS])):
                raise ValueError(f"Fit.curves[{name!r}] has shape {shape}, but 'epochs' has {expected}.")


@dataclass(frozen=True)
class Fits:
    """The results of the runs of consecutive seeds."""

    weights: Array  # (run_count, weight_count)
    columns: dict[str, Array]  # status and epochs; error and evidence where they apply
    curves: dict[str, Array] = field(default_factory=dict)  # of the seeds below CURVE_SEED_COUNT
    paths: Sequence[Fit] = ()

    @staticmethod
    def from_fits(fits: Sequence[Fit], first_seed: int = 0) -> Fits:
        for fit in fits:
            if not isinstance(fit, Fit):
                raise TypeError(f"fit returned {type(fit).__name__}. Return a nnexp.Fit.")
        columns = {
            "status": np.array([STATUSES.index(fit.status) for fit in fits]),
            EPOCHS: np.array([fit.epochs for fit in fits]),
        }
        for name in (ERROR, EVIDENCE):
            if getattr(fits[0], name) is not None:
                columns[name] = np.array([getattr(fit, name) for fit in fits], dtype=float)
        curves = [
            {
                name: np.asarray(curve) if name == EPOCHS else np.asarray(curve, dtype=float)[None]
                for name, curve in fit.curves.items()
            }
            for fit in fits[: limits.count_curve_seeds(range(first_seed, first_seed + len(fits)))]
        ]
        paths = [fit for fit in fits if fit.path is not None]
        weights = np.array([fit.weights for fit in fits], dtype=float)
        return Fits(weights, columns, _concatenate_curves(curves), paths)

    @staticmethod
    def concatenate(parts: Sequence[Fits]) -> Fits:
        """Join the results of consecutive ranges of seeds."""
        return Fits(
            np.concatenate([part.weights for part in parts]),
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            _concatenate_curves([part.curves for part in parts if part.curves]),
            [path for part in parts for path in part.paths],
        )

    def get_fit(self, run_index: int) -> Fit:
        """Return one run of an iterative method."""
        return Fit(
            self.weights[run_index],
            int(self.columns[EPOCHS][run_index]),
            status=STATUSES[self.columns["status"][run_index]],
            error=float(self.columns[ERROR][run_index]),
            curves={
                name: curve if name == EPOCHS else curve[run_index] for name, curve in self.curves.items()
            },
        )


def _concatenate_curves(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    first = parts[0] if parts else {}
    axes = {name: curve for name, curve in first.items() if name == EPOCHS}
    for part in parts:
        if part.keys() != first.keys() or not all(np.array_equal(part[name], axes[name]) for name in axes):
            raise ValueError("Fit.curves must have the same keys and the same 'epochs' for every seed.")
    return axes | {name: np.concatenate([part[name] for part in parts]) for name in first if name not in axes}


@dataclass(frozen=True)
class CostEstimate:
    """An estimate by which runs are grouped into tasks. It never affects results."""

    seconds_per_run: float  # for one run that does not stop early
    parallel_run_count: int = 1  # this many runs take no longer than one


class Method(BaseModel):
    """A subclass's fields are its settings, and its docstring's first line is what `nnexp list` shows."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True, validate_default=True
    )

    name: ClassVar[str]
    version: ClassVar[str] = "1"  # changes whenever the numbers do, which retires stored runs
    source: ClassVar[bytes | None] = None  # of the plugin file that defines the method
    # The plugin instance behind each of the settings `activation`, `initializer` and `saliency` that names
    # one. `bind_components` sets it on an instance.
    components: ClassVar[Mapping[str, Any]] = {}
    search_space: ClassVar[SearchSpace] = {}  # read it through `get_search_space`

    # Settings that only refuse input, and never change a number.
    identity_excluded_settings: ClassVar[tuple[str, ...]] = ()

    # Settings that version 0.1.0 lacks, each with the value that reproduces its behaviour. At that value a
    # setting is omitted from the cell ID. A subclass lists only those that it adds.
    added_settings: ClassVar[dict[str, Any]] = {}

    # Added settings whose names a plugin uses for unrelated fields.
    shadowed_settings: ClassVar[frozenset[str]] = frozenset()

    validation_fraction: float = Field(0.0, ge=0, lt=1, description="fraction of training rows held out")

    @classmethod
    @cache
    def get_inherited_added_settings(cls) -> dict[str, Any]:
        """Return the `added_settings` of this class and all its bases."""
        return {
            key: value
            for base in reversed(cls.__mro__)
            for key, value in vars(base).get("added_settings", {}).items()
        }

    @classmethod
    @cache
    def get_added_settings(cls) -> dict[str, Any]:
        """Return the settings that the cell ID omits, each with the value at which it does."""
        added = cls.get_inherited_added_settings()
        return {key: value for key, value in added.items() if key not in cls.shadowed_settings}

    def get_shared_setting(self, name: str) -> Any:
        """Return the added setting `name`, or its 0.1.0 value where a plugin's field shadows it."""
        if name in self.shadowed_settings:
            return self.get_inherited_added_settings()[name]
        return getattr(self, name)

    def bind_components(self, components: Mapping[str, Any]) -> Self:
        bound = self.model_copy()
        vars(bound)["components"] = components
        return bound

    def get_input_transform(self) -> str:
        """Return the setting `input_transform`. A plugin's unrelated field of that name is ignored."""
        is_shared = "input_transform" in self.get_inherited_added_settings()
        return self.get_shared_setting("input_transform") if is_shared else "none"

    @classmethod
    def get_declared_search_space(cls) -> SearchSpace | None:
        if field := cls.model_fields.get("search_space"):  # it is annotated, or is a setting of a plugin
            return field.default if isinstance(field.default, dict) else None
        bases = cls.__mro__[: cls.__mro__.index(Method)]
        return cls.search_space if any("search_space" in vars(base) for base in bases) else None

    @classmethod
    def get_search_space(cls) -> SearchSpace:
        """Return the distributions from which `trials` draws this method's settings."""
        space = cls.get_declared_search_space()
        return build_default_search_space(cls.model_fields) if space is None else space

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        """Return the defaults that depend on the data."""
        return {}

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        """Return the defaults that depend on other `settings`."""
        return {}

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        """Yield the name of each setting that is invalid for `shape`, with the reason and the remedy."""
        if self.validation_fraction and shape.generated:
            yield "validation_fraction", "a generated problem has no rows to hold out. Set it to 0."

    def get_revision(self, shape: DatasetInfo) -> int:
        """Like `version`, for a change that affects only some cells. The cell ID omits revision 0."""
        return 0

    def network(self, shape: DatasetInfo) -> Network:
        return Network((shape.input_count, shape.output_count), "tanh", get_canonical_output(shape))

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        return CostEstimate(1e-3 + 2e-7 * shape.row_count * self.network(shape).size)

    def load_kernels(self, shape: DatasetInfo) -> None:
        """Load or compile what fitting needs, so that workers inherit it."""

    def fit(self, problem: Problem, seed: int) -> Fit:
        raise NotImplementedError(f"{self.name} must define fit(self, problem, seed)")

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        return Fits.from_fits([self.fit(problem, seed) for seed in progress.track_steps(seeds)], seeds.start)

    @classmethod
    def fit_cells(cls, problem: Problem, cells: Sequence[tuple[Self, range]]) -> list[Fits]:
        """Fit several cells of this method. A method that can share work between them overrides this."""
        return [method.fit_seeds(problem, seeds) for method, seeds in progress.track_steps(cells)]


class NetworkMethod(Method):
    """A method whose network has hidden layers."""

    hidden: list[Annotated[int, Field(ge=1)]] = Field(
        [5], max_length=limits.MAX_LAYER_COUNT, description="units in each hidden layer"
    )
    activation: HiddenActivation = Field("tanh", description="of the hidden units")

    def get_output_activation(self, shape: DatasetInfo) -> str:
        return get_canonical_output(shape)

    def network(self, shape: DatasetInfo) -> Network:
        sizes = (shape.input_count, *self.hidden, shape.output_count)
        return Network(sizes, self.activation, self.get_output_activation(shape))

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if (size := self.network(shape).size) > limits.MAX_WEIGHT_COUNT:
            yield (
                "hidden",
                f"{size:,} weights exceed the limit of {limits.MAX_WEIGHT_COUNT:,}. Use fewer units.",
            )


def get_canonical_output(shape: DatasetInfo) -> str:
    """Return the output activation whose likelihood gives cross-entropy, or squared error for regression."""
    return "linear" if shape.regression else "softmax" if shape.output_count > 1 else "logistic"
