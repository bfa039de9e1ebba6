"""Compiles a hidden activation to a function that the cached kernels call through its address:

    bool activate(double *net, double *outputs, double *derivatives, intptr count)

`count` is at least TILE, and a multiple of it if `outputs` is `net`. `derivatives` may be null. The result is
true if a Python exception has been set. The caches are keyed by the trace, so they cannot go stale.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from nnexp.activations import ACTIVATIONS, CHECKED_NET_INPUTS, Activation
from nnexp.network import Array, Network
from nnexp.trainers.kernels.jit import compile_function
from nnexp.trainers.kernels.lowering import emit_trace
from nnexp.trainers.kernels.simd import TILE
from nnexp.trainers.kernels.tracing import Trace, trace_activation

_POINTER, _STATUS = ir.DoubleType().as_pointer(), ir.IntType(8)
SIGNATURE = ir.FunctionType(_STATUS, [_POINTER] * 3 + [cgutils.intp_t])
_PROTOTYPE = ctypes.PYFUNCTYPE(ctypes.c_bool, *[ctypes.c_void_p] * 3, ctypes.c_ssize_t)

_callbacks: dict[type[Activation], Callable[..., None]] = {}  # machine code holds their addresses


def compile_activation(network: Network) -> int:
    """Return the address of the hidden activation of `network`, which is valid in this process."""
    activation = network.get_activation()
    if network.plugin_activation is None:
        return _compile_built_in(activation.name)
    if trace := trace_activation(activation):
        address = compile_function(SIGNATURE, _emit_tile_loops, trace)
        # A symbol is not an array in every respect: for one, NumPy adds truth values as a logical or.
        with np.errstate(all="ignore"):
            expected = _evaluate_in_numpy(activation, CHECKED_NET_INPUTS, True)
        if np.allclose(activate_array(address, CHECKED_NET_INPUTS, True), expected, rtol=1e-9, atol=1e-12):
            return address
    callback = _callbacks.setdefault(type(activation), partial(_call_activation, activation))
    return compile_function(SIGNATURE, _emit_callback, id(callback), is_cached=False)


def activate_array(address: int, net: Array, has_derivatives: bool) -> Array:
    """Return the outputs for `net`, and optionally the derivatives, stacked on a new first axis."""
    flat = net.ravel() if net.size >= TILE else np.resize(net, TILE)
    results = np.empty((2 if has_derivatives else 1, len(flat)))
    outputs = results.ctypes.data
    derivatives = outputs + flat.nbytes if has_derivatives else None
    _PROTOTYPE(address)(flat.ctypes.data, outputs, derivatives, len(flat))
    return results[:, : net.size].reshape(len(results), *net.shape)


@cache
def _compile_built_in(name: str) -> int:
    trace = trace_activation(ACTIVATIONS[name])
    assert trace is not None, f"{name} uses a function that `tracing` lacks"
    return compile_function(SIGNATURE, _emit_tile_loops, trace)


def _emit_tile_loops(trace: Trace, builder: Any, net: Any, outputs: Any, derivatives: Any, size: Any) -> None:
    tile_pointer = ir.VectorType(ir.DoubleType(), TILE).as_pointer()
    last_start = builder.sub(size, size.type(TILE))

    def emit_loop(*targets: Any) -> None:
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(TILE)) as (start, _):
            # The last tile overlaps the one before it.
            start = builder.select(builder.icmp_signed("<", start, last_start), start, last_start)
            source, *addresses = (
                builder.bitcast(builder.gep(array, [start]), tile_pointer) for array in (net, *targets)
            )
            results = emit_trace(builder, trace, [builder.load(source, align=8)])
            for address, result in zip(addresses, results, strict=False):
                builder.store(result, address, align=8)

    with builder.if_else(cgutils.is_null(builder, derivatives)) as (forward_only, with_derivatives):
        with forward_only:
            emit_loop(outputs)
        with with_derivatives:
            emit_loop(outputs, derivatives)
    builder.ret(_STATUS(0))


def _emit_callback(callback_id: int, builder: Any, *arguments: Any) -> None:
    """Call the object at `callback_id` with integers. A ctypes callback would discard its exceptions."""
    context = cpu_target.target_context
    python = context.get_python_api(builder)
    gil_state = python.gil_ensure()
    *pointers, size = arguments
    integers = [*(builder.ptrtoint(pointer, size.type) for pointer in pointers), size]
    objects = [python.long_from_ssize_t(integer) for integer in integers]
    result = python.call_function_objargs(size.type(callback_id).inttoptr(python.pyobj), objects)
    for reference in (*objects, result):
        python.decref(reference)
    python.gil_release(gil_state)
    builder.ret(builder.zext(cgutils.is_null(builder, result), _STATUS))


def _call_activation(activation: Activation, net: int, outputs: int, derivatives: int, size: int) -> None:
    def get_array(address: int) -> Array:
        return np.frombuffer((ctypes.c_double * size).from_address(address))

    results = _evaluate_in_numpy(activation, get_array(net), bool(derivatives))
    for address, result in zip((outputs, derivatives), results, strict=False):
        get_array(address)[:] = result


def _evaluate_in_numpy(activation: Activation, net: Array, has_derivatives: bool) -> list[Array]:
    outputs = activation.compute_output(net.copy())
    return [outputs, activation.compute_derivative(net.copy())] if has_derivatives else [outputs]
