"""The Hessian of the cost over the active weights, in the Fisher approximation."""

from functools import cached_property

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import cholesky


class Hessian:
    """β G + `shift` · I. `fisher` holds the lower triangle of G, or only its diagonal, of shape (1, n)."""

    def __init__(self, fisher: Array, precision: float, shift: float) -> None:
        self.fisher, self.precision, self.shift = fisher, float(precision), float(shift)
        self.is_dense = len(fisher) == fisher.shape[1]

    @property
    def curvatures(self) -> Array:
        """The diagonal of β G."""
        return self.precision * (self.fisher.diagonal() if self.is_dense else self.fisher[0])

    @cached_property
    def factor(self) -> Array:
        """The Cholesky factor. Requires a dense matrix."""
        factor = cholesky.allocate_factor(len(self.fisher))
        cholesky.factorize(self.fisher, self.precision, self.shift, factor)
        return factor

    @cached_property
    def inverse_diagonal(self) -> Array:
        return self._invert_factor()[1] if self.is_dense else 1 / (self.curvatures + self.shift)

    def compute_fisher(self) -> Array:
        """Return β G as a symmetric matrix."""
        if not self.is_dense:
            return np.diag(self.curvatures)
        return self.precision * (self.fisher + np.tril(self.fisher, -1).T)

    def compute_inverse(self) -> Array:
        if not self.is_dense:
            return np.diag(self.inverse_diagonal)
        inverse_factor = cholesky.unpack_panels(self._invert_factor()[0], len(self.fisher))
        return inverse_factor.T @ inverse_factor

    def _invert_factor(self) -> tuple[Array, Array]:
        factor = self.factor
        inverse_factor, diagonal = np.zeros(factor.shape), np.empty(factor.shape[1])
        cholesky.invert_factor(factor, inverse_factor, diagonal)
        return inverse_factor, diagonal[: len(self.fisher)]

    def count_effective_parameters(self) -> float:
        """Return MacKay's γ = n − λ tr (β G + λI)⁻¹, with λ = `shift`."""
        return float(np.maximum(1 - self.shift * self.inverse_diagonal, 0.0).sum())

    def compute_log_determinant(self) -> float:
        """Return log det (I + β G / λ), with λ = `shift`."""
        if not self.is_dense:
            return float(np.log1p(self.curvatures / self.shift).sum())
        pivots = cholesky.unpack_panels(self.factor, len(self.fisher)).diagonal()
        return float(np.log(pivots**2 / self.shift).sum())
