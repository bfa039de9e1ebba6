"""Allocates what the solvers' kernels work on. Importing this module imports Numba."""

import numpy as np

from nnexp.data.problem import Rows
from nnexp.network import Array, Network
from nnexp.trainers.kernels.activations import OUTPUT_KINDS, compile_activation
from nnexp.trainers.kernels.fisher import BLOCK_TILE_COUNT, FisherWorkspace
from nnexp.trainers.kernels.simd import LANES, TILE
from nnexp.trainers.kernels.sparse_pass import SparseNetwork, SparseObjective
from nnexp.trainers.workspace import allocate_vectors


class ObjectiveBuilder:
    """Builds the objective of `network` on `rows` for any set of active weights, on shared arrays."""

    def __init__(self, network: Network, rows: Rows, cross_entropy: bool) -> None:
        sizes, unit_count = network.sizes, sum(network.sizes)
        self._sources, self._targets = network.connections
        self._units = np.arange(unit_count + 1)
        self._fields = (
            compile_activation(network) if len(sizes) > 2 else 0, OUTPUT_KINDS.index(network.output),
            cross_entropy, sizes[0], unit_count - sizes[-1], unit_count, np.cumsum(sizes)[1:],
            allocate_vectors(unit_count, TILE),
        )  # fmt: skip
        self._blocks = rows.to_blocks(TILE)
        self._arrays = (
            allocate_vectors(unit_count + 1, TILE),
            allocate_vectors(unit_count, TILE),
            allocate_vectors(network.size, LANES),
        )
        self.order = np.lexsort(network.connections)  # by target and then source, as the kernels require

    def build_objective(self, indices: Array, precision: float, penalty: float) -> SparseObjective:
        """`indices` is a subsequence of `order`."""
        offsets = self._targets[indices].searchsorted(self._units)
        network = SparseNetwork(*self._fields, self._sources[indices], offsets)
        return SparseObjective(network, self._blocks, float(precision), float(penalty), *self._arrays)


def allocate_fisher_workspace(network: Network, max_dense_count: int) -> FisherWorkspace:
    """Return the arrays for a dense matrix of up to `max_dense_count` weights, and for any diagonal."""
    unit_count = sum(network.sizes)
    return FisherWorkspace(
        allocate_vectors(BLOCK_TILE_COUNT, (unit_count + 1) * TILE).reshape(-1, unit_count + 1, TILE),
        allocate_vectors(BLOCK_TILE_COUNT * network.sizes[-1], unit_count * TILE).reshape(
            -1, unit_count, TILE
        ),
        allocate_vectors(unit_count + 4, BLOCK_TILE_COUNT * TILE),
        allocate_vectors(max_dense_count + 3, BLOCK_TILE_COUNT * TILE),
    )
