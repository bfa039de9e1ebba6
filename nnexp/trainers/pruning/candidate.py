"""A network that is being fitted and pruned, with the operations on it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log
from typing import Any

import numpy as np

from nnexp.data.problem import Rows
from nnexp.dead_units import clear_dead_units
from nnexp.network import Array, Network
from nnexp.trainers.kernels import gauss_newton, lbfgs, solvers
from nnexp.trainers.kernels.fisher import accumulate_fisher
from nnexp.trainers.kernels.solver_state import Tolerances
from nnexp.trainers.kernels.sparse_pass import SparseObjective
from nnexp.trainers.kernels.weight_removal import remove_with_compensation
from nnexp.trainers.pruning.hessian import Hessian
from nnexp.trainers.pruning.saliency import Full, RemovalRule, SaliencyContext, rank_weights
from nnexp.trainers.sparse_objective import ObjectiveBuilder, allocate_fisher_workspace

MIN_PENALTY, MAX_PENALTY, MAX_PRECISION = 1e-6, 1e4, 1e6
EPSILON = 1e-12  # lower bound of divisors
PENALTY_PER_ROW = 1e-6  # added to λ in the saliency, so that the Hessian is invertible at λ = 0
LBFGS_STEP_COUNT, LBFGS_DAMPING = 40, 0.3  # steps on one Fisher matrix, and the shift of its diagonal
LBFGS_HISTORY_SIZE, LBFGS_WINDOW_SIZE = 12, 5
MIN_DAMPING, MIN_RAISED_DAMPING = 1e-6, 1e-3
MAX_FACTOR_USE_COUNT = 4  # a step costs a twentieth of a new Fisher matrix and its Cholesky factor
DIAGONAL_PRUNE_FRACTION = 0.25

_NO_FISHER = np.zeros((0, 0))


@dataclass(frozen=True, eq=False)
class CandidateState:
    weights: Array
    active_indices: Array
    fisher: Array
    loss: float
    cost: float


class Candidate:
    """A network with cost β L + ½ λ ‖w‖². L is summed over the rows, and β = 1 for cross-entropy.

    `fisher` covers the weights at `active_indices`. With more than `max_dense_count` of them, `fit_lbfgs`
    computes only its diagonal, of shape (1, active_count).
    """

    def __init__(
        self, network: Network, rows: Rows, weights: Array, penalty: float, max_dense_count: float = inf
    ) -> None:
        self._builder = ObjectiveBuilder(network, rows, network.output != "linear")
        self._order, self._max_dense_count = self._builder.order, int(min(max_dense_count, network.size))
        self._fisher_workspace = allocate_fisher_workspace(network, self._max_dense_count)
        self.network, self.row_count, self.target_value_count = network, len(rows), rows.targets.size
        self.is_squared_error = network.output == "linear"
        self.penalty, self.precision = penalty, 1.0  # λ and β
        self.pass_count, self._damping = 0, 1.0
        self.reset(weights)

    def reset(self, weights: Array, mask: Array | None = None) -> None:
        """Restart from a copy of `weights`, with those in `mask` active (by default all)."""
        self.weights, self.active_indices = weights.copy(), self._order
        self.loss, self.fisher = inf, _NO_FISHER  # both without β
        self._cached_fisher, self._cached_indices = _NO_FISHER, self._order[:0]
        if mask is not None:
            self.apply_mask(mask)

    def save_state(self) -> CandidateState:
        return CandidateState(self.weights.copy(), self.active_indices, self.fisher, self.loss, self.cost)

    def load_state(self, state: CandidateState) -> None:
        self.weights, self.active_indices = state.weights.copy(), state.active_indices
        self.fisher, self.loss = state.fisher, state.loss

    @property
    def cost(self) -> float:
        return self.precision * self.loss + 0.5 * self.penalty * float(self.weights @ self.weights)

    @property
    def has_dense_fisher(self) -> bool:
        return len(self.fisher) == len(self.active_indices)

    def evaluate(self) -> None:
        """Compute the loss and the Fisher matrix at the current weights."""
        self.loss = self._compute_loss_and_gradient(self.active_indices)[0]
        self.update_fisher(stride=1)

    def fit_natural_gradient(self, max_round_count: int, tolerance: float = 1e-3) -> None:
        """Minimise the cost, with at most `max_round_count` new Fisher matrices. `tolerance` is in nats."""
        rule = gauss_newton.DampingRule(
            min(self._damping, 1.0), MIN_DAMPING, MIN_RAISED_DAMPING, MAX_FACTOR_USE_COUNT
        )
        state = gauss_newton.allocate_state(
            len(self.active_indices), rule, Tolerances(float(tolerance)), self._fisher_workspace,
            None if self.fisher is _NO_FISHER else self.fisher,
        )  # fmt: skip
        self._minimize(solvers.minimize_gauss_newton, state, max_round_count)
        self.fisher, self._damping = state.fisher, float(state.scalars[0]["damping"])

    def fit_lbfgs(
        self, max_round_count: int, tolerance: float, stride: int = 1, relative_damping: float = 0.0
    ) -> None:
        """Minimise the cost, with a new Fisher matrix from every `stride`-th tile after each round.

        A dense matrix is damped by at least `relative_damping` times its mean curvature.
        """
        if self.fisher is _NO_FISHER:
            is_active = self._get_mask()[self._cached_indices]
            if len(is_active) and is_active.sum() == len(self.active_indices):
                self.fisher = self._cached_fisher[is_active].compress(is_active, axis=1)
            else:
                self.update_fisher(stride)
        tolerances = Tolerances(tolerance / 100, absolute=float(tolerance), window_size=LBFGS_WINDOW_SIZE)
        for _ in range(max_round_count):
            damping = LBFGS_DAMPING
            if relative_damping and self.has_dense_fisher and len(self.fisher):
                damping = max(damping, relative_damping * self.precision * self.fisher.diagonal().mean())
            hessian = self._build_hessian(self.penalty + damping)
            state = lbfgs.allocate_state(
                hessian.factor if hessian.is_dense else hessian.inverse_diagonal,
                len(self.active_indices),
                LBFGS_HISTORY_SIZE,
                tolerances,
            )
            has_converged = self._minimize(solvers.minimize_lbfgs, state, LBFGS_STEP_COUNT)
            self.update_fisher(stride)
            if has_converged:
                break

    def _minimize(
        self, minimize: Callable[..., tuple[float, int, bool]], state: Any, round_count: int
    ) -> bool:
        state.trial_weights[:] = self.weights[self.active_indices]
        self.loss, pass_count, has_converged = minimize(self._build_objective(), state, round_count)
        self.weights[self.active_indices] = state.weights
        self.pass_count += pass_count
        return has_converged

    def update_fisher(self, stride: int) -> None:
        is_dense = len(self.active_indices) <= self._max_dense_count
        self.fisher = self._compute_fisher(self.active_indices, is_dense, stride if is_dense else 1)

    def _build_objective(self) -> SparseObjective:
        return self._builder.build_objective(self.active_indices, self.precision, self.penalty)

    def _build_hessian(self, shift: float) -> Hessian:
        return Hessian(self.fisher, self.precision, shift)

    def _compute_fisher(self, indices: Array, is_dense: bool, stride: int) -> Array:
        fisher = np.zeros((len(indices) if is_dense else 1, len(indices)))
        objective = self._builder.build_objective(indices, 1.0, 0.0)
        accumulate_fisher(objective, self._fisher_workspace, self.weights[indices], stride, fisher)
        return fisher

    def _compute_loss_and_gradient(self, indices: Array) -> tuple[float, Array]:
        """Return L, and the gradient of β L at `indices`."""
        state = lbfgs.allocate_state(np.ones(len(indices)), len(indices), 1, Tolerances(inf))
        state.trial_weights[:] = self.weights[indices]
        objective = self._builder.build_objective(indices, self.precision, 0.0)
        loss, _, _ = solvers.minimize_lbfgs(objective, state, 0)  # takes no step, and is compiled already
        return loss, state.gradient

    def _get_mask(self) -> Array:
        mask = np.zeros(len(self.weights), bool)
        mask[self.active_indices] = True
        return mask

    def set_penalty(self, parameter_count: float) -> None:
        """Set λ to `parameter_count` / ‖w‖²."""
        squared_norm = max(float(self.weights @ self.weights), EPSILON)
        self.penalty = min(max(parameter_count / squared_norm, MIN_PENALTY), MAX_PENALTY)

    def update_hyperparameters(self, include_penalty: bool) -> float:
        """Apply MacKay's update to β, and to λ if `include_penalty`. Return the larger relative change."""
        if not len(self.active_indices) or not (include_penalty or self.is_squared_error):
            return 0.0
        penalty, precision = self.penalty, self.precision
        parameter_count = self._build_hessian(max(penalty, MIN_PENALTY)).count_effective_parameters()
        if include_penalty:
            self.set_penalty(parameter_count)
        if self.is_squared_error:
            degrees_of_freedom = max(self.target_value_count - parameter_count, 1)
            self.precision = min(degrees_of_freedom / max(2 * self.loss, EPSILON), MAX_PRECISION)
        return max(
            abs(self.penalty - penalty) / max(penalty, EPSILON), abs(self.precision - precision) / precision
        )

    def remove_weights(self, rule: RemovalRule, max_count: int = 1, max_increase: float = 0.0) -> None:
        """Remove between 1 and `max_count` weights, while the cost is predicted to rise under `max_increase`.

        With a diagonal Fisher matrix, DIAGONAL_PRUNE_FRACTION of the weights are removed instead.
        """
        indices, hessian = self.active_indices, self._build_pruning_hessian()
        context = SaliencyContext(
            self.network, rule.rng, indices, hessian, lambda: self._compute_loss_and_gradient(indices)[1]
        )
        weights, ranking = self.weights[indices], rank_weights(rule.saliency, self.weights, context)
        if not hessian.is_dense:
            count = max(1, int(DIAGONAL_PRUNE_FRACTION * len(indices)))
        elif rule.compensate:
            # Each removal changes the full saliency of the others, at no extra cost.
            variances = hessian.inverse_diagonal if type(rule.saliency) is Full else np.zeros(0)
            downdates = np.zeros((max_count, len(indices)))
            count = remove_with_compensation(
                weights, hessian.factor, ranking, variances, float(max_increase), downdates
            )
            self.weights[indices] = weights
        else:
            increases = 0.5 * weights**2 * (hessian.curvatures + hessian.shift)
            count = max(1, int((increases[ranking[:max_count]].cumsum() < max_increase).sum()))
        mask = self._get_mask()
        mask[indices[ranking[:count]]] = False
        self.apply_mask(mask)

    def _build_pruning_hessian(self) -> Hessian:
        return self._build_hessian(self.penalty + PENALTY_PER_ROW * self.row_count)

    def remove_columns(self, input_columns: Array, count: int) -> None:
        """Remove all weights from the `count` least salient source columns, and compensate with the others.

        `input_columns` (input_count,) gives each input's column. The saliency of a column with weights S is
        ½ w_Sᵀ (P_SS)⁻¹ w_S, where P is the inverse Hessian. Requires a dense Fisher matrix.
        """
        weights, sources = self.weights[self.active_indices], self.network.connections[0][self.active_indices]
        columns = np.append(input_columns, -1)[np.minimum(sources, len(input_columns))]
        column_weights = [np.flatnonzero(columns == column) for column in np.unique(columns[columns >= 0])]
        inverse, mask = self._build_pruning_hessian().compute_inverse(), self._get_mask()
        for _ in range(count):
            saliencies = [
                weights[indices] @ np.linalg.solve(inverse[np.ix_(indices, indices)], weights[indices])
                for indices in column_weights
            ]
            indices = column_weights.pop(int(np.argmin(saliencies)))
            gain = np.linalg.solve(inverse[np.ix_(indices, indices)], inverse[indices]).T
            weights, inverse = weights - gain @ weights[indices], inverse - gain @ inverse[indices]
            mask[self.active_indices[indices]] = False
        self.weights[self.active_indices] = weights
        self.apply_mask(mask)

    def restore_weights(self, count: int) -> None:
        """Activate, at zero, up to `count` inactive weights: those with the largest gradient² / curvature."""
        curvatures = self.precision * self._compute_fisher(self._order, False, 1)[0] + self.penalty
        gains, mask = np.zeros(len(self.weights)), self._get_mask()
        gains[self._order] = self._compute_loss_and_gradient(self._order)[1] ** 2 / curvatures
        gains[mask] = 0.0
        indices = np.argsort(-gains, kind="stable")[:count]
        mask[indices[gains[indices] > 0]] = True
        self.apply_mask(mask)

    def apply_mask(self, mask: Array) -> None:
        """Remove the weights outside `mask`, and the units that this leaves without input or output."""
        self.weights, mask = np.where(mask, self.weights, 0.0), mask.copy()
        clear_dead_units(self.network, self.weights, mask)
        if self.fisher is not _NO_FISHER and self.has_dense_fisher:
            self._cached_fisher, self._cached_indices = self.fisher, self.active_indices
        self.active_indices, self.fisher = self._order[mask[self._order]], _NO_FISHER

    def compute_evidence(self) -> float:
        """Return the negative log evidence, by Laplace's approximation."""
        log_determinant = self._build_hessian(max(self.penalty, MIN_PENALTY)).compute_log_determinant()
        return self.cost + 0.5 * log_determinant - 0.5 * self.target_value_count * log(self.precision)
