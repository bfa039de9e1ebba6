"""SciPy's BLAS and LAPACK, callable from cached kernels.

Matrices are in C order and only their lower triangle is read, which Fortran sees as the upper one.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from nnexp.network import Array
from nnexp.trainers.kernels.jit import jit_internal


def _bind_function(library: str, name: str, argument_count: int) -> Any:
    # By symbol, because Numba does not cache code that holds a function's address.
    llvmlite.binding.add_symbol(f"nnexp_{name}", get_cython_function_address(f"scipy.linalg.{library}", name))
    return types.ExternalFunction(f"nnexp_{name}", types.void(*[types.voidptr] * argument_count))


_dpotrf = _bind_function("cython_lapack", "dpotrf", 5)
_dtrsv = _bind_function("cython_blas", "dtrsv", 8)
_dtrtri = _bind_function("cython_lapack", "dtrtri", 6)


@intrinsic
def _ref(typing: Any, value: Any) -> Any:
    """Fortran takes every argument by address: that of an array's data, or of a copy of a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(value, types.Array):
            address = context.make_array(value)(context, builder, values[0]).data
        else:
            is_integer = isinstance(value, types.Integer)
            address = cgutils.alloca_once_value(
                builder, builder.trunc(values[0], cgutils.int32_t) if is_integer else values[0]
            )
        return builder.bitcast(address, cgutils.voidptr_t)

    return types.voidptr(types.unliteral(value)), generate


_UPPER, _DEFAULT, _TRANSPOSED = ord("U"), ord("N"), ord("T")


@jit_internal
def try_cholesky(matrix: Array, scale: float, shift: float, factor: Array) -> bool:
    """Factor scale · matrix + shift · I as L Lᵀ. Return False if it is not positive definite."""
    size = len(matrix)
    for row in range(size):
        for column in range(row + 1):
            factor[row, column] = scale * matrix[row, column]
        factor[row, row] += shift
    info = np.zeros(1, np.int32)
    _dpotrf(_ref(_UPPER), _ref(size), _ref(factor), _ref(max(size, 1)), _ref(info))
    return info[0] == 0


@jit_internal
def factorize(matrix: Array, scale: float, shift: float) -> Array:
    """Return the Cholesky factor of `scale` · `matrix` + `shift` · I.

    Rounding can leave a singular matrix slightly indefinite, so `shift` grows until it can be factored.
    """
    factor = np.zeros(matrix.shape)
    while not try_cholesky(matrix, scale, shift, factor) and shift < 1e300:
        shift = max(10 * shift, 1e-8)
    return factor


@jit_internal
def solve(factor: Array, vector: Array) -> None:
    """vector ← (L Lᵀ)⁻¹ vector."""
    size = len(factor)
    for mode in (_TRANSPOSED, _DEFAULT):
        _dtrsv(
            _ref(_UPPER),
            _ref(mode),
            _ref(_DEFAULT),
            _ref(size),
            _ref(factor),
            _ref(max(size, 1)),
            _ref(vector),
            _ref(1),
        )


@jit_internal
def compute_inverse_diagonal(factor: Array) -> Array:
    """Return the diagonal of (L Lᵀ)⁻¹."""
    size, inverse, diagonal = len(factor), factor.copy(), np.zeros(len(factor))
    _dtrtri(_ref(_UPPER), _ref(_DEFAULT), _ref(size), _ref(inverse), _ref(max(size, 1)), _ref(0))
    for row in range(size):
        for column in range(row + 1):
            diagonal[column] += inverse[row, column] ** 2
    return diagonal
