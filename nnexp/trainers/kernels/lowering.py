"""Emits the instructions of a `Trace` as LLVM code on vectors of float64."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nnexp.trainers.kernels.tracing import ARITHMETIC, COMPARISONS, INTRINSICS, LIBM_FUNCTIONS, Trace


def emit_trace(builder: Any, trace: Trace, arguments: Sequence[Any]) -> list[Any]:
    """Return the results of `trace` for `arguments`, which are vectors of one width."""
    values: list[Any] = []
    for name, *operands in trace.instructions:
        if name == "argument":
            values.append(arguments[operands[0]])
        elif name == "constant":
            values.append(arguments[0].type(float.fromhex(operands[0])))
        else:
            values.append(_emit_instruction(builder, name, *(values[index] for index in operands)))
    return [values[index] for index in trace.results]


def call_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f64")
    return builder.call(function, values)


def _emit_instruction(builder: Any, name: str, first: Any, *others: Any) -> Any:
    floats, integers = first.type, ir.VectorType(ir.IntType(64), first.type.count)
    if name in ARITHMETIC:
        return getattr(builder, ARITHMETIC[name])(first, *others)
    if name in COMPARISONS:
        return builder.uitofp(builder.fcmp_ordered(COMPARISONS[name], first, *others), floats)
    if name in INTRINSICS:
        return call_intrinsic(builder, INTRINSICS[name], first, *others)
    if name in LIBM_FUNCTIONS:
        return _call_for_each_element(builder, LIBM_FUNCTIONS[name], first, *others)
    match name:
        case "negative":
            return builder.fneg(first)
        case "not_equal":
            return builder.uitofp(builder.fcmp_unordered("!=", first, *others), floats)
        case "where":
            return builder.select(builder.fcmp_unordered("!=", first, floats(0.0)), *others)
        case "power_of_two":  # 2^k, from a number whose lowest bits hold k + 1023
            return builder.bitcast(builder.shl(builder.bitcast(first, integers), integers(52)), floats)
        case (
            "biased_exponent"
        ):  # of a positive number; AVX2 cannot convert int64, so it is read as a mantissa
            bits = builder.lshr(builder.bitcast(first, integers), integers(52))
            offset = floats(2.0**52)
            biased = builder.bitcast(builder.or_(bits, builder.bitcast(offset, integers)), floats)
            return builder.fsub(biased, offset)
        case "negate_if_odd":  # by the lowest bit of the second operand
            sign = builder.shl(builder.bitcast(others[0], integers), integers(63))
            return builder.bitcast(builder.xor(builder.bitcast(first, integers), sign), floats)
    raise ValueError(f"unknown instruction {name!r}")


def _call_for_each_element(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(vectors))
    function, result = cgutils.get_or_insert_function(builder.module, signature, name), vectors[0]
    function.attributes.add("readnone")  # so that LLVM can move a call out of a loop
    function.attributes.add("nounwind")
    for index in map(ir.IntType(32), range(result.type.count)):
        value = builder.call(function, [builder.extract_element(vector, index) for vector in vectors])
        result = builder.insert_element(result, value, index)
    return result
