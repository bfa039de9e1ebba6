"""`lbfgs` and `lm` to a target error, beside SciPy in a loop and Optax or Optimistix under `vmap`.

All start from the same weights, in float64 on one core. Compilation is excluded.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from timing import BenchmarkResult, format_seconds, pin_to_one_core, time_interleaved

from nnexp.data.loading import load_named
from nnexp.plugins.registry import BUILT_IN
from nnexp.status import CONVERGED

PROBLEMS = {"parity4": 12, "encoder5": 3}  # with the number of hidden units
TARGET_ERROR, MAX_EPOCHS = 0.1, 1000
INIT_RANGE = 2.0  # from the default 0.3, L-BFGS solves a third of the runs or fewer
MAX_SOLVED_SHARE_DEFICIT = 0.1  # a faster method that solves fewer runs has not done the same work


def measure_second_order(directory: Path, run_count: int = 100) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        import peer_second_order as peers

        builders = {
            "lbfgs": {"SciPy": peers.build_scipy_lbfgs, "Optax": peers.build_optax_lbfgs},
            "lm": {"SciPy": peers.build_scipy_lm, "Optimistix": peers.build_optimistix_lm},
        }
        with threadpool_limits(1):
            for dataset_name, hidden_count in PROBLEMS.items():
                problem = load_named(dataset_name).build_split(0, 0.0).problem
                rows = problem.train
                task = peers.Task(rows.inputs, rows.targets, hidden_count, TARGET_ERROR, MAX_EPOCHS)
                for method_name, peer_builders in builders.items():
                    method = BUILT_IN[method_name](
                        hidden=[hidden_count],
                        target_error=TARGET_ERROR,
                        max_epochs=MAX_EPOCHS,
                        init_range=INIT_RANGE,
                        tolerance=0,
                    )
                    initial_weights = method.initialize_parameters(problem.shape, range(run_count))
                    yield _compare_with_peers(
                        f"`{method_name}` to the target, {dataset_name}, {run_count} seeds",
                        partial(method.fit_seeds, problem, range(run_count)),
                        {
                            name: partial(build(task), initial_weights)
                            for name, build in peer_builders.items()
                        },
                    )


def _compare_with_peers(work: str, train: partial, peers: dict[str, partial]) -> BenchmarkResult:
    own_share = (train().columns["status"] == CONVERGED).mean()  # these first calls also compile
    shares = [(train_peer() < TARGET_ERROR).mean() for train_peer in peers.values()]
    assert own_share >= max(shares) - MAX_SOLVED_SHARE_DEFICIT, (work, own_share, shares)
    own_seconds, *peer_seconds = time_interleaved(train, *peers.values(), round_count=2)
    descriptions = [
        f"{name} {format_seconds(seconds)}, {share:.0%} solved"
        for name, seconds, share in zip(peers, peer_seconds, shares, strict=True)
    ]
    own_description = f"{format_seconds(own_seconds)}, {own_share:.0%} solved"
    return BenchmarkResult(work, own_description, "; ".join(descriptions), min(peer_seconds) / own_seconds, 2)
