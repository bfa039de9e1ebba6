"""The update of Optimal Brain Surgeon, for several weights in turn on one Hessian."""

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import cholesky
from nnexp.trainers.kernels.jit import jit_kernel
from nnexp.trainers.kernels.products import add_scaled

MIN_VARIANCE = 1e-300


@jit_kernel
def remove_with_compensation(
    weights: Array, factor: Array, ranking: Array, variances: Array, max_increase: float, downdates: Array
) -> int:
    """Remove weights in the order of `ranking`, move the others by −Pᵢ wᵢ / Pᵢᵢ, and return their number.

    It removes at least one, at most `len(downdates)`, and stops before the predicted increase of the cost,
    Σ wᵢ² / 2Pᵢᵢ, reaches `max_increase`. P is the inverse of the Hessian that has the Cholesky `factor`, less
    d dᵀ for each row d of `downdates`, which starts as zeros. If `variances` holds the diagonal of P, then
    each removal moves the weight of least wᵢ² / Pᵢᵢ to the front of the remaining `ranking`.
    """
    increase = 0.0
    for count in range(len(downdates)):
        for rank in range(count + 1, len(variances) if count else 0):
            i, j = ranking[count], ranking[rank]
            if weights[j] * weights[j] * variances[i] < weights[i] * weights[i] * variances[j]:
                ranking[count], ranking[rank] = j, i
        index, column = ranking[count], downdates[count]
        column[index] = 1.0
        cholesky.solve(factor, column)
        for earlier in range(count):
            add_scaled(column, -downdates[earlier, index], downdates[earlier])
        root = np.sqrt(column[index] if column[index] > MIN_VARIANCE else MIN_VARIANCE)
        step_length = weights[index] / root
        increase += 0.5 * step_length * step_length
        if count and not increase < max_increase:
            return count
        for i in range(len(weights)):
            column[i] /= root
            weights[i] -= step_length * column[i]
        for i in range(len(variances)):
            variances[i] -= column[i] * column[i]
    return len(downdates)
