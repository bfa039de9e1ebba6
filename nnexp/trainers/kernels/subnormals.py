"""Flushes subnormal results to zero while a rule trains.

Where a gradient is 0, a rule's state decays to the subnormal numbers, on which x86 is up to 100 times slower.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nnexp.trainers.kernels.jit import jit_kernel

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_TO_ZERO = 1 << 15  # a bit of the MXCSR register


@contextmanager
def flush_subnormals() -> Iterator[None]:
    """Applies to the calling thread."""
    if not IS_X86:
        yield
        return
    previous = _swap_flush_bit(_FLUSH_TO_ZERO)
    try:
        yield
    finally:
        _swap_flush_bit(previous)


@intrinsic
def _transfer_register(typing: Any, bit: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot, mask = cgutils.alloca_once(builder, values[0].type), values[0].type(_FLUSH_TO_ZERO)
        store_register, load_register = (
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), [slot.type]), name)
            for name in ("llvm.x86.sse.stmxcsr", "llvm.x86.sse.ldmxcsr")
        )
        builder.call(store_register, [slot])
        register = builder.load(slot)
        builder.store(builder.or_(builder.and_(register, builder.not_(mask)), values[0]), slot)
        builder.call(load_register, [slot])
        return builder.and_(register, mask)

    return types.int32(types.int32), generate


@jit_kernel
def _swap_flush_bit(bit: int) -> int:
    return _transfer_register(bit)
