"""The error measures and the validation loss on tiles. A total starts as a tile of zeros."""

from functools import partial

from nnexp.trainers import measures as terms
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.jit import jit_part
from nnexp.trainers.kernels.simd import Vector, jit_traced
from nnexp.trainers.measures import ABSOLUTES, LARGEST, SQUARES, Measures

_add_square, _add_absolute, _keep_largest = (
    jit_traced(partial(terms.add_error_term, kind)) for kind in (SQUARES, ABSOLUTES, LARGEST)
)
_compute_validation_residual = jit_traced(terms.compute_validation_residual)


@jit_part
def add_error(measures: Measures, output_index: int, residual: Vector, total: Vector) -> Vector:
    """Return `total` with `residual`, which is in the encoded units and 0 in padding rows."""
    scaled = residual * measures.target_scales[output_index]
    if measures.reduction_kind == SQUARES:
        return _add_square(scaled, total)
    if measures.reduction_kind == ABSOLUTES:
        return _add_absolute(scaled, total)
    return _keep_largest(scaled, total)


@jit_part
def add_validation_loss(
    measures: Measures, output: Vector, target: Vector, mask: Vector, total: Vector
) -> Vector:
    """The loss is the sum of the result times `validation_factor`."""
    return _add_square(_compute_validation_residual(output, target, *measures.output_range) * mask, total)


@jit_part
def reduce_error(measures: Measures, total: Vector) -> float:
    """Return the error of the one run whose rows fill `total`."""
    is_largest = measures.reduction_kind == LARGEST
    return measures.error_factor * (simd.largest(total) if is_largest else simd.total(total))


@jit_part
def reduce_lane_errors(measures: Measures, total: Vector, lanes: Vector) -> Vector:
    """Return the error of the run in each of `lanes`."""
    is_largest = measures.reduction_kind == LARGEST
    return measures.error_factor * (
        simd.largest_row(total, lanes) if is_largest else simd.row_sum(total, lanes)
    )
