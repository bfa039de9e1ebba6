"""Update rules and activations beside JAX, and an `adam` run beside scikit-learn, on equal work."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from timing import BenchmarkResult, format_seconds, pin_to_one_core, time_interleaved
from training import RUN_COUNT, SHAPES

from nnexp.activations import Activation
from nnexp.config.defaults import resolve_defaults
from nnexp.data.loading import load_named
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.network import Array, append_bias_row, predict_class_indices
from nnexp.trainers.kernels.batches import shuffle_runs
from nnexp.trainers.optimizers.adaptive import Adam, Rprop
from nnexp.trainers.optimizers.backprop import Backprop
from nnexp.trainers.optimizers.update_rule import UpdateRule

PATIENCE = 20
BRIEF_EPOCH_COUNT = 15

# A data set, the hidden layers and an epoch count. No kernel was tuned on these.
UNTUNED_SHAPES = (("parity3", [5], 1000), ("iris", [4], 100), ("wine", [7, 4], 50))

type Shape = tuple[str, list[int], int]


class Lion(UpdateRule):
    """Lion (Chen and others, 2023), as a plugin would define it."""

    name = "lion"
    elementwise = True

    learning_rate: float = 0.003

    def step(self, weights: Array, gradient: Array, state: dict[str, Any]) -> Array:
        momentum = state.get("momentum", 0.0)
        state["momentum"] = 0.99 * momentum + 0.01 * gradient
        return -self.learning_rate * np.sign(0.9 * momentum + 0.1 * gradient)


class Mish(Activation):
    """Mish (Misra, 2019), as a plugin would define it."""

    name = "mish"

    def compute_output(self, net: Array) -> Array:
        return net * np.tanh(np.logaddexp(0, net))

    def compute_derivative(self, net: Array) -> Array:
        gate = np.tanh(np.logaddexp(0, net))
        return gate + net * (1 - gate**2) / (1 + np.exp(-net))


BACKPROP = Backprop(learning_rate=0.1, momentum=0.5)
# The label, the method, its kind of batches, and the target ratio.
RULES = {
    "bp": ("`bp`", BACKPROP, "full", 3),
    "adam": ("`adam`", Adam(), "full", 3),
    "rprop": ("`rprop`", Rprop(), "full", 3),
    "online": ("Online `bp`", BACKPROP, "online", 3),
    "minibatch": ("Mini-batch `adam`", Adam(), "mini", 3),
    "plugin": ("Lion as a plugin", Lion(), "full", 2),
}


def measure_adam(directory: Path) -> Iterator[BenchmarkResult]:
    return _compare_on_shapes(*RULES["adam"], SHAPES, (False, True))


def measure_rprop(directory: Path) -> Iterator[BenchmarkResult]:
    return _compare_on_shapes(*RULES["rprop"], SHAPES, (False, True))


def measure_online(directory: Path) -> Iterator[BenchmarkResult]:
    return _compare_on_shapes(*RULES["online"], SHAPES, (False, True))


def measure_minibatch(directory: Path) -> Iterator[BenchmarkResult]:
    return _compare_on_shapes(*RULES["minibatch"], SHAPES, (False, True))


def measure_plugin(directory: Path) -> Iterator[BenchmarkResult]:
    return _compare_on_shapes(*RULES["plugin"], SHAPES)


def measure_untuned(directory: Path) -> Iterator[BenchmarkResult]:
    for rule in RULES.values():
        yield from _compare_on_shapes(*rule, UNTUNED_SHAPES)


def measure_activations(directory: Path) -> Iterator[BenchmarkResult]:
    for name in ("gelu", "silu", "softsign", "sine"):
        yield from _compare_on_shapes(f"`adam`, `{name}`", Adam(activation=name), "full", 3, UNTUNED_SHAPES)
    method = Adam(activation="mish").bind_components({"activation": Mish()})
    yield from _compare_on_shapes("`adam`, Mish as a plugin", method, "full", 2, UNTUNED_SHAPES)


def measure_schedule(directory: Path) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        for (label, method, batch_kind, _), shape in product(
            (RULES["adam"], RULES["plugin"]), UNTUNED_SHAPES
        ):
            constant, problem, description = _prepare_cell(method, batch_kind, shape, False)
            scheduled = constant.model_copy(update={"schedule": "cosine", "warmup_epochs": 10})
            fits = [partial(each.fit_seeds, problem, range(RUN_COUNT)) for each in (scheduled, constant)]
            seconds, constant_seconds = time_interleaved(*fits, round_count=15)
            yield BenchmarkResult(
                f"{label}, cosine schedule, {description}",
                format_seconds(seconds),
                f"constant {format_seconds(constant_seconds)}",
                seconds / constant_seconds,
                1.05,
                at_most=True,
            )


def _compare_on_shapes(
    label: str,
    method: UpdateRule,
    batch_kind: str,
    target: float,
    shapes: Sequence[Shape],
    stops_early: tuple[bool, ...] = (False,),
) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        for has_validation, shape in product(stops_early, shapes):
            sized_method, problem, description = _prepare_cell(method, batch_kind, shape, has_validation)
            our_seconds, peer_seconds = _time_beside_jax(sized_method, problem)
            yield BenchmarkResult(
                f"{label}, {description}",
                format_seconds(our_seconds),
                f"JAX {format_seconds(peer_seconds)}",
                peer_seconds / our_seconds,
                target,
            )


def _prepare_cell(
    method: UpdateRule, batch_kind: str, shape: Shape, has_validation: bool
) -> tuple[UpdateRule, Problem, str]:
    """Return `method` with the settings for `shape`, its problem, and a description of that."""
    name, hidden, epoch_count = shape
    problem = load_named(name).build_split(0, 0.0).problem
    validation = _make_validation_rows(problem.train) if has_validation else None
    problem = replace(
        problem, validation=validation, has_test_rows=False
    )  # the peer keeps no snapshots either
    mini_batch_size = 32 if len(problem.train) > 64 else max(2, len(problem.train) // 4)
    settings = {
        "hidden": hidden,
        "batch_size": {"full": 0, "online": 1, "mini": mini_batch_size}[batch_kind],
        "max_epochs": epoch_count if batch_kind == "full" else epoch_count // 4,
        "target_error": 0.0,
        "patience": PATIENCE,
    }
    method = method.model_copy(update=settings)
    description = f"{name} {'-'.join(map(str, method.network(problem.shape).sizes))}"
    return method, problem, f"early stopping, {description}" if has_validation else description


def _make_validation_rows(train: Rows) -> Rows:
    """Noisy copies of every fourth row, or of all rows of a tiny table, which has none to hold out."""
    step = 4 if len(train) > 64 else 1
    inputs = train.inputs[:-1, ::step]
    noise = np.random.default_rng(0).normal(0, 0.1, inputs.shape)
    return Rows(append_bias_row(inputs + noise), train.targets[:, ::step])


def _time_beside_jax(method: UpdateRule, problem: Problem) -> tuple[float, float]:
    """Return the seconds for each run-epoch of nnexp and of JAX."""
    import jax
    from peer_jax import split_layers
    from peer_jax_rules import build_trainer

    seeds, network = range(RUN_COUNT), method.network(problem.shape)
    orders = np.zeros(
        (
            max(method.max_epochs, BRIEF_EPOCH_COUNT) + 1,
            RUN_COUNT,
            len(problem.train) if method.batch_size else 0,
        ),
        np.int32,
    )
    for epoch, order in enumerate(orders):
        shuffle_runs(order, np.array(seeds), epoch)
    monitor = method.create_monitor(problem, seeds)
    trainer = build_trainer(
        method.name, method.activation, problem, method.batch_size, monitor.records.plateau_loss
    )
    train_peer = partial(trainer, split_layers(monitor.parameters, network.sizes), jax.numpy.array(orders))

    # Rounding errors grow in long runs, so single runs are compared after few epochs, and totals after all.
    brief = (
        method.model_copy(update={"max_epochs": BRIEF_EPOCH_COUNT, "patience": 1})
        .fit_seeds(problem, seeds)
        .columns
    )
    _, errors, epochs = train_peer(BRIEF_EPOCH_COUNT, 1)
    assert np.mean(np.isclose(errors, brief["error"], rtol=1e-6) & (epochs == brief["epochs"])) > 0.98
    epoch_count = method.fit_seeds(problem, seeds).columns["epochs"].sum()
    np.testing.assert_allclose(train_peer(method.max_epochs, PATIENCE)[2].sum(), epoch_count, rtol=0.1)

    our_seconds, peer = time_interleaved(
        lambda: method.fit_seeds(problem, seeds),
        lambda: jax.block_until_ready(train_peer(method.max_epochs, PATIENCE)),
        round_count=5,
    )
    return our_seconds / epoch_count, peer / epoch_count


def measure_single_run(directory: Path) -> Iterator[BenchmarkResult]:
    with pin_to_one_core():
        for row_count in (500, 5_000, 50_000):
            yield _time_single_run(row_count)


def _time_single_run(row_count: int) -> BenchmarkResult:
    """`adam` at its defaults on 20 inputs. scikit-learn gets the same network, rate, batches and epochs."""
    from sklearn.neural_network import MLPClassifier

    random = np.random.default_rng(0)
    inputs = random.normal(size=(row_count, 20))
    labels = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + random.normal(0, 0.3, row_count) > 0
    method = Adam(**resolve_defaults(Adam, DatasetInfo(20, 1, row_count, False, False), {}))
    train_count = round(row_count * (1 - method.validation_fraction))
    train, validation = (
        Rows(append_bias_row(inputs[rows].T), labels[None, rows] * 1.0)
        for rows in (slice(train_count), slice(train_count, None))
    )
    problem = Problem(DatasetInfo(20, 1, train_count, False, False), train, validation)
    fits = method.fit_seeds(problem, range(1))
    epoch_count = int(fits.columns["epochs"][0])
    peer = MLPClassifier(
        method.hidden, method.activation, alpha=0, batch_size=method.batch_size, max_iter=epoch_count,
        learning_rate_init=method.learning_rate, early_stopping=True, n_iter_no_change=epoch_count,
        validation_fraction=method.validation_fraction, random_state=0,
    )  # fmt: skip
    with warnings.catch_warnings(action="ignore"):  # that it reached max_iter
        our_seconds, peer_seconds = time_interleaved(
            lambda: method.fit_seeds(problem, range(1)), lambda: peer.fit(inputs, labels), round_count=3
        )
    assert peer.n_iter_ == epoch_count
    outputs = method.network(problem.shape).predict(fits.weights, append_bias_row(inputs.T))
    accuracy = np.mean(predict_class_indices(outputs) == labels)
    return BenchmarkResult(
        f"One `adam` run, {row_count:,} rows, {epoch_count} epochs",
        f"{format_seconds(our_seconds)} ({accuracy:.1%})",
        f"scikit-learn {format_seconds(peer_seconds)} ({peer.score(inputs, labels):.1%})",
        peer_seconds / our_seconds,
        3,
    )
