"""The methods for a user's own table: a small network that imitates an ensemble, and a linear model."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, sqrt
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from nnexp import limits
from nnexp.data.problem import DatasetInfo, Problem
from nnexp.trainers.method import CostEstimate, Fit, Fits, Method
from nnexp.trainers.pruning.flash_budget import FlashBudget, estimate_empty_bytes
from nnexp.trainers.pruning.method import Pruning, format_size_error
from nnexp.trainers.pruning.path import Budget, PathSpec

if TYPE_CHECKING:
    from nnexp.trainers.pruning.candidate import Candidate

# Without distillation. They were chosen on the tables of benchmarks/development_tables.py.
MAX_PRUNE_FRACTION, MAX_MEAN_SALIENCY = 0.15, 0.3  # of one step; the saliency is in nats
MAX_EVIDENCE_GAP, EVIDENCE_MARGIN = 20.0, 1.0  # nats
MIN_FISHER_ROW_COUNT, FISHER_ROWS_PER_WEIGHT = 4000, 10
TRUTH_TABLE_PENALTY = 0.001  # λ: the targets have no noise

LARGE_ROW_COUNT = 1500  # training rows, from which distillation starts from a larger network
MIN_WIDTH, MAX_WIDTH, MAX_FIRST_LAYER_WEIGHT_COUNT, MAX_DEEP_INPUT_COUNT = 10, 32, 2400, 32
MIN_ASINH_FLASH_BUDGET = 2048  # the transform takes as many bytes as 100 weights


class Compact(Pruning):
    """A small network with the accuracy of a tuned one: the method for your own table.

    It fits an ensemble of linear models, networks and trees by cross-validation inside the training rows,
    prunes networks towards the ensemble's predictions, and selects the one of least
    β L + ½ λ ‖w‖² + τ n within the budgets. With another `selection` or `regularization`, and on truth
    tables, it prunes on the targets themselves. docs/pruning.md gives both procedures.
    """

    name = "compact"
    version = "5"
    initial_penalty = 1.0
    hyperparameter_tolerance = 0.1

    hidden: list[Annotated[int, Field(ge=1)]] = Field(
        [10],
        max_length=limits.MAX_LAYER_COUNT,
        description="units in each hidden layer, before pruning; more on a large table",
    )
    regularization: (
        Literal["cross_validation", "mackay", "mackay_frozen", "eq5", "none"] | Annotated[float, Field(ge=0)]
    ) = Field("cross_validation", description="the rule that sets λ, or λ itself")  # type: ignore[assignment]
    selection: Literal["distillation", "granger", "bic", "aic", "evidence"] = Field(  # type: ignore[assignment]
        "distillation", description="the criterion that selects a network"
    )
    restarts: int = Field(5, ge=1, le=10_000, description="pruning paths from different initial weights")
    shortcuts: bool = Field(True, description="add direct input-to-output weights")
    input_transform: Literal["none", "asinh"] = Field("asinh", description="for skewed numeric inputs")
    flash_budget: int | None = Field(
        None, description="select a network whose integer header takes at most this many bytes"
    )

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        defaults = super().get_data_defaults(shape)
        if shape.generated:  # on parity, cross-validation and the evidence both select the empty network
            return defaults | {"selection": "granger", "shortcuts": False, "input_transform": "none"}
        return defaults

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        budget, defaults = settings["flash_budget"], dict[str, Any]()
        if isinstance(budget, int) and budget < MIN_ASINH_FLASH_BUDGET:
            defaults["input_transform"] = "none"
        if settings["selection"] != "distillation":
            return defaults | {"regularization": TRUTH_TABLE_PENALTY if shape.generated else "mackay_frozen"}
        if settings["regularization"] != "cross_validation":
            return defaults | {"selection": "evidence"}
        if shape.row_count >= LARGE_ROW_COUNT:
            defaults |= {"hidden": select_hidden_layers(shape), "restarts": 1}
        return defaults | {"max_weights": limits.MAX_WEIGHT_COUNT}

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if (self.selection == "distillation") != (self.regularization == "cross_validation"):
            yield (
                "regularization",
                f"{self.regularization} cannot be combined with selection: {self.selection}, because "
                "cross_validation and distillation require each other. Remove one of the two settings.",
            )
        if self.flash_budget is None:
            return
        minimum = estimate_empty_bytes(self.network(shape), shape.regression) + 2 * shape.output_count
        if not self.prune:
            yield "flash_budget", "cannot be met without pruning. Remove it, or `prune: false`."
        elif self.flash_budget < minimum:
            yield (
                "flash_budget",
                f"{self.flash_budget} cannot be met. The least budget that can is {minimum:,} bytes, which "
                "hold the code and connect one numeric input to every output.",
            )

    def build_budget(self, problem: Problem) -> Budget:
        budget = super().build_budget(problem)
        if self.flash_budget is None:
            return budget
        return FlashBudget(
            **vars(budget),
            byte_count=self.flash_budget,
            encoders=problem.encoders,
            is_regression=problem.shape.regression,
        )

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        size = self.network(shape).size
        return CostEstimate((5 + self.restarts) * (1e-2 + 5e-8 * size * max(shape.row_count, 1000)))

    def fit(self, problem: Problem, seed: int) -> Fit:
        if self.selection != "distillation":
            return super().fit(problem, seed)
        from nnexp.trainers.pruning.distillation import DistillationSpec, fit_by_distillation

        network, budget = self.network(problem.shape), self.build_budget(problem)
        removal = self.build_removal_rule(np.random.default_rng([seed, 1]))
        is_large = len(problem.train) >= LARGE_ROW_COUNT
        spec = DistillationSpec(network, budget, removal, self.restarts, self.prune, is_large)
        return fit_by_distillation(problem, spec, seed)

    def minimize_cost(self, candidate: Candidate, is_initial: bool) -> None:
        from nnexp.trainers.pruning.cross_validation import get_tolerance

        sample_count = max(MIN_FISHER_ROW_COUNT, FISHER_ROWS_PER_WEIGHT * len(candidate.weights))
        stride = max(1, candidate.row_count // sample_count)
        candidate.fit_lbfgs(3 if is_initial else 1, get_tolerance(candidate.row_count), stride)

    def build_path_spec(self, rng: np.random.Generator) -> PathSpec:
        return replace(
            super().build_path_spec(rng),
            max_prune_fraction=MAX_PRUNE_FRACTION,
            max_mean_saliency=MAX_MEAN_SALIENCY,
            max_criterion_gap=MAX_EVIDENCE_GAP if self.selection == "evidence" else inf,
        )

    def get_selection_margin(self) -> float:
        return EVIDENCE_MARGIN if self.selection == "evidence" else 0.0


def select_hidden_layers(shape: DatasetInfo) -> list[int]:
    """Return the layers from which pruning starts on a large table: as wide as its rows support.

    A second layer helps one output to follow sharp features of a few inputs. With many inputs or classes it
    costs weights and gains nothing.
    """
    max_width = min(MAX_WIDTH, MAX_FIRST_LAYER_WEIGHT_COUNT // max(shape.input_count, 1))
    width = max(min(round(sqrt(shape.row_count) / 2), max_width), MIN_WIDTH)
    is_deep = shape.output_count == 1 and shape.input_count <= MAX_DEEP_INPUT_COUNT
    return [width, width // 2] if is_deep else [width]


class Linear(Method):
    """Logistic, softmax or linear regression: the baseline that a network must beat.

    There is no hidden layer and no pruning. λ is set by MacKay's rule, and the seed is not used.
    """

    name = "linear"
    identity_excluded_settings = ("max_weights",)

    max_weights: int = Field(limits.MAX_FISHER_WEIGHT_COUNT, ge=1, description="refuse a larger model")

    def validate_settings(self, shape: DatasetInfo) -> Iterator[tuple[str, str]]:
        yield from super().validate_settings(shape)
        if (size := self.network(shape).size) > self.max_weights:
            yield "max_weights", format_size_error(size, self.max_weights)

    def estimate_cost(self, shape: DatasetInfo) -> CostEstimate:
        return CostEstimate(1e-2, parallel_run_count=1000)

    def load_kernels(self, shape: DatasetInfo) -> None:
        _build_linear_recipe(shape).load_kernels(shape)

    def fit_seeds(self, problem: Problem, seeds: range) -> Fits:
        fit = _build_linear_recipe(problem.shape).fit(problem, 0)
        return Fits.from_fits([Fit(fit.weights, fit.epochs, evidence=fit.evidence)] * len(seeds))


def _build_linear_recipe(shape: DatasetInfo) -> Compact:
    settings = {"hidden": [], "prune": False, "restarts": 1}
    settings |= {"regularization": "mackay_frozen", "selection": "evidence"}
    return Compact.model_validate(Compact.get_data_defaults(shape) | settings)
