"""Compiles the `step` of an elementwise rule for the lane driver. Importing this module imports Numba.

Float settings are variables of the machine code, so all cells of a search share it.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from nnexp.trainers.isolation import watch_copies
from nnexp.trainers.kernels.rule_compiler import RuleTrace, call_update, compile_trace
from nnexp.trainers.kernels.simd import LANES
from nnexp.trainers.kernels.tracing import trace_function
from nnexp.trainers.optimizers.steppers import CompiledRule

CHECKED_STEP_COUNT = 6
CHECKED_SCALES = (10.0, 1.0, 1.0, 1e-2, 1e-4, 1e-8)  # of each test weight and its gradients
MAX_STATE_COUNT = 32  # keys of `state`

_rules: dict[tuple[type, str], CompiledRule | None] = {}


def compile_rule(method: Any, has_context: bool) -> CompiledRule | None:
    """Return the machine code of `method.step`, or None if it cannot be traced or differs in a test."""
    settings = {name: getattr(method, name) for name in type(method).model_fields}
    key = type(method), repr([float if type(value) is float else value for value in settings.values()])
    if key not in _rules:
        try:
            # A private attribute may derive from a float setting, and would then be compiled as a constant.
            is_traceable = not method.__pydantic_private__
            _rules[key] = _compile_step(type(method), settings, has_context) if is_traceable else None
        except Exception:  # the code uses what a symbol lacks; the NumPy driver reports a real fault
            _rules[key] = None
    return _rules[key]


def _compile_step(method_class: Any, settings: dict[str, Any], has_context: bool) -> CompiledRule | None:
    names = tuple(name for name, value in settings.items() if type(value) is float)

    def call_step(method: Any, weights: Any, gradient: Any, state: dict[str, Any], step_index: Any) -> Any:
        context = [SimpleNamespace(step_index=step_index)] if has_context else []
        return method.step(weights, gradient, state, *context)

    # The same arbitrary values for every cell, so that the outcome does not depend on which comes first.
    values, rng = np.linspace(0.55, 0.95, len(names)).tolist(), np.random.default_rng(0)
    shape = 1 + CHECKED_STEP_COUNT, LANES, len(CHECKED_SCALES)
    initial_weights, *gradients = rng.normal(size=shape) * CHECKED_SCALES
    expected, state = initial_weights.copy(), dict[str, Any]()
    probe = method_class.model_construct(**settings | dict(zip(names, values, strict=True)))
    with watch_copies([probe]) as ((probe,), has_side_effects), np.errstate(all="ignore"):
        for step_index, gradient in enumerate(gradients):
            expected = expected + call_step(probe, expected, gradient.copy(), state, step_index)
        is_float = all(np.ndim(value) == 0 or value.dtype == float for value in state.values())
        if has_side_effects() or len(state) > MAX_STATE_COUNT or not is_float:
            return None

    scalar_keys = [key for key, value in state.items() if np.ndim(value) == 0]
    keys = scalar_keys + [key for key in state if key not in scalar_keys]
    constant_count, scalar_count = 2 + len(names), 1 + len(scalar_keys)

    def update(is_first: Any, weight: Any, gradient: Any, scale: Any, *variables: Any) -> tuple[Any, ...]:
        for symbol in variables[: constant_count + scalar_count]:
            symbol.is_scalar = True
        decay, step_scale, *symbols = variables
        method = method_class.model_construct(**settings | dict(zip(names, symbols, strict=False)))
        step_index, *state_symbols = symbols[len(names) :]
        gradient, results = gradient * scale + decay * weight, []
        for state, index in (({}, 0), (dict(zip(keys, state_symbols, strict=True)), step_index)):
            state = {key: symbol.copy() for key, symbol in state.items()}
            change = call_step(method, edited_weight := weight.copy(), gradient.copy(), state, index)
            if state.keys() != set(keys):
                raise ValueError("the keys of state change after the first step")
            results.append([change * step_scale + edited_weight, step_index + 1.0, *map(state.get, keys)])
        return tuple(np.where(is_first, first, later) for first, later in zip(*results, strict=True))

    trace = trace_function(update, 4 + constant_count + 1 + len(keys))
    rule = RuleTrace(trace, constant_count, scalar_count, len(keys) - len(scalar_keys))
    address = compile_trace(rule)

    weights, arrays = initial_weights.T.copy(), np.zeros((len(CHECKED_SCALES) * rule.array_count, LANES))
    variables = np.repeat([[0.0, 1.0, *values, *[0.0] * scalar_count]], LANES, axis=0).T.copy()
    for gradient in gradients:
        call_update(address, weights, gradient.T.copy(), arrays, variables)
    if not np.allclose(weights.T, expected, rtol=1e-9, atol=1e-12):
        return None
    return CompiledRule(address, names, scalar_count, rule.array_count)
