"""One update of the runs in the lanes: the schedule, the call of the compiled rule, and learned slopes."""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.backward import Workspace
from nnexp.trainers.kernels.jit import jit_part
from nnexp.trainers.kernels.rule_compiler import SIGNATURE
from nnexp.trainers.kernels.simd import Vector, fma, load_like, store_vector
from nnexp.trainers.schedules import compute_step_scale

# The rows of `Optimizer.variables`. Those from RULE_DECAY on are the compiled rule's `variables`.
SCHEDULE, EPOCH, SLOPE_LEARNING_RATE, SLOPE_DECAY, RULE_DECAY, STEP_SCALE = 0, *range(4, 9)

_compute_step_scale = simd.jit_traced(compute_step_scale)


class Optimizer(NamedTuple):
    """The last three arrays have shape (count, lane_count)."""

    rule: int  # the address from `compile_trace`
    has_slopes: bool
    slope_indices: Array  # (weight_count,), of each weight's slope among the parameters
    variables: Array
    parameters: Array  # the weights and then the slopes; `Workspace.weights` itself without slopes
    state: Array


@intrinsic
def _call_rule(
    typing: Any, address: Any, arrays: Any, weight_count: Any, group_count: Any, scale: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, builder.extract_value(values[1], index)).data
            for index, kind in enumerate(arrays)
        ]
        builder.call(builder.inttoptr(values[0], SIGNATURE.as_pointer()), [*pointers, *values[2:]])
        return context.get_dummy_value()

    return types.none(types.intp, arrays, types.intp, types.intp, types.float64), generate


@jit_part
def advance_schedule(variables: Array, lanes: Vector) -> None:
    """Set each lane's STEP_SCALE for its EPOCH, and increment that."""
    epoch = load_like(variables, EPOCH, lanes)
    step_scale = _compute_step_scale(
        epoch,
        load_like(variables, SCHEDULE, lanes),
        load_like(variables, SCHEDULE + 1, lanes),
        load_like(variables, SCHEDULE + 2, lanes),
        load_like(variables, SCHEDULE + 3, lanes),
    )
    store_vector(variables, STEP_SCALE, step_scale)
    store_vector(variables, EPOCH, epoch + 1.0)


@jit_part
def apply_update(optimizer: Optimizer, work: Workspace, scale: float) -> None:
    """Take one step from `scale` × `work.gradient`, and reset that gradient to zero."""
    if optimizer.has_slopes:
        _update_slopes(optimizer, work, scale)
    arrays = (optimizer.parameters, work.gradient, optimizer.state, optimizer.variables[RULE_DECAY:])
    rule_scale = 1.0 if optimizer.has_slopes else scale
    _call_rule(optimizer.rule, arrays, len(work.weights), len(work.lane_groups), rule_scale)
    if optimizer.has_slopes:
        lanes, parameters = simd.zero_lanes(work.lane_groups), optimizer.parameters
        for index, slope_index in enumerate(optimizer.slope_indices):
            simd.disable_unrolling()
            weight = load_like(parameters, slope_index, lanes) * load_like(parameters, index, lanes)
            store_vector(work.weights, index, weight)


@jit_part
def _update_slopes(optimizer: Optimizer, work: Workspace, scale: float) -> None:
    """Move the slopes. Turn the gradient of slope × raw weight into the raw weight's, with its decay."""
    variables, parameters, starts = optimizer.variables, optimizer.parameters, work.layer_starts
    lanes = simd.zero_lanes(work.lane_groups)
    decay = load_like(variables, SLOPE_DECAY, lanes)
    rate = load_like(variables, SLOPE_LEARNING_RATE, lanes) * load_like(variables, STEP_SCALE, lanes)
    start, slope_index = 0, len(work.weights)
    for depth in range(1, len(starts) - 1):
        width = starts[depth] - starts[depth - 1] + 1
        for _ in range(starts[depth], starts[depth + 1]):
            slope, slope_gradient = load_like(parameters, slope_index, lanes), lanes
            for index in range(start, start + width):
                simd.disable_unrolling()
                penalty = decay * load_like(work.weights, index, lanes)
                gradient = fma(load_like(work.gradient, index, lanes), scale, penalty)
                slope_gradient = fma(load_like(parameters, index, lanes), gradient, slope_gradient)
                store_vector(work.gradient, index, slope * gradient)
            store_vector(parameters, slope_index, slope - rate * slope_gradient)
            start += width
            slope_index += 1
