"""Outputs of many weight snapshots on the same rows, in compiled code. Importing it imports Numba."""

from collections.abc import Callable
from functools import cache

import numpy as np

from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.network import Array, Network
from nnexp.trainers import workspace
from nnexp.trainers.kernels.forward import predict_blocks
from nnexp.trainers.kernels.simd import TILE
from nnexp.trainers.spec import TrainingSpec


def build_predictor(network: Network, inputs: Array) -> Callable[[Array], Array]:
    """Return a faster `network.predict(weights, inputs)` as a function of `weights`. It has no shortcuts."""
    output_count, row_count = network.sizes[-1], inputs.shape[1]
    shape = DatasetInfo(network.sizes[0], output_count, row_count, regression=False, generated=False)
    problem = Problem(shape, Rows(inputs, np.zeros((output_count, row_count))), None)
    work = workspace.build_workspace(TrainingSpec(network, False, False, 0.0, "sse", 0.0, 0, 1, 0), problem)
    blocks = workspace.build_blocks(problem, "rows")

    def predict(weights: Array) -> Array:
        outputs = np.empty((len(weights), output_count, blocks.block_count * TILE))
        predict_blocks(work, blocks.data, np.ascontiguousarray(weights, float), outputs)
        return outputs[..., :row_count]

    return predict


@cache
def load_predictor_kernel() -> None:
    build_predictor(Network((1, 1), "tanh", "linear"), np.ones((2, 1)))(np.zeros((1, 2)))
