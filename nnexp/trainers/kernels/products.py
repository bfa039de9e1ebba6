"""Products of short vectors and thin matrices, which BLAS would spend longer copying than multiplying."""

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.jit import jit_internal, jit_part
from nnexp.trainers.kernels.simd import LANES, Vector, fma, load_lanes

type VectorTriple = tuple[Vector, Vector, Vector]


@jit_internal
def dot(a: Array, b: Array) -> float:
    sums, register_count = simd.zeros(), len(a) // LANES
    for index in range(register_count):
        sums = fma(load_lanes(a, index), load_lanes(b, index), sums)
    total = simd.total(sums)
    for i in range(register_count * LANES, len(a)):
        total += a[i] * b[i]
    return total


@jit_internal
def add_scaled(vector: Array, scale: float, other: Array) -> None:
    for i in range(len(vector)):
        vector[i] += scale * other[i]


@jit_part
def _accumulate(a: VectorTriple, b: Vector, sums: VectorTriple) -> VectorTriple:
    return fma(a[0], b, sums[0]), fma(a[1], b, sums[1]), fma(a[2], b, sums[2])


@jit_part
def _add_totals(result: Array, row: int, stop: int, column: int, sums: VectorTriple) -> None:
    if column <= row:
        result[row, column] += simd.total(sums[0])
    if column <= row + 1 < stop:
        result[row + 1, column] += simd.total(sums[1])
    if column <= row + 2 < stop:
        result[row + 2, column] += simd.total(sums[2])


@jit_internal
def add_products(left: Array, right: Array, length: int, result: Array, first: int, stop: int) -> None:
    """result[i, j] += left[i − first] · right[j], for first ≤ i < stop and j ≤ i.

    The products cover the first `length` columns. Twelve sums of three rows by four stay in registers, so
    `left` and `right` need three readable rows past their last.
    """
    step = left.shape[1] // LANES
    for column in range(0, stop, 4):
        for row in range(first if first > column else column, stop, 3):
            zero = simd.zeros()
            s0 = s1 = s2 = s3 = (zero, zero, zero)
            i, j = (row - first) * step, column * step
            for index in range(length // LANES):
                simd.disable_unrolling()
                a = (
                    load_lanes(left, i + index),
                    load_lanes(left, i + index + step),
                    load_lanes(left, i + index + 2 * step),
                )
                s0 = _accumulate(a, load_lanes(right, j + index), s0)
                s1 = _accumulate(a, load_lanes(right, j + index + step), s1)
                s2 = _accumulate(a, load_lanes(right, j + index + 2 * step), s2)
                s3 = _accumulate(a, load_lanes(right, j + index + 3 * step), s3)
            _add_totals(result, row, stop, column, s0)
            _add_totals(result, row, stop, column + 1, s1)
            _add_totals(result, row, stop, column + 2, s2)
            _add_totals(result, row, stop, column + 3, s3)
