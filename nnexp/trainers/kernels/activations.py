"""Activation functions on vectors."""

from typing import Any, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nnexp.activations import OutputActivation, compute_logistic
from nnexp.network import Array
from nnexp.trainers.kernels.activation_compiler import SIGNATURE
from nnexp.trainers.kernels.activation_compiler import compile_activation as compile_activation
from nnexp.trainers.kernels.jit import jit_part
from nnexp.trainers.kernels.simd import (
    TILE,
    Vector,
    broadcast_tile,
    jit_traced,
    load_tile,
    maximum,
    store_vector,
)

OUTPUT_KINDS = get_args(OutputActivation)  # the kernels identify an output activation by its index
LOGISTIC, LINEAR, SOFTMAX = map(OUTPUT_KINDS.index, ("logistic", "linear", "softmax"))
MIN_SOFTMAX_EXPONENT = -80.0  # keeps slow subnormal numbers out of the gradients

apply_logistic, _compute_exp = jit_traced(compute_logistic), jit_traced(np.exp)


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


@jit_part
def apply_softmax(values: Array, first: int, last: int) -> tuple[Vector, Vector]:
    """Turn the tiles `first` to `last` (exclusive) of `values` into probabilities.

    Return (peak, total): the log-sum-exp of the net inputs is peak + log(total).
    """
    peak = load_tile(values, first)
    for unit in range(first + 1, last):
        peak = maximum(peak, load_tile(values, unit))
    total = broadcast_tile(0.0)
    for unit in range(first, last):
        exponential = _compute_exp(maximum(MIN_SOFTMAX_EXPONENT, load_tile(values, unit) - peak))
        store_vector(values, unit, exponential)
        total = total + exponential
    scale = 1.0 / total
    for unit in range(first, last):
        store_vector(values, unit, load_tile(values, unit) * scale)
    return peak, total
