"""Short vectors of float64 as a Numba type, so that kernels do not depend on automatic vectorisation.

LLVM splits a vector into whatever registers the CPU has. Every element goes through the same
instructions, so a run's numbers do not depend on the lane that it occupies.

The widths are a register of LANES values, and a tile of ROWS × LANES. In arithmetic a scalar or the narrower
vector is repeated to fit the wider one. Loads and stores see a contiguous array as a sequence of vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.cgutils import unpack_tuple
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from nnexp.trainers.kernels.lowering import call_intrinsic, emit_trace
from nnexp.trainers.kernels.tracing import trace_function

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
TILE = 4 * LANES  # two tiles and their operands then fit in the CPU's registers
ROWS = TILE // LANES

Vector = Any  # a value of VectorType, in annotations


class VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, _get_vector_type(kind.width))


def _get_vector_type(width: int) -> Any:
    return ir.VectorType(ir.DoubleType(), width)


def _shuffle(builder: Any, vector: Any, elements: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(elements))(elements))


def repeat_vector(builder: Any, value: Any, width: int) -> Any:
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(_get_vector_type(1)(ir.Undefined), value, ir.IntType(32)(0))
    return _shuffle(builder, value, [index % value.type.count for index in range(width)])


def _define_elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    width = max(getattr(kind, "width", 1) for kind in kinds)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(repeat_vector(builder, value, width) for value in values))

    return VectorType(width)(*(k if isinstance(k, VectorType) else types.float64 for k in kinds)), generate


def _define_operator(operation: Any, instruction: str) -> None:
    """Lower `operation` directly: an `overload` would compile a function for each pair of operand types."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b)

    @infer_global(operation)
    class _Template(AbstractTemplate):
        def generic(self, operands: tuple[Any, ...], keywords: Any) -> Any:
            has_vector = any(isinstance(operand, VectorType) for operand in operands)
            return _define_elementwise(emit, *operands)[0] if has_vector else None

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.float64)
    @lower_builtin(operation, types.float64, VectorType)
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _define_elementwise(emit, *signature.args)[1](context, builder, signature, values)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def jit_traced(function: Callable[..., Any]) -> Any:
    """Compile elementwise NumPy code for vectors and scalars."""

    @intrinsic
    def call_traced(typing: Any, *kinds: Any) -> Any:
        trace = trace_function(function, len(kinds))
        vector = VectorType(max(getattr(kind, "width", 1) for kind in kinds))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                repeat_vector(builder, value, vector.width) for value in unpack_tuple(builder, values[0])
            ]
            (result,) = emit_trace(builder, trace, arguments)
            return result

        return vector(types.StarArgTuple.from_types(kinds)), generate

    return call_traced


maximum = jit_traced(lambda a, b: np.where(a > b, a, b))  # gives `b` where that is NaN
square_root = jit_traced(np.sqrt)
fma = jit_traced(lambda a, b, c: a * b + c)  # fused where the CPU can


@intrinsic
def disable_unrolling(typing: Any) -> Any:
    """An empty instruction, which keeps LLVM from unrolling a loop that is too short to gain from it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def zeros(typing: Any) -> Any:
    return VectorType(LANES)(), lambda context, builder, signature, values: _get_vector_type(LANES)(0.0)


@intrinsic
def broadcast_tile(typing: Any, a: Any) -> Any:
    """A scalar or lanes, repeated to fill a tile."""
    return VectorType(TILE)(a), lambda context, builder, signature, values: repeat_vector(
        builder, values[0], TILE
    )


def _get_address(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = builder.mul(values[1], values[1].type(width))
    return builder.bitcast(builder.gep(data, [offset]), _get_vector_type(width).as_pointer())


def _emit_load(width: int, repeat: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_get_address(context, builder, signature, values, width), align=8)
        return _shuffle(builder, loaded, [index // repeat for index in range(width * repeat)])

    return generate


def _define_load(width: int) -> Any:
    return intrinsic(
        lambda typing, array, index: (VectorType(width)(array, types.intp), _emit_load(width, 1))
    )


load_lanes = _define_load(LANES)
load_tile = _define_load(TILE)


@intrinsic
def store_vector(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _get_address(context, builder, signature, values, vector.width), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), generate


@intrinsic
def fold(typing: Any, a: Any, b: Any, start: Any) -> Any:
    """Lanes `start` plus the sum of a · b over the rows of two tiles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[2]
        for first in range(0, a.width, start.width):
            row = list(range(first, first + start.width))
            total = call_intrinsic(
                builder, "fmuladd", *(_shuffle(builder, value, row) for value in values[:2]), total
            )
        return total

    return start(a, b, start), generate


def _combine_segments(emit: Callable[..., Any], builder: Any, vector: Any, width: int) -> Any:
    """Combine the segments of `width` elements of `vector` into one, pair by pair."""

    def combine(first: int, segment_count: int) -> Any:
        if segment_count == 1:
            return _shuffle(builder, vector, list(range(first, first + width)))
        half = segment_count // 2
        second = combine(first + half * width, segment_count - half)
        return emit(builder, combine(first, half), second)

    return combine(0, vector.type.count // width)


def _define_reduction(emit: Callable[..., Any]) -> Any:
    """Define a function from a vector to a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_combine_segments(emit, builder, values[0], 1), ir.IntType(32)(0))

    return intrinsic(lambda typing, a: (types.float64(a), generate))


def _define_row_reduction(emit: Callable[..., Any]) -> Any:
    """Define a function from a tile and a prototype of the lanes to one value for each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _combine_segments(emit, builder, values[0], signature.return_type.width)

    return intrinsic(lambda typing, a, lanes: (lanes(a, lanes), generate))


total = _define_reduction(lambda builder, a, b: builder.fadd(a, b))
product = _define_reduction(lambda builder, a, b: builder.fmul(a, b))
largest = _define_reduction(lambda builder, a, b: call_intrinsic(builder, "maximum", a, b))
row_sum = _define_row_reduction(lambda builder, a, b: builder.fadd(a, b))
largest_row = _define_row_reduction(lambda builder, a, b: call_intrinsic(builder, "maximum", a, b))


@intrinsic
def zero_lanes(typing: Any, groups: Any) -> Any:
    """Zeros, LANES for each element of the tuple `groups`, whose length is known at compile time."""
    width = LANES * len(groups)
    return VectorType(width)(groups), lambda context, builder, signature, values: _get_vector_type(width)(0.0)


@intrinsic
def broadcast_like(typing: Any, prototype: Any, a: Any) -> Any:
    """A scalar or lanes, repeated to the width of `prototype`."""
    return _define_elementwise(lambda builder, _, value: value, prototype, a)


@intrinsic
def load_like(typing: Any, array: Any, index: Any, prototype: Any) -> Any:
    """Load a vector with the width of `prototype`."""
    return prototype(array, types.intp, prototype), _emit_load(prototype.width, 1)


@intrinsic
def load_source(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Load a tile. A three-dimensional `array` holds data rows, whose values are repeated in all `lanes`."""
    repeat = lanes.width if array.ndim == 3 else 1
    return VectorType(TILE)(array, types.intp, lanes), _emit_load(TILE // repeat, repeat)
