"""The Cholesky factorisation A = UᵀU, its solver and its inverse.

Up to 200 rows, where a pruning path spends its time, LAPACK takes two to three times as long.
A factor has shape (panel_count + 1, panel_count * LANES, LANES), with U[i, j] at [j // LANES, i, j % LANES],
so that every inner loop reads consecutive vectors. A is padded with the identity. The last panel is scratch.
"""

import numpy as np

from nnexp.network import Array
from nnexp.trainers.kernels import simd
from nnexp.trainers.kernels.jit import jit_internal, jit_kernel
from nnexp.trainers.kernels.simd import LANES, fma, load_lanes, store_vector

BLOCK_ROW_COUNT = 4  # their sums stay in registers


def allocate_factor(size: int) -> Array:
    panel_count = -(-size // LANES)
    return np.zeros((panel_count + 1, panel_count * LANES, LANES))


def unpack_panels(panels: Array, size: int) -> Array:
    """Return the matrix (size, size) in `panels`. Below the diagonal, a factor holds arbitrary numbers."""
    return panels[:-1].transpose(1, 0, 2).reshape(panels.shape[1], panels.shape[1])[:size, :size]


@jit_kernel
def factorize(matrix: Array, scale: float, shift: float, factor: Array) -> float:
    """Factor scale · matrix + shift · I, from the lower triangle of `matrix`, and return `shift`.

    Rounding can leave a singular matrix slightly indefinite, so `shift` grows until it can be factored.
    """
    while shift < 1e300:
        for column in range(factor.shape[1]):
            panel, lane, is_padding = column // LANES, column % LANES, column >= len(matrix)
            for row in range((panel + 1) * LANES):
                simd.disable_unrolling()
                factor[panel, row, lane] = 0.0 if is_padding or row > column else scale * matrix[column, row]
            factor[panel, column, lane] += 1.0 if is_padding else shift
        if _eliminate(factor, factor, np.False_):
            break
        shift = 10 * shift if shift > 1e-12 else 1e-11
    return shift


@jit_kernel
def invert_factor(factor: Array, inverse: Array, diagonal: Array) -> None:
    """Write W = U⁻ᵀ to the zeroed panels `inverse`, and the padded `diagonal` of A⁻¹ = WᵀW."""
    size = factor.shape[1]
    for row in range(size):
        inverse[row // LANES, row, row % LANES] = 1.0
    _eliminate(factor, inverse, np.True_)
    for panel in range(size // LANES):
        total = simd.broadcast_like(load_lanes(inverse, 0), 0.0)
        for index in range(panel * (size + LANES), (panel + 1) * size):
            total = fma(load_lanes(inverse, index), load_lanes(inverse, index), total)
        store_vector(diagonal, panel, total)


@jit_internal
def _eliminate(factor: Array, target: Array, is_inverse: bool) -> bool:
    """target ← U⁻ᵀ target. This turns I into the inverse, and A, as its own `factor`, into U row by row.

    Return False at a pivot that is not positive.
    """
    size = factor.shape[1]
    for first in range(0, size, BLOCK_ROW_COUNT):
        own_panel, lane = first // LANES, first % LANES
        panels = range(0 if is_inverse else own_panel, own_panel + 1 if is_inverse else size // LANES)
        for panel in panels:
            start = panel * size
            a = b = c = d = simd.broadcast_like(load_lanes(target, 0), 0.0)
            for row in range(panel * LANES if is_inverse else 0, first):
                simd.disable_unrolling()
                earlier = load_lanes(target, start + row)
                a = fma(factor[own_panel, row, lane], earlier, a)
                b = fma(factor[own_panel, row, lane + 1], earlier, b)
                c = fma(factor[own_panel, row, lane + 2], earlier, c)
                d = fma(factor[own_panel, row, lane + 3], earlier, d)
            store_vector(target, start + first, load_lanes(target, start + first) - a)
            store_vector(target, start + first + 1, load_lanes(target, start + first + 1) - b)
            store_vector(target, start + first + 2, load_lanes(target, start + first + 2) - c)
            store_vector(target, start + first + 3, load_lanes(target, start + first + 3) - d)
        for row in range(first, first + BLOCK_ROW_COUNT):
            pivot = factor[own_panel, row, row % LANES]
            if not pivot > 0:
                return False
            scale = 1 / (pivot if is_inverse else np.sqrt(pivot))
            for panel in panels:
                scaled = load_lanes(target, panel * size + row) * scale
                store_vector(target, panel * size + row, scaled)
                for later in range(row + 1, first + BLOCK_ROW_COUNT):
                    index, multiplier = panel * size + later, -factor[own_panel, row, later % LANES]
                    store_vector(target, index, fma(multiplier, scaled, load_lanes(target, index)))
    return True


@jit_internal
def solve(factor: Array, vector: Array) -> None:
    """vector ← A⁻¹ vector, by forward and then back substitution."""
    size, solution = factor.shape[1], factor[len(factor) - 1]
    for row in range(size):
        solution[row // LANES, row % LANES] = vector[row] if row < len(vector) else 0.0
    for panel in range(size // LANES):
        first, total = panel * LANES, load_lanes(solution, panel)
        for row in range(first):
            simd.disable_unrolling()
            total = fma(-solution[row // LANES, row % LANES], load_lanes(factor, panel * size + row), total)
        store_vector(solution, panel, total)
        for lane in range(LANES):
            remainder = solution[panel, lane]
            for earlier in range(lane):
                remainder -= factor[panel, first + earlier, lane] * solution[panel, earlier]
            solution[panel, lane] = remainder * (1 / factor[panel, first + lane, lane])
    for panel in range(size // LANES - 1, -1, -1):
        first = panel * LANES
        for lane in range(LANES - 1, -1, -1):
            remainder = solution[panel, lane]
            for later in range(LANES - 1, lane, -1):
                remainder -= factor[panel, first + lane, later] * solution[panel, later]
            solution[panel, lane] = remainder * (1 / factor[panel, first + lane, lane])
        known = load_lanes(solution, panel)
        for row in range(first):
            simd.disable_unrolling()
            solution[row // LANES, row % LANES] -= simd.total(load_lanes(factor, panel * size + row) * known)
    for row in range(len(vector)):
        vector[row] = solution[row // LANES, row % LANES]
