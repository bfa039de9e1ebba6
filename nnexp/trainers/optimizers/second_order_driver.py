"""Runs a compiled training loop on each seed in turn."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from nnexp.activations import KINDS
from nnexp.data.problem import Problem
from nnexp.status import RUNNING
from nnexp.trainers import progress, stopping
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.kernels.dense_objective import TiledObjective
from nnexp.trainers.kernels.fisher import Graph, NetworkSpec
from nnexp.trainers.kernels.simd import TILE
from nnexp.trainers.method import Fits

SECONDS_PER_CALL = 0.2  # between calls, progress is reported and an interrupt takes effect


def train_runs(
    method: Iterative, problem: Problem, seeds: range, train_epochs: Callable[..., int], state: Any
) -> Fits:
    """Fit `seeds` with the kernel `train_epochs`, which resets its `state` at epoch 0."""
    monitor = method.create_monitor(problem, seeds)
    objective = build_tiled_objective(method, problem, monitor.objective.target_scales)
    seconds_per_epoch = method.estimate_cost(problem.shape).seconds_per_run / (method.max_epochs + 1)
    epochs_per_call = max(1, int(SECONDS_PER_CALL / seconds_per_epoch))
    for run_index in progress.track_steps(range(len(seeds))):
        for start in count(0, epochs_per_call):
            stop = start + epochs_per_call
            if train_epochs(objective, state, monitor.records, run_index, start, stop) != RUNNING:
                break
            progress.report_progress(stop / (method.max_epochs + 1))
    return monitor.build_fits()


def build_tiled_objective(method: Iterative, problem: Problem, target_scales: np.ndarray) -> TiledObjective:
    network, validation = method.network(problem.shape), problem.validation
    sizes, (sources, targets) = network.sizes, network.connections
    spec = NetworkSpec(
        KINDS.index(network.activation),
        KINDS.index(network.output),
        sizes[0],
        sizes[-1],
        sum(sizes),
        method.loss == "cross_entropy",
    )
    blocks = problem.train.to_blocks(TILE)
    return TiledObjective(
        spec,
        Graph(sources, targets, np.searchsorted(targets, np.arange(sum(sizes) + 1))),
        blocks,
        validation.to_blocks(TILE) if validation else blocks[:0],
        float(method.weight_decay * (len(problem.train) if method.reduction == "mean" else 1)),
        *stopping.get_error_reduction(method.error_measure, problem.train.targets.size),
        np.array(target_scales, dtype=float),
        1 / validation.targets.size if validation else 0.0,
        not problem.shape.regression,
    )
