"""Allocates the arrays that the SIMD kernels work on. Importing this module imports Numba."""

import numpy as np

from nnexp.data.problem import Problem
from nnexp.network import Array
from nnexp.trainers.kernels.activations import OUTPUT_KINDS, compile_activation
from nnexp.trainers.kernels.backward import Blocks, Workspace
from nnexp.trainers.kernels.batches import Batches
from nnexp.trainers.kernels.simd import LANES, TILE
from nnexp.trainers.measures import build_measures
from nnexp.trainers.spec import LaneLayout, TrainingSpec

CACHE_LINE_BYTES = 64


def allocate_vectors(count: int, width: int) -> Array:
    """Return zeros of shape (count, width) that start on a cache line."""
    memory = np.zeros(count * width + CACHE_LINE_BYTES // 8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // 8
    return memory[start : start + count * width].reshape(count, width)


def build_workspace(spec: TrainingSpec, problem: Problem, lane_count: int = LANES) -> Workspace:
    network = spec.network
    return Workspace(
        compile_activation(network) if len(network.sizes) > 2 else 0,
        OUTPUT_KINDS.index(network.output),
        spec.cross_entropy,
        spec.mean,
        build_measures(spec.error_measure, problem),
        np.cumsum((0, *network.sizes)),
        allocate_vectors(network.size, lane_count),
        allocate_vectors(network.size, lane_count),
        allocate_vectors(sum(network.sizes), TILE),
        allocate_vectors(sum(network.sizes), TILE),
        (0,) * (lane_count // LANES),
    )


def build_blocks(problem: Problem, layout: LaneLayout, lane_count: int = LANES) -> Blocks:
    train, validation = problem.train, problem.validation
    width = TILE if layout == "rows" else TILE // lane_count
    parts = [rows.to_blocks(width) for rows in (train, validation) if rows is not None]
    block_count, column_count = sum(map(len, parts)), parts[0].shape[1]
    vectors = allocate_vectors(block_count * column_count, width)
    blocks = np.concatenate(parts, out=vectors.reshape(block_count, column_count, width))
    data = vectors if layout == "rows" else blocks
    return Blocks(data, len(parts[0]), block_count, len(train))


def build_batches(problem: Problem, batch_size: int) -> Batches:
    inputs, targets = problem.train.inputs[:-1], problem.train.targets
    mask_column = len(inputs) + len(targets)
    table = allocate_vectors(len(problem.train) + 1, (mask_column // LANES + 1) * LANES)
    table[:-1, : len(inputs)], table[:-1, len(inputs) : mask_column] = inputs.T, targets.T
    table[:-1, mask_column] = 1.0
    block = allocate_vectors(table.shape[1], TILE)
    return Batches(batch_size, table, np.zeros(TILE, np.int64), block)
