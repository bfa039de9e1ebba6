"""The Hessian of the cost over the active weights, in the Fisher approximation."""

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotri, dtrtri

from nnexp.network import Array
from nnexp.trainers.kernels.lapack import factorize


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
        """The lower Cholesky factor, or the inverse diagonal, of shape (1, n)."""
        if not self.is_dense:
            return 1 / (self.precision * self.fisher + self.shift)
        factor = np.zeros(self.fisher.shape)
        factorize(self.fisher, self.precision, self.shift, factor)
        return factor

    @cached_property
    def inverse_diagonal(self) -> Array:
        if not self.is_dense:
            return self.factor[0]
        inverse_factor = dtrtri(self.factor.T)[0].T
        return np.einsum("ij,ij->j", inverse_factor, inverse_factor)

    def compute_fisher(self) -> Array:
        """Return β G as a symmetric matrix."""
        return _mirror(self.precision * self.fisher) if self.is_dense else np.diag(self.curvatures)

    def compute_inverse(self) -> Array:
        return _mirror(dpotri(self.factor.T)[0].T) if self.is_dense else np.diag(self.inverse_diagonal)

    def count_effective_parameters(self) -> float:
        """Return MacKay's γ = n − λ tr (β G + λI)⁻¹, with λ = `shift`."""
        return float(np.maximum(1 - self.shift * self.inverse_diagonal, 0.0).sum())

    def compute_log_determinant(self) -> float:
        """Return log det (I + β G / λ), with λ = `shift`."""
        pivots = self.factor.diagonal() ** 2 if self.is_dense else 1 / self.factor
        return float(np.log(pivots / self.shift).sum())


def _mirror(lower_triangle: Array) -> Array:
    return lower_triangle + np.tril(lower_triangle, -1).T
