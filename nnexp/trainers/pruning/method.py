"""The settings of the pruning methods, and the recipe that regularises and selects on the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import inf, log
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from nnexp import limits
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.network import Array, Network
from nnexp.trainers import progress
from nnexp.trainers.method import CostEstimate, Fit, LayeredMethod
from nnexp.trainers.pruning.path import (
    Budget,
    PathSpec,
    build_fit,
    compute_pruning_path,
    initialize_weights,
    record_step,
    select_step,
)
from nnexp.trainers.pruning.saliency import SALIENCIES, RemovalRule

if TYPE_CHECKING:
    from nnexp.trainers.pruning.candidate import Candidate

INITIAL_ROUND_COUNT, RETRAINING_ROUND_COUNT = 200, 50  # Fisher matrices in one fit, at most
MAX_HYPERPARAMETER_UPDATE_COUNT = 30

# Plain assignments, because the config reader inspects the annotations of settings.
Regularization = Literal["mackay", "mackay_frozen", "eq5", "none"] | Annotated[float, Field(ge=0)]
Selection = Literal["granger", "bic", "aic", "evidence"]


class Pruning(LayeredMethod):
    """Train; remove the least salient weight and retrain, until none is left; select one of the networks."""

    identity_excluded_settings = ("max_weights",)
    added_settings: ClassVar[dict[str, Any]] = {
        "shortcuts": False,
        "input_transform": "none",
        "weight_budget": None,
        "input_budget": None,
    }
    initial_penalty: ClassVar[float] = 0.1  # λ of the first fit
    hyperparameter_tolerance: ClassVar[float] = 0.02  # a smaller relative change of λ or β needs no new fit

    loss: Literal["squared_error", "cross_entropy"] = Field(
        "cross_entropy", description="squared_error has linear outputs"
    )
    regularization: Regularization = Field("mackay", description="the rule that sets λ, or λ itself")
    selection: Selection = Field("granger", description="the criterion that selects a network")
    bic_exponent: float = Field(1.0, gt=0, le=10, description="d in Granger's criterion")
    saliency: str = Field("full", description="the criterion that ranks the weights")
    compensate: bool = Field(True, description="after a removal, move the other weights to make up for it")
    prune: bool = Field(True, description="false keeps the whole trained network")
    restarts: int = Field(1, ge=1, le=10_000, description="pruning paths from different initial weights")
    shortcuts: bool = Field(False, description="add direct input-to-output weights")
    input_transform: Literal["none", "asinh"] = Field("none", description="for skewed numeric inputs")
    weight_budget: int | None = Field(None, description="select a network with at most this many weights")
    input_budget: int | None = Field(
        None, description="select a network that reads at most this many columns"
    )
    max_weights: int = Field(
        limits.MAX_FISHER_WEIGHT_COUNT, ge=1, description="refuse a larger initial network; see weight_budget"
    )

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        return {"loss": "squared_error"} if shape.regression else {}

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if shape.regression and self.loss == "cross_entropy":
            yield "loss", "cross_entropy needs classes, and this is a regression. Use squared_error."
        network = self.network(shape)
        if network.size > self.max_weights and network.size <= limits.MAX_WEIGHT_COUNT:
            yield (
                "hidden" if self.max_weights == limits.MAX_FISHER_WEIGHT_COUNT else "max_weights",
                f"{format_size_error(network.size, self.max_weights)} max_weights limits the network before "
                "pruning: to limit the pruned one, set weight_budget or input_budget.",
            )
        yield from self._validate_budgets(network, shape)

    def _validate_budgets(self, network: Network, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        if self.prune:
            min_weight_count = shape.output_count + (0 if network.shortcuts else len(self.hidden))
            min_column_count, reason = 1, "which connects one input to every output"
        else:
            min_weight_count, min_column_count = network.size, shape.column_count or shape.input_count
            reason = "since prune is false"
        for key, minimum in (("weight_budget", min_weight_count), ("input_budget", min_column_count)):
            if (budget := getattr(self, key)) is not None and budget < minimum:
                yield key, f"{budget} cannot be met. The least budget that can is {minimum:,}, {reason}."

    def get_output_activation(self, shape: DatasetInfo) -> str:
        return "linear" if self.loss == "squared_error" else super().get_output_activation(shape)

    def network(self, shape: DatasetInfo) -> Network:
        return replace(super().network(shape), shortcuts=self.shortcuts and bool(self.hidden))

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        size = self.network(shape).size
        return CostEstimate(self.restarts * (1e-2 + 1e-10 * size**3 * (shape.row_count + size)))

    def load_kernels(self, shape: DatasetInfo) -> None:
        from nnexp.trainers.kernels.activations import compile_activation

        compile_activation(self.network(shape))
        _load_kernels(type(self), self.regularization == "cross_validation")

    def fit(self, problem: Problem, seed: int) -> Fit:
        network, budget = self.network(problem.shape), self.build_budget(problem)
        paths, pass_count = [], 0
        for restart in progress.track_steps(range(self.restarts)):
            rng = np.random.default_rng([seed, restart])
            candidate = self.fit_initial_network(network, problem.train, initialize_weights(network, rng))
            spec = self.build_path_spec(rng)
            paths.append(
                compute_pruning_path(candidate, spec, budget)
                if self.prune
                else [record_step(candidate, spec, budget)]
            )
            pass_count += candidate.pass_count
        step = select_step([step for path in paths for step in path], self.get_selection_margin())
        candidate.reset(step.weights, step.weights != 0)
        candidate.penalty, candidate.precision, candidate.loss = step.penalty, step.precision, step.loss
        candidate.update_fisher(stride=1)
        path = next(path for path in paths if step in path)
        return build_fit(path, step, pass_count, candidate.compute_evidence())

    def build_budget(self, problem: Problem) -> Budget:
        weight_count = inf if self.weight_budget is None else self.weight_budget
        if self.input_budget is None:
            return Budget(weight_count)
        return Budget(weight_count, self.input_budget, get_input_columns(problem))

    def build_removal_rule(self, rng: np.random.Generator) -> RemovalRule:
        return RemovalRule(self.components.get("saliency") or SALIENCIES[self.saliency], self.compensate, rng)

    def build_path_spec(self, rng: np.random.Generator) -> PathSpec:
        return PathSpec(self.retrain, self.compute_criterion, self.build_removal_rule(rng))

    def fit_initial_network(self, network: Network, rows: Rows, weights: Array) -> Candidate:
        """Fit the unpruned `network` from `weights`, and set λ and β."""
        from nnexp.trainers.pruning.candidate import Candidate

        rule = self.regularization
        penalty = rule if isinstance(rule, float) else 0.0 if rule == "none" else self.initial_penalty
        candidate = Candidate(network, rows, weights, penalty)
        self.minimize_cost(candidate, is_initial=True)
        if rule == "eq5":
            candidate.set_penalty(network.size)
            self.minimize_cost(candidate, is_initial=True)
        for _ in range(MAX_HYPERPARAMETER_UPDATE_COUNT):
            change = candidate.update_hyperparameters(rule in ("mackay", "mackay_frozen"))
            if change <= self.hyperparameter_tolerance:
                break
            self.minimize_cost(candidate, is_initial=True)
        return candidate

    def retrain(self, candidate: Candidate) -> None:
        self.minimize_cost(candidate, is_initial=False)
        if candidate.update_hyperparameters(self.regularization == "mackay") > self.hyperparameter_tolerance:
            self.minimize_cost(candidate, is_initial=False)

    def minimize_cost(self, candidate: Candidate, is_initial: bool) -> None:
        candidate.fit_natural_gradient(INITIAL_ROUND_COUNT if is_initial else RETRAINING_ROUND_COUNT)

    def get_selection_margin(self) -> float:
        """Return how far above the least criterion a smaller network is still preferred."""
        return 0.0

    def compute_criterion(self, candidate: Candidate) -> float:
        if self.selection == "evidence":
            return candidate.compute_evidence()
        weight_count, row_count = len(candidate.active_indices), candidate.row_count
        loss = max(candidate.loss, 1e-12)
        if self.selection == "granger":
            return log(loss / row_count) + weight_count**self.bic_exponent * log(row_count) / row_count
        deviance = candidate.target_value_count * log(2 * loss) if candidate.is_squared_error else 2 * loss
        return deviance + weight_count * (log(row_count) if self.selection == "bic" else 2)


def get_input_columns(problem: Problem) -> Array:
    """Return the index of each input's source column."""
    return np.arange(problem.shape.input_count) if problem.input_columns is None else problem.input_columns


def format_size_error(weight_count: int, max_weights: int) -> str:
    return (
        f"{weight_count:,} weights are too many: the limit is {max_weights:,}. "
        "Use a smaller network or fewer inputs, or raise max_weights and allow much more time."
    )


@cache
def _load_kernels(method_class: type[Pruning], is_distillation: bool) -> None:
    """Compile or load the Numba kernels of `method_class` by fitting a one-row problem."""
    rows = Rows(np.ones((2, 1)), np.ones((1, 1)))
    problem = Problem(DatasetInfo(1, 1, 1, regression=True, generated=False), rows, None)
    settings: dict[str, Any] = (
        {} if is_distillation else {"regularization": "mackay", "selection": "evidence"}
    )
    method_class.model_construct(hidden=[], loss="squared_error", restarts=1, **settings).fit(problem, 0)
