"""Compiles a traced update rule to a function that the lane kernel calls through its address:

    void update(double *weights, double *gradient, double *state, double *variables,
                intptr weight_count, intptr group_count, double gradient_scale)

It takes one step in each lane, and resets `gradient` to 0. Every row of an array has group_count × LANES
values, which is LANES or TILE. `state` has `array_count` rows for each weight. The rows of `variables` are
the weight decay, the step scale, the rule's settings, the step index, and the scalars of its state.
"""

import ctypes
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from nnexp.network import Array
from nnexp.trainers.kernels.jit import compile_function
from nnexp.trainers.kernels.lowering import emit_trace
from nnexp.trainers.kernels.simd import LANES, TILE, repeat_vector
from nnexp.trainers.kernels.tracing import Trace

SIGNATURE = ir.FunctionType(
    ir.VoidType(), [ir.DoubleType().as_pointer()] * 4 + [cgutils.intp_t] * 2 + [ir.DoubleType()]
)
_PROTOTYPE = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_ssize_t] * 2, ctypes.c_double)
_CACHE_LINE_WIDTH = 8


class RuleTrace(NamedTuple):
    """Maps (is_first, weight, gradient, scale, *variables, *arrays) to (weight, *scalars, *arrays)."""

    trace: Trace
    constant_count: int  # the leading variables, which a step leaves unchanged
    scalar_count: int  # the other variables, from the step index on
    array_count: int


def compile_trace(rule: RuleTrace) -> int:
    return compile_function(SIGNATURE, _emit_update, rule)


def call_update(address: int, weights: Array, gradient: Array, state: Array, variables: Array) -> None:
    """Call the function at `address` from Python, on contiguous arrays whose rows have LANES values."""
    pointers = (array.ctypes.data for array in (weights, gradient, state, variables))
    _PROTOTYPE(address)(*pointers, len(weights), 1, 1.0)


def _emit_update(rule: RuleTrace, builder: Any, *arguments: Any) -> None:
    """A tile of lanes is updated a cache line at a time, so that each line is loaded once."""
    *arrays, weight_count, group_count, gradient_scale = arguments
    integer = group_count.type
    with builder.if_else(builder.icmp_signed("==", group_count, integer(1))) as branches:
        shapes = (LANES, integer(1)), (_CACHE_LINE_WIDTH, integer(TILE // _CACHE_LINE_WIDTH))
        for branch, (width, count) in zip(branches, shapes, strict=True):
            with branch:
                _emit_groups(rule, builder, arrays, weight_count, gradient_scale, width, count)
    builder.ret_void()


def _emit_groups(
    rule: RuleTrace,
    builder: Any,
    arrays: Any,
    weight_count: Any,
    gradient_scale: Any,
    width: int,
    group_count: Any,
) -> None:
    """Update `group_count` groups of `width` lanes."""
    vector = ir.VectorType(ir.DoubleType(), width)
    weights, gradient, state, variables = (builder.bitcast(array, vector.as_pointer()) for array in arrays)
    integer, zeros, scale = weight_count.type, vector(0.0), repeat_vector(builder, gradient_scale, width)

    def get_address(array: Any, row: Any, offset: int = 0) -> Any:
        row = builder.add(row, integer(offset))
        return builder.gep(array, [builder.add(builder.mul(row, group_count), group.index)])

    def emit_step(is_first: Any) -> None:
        def emit_rule(weight: Any, derivative: Any, *state: Any) -> list[Any]:
            return emit_trace(builder, rule.trace, [is_first, weight, derivative, scale, *values, *state])

        with cgutils.for_range(builder, weight_count) as loop:
            first_row = builder.mul(loop.index, integer(rule.array_count))
            addresses = [get_address(weights, loop.index), get_address(gradient, loop.index)]
            addresses += [get_address(state, first_row, offset) for offset in range(rule.array_count)]
            weight, *results = emit_rule(*(builder.load(address, align=8) for address in addresses))
            _store_vectors(builder, addresses, [weight, zeros, *results[rule.scalar_count :]])
        scalars = emit_rule(*[zeros] * (2 + rule.array_count))[1 : 1 + rule.scalar_count]
        _store_vectors(builder, variable_addresses[rule.constant_count :], scalars)

    # One group of lanes at a time, so that its variables stay in registers.
    with cgutils.for_range(builder, group_count) as group:
        rows = range(rule.constant_count + rule.scalar_count)
        variable_addresses = [get_address(variables, integer(row)) for row in rows]
        values = [builder.load(address, align=8) for address in variable_addresses]
        is_first = builder.fcmp_ordered("==", values[rule.constant_count], zeros)
        has_first = cgutils.is_true(builder, builder.bitcast(is_first, ir.IntType(width)))
        with builder.if_else(has_first, likely=False) as (with_first, without_first):
            with with_first:
                emit_step(builder.uitofp(is_first, vector))
            with without_first:  # LLVM removes the code of a step from an empty state
                emit_step(zeros)


def _store_vectors(builder: Any, addresses: list[Any], vectors: list[Any]) -> None:
    for address, vector in zip(addresses, vectors, strict=True):
        builder.store(vector, address, align=8)
