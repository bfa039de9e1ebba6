"""NumPy's elementwise functions in terms of the instructions that `lowering` emits. Arguments are symbols.

Errors are a few units in the last place: of the result, but of 1 for tanh, sin and cos.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import factorial, inf, log, nan, pi, sqrt
from typing import Any

import numpy as np

type Values = Any  # a `tracing.Symbol`

_INTEGER_BIAS = 1.5 * 2.0**52  # adding this rounds to an integer, and leaves that in the low bits
_EXPONENT_BIAS = _INTEGER_BIAS + 1023
# Each is a sum. The leading parts of π have so few bits that their multiples are exact.
_LOG2_E_PARTS = (1.4426950408889634, 2.0355273740931033e-17)
_PI_PARTS = (3.1415926218032837, 3.178650942459171e-08, 1.2246467991473532e-16)
# 2^r = (Q(r²) + r P(r²)) / (Q(r²) − r P(r²)) within 4e-18 for |r| ≤ ½: interpolated at 11 Chebyshev nodes.
_EXP2_P = (1513.9067362498347, 20.202065112551868, 0.023093349188131034)
_EXP2_Q = (4368.211481512065, 233.18420261756, 1.0)
# The logistic function is flat beyond this. Clipping keeps slow subnormal numbers out of the gradients.
_SATURATION = 80.0
_EXP_RANGE = (-709.0, 710.0)  # at these, 2^k becomes 0 and inf
_MAX_UNROLLED_EXPONENT = 16


def _evaluate_polynomial(x: Values, coefficients: Sequence[float]) -> Values:
    """Horner's rule, with the constant term first. A long polynomial is split in two, for lower latency."""
    if len(coefficients) > 6:
        even, odd = (_evaluate_polynomial(x * x, coefficients[start::2]) for start in (0, 1))
        return odd * x + even
    result = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _expand_exp(x: Values, factor: float, correction: Values | None = None) -> tuple[Values, Values, Values]:
    """Return (2^k, numerator, denominator), whose product and quotient is 2^(factor · x + correction)."""
    biased = x * factor + _EXPONENT_BIAS
    r = x * factor + (_EXPONENT_BIAS - biased)
    r = r if correction is None else r + correction
    p, q = _evaluate_polynomial(r * r, _EXP2_P), _evaluate_polynomial(r * r, _EXP2_Q)
    return biased.apply("power_of_two"), q + r * p, q - r * p


def compute_logistic(x: Values) -> Values:
    power, numerator, denominator = _expand_exp(np.clip(x, -_SATURATION, _SATURATION), _LOG2_E_PARTS[0])
    return numerator * power / (numerator * power + denominator)


def _compute_tanh(x: Values) -> Values:
    power, numerator, denominator = _expand_exp(np.clip(x, -_SATURATION, _SATURATION), 2 * _LOG2_E_PARTS[0])
    return (numerator * power - denominator) / (numerator * power + denominator)


def _compute_exp(x: Values) -> Values:
    x = np.clip(x, *_EXP_RANGE)
    power, numerator, denominator = _expand_exp(x, _LOG2_E_PARTS[0], x * _LOG2_E_PARTS[1])
    return numerator / denominator * power


def _compute_expm1(x: Values) -> Values:
    series = x * _evaluate_polynomial(x, [1 / factorial(power) for power in range(1, 13)])
    return np.where(abs(x) < 0.25, series, np.exp(x) - 1.0)


def _double_artanh(x: Values, term_count: int) -> Values:
    return x * _evaluate_polynomial(x * x, [2 / (2 * index + 1) for index in range(term_count)])


def _compute_logaddexp(a: Values, b: Values) -> Values:
    """With u = exp(−|a − b|), log(1 + u) = 2 artanh(u / (2 + u)), which needs one division."""
    x = np.maximum(-abs(a - b), _EXP_RANGE[0])
    power, numerator, denominator = _expand_exp(x, _LOG2_E_PARTS[0])
    return np.maximum(a, b) + _double_artanh(numerator * power / (numerator * power + 2.0 * denominator), 16)


def _compute_log(x: Values) -> Values:
    """With x = 2^k m and m near 1, log m = 2 artanh((m − 1) / (m + 1)). Below 2^−1021, x is 0."""
    exponent = (x * sqrt(0.5)).apply("biased_exponent") - 1022.0
    mantissa = x * ((_EXPONENT_BIAS + 2.0) - exponent).apply("power_of_two") * 0.25  # 2^−k may be subnormal
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    result = np.where(x < inf, exponent * log(2) + _double_artanh(ratio, 10), x)
    return np.where(x < 2.0**-1021, np.where(x < 0.0, nan, -inf), result)


def _compute_log1p(x: Values) -> Values:
    return np.log(1.0 + x) + np.where(x < 1.0, x - ((1.0 + x) - 1.0), 0.0)  # restores what the sum rounds off


def _compute_sinusoid(x: Values, first_power: int) -> Values:
    """sin(x) for `first_power` 1 and cos(x) for 0, by Taylor series within ±π/2."""
    biased, r = x * (1 / pi) + _INTEGER_BIAS, x
    for part in _PI_PARTS:
        r = (biased - _INTEGER_BIAS) * -part + r
    coefficients = [(-1) ** index / factorial(2 * index + first_power) for index in range(11)]
    series = _evaluate_polynomial(r * r, coefficients)
    return (series * r if first_power else series).apply("negate_if_odd", biased)


def _compute_power(base: Values, exponent: Values) -> Values:
    if np.isscalar(exponent) and exponent == 0.5:
        return np.sqrt(base)
    if not (isinstance(exponent, int | float) and abs(exponent) in range(1, _MAX_UNROLLED_EXPONENT + 1)):
        return np.float_power(base, exponent)
    product = base.copy()
    for _ in range(int(abs(exponent)) - 1):
        product = product * base
    return product if exponent > 0 else 1.0 / product


def _select_extreme(name: str, is_better: Callable[..., Values], a: Values, b: Values) -> Values:
    """Against a constant, one comparison also keeps a NaN, and is faster than the instruction `name`."""
    is_first_constant, is_second_constant = map(np.isscalar, (a, b))
    if not (is_first_constant or is_second_constant):
        return a.apply(name, b)
    constant, other = (a, b) if is_first_constant else (b, a)
    return np.where(is_better(constant, other), constant, other)


def _clip_values(x: Values, lower: Values = None, upper: Values = None) -> Values:
    x = x if lower is None else np.maximum(x, lower)
    return x if upper is None else np.minimum(x, upper)


# By the name of the NumPy or SciPy function. A truth value is 0.0 or 1.0.
EXPANSIONS: dict[str, Callable[..., Values]] = {
    "clip": _clip_values,
    "cos": lambda x: _compute_sinusoid(x, 0),
    "cosh": lambda x: 0.5 * (np.exp(abs(x)) + 1.0 / np.exp(abs(x))),
    "exp": _compute_exp,
    "expit": compute_logistic,
    "expm1": _compute_expm1,
    "log": _compute_log,
    "log1p": _compute_log1p,
    "logaddexp": _compute_logaddexp,
    "maximum": partial(_select_extreme, "maximum", np.greater),
    "minimum": partial(_select_extreme, "minimum", np.less),
    "ndtr": lambda x: 0.5 * (x * -sqrt(0.5)).apply("erfc"),
    "power": _compute_power,
    "reciprocal": lambda x: 1.0 / x,
    "sign": lambda x: np.where(x > 0.0, 1.0, np.where(x < 0.0, -1.0, x)),
    "sin": lambda x: _compute_sinusoid(x, 1),
    "sinh": lambda x: 0.5 * (np.expm1(x) - np.expm1(-x)),
    "square": lambda x: x * x,
    "tanh": _compute_tanh,
    "ones_like": lambda x: np.where(x, 1.0, 1.0),
    "zeros_like": lambda x: np.where(x, 0.0, 0.0),
    "full_like": lambda x, value: np.where(x, value, value),
    "empty_like": np.zeros_like,
    "bitwise_and": lambda a, b: np.where(a, b, 0.0),
    "bitwise_or": lambda a, b: np.where(a, 1.0, b),
    "invert": lambda x: x == 0.0,
}
