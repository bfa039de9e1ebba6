"""The built-in rules of `rules.py`, compiled for several runs side by side."""

from typing import Any, NamedTuple

from nnexp.network import Array
from nnexp.trainers.kernels import rules, simd
from nnexp.trainers.kernels.backward import Workspace
from nnexp.trainers.kernels.jit import jit_part
from nnexp.trainers.kernels.rules import ADAM, COEFFICIENT_COUNT, RPROP, Coefficients
from nnexp.trainers.kernels.simd import Vector, fma, load_like, store_vector
from nnexp.trainers.schedules import Schedule, compute_step_scale

# A run's settings are its rule's coefficients, followed by these, and then by its `Schedule`.
WEIGHT_DECAY, SLOPE_LEARNING_RATE, INITIAL_SECOND, EPOCH, STEP_SCALE, SCHEDULE = range(
    COEFFICIENT_COUNT, COEFFICIENT_COUNT + 6
)
SETTING_COUNT = SCHEDULE + len(Schedule._fields)


class Optimizer(NamedTuple):
    """The state of a rule. Each array has shape (count, lane_count)."""

    kind: int
    has_slopes: bool
    settings: Array
    parameters: Array  # the weights and then the slopes; `Workspace.weights` itself without slopes
    first: Array
    second: Array


_update_momentum, _update_rprop, _update_adam, _advance_adam, _compute_step_scale = map(
    simd.jit_traced,
    (rules.update_momentum, rules.update_rprop, rules.update_adam, rules.advance_adam, compute_step_scale),
)


@jit_part
def advance_schedule(settings: Array, lanes: Vector) -> None:
    """Set each lane's STEP_SCALE for its EPOCH, and increment that."""
    epoch = load_like(settings, EPOCH, lanes)
    step_scale = _compute_step_scale(
        epoch,
        load_like(settings, SCHEDULE, lanes),
        load_like(settings, SCHEDULE + 1, lanes),
        load_like(settings, SCHEDULE + 2, lanes),
        load_like(settings, SCHEDULE + 3, lanes),
    )
    store_vector(settings, STEP_SCALE, step_scale)
    store_vector(settings, EPOCH, epoch + 1.0)


def _compile_weight_loop(update: Any, has_second: bool) -> Any:
    def update_weights(
        weights: Array,
        gradient: Array,
        first: Array,
        second: Array,
        scale: float,
        decay: Vector,
        step_scale: Vector,
        coefficients: Coefficients,
    ) -> None:
        for index in range(len(weights)):
            simd.disable_unrolling()
            weight = load_like(weights, index, decay)
            regularized = fma(load_like(gradient, index, decay), scale, decay * weight)
            change, new_first, new_second = update(
                regularized, load_like(first, index, decay), load_like(second, index, decay), *coefficients
            )
            if has_second:
                store_vector(second, index, new_second)
            store_vector(first, index, new_first)
            store_vector(weights, index, fma(change, step_scale, weight))
            store_vector(gradient, index, simd.broadcast_like(weight, 0.0))

    return jit_part(update_weights)


_apply_momentum, _apply_rprop, _apply_adam = map(
    _compile_weight_loop, (_update_momentum, _update_rprop, _update_adam), (False, True, True), strict=True
)


@jit_part
def apply_update(optimizer: Optimizer, work: Workspace, scale: float) -> None:
    """Take one step from `scale` × `work.gradient`, and reset that gradient to zero."""
    settings, parameters, first = optimizer.settings, optimizer.parameters, optimizer.first
    weights, gradient, starts = work.weights, work.gradient, work.layer_starts
    zero = simd.zero_lanes(work.lane_groups)
    decay, step_scale = load_like(settings, WEIGHT_DECAY, zero), load_like(settings, STEP_SCALE, zero)
    coefficients = (
        load_like(settings, 0, zero),
        load_like(settings, 1, zero),
        load_like(settings, 2, zero),
        load_like(settings, 3, zero),
        load_like(settings, 4, zero),
    )
    if optimizer.kind == ADAM:
        _apply_adam(weights, gradient, first, optimizer.second, scale, decay, step_scale, coefficients)
        advanced = _advance_adam(*coefficients)
        store_vector(settings, 3, advanced[3])
        store_vector(settings, 4, advanced[4])
    elif optimizer.kind == RPROP:
        _apply_rprop(weights, gradient, first, optimizer.second, scale, decay, step_scale, coefficients)
    elif not optimizer.has_slopes:
        _apply_momentum(weights, gradient, first, optimizer.second, scale, decay, step_scale, coefficients)
    else:  # `gradient` is with respect to `weights`, which are slope × raw weight
        start, slope_index = 0, len(weights)
        slope_rate = load_like(settings, SLOPE_LEARNING_RATE, zero) * step_scale
        for depth in range(1, len(starts) - 1):
            width = starts[depth] - starts[depth - 1] + 1
            for _ in range(starts[depth], starts[depth + 1]):
                slope, slope_gradient = load_like(parameters, slope_index, zero), zero
                learning_rate, momentum = coefficients[0] * slope, coefficients[1]
                for index in range(start, start + width):
                    simd.disable_unrolling()
                    regularized = fma(
                        load_like(gradient, index, zero), scale, decay * load_like(weights, index, zero)
                    )
                    raw_weight = load_like(parameters, index, zero)
                    slope_gradient = fma(raw_weight, regularized, slope_gradient)
                    change, velocity, _unused = _update_momentum(
                        regularized, load_like(first, index, zero), zero, learning_rate, momentum
                    )
                    store_vector(first, index, velocity)
                    store_vector(parameters, index, fma(change, step_scale, raw_weight))
                    store_vector(gradient, index, zero)
                slope = slope - slope_rate * slope_gradient
                store_vector(parameters, slope_index, slope)
                for index in range(start, start + width):
                    simd.disable_unrolling()
                    store_vector(weights, index, slope * load_like(parameters, index, zero))
                start += width
                slope_index += 1
