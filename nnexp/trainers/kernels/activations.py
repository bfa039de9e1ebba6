"""Activation functions on vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nnexp.activations import KINDS
from nnexp.network import Array
from nnexp.trainers.kernels.activation_compiler import SIGNATURE
from nnexp.trainers.kernels.activation_compiler import compile_activation as compile_activation
from nnexp.trainers.kernels.jit import jit_inline
from nnexp.trainers.kernels.simd import (
    TILE,
    Vector,
    broadcast_like,
    broadcast_tile,
    disable_reference_counts,
    exp_ratio,
    fma,
    load_tile,
    maximum,
    positive,
    store_vector,
)

LOGISTIC, TANH, RELU, LINEAR, SOFTMAX = map(KINDS.index, ("logistic", "tanh", "relu", "linear", "softmax"))
OUTPUT_KINDS = KINDS


@intrinsic
def activate_tiles(
    typing: Any, address: Any, values: Any, derivatives: Any, first: Any, stop: Any, has_derivatives: Any
) -> Any:
    """Apply the hidden activation at `address` to the tiles `first` to `stop` (exclusive) of `values`.

    With `has_derivatives`, the same tiles of `derivatives` receive its derivative.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, end = (builder.mul(index, index.type(TILE)) for index in arguments[3:5])
        net, target = (
            builder.gep(context.make_array(signature.args[i])(context, builder, arguments[i]).data, [start])
            for i in (1, 2)
        )
        target = builder.select(arguments[5], target, ir.Constant(target.type, None))
        function = builder.inttoptr(arguments[0], SIGNATURE.as_pointer())
        status = builder.call(function, [net, net, target, builder.sub(end, start)])
        with cgutils.if_unlikely(builder, cgutils.is_true(builder, status)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.intp, values, derivatives, types.intp, types.intp, types.boolean), generate


@jit_inline
def apply_activation(kind: int, net: Vector) -> Vector:
    """Softmax is not elementwise: its net input passes through."""
    if kind == LOGISTIC:
        numerator, denominator = exp_ratio(net)
        return numerator / (numerator + denominator)
    if kind == TANH:
        numerator, denominator = exp_ratio(net + net)
        return (numerator - denominator) / (numerator + denominator)
    if kind == RELU:
        return maximum(0.0, net)
    return net


@jit_inline
def compute_derivative(kind: int, output: Vector) -> Vector:
    if kind == LOGISTIC:
        return output * (1.0 - output)
    if kind == TANH:
        return fma(0.0 - output, output, 1.0)
    if kind == RELU:
        return positive(output)
    return broadcast_like(output, 1.0)


@disable_reference_counts
@jit_inline
def apply_softmax(values: Array, first: int, last: int) -> tuple[Vector, Vector]:
    """Turn the tiles `first` to `last` (exclusive) of `values` into probabilities.

    Return (peak, total): the log-sum-exp of the net inputs is peak + log(total).
    """
    peak = load_tile(values, first)
    for unit in range(first + 1, last):
        peak = maximum(peak, load_tile(values, unit))
    total = broadcast_tile(0.0)
    for unit in range(first, last):
        numerator, denominator = exp_ratio(load_tile(values, unit) - peak)
        exponential = numerator / denominator
        store_vector(values, unit, exponential)
        total = total + exponential
    scale = 1.0 / total
    for unit in range(first, last):
        store_vector(values, unit, load_tile(values, unit) * scale)
    return peak, total
