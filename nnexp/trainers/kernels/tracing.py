"""Records elementwise NumPy code as a list of instructions, which `lowering` turns into SIMD code.

The code runs once, on symbols in place of arrays. This module does not import Numba.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nnexp.activations import Activation, compute_logistic
from nnexp.trainers.kernels import vector_math

# Instructions, by the name of the NumPy or SciPy function. The values are LLVM's or libm's names.
ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}
INTRINSICS = {"absolute": "fabs", "fmuladd": "fmuladd"} | {
    name: name for name in ("fabs", "sqrt", "floor", "ceil", "rint", "copysign", "maximum", "minimum")
}
LIBM_FUNCTIONS = {"arctan": "atan", "arcsinh": "asinh", "float_power": "pow", "erf": "erf", "erfc": "erfc"}
_INSTRUCTIONS = {*ARITHMETIC, *COMPARISONS, *INTRINSICS, *LIBM_FUNCTIONS, "negative", "not_equal", "where"}

type Instruction = tuple[Any, ...]  # a name, and then the indices of its operands


class Trace(NamedTuple):
    """Determines the machine code. An `argument` holds its index, and a `constant` its hexadecimal value."""

    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]


class Symbol(NDArrayOperatorsMixin):
    """An array whose value is the result of an instruction. What it cannot record raises an exception."""

    is_scalar = False  # it stands for a float
    dtype: np.dtype = np.dtype(float)  # or bool, whose values are held as 0.0 and 1.0

    def __init__(self, instructions: dict[Instruction, int], instruction: Instruction) -> None:
        self._instructions, self._instruction = instructions, instruction
        instructions.setdefault(instruction, len(instructions))  # a repeated expression is recorded once

    def get_index(self, operand: Any) -> int:
        """Return the index of the instruction that gives `operand`, a symbol or a scalar."""
        if not isinstance(operand, Symbol):
            operand = Symbol(self._instructions, ("constant", float(operand).hex()))
        return self._instructions[operand._instruction]

    def apply(self, name: str, *operands: Any) -> Symbol:
        """Record the instruction `name`, with this symbol as its first operand."""
        return self._record(name, (self, *operands))

    def _record(self, name: str, operands: tuple[Any, ...]) -> Symbol:
        return Symbol(self._instructions, (name, *map(self.get_index, operands)))

    def _call_function(self, name: str, operands: tuple[Any, ...]) -> Any:
        if expand := vector_math.EXPANSIONS.get(name):
            return expand(*operands)
        if name in ("add", "subtract") and any(map(_is_product, operands)):
            # LLVM would fuse depending on the surrounding code, and the last bits would depend on that too.
            a, b = operands if name == "add" else (operands[0], -operands[1])
            product, addend = (a, b) if _is_product(a) else (b, a)
            return Symbol(self._instructions, ("fmuladd", *product._instruction[1:], self.get_index(addend)))
        if name == "negative" and _is_product(self):
            _, first, second = self._instruction
            negated = self.get_index(Symbol(self._instructions, ("negative", first)))
            return Symbol(self._instructions, ("multiply", negated, second))
        if name not in _INSTRUCTIONS or (name == "where" and len(operands) != 3):
            return NotImplemented
        return self._record(name, operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        targets = options.pop("out", ())
        if method != "__call__":
            return NotImplemented
        result = self.__array_function__(ufunc, (), operands, options)
        if targets and not targets[0].is_scalar:  # `x += y` changes an array, but replaces a float
            if result is NotImplemented or result.dtype != targets[0].dtype:
                return NotImplemented
            targets[0]._instruction, result = result._instruction, targets[0]
        return result

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        result = NotImplemented if options else self._call_function(function.__name__, operands)
        if isinstance(result, Symbol):
            result.is_scalar = all(getattr(operand, "is_scalar", True) for operand in operands)
            result.dtype = _infer_dtype(function, operands)
        return result

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a symbol has no values")

    def __bool__(self) -> NoReturn:
        raise TypeError("a symbol has no truth value")

    def __iter__(self) -> NoReturn:
        raise TypeError("a symbol has no elements")

    # In `a[mask] = f(b[mask])`, f is evaluated everywhere, and the mask is applied on assignment.

    def __getitem__(self, mask: Any) -> Symbol:
        if not isinstance(mask, Symbol):
            raise TypeError("a symbol has no elements")
        return self.copy()

    def __setitem__(self, mask: Symbol, value: Any) -> None:
        if self.dtype == bool or mask.dtype != bool:
            raise TypeError("a symbol supports only the assignment of numbers under a boolean mask")
        self._instruction = mask.apply("where", value, self)._instruction

    def copy(self) -> Symbol:
        return copy(self)

    def astype(self, dtype: Any) -> Symbol:
        if np.dtype(dtype) not in (self.dtype, float):
            raise TypeError("a symbol converts only to float64")
        converted = self.copy()
        converted.dtype = np.dtype(dtype)
        return converted

    clip = vector_math.EXPANSIONS["clip"]


def _infer_dtype(function: Any, operands: tuple[Any, ...]) -> np.dtype:
    """Return NumPy's type of the result. Raise TypeError where arithmetic in float64 would differ from it."""
    with np.errstate(all="ignore"):
        dtype = function(*(np.ones(1, x.dtype) if isinstance(x, Symbol) else x for x in operands)).dtype
    is_boolean, is_narrow_float = dtype.kind == "b", dtype.kind == "f" and dtype.itemsize < 8
    if is_narrow_float or (is_boolean and function in (np.add, np.full_like)):
        raise TypeError(f"{function.__name__} gives {dtype}")
    return dtype if is_boolean else np.dtype(float)


def _is_product(operand: Any) -> bool:
    return isinstance(operand, Symbol) and operand._instruction[0] == "multiply"


compute_logistic.register(Symbol, vector_math.compute_logistic)


def trace_function(function: Callable[..., Any], argument_count: int) -> Trace:
    """Record `function`, which returns an array or a tuple of arrays."""
    instructions: dict[Instruction, int] = {}
    arguments = [Symbol(instructions, ("argument", index)) for index in range(argument_count)]
    results = function(*arguments)
    indices = tuple(map(arguments[0].get_index, results if isinstance(results, tuple) else (results,)))
    return Trace(tuple(instructions), indices)


def trace_activation(activation: Activation) -> Trace | None:
    """Record the output and the derivative of `activation`. Return None if its code cannot be recorded."""
    try:
        return trace_function(
            lambda net: (activation.compute_output(net.copy()), activation.compute_derivative(net.copy())), 1
        )
    except Exception:  # the code uses what a symbol lacks; `Activation.check` has run it on arrays
        return None
