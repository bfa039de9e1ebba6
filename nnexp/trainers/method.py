"""The base class of all methods, and the results that they return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from math import ceil
from numbers import Real
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nnexp import limits
from nnexp.data.problem import DatasetInfo, Problem
from nnexp.metrics import EPOCHS, ERROR, EVIDENCE, VALIDATION_LOSS
from nnexp.network import Array, Network
from nnexp.status import STATUSES
from nnexp.trainers import progress
from nnexp.trainers.objective import compute_validation_loss
from nnexp.trainers.search_space import SearchSpace, build_default_search_space


@dataclass(frozen=True)
class Fit:
    """The result of one run."""

    weights: Array
    epochs: int = 0
    status: str = "stopped"  # or converged, max_epochs or diverged
    error: float | None = None  # in the method's `error_measure`
    curves: Mapping[str, Array] = field(default_factory=dict)  # `epochs`, and values at those epochs
    _: KW_ONLY
    path: Sequence[Array] | Array = ()  # the weights after each pruning step
    path_columns: Mapping[str, Array] = field(default_factory=dict)  # `loss`, `criterion` and `penalty`
    evidence: float | None = None  # the negative log evidence: lower is better

    def __post_init__(self) -> None:
        if self.status not in STATUSES[1:]:
            raise ValueError(f"Fit.status is {self.status!r}. Choose from: {', '.join(STATUSES[1:])}.")
        if not (isinstance(self.epochs, Real) and 0 <= float(self.epochs) <= limits.MAX_EPOCH_COUNT):
            raise ValueError(
                f"Fit.epochs is {self.epochs!r}. Give a count from 0 to {limits.MAX_EPOCH_COUNT:,}."
            )
        for weights in self.path:
            if (shape := np.shape(weights)) != (expected := np.shape(self.weights)):
                raise ValueError(f"Fit.path has an item of shape {shape}, but Fit.weights has {expected}.")
        if isinstance(self.path, list | tuple) and len(set(map(id, self.path))) < len(self.path):
            raise ValueError("Fit.path holds the same array twice. Append weights.copy() at each step.")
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
    paths: Mapping[int, Fit] = field(default_factory=dict)  # the fits that have a pruning path, by seed

    @staticmethod
    def from_fits(fits: Sequence[Fit], first_seed: int = 0) -> Fits:
        columns = {
            "status": np.array([STATUSES.index(fit.status) for fit in fits]),
            EPOCHS: np.array([ceil(fit.epochs) for fit in fits]),
        }
        for name in (ERROR, EVIDENCE):
            if any(getattr(fit, name) is not None for fit in fits):
                columns[name] = np.array([getattr(fit, name) for fit in fits], dtype=float)
        curves = [
            {
                name: np.asarray(curve) if name == EPOCHS else np.asarray(curve, dtype=float)[None]
                for name, curve in fit.curves.items()
            }
            for fit in fits[: limits.count_curve_seeds(range(first_seed, first_seed + len(fits)))]
        ]
        paths = {seed: fit for seed, fit in enumerate(fits, first_seed) if len(fit.path)}
        weights = np.array([fit.weights for fit in fits], dtype=float)
        return Fits(weights, columns, _concatenate_curves(curves), paths)

    @staticmethod
    def concatenate(parts: Sequence[Fits]) -> Fits:
        """Join the results of consecutive ranges of seeds."""
        return Fits(
            np.concatenate([part.weights for part in parts]),
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            _concatenate_curves([part.curves for part in parts if part.curves]),
            {seed: fit for part in parts for seed, fit in part.paths.items()},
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


def _check_fit(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit returned {type(fit).__name__}. Return a nnexp.Fit.")
    return fit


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
    version: ClassVar[str] = "2"  # changes whenever the numbers do, which retires stored runs
    source: ClassVar[Any] = None  # the `PluginSource` that defines the method, if any
    # The plugin instance behind each of the settings `activation`, `initializer` and `saliency` that names
    # one. `bind_components` sets it on an instance.
    components: ClassVar[Mapping[str, Any]] = {}
    search_space: ClassVar[SearchSpace] = {}  # read it through `get_search_space`

    # Settings that only refuse input, and never change a number.
    identity_excluded_settings: ClassVar[tuple[str, ...]] = ()

    # Settings that stored cells may lack, each with the value that those cells had in effect. At that value a
    # setting is omitted from the cell ID. A subclass lists only those that it adds.
    added_settings: ClassVar[dict[str, Any]] = {}

    validation_fraction: float = Field(0.0, ge=0, lt=1, description="fraction of training rows held out")

    @classmethod
    @cache
    def get_added_settings(cls) -> dict[str, Any]:
        """Return the `added_settings` of this class and all its bases."""
        return {
            key: value
            for base in reversed(cls.__mro__)
            for key, value in vars(base).get("added_settings", {}).items()
        }

    def bind_components(self, components: Mapping[str, Any]) -> Self:
        bound = self.model_copy()
        vars(bound)["components"] = components
        return bound

    def get_input_transform(self) -> str:
        """Return the setting `input_transform`. A plugin's unrelated field of that name is ignored."""
        return vars(self)["input_transform"] if "input_transform" in self.get_added_settings() else "none"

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


class LayeredMethod(Method):
    """A method whose network has hidden layers."""

    hidden: list[Annotated[int, Field(ge=1)]] = Field(
        [5], max_length=limits.MAX_LAYER_COUNT, description="units in each hidden layer"
    )
    activation: str = Field("tanh", description="of the hidden units")

    def get_output_activation(self, shape: DatasetInfo) -> str:
        return get_canonical_output(shape)

    def network(self, shape: DatasetInfo) -> Network:
        sizes = (shape.input_count, *self.hidden, shape.output_count)
        output, plugin_activation = self.get_output_activation(shape), self.components.get("activation")
        return Network(sizes, self.activation, output, plugin_activation=plugin_activation)

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if (size := self.network(shape).size) > limits.MAX_WEIGHT_COUNT:
            yield (
                "hidden",
                f"{size:,} weights exceed the limit of {limits.MAX_WEIGHT_COUNT:,}. Use fewer units.",
            )


class NetworkMethod(LayeredMethod):
    """A plugin's method that defines `fit`. nnexp applies the budget to the pruning path of each fit."""

    added_settings: ClassVar[dict[str, Any]] = {"weight_budget": None}

    weight_budget: int | None = Field(None, description="select a network with at most this many weights")

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        fits = [self.fit(problem, seed) for seed in progress.track_steps(seeds)]
        return Fits.from_fits([self._apply_budget(problem, _check_fit(fit)) for fit in fits], seeds.start)

    def _apply_budget(self, problem: Problem, fit: Fit) -> Fit:
        """Select the network within the budget that has the least validation loss, from the path too."""
        if self.weight_budget is None:
            return fit
        networks = [fit.weights, *fit.path]
        candidates = np.array([each for each in networks if np.count_nonzero(each) <= self.weight_budget])
        if not len(candidates):
            least_count = min(map(np.count_nonzero, networks))
            raise ValueError(
                f"weight_budget is {self.weight_budget}, but the smallest of Fit.weights and Fit.path "
                f"has {least_count} weights. Prune further, or raise the budget."
            )
        network, rows = self.network(problem.shape), problem.validation or problem.train
        losses = compute_validation_loss(network, candidates, rows, problem.shape.regression)
        weights = candidates[np.nan_to_num(losses, nan=np.inf).argmin()]
        if np.array_equal(weights, fit.weights, equal_nan=True):
            return fit
        error = None if fit.error is None else np.nan  # it describes the replaced network
        return replace(fit, weights=weights, status="stopped", error=error, evidence=None)


def get_canonical_output(shape: DatasetInfo) -> str:
    """Return the output activation whose likelihood gives cross-entropy, or squared error for regression."""
    return "linear" if shape.regression else "softmax" if shape.output_count > 1 else "logistic"
