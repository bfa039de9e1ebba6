"""SciPy's BLAS and LAPACK, callable from cached kernels.

Matrices are in C order and only their lower triangle is read, which Fortran sees as the upper one.
"""

from typing import Any

import llvmlite.binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.jit import jit_internal, jit_kernel


def _bind_function(library: str, name: str, argument_count: int) -> Any:
    # By symbol, because Numba does not cache code that holds a function's address.
    llvmlite.binding.add_symbol(f"nnexp_{name}", get_cython_function_address(f"scipy.linalg.{library}", name))
    return types.ExternalFunction(f"nnexp_{name}", types.void(*[types.voidptr] * argument_count))


_dpotrf = _bind_function("cython_lapack", "dpotrf", 5)
_dtrsv = _bind_function("cython_blas", "dtrsv", 8)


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


@intrinsic
def _read_status(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[0], cgutils.int32_t.as_pointer()))

    return types.int32(address), generate


_UPPER, _DEFAULT, _TRANSPOSED = ord("U"), ord("N"), ord("T")


@simd.disable_reference_counts
@jit_kernel
def factorize(matrix: Array, scale: float, shift: float, factor: Array) -> float:
    """Write L to the lower triangle of `factor`, with L Lᵀ = scale · matrix + shift · I. Return `shift`.

    Rounding can leave a singular matrix slightly indefinite, so `shift` grows until it can be factored.
    """
    size = len(matrix)
    while size and shift < 1e300:
        for row in range(size):
            for column in range(row + 1):
                factor[row, column] = scale * matrix[row, column]
            factor[row, row] += shift
        status = _ref(0)
        _dpotrf(_ref(_UPPER), _ref(size), _ref(factor), _ref(size), status)
        if not _read_status(status):
            break
        shift = 10 * shift if shift > 1e-12 else 1e-11
    return shift


@simd.disable_reference_counts
@jit_internal
def solve(factor: Array, vector: Array) -> None:
    """vector ← (L Lᵀ)⁻¹ vector."""
    if len(factor):
        upper, default, size = _ref(_UPPER), _ref(_DEFAULT), _ref(len(factor))
        _dtrsv(upper, _ref(_TRANSPOSED), default, size, _ref(factor), size, _ref(vector), _ref(1))
        _dtrsv(upper, default, default, size, _ref(factor), size, _ref(vector), _ref(1))
