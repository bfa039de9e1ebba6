"""A network that is being fitted and pruned, with the operations on it."""

from dataclasses import dataclass
from math import inf, log

import numpy as np

from nnexp.activations import KINDS
from nnexp.data.problem import Rows
from nnexp.network import Array, Network
from nnexp.trainers.kernels import fisher, natural_gradient, quasi_newton, saliency
from nnexp.trainers.kernels.simd import TILE

MIN_PENALTY, MAX_PENALTY, MAX_PRECISION = 1e-6, 1e4, 1e6
EPSILON = 1e-12  # lower bound of divisors
PENALTY_PER_ROW = 1e-6  # added to λ in the saliency, so that the Hessian is invertible at λ = 0
LBFGS_STEP_COUNT, LBFGS_DAMPING = 40, 0.3  # steps on one Fisher matrix, and the shift of its diagonal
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
        sizes, kinds = network.sizes, (KINDS.index(network.activation), KINDS.index(network.output))
        self._spec = fisher.NetworkSpec(*kinds, sizes[0], sizes[-1], sum(sizes))
        self._connections, self._blocks = np.array(network.connections), rows.to_blocks(TILE)
        self._order = np.lexsort(self._connections)  # by target and then source, as the kernels require
        self._sorted_connections = np.ascontiguousarray(self._connections[:, self._order])
        self._max_dense_count = max_dense_count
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
            self.apply_mask(mask.copy())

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

    def _get_kernel_arguments(self, indices: Array) -> tuple[fisher.NetworkSpec, Array, Array, Array, Array]:
        return self._spec, self._connections, self._blocks, indices, self.weights[indices]

    def fit_natural_gradient(self, max_round_count: int, tolerance: float = 1e-3) -> None:
        """Minimise the cost, with at most `max_round_count` Fisher matrices. `tolerance` is in nats."""
        weights, self.loss, self.fisher, self._damping, pass_count = (
            natural_gradient.minimize_natural_gradient(
                *self._get_kernel_arguments(self.active_indices), self.fisher, self.precision, self.penalty,
                min(self._damping, 1.0), max_round_count, tolerance,
            )
        )  # fmt: skip
        self.weights[self.active_indices] = weights
        self.pass_count += pass_count

    def fit_lbfgs(self, max_round_count: int, tolerance: float, stride: int = 1) -> None:
        """Minimise the cost, with a new Fisher matrix from every `stride`-th tile after each round."""
        if self.fisher is _NO_FISHER:
            is_active = np.isin(self._cached_indices, self.active_indices, kind="table")
            if len(is_active) and is_active.sum() == len(self.active_indices):
                self.fisher = self._cached_fisher[np.ix_(is_active, is_active)]
            else:
                self.update_fisher(stride)
        for _ in range(max_round_count):
            weights, self.loss, pass_count, has_converged = quasi_newton.minimize_lbfgs(
                *self._get_kernel_arguments(self.active_indices), self.fisher, self.precision, self.penalty,
                LBFGS_DAMPING, LBFGS_STEP_COUNT, tolerance,
            )  # fmt: skip
            self.weights[self.active_indices] = weights
            self.pass_count += pass_count
            self.update_fisher(stride)
            if has_converged:
                break

    def update_fisher(self, stride: int) -> None:
        arguments = self._get_kernel_arguments(self.active_indices)
        if len(self.active_indices) > self._max_dense_count:
            self.fisher = fisher.compute_fisher_diagonal(*arguments)
        else:
            self.fisher = fisher.compute_fisher(*arguments, stride)

    def set_penalty(self, parameter_count: float) -> None:
        """Set λ to `parameter_count` / ‖w‖²."""
        squared_norm = max(float(self.weights @ self.weights), EPSILON)
        self.penalty = min(max(parameter_count / squared_norm, MIN_PENALTY), MAX_PENALTY)

    def update_hyperparameters(self, include_penalty: bool) -> float:
        """Apply MacKay's update to β, and to λ if `include_penalty`. Return the larger relative change."""
        if not len(self.active_indices) or not (include_penalty or self.is_squared_error):
            return 0.0
        penalty, precision = self.penalty, self.precision
        if self.has_dense_fisher:
            parameter_count = saliency.count_effective_parameters(
                self.fisher, precision, max(penalty, MIN_PENALTY)
            )
        else:
            parameter_count = float((1 - penalty / (precision * self.fisher + penalty)).sum())
        if include_penalty:
            self.set_penalty(parameter_count)
        if self.is_squared_error:
            degrees_of_freedom = max(self.target_value_count - parameter_count, 1)
            self.precision = min(degrees_of_freedom / max(2 * self.loss, EPSILON), MAX_PRECISION)
        return max(
            abs(self.penalty - penalty) / max(penalty, EPSILON), abs(self.precision - precision) / precision
        )

    def remove_weights(self, saliency_kind: str, max_count: int = 1, max_total_saliency: float = 0.0) -> None:
        """Remove between 1 and `max_count` weights, while their saliency sums to under `max_total_saliency`.

        With a diagonal Fisher matrix, DIAGONAL_PRUNE_FRACTION of the weights are removed instead.
        """
        weights, mask = self.weights[self.active_indices], np.zeros(len(self.weights), bool)
        shift = self.penalty + PENALTY_PER_ROW * self.row_count
        if self.has_dense_fisher:
            self.weights[self.active_indices], mask[self.active_indices] = saliency.remove_weights(
                weights, self.fisher, self.precision, shift, saliency.SALIENCIES.index(saliency_kind),
                max_count, max_total_saliency,
            )  # fmt: skip
        else:
            curvatures = 1.0 if saliency_kind == "magnitude" else self.precision * self.fisher[0] + shift
            ranking = self.active_indices[np.argsort(weights**2 * curvatures, kind="stable")]
            mask[ranking[max(1, int(DIAGONAL_PRUNE_FRACTION * len(ranking))) :]] = True
        self.apply_mask(mask)

    def remove_columns(self, input_columns: Array, count: int) -> None:
        """Remove all weights from the `count` least salient source columns, and compensate with the others.

        `input_columns` (input_count,) gives each input's column. The saliency of a column with weights S is
        ½ w_Sᵀ (P_SS)⁻¹ w_S, where P is the inverse Hessian. Requires a dense Fisher matrix.
        """
        weights, sources = self.weights[self.active_indices], self._connections[0, self.active_indices]
        columns = np.append(input_columns, -1)[np.minimum(sources, len(input_columns))]
        column_weights = [np.flatnonzero(columns == column) for column in np.unique(columns[columns >= 0])]
        hessian = self.precision * (np.tril(self.fisher) + np.tril(self.fisher, -1).T)
        hessian += (self.penalty + PENALTY_PER_ROW * self.row_count) * np.eye(len(hessian))
        inverse, mask = np.linalg.inv(hessian), np.zeros(len(self.weights), bool)
        mask[self.active_indices] = True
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
        arguments = self._get_kernel_arguments(self._order)
        curvatures = self.precision * fisher.compute_fisher_diagonal(*arguments)[0] + self.penalty
        gains, mask = np.zeros(len(self.weights)), np.zeros(len(self.weights), bool)
        gains[self._order] = fisher.compute_gradient(*arguments) ** 2 / curvatures
        gains[self.active_indices], mask[self.active_indices] = 0.0, True
        indices = np.argsort(-gains, kind="stable")[:count]
        mask[indices[gains[indices] > 0]] = True
        self.apply_mask(mask)

    def apply_mask(self, mask: Array) -> None:
        """Remove the weights outside `mask`, and the units that this leaves without input or output."""
        weights, mask = np.where(mask, self.weights, 0.0)[self._order], mask[self._order]
        saliency.delete_dead_units(self._spec, self._sorted_connections, weights, mask)
        if self.fisher is not _NO_FISHER and self.has_dense_fisher:
            self._cached_fisher, self._cached_indices = self.fisher, self.active_indices
        self.weights[self._order] = weights
        self.active_indices, self.fisher = self._order[mask], _NO_FISHER

    def compute_evidence(self) -> float:
        """Return the negative log evidence, by Laplace's approximation."""
        penalty = max(self.penalty, MIN_PENALTY)
        if self.has_dense_fisher:
            log_determinant = saliency.compute_log_determinant(self.fisher, self.precision, penalty)
        else:
            log_determinant = float(np.log1p(self.precision * self.fisher / penalty).sum())
        return self.cost + 0.5 * log_determinant - 0.5 * self.target_value_count * log(self.precision)
