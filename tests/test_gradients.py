"""Each backward pass against finite differences, and the drivers against each other."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from nnexp.activations import ACTIVATIONS
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.plugins import registry
from nnexp.trainers.kernels.batches import shuffle_runs
from nnexp.trainers.optimizers import training
from nnexp.trainers.optimizers.backprop import Backprop, SlopeBackprop
from nnexp.trainers.optimizers.update_rule import UpdateRule

FUNCTIONS = {
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "sine": np.sin,
    "linear": lambda x: x,
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(axis=0),
}
LOSSES = [
    ("squared_error", "logistic"),
    ("squared_error", "linear"),
    ("cross_entropy", "logistic"),
    ("cross_entropy", "softmax"),
]
RULES = {
    name: method
    for name, method in registry.load_registry([ROOT / "docs" / "quickprop.py"]).methods.items()
    if issubclass(method, UpdateRule)
}

network_settings = st.builds(
    lambda loss, **rest: {"loss": loss[0], "output": loss[1], **rest},
    loss=st.sampled_from(LOSSES),
    hidden=st.lists(st.integers(1, 4), max_size=3),
    activation=st.sampled_from(list(ACTIVATIONS)),
    reduction=st.sampled_from(["sum", "mean"]),
    init_range=st.just(1.0),
    target_error=st.just(0.0),
)


def make_problem(row_count, validation_count=0, input_count=2, **fields):
    random = np.random.default_rng(0)

    def make_rows(count):
        inputs = np.vstack([random.normal(size=(input_count, count)), np.ones(count)])
        return Rows(inputs, np.eye(3)[:, np.digitize(inputs[0] + random.normal(0, 0.5, count), [-0.5, 0.5])])

    shape = DatasetInfo(input_count, 3, row_count, False, False)
    return Problem(
        shape, make_rows(row_count), make_rows(validation_count) if validation_count else None, **fields
    )


def compute_loss(method, rows, weights, slopes):
    values = rows.inputs[:-1]
    sizes = [len(values), *method.hidden, 3]
    for depth, unit_count in enumerate(sizes[1:]):
        count = unit_count * (sizes[depth] + 1)
        layer, weights = weights[:count].reshape(unit_count, -1), weights[count:]
        slope, slopes = slopes[:unit_count, None], slopes[unit_count:]
        kind = method.output if depth == len(method.hidden) else method.activation
        values = FUNCTIONS[kind](slope * (layer[:, :-1] @ values + layer[:, -1:]))
    if method.loss == "squared_error":
        loss = 0.5 * ((values - rows.targets) ** 2).sum()
    else:
        loss = -(rows.targets * np.log(values)).sum()
        loss -= ((1 - rows.targets) * np.log(1 - values)).sum() if method.output == "logistic" else 0
    return loss / (len(rows) if method.reduction == "mean" else 1)


def fit_with_every_driver(method, problem, seeds):
    """The lane driver (for a rule that compiles), then the NumPy driver on each backward pass."""
    cell, rule = method.build_cell_runs(problem.shape, seeds), method.build_step_rule("runs")
    drivers = [(replace(rule, compiled=None), layout) for layout in ("runs", "rows", "blas")]
    drivers = [(rule, "runs"), *drivers] if rule.compiled else drivers
    with np.errstate(all="ignore"):
        return [training.train_cells(problem, [(cell, *driver)])[0] for driver in drivers]


def assert_fits_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual.weights, expected.weights, rtol=tolerance, atol=tolerance)
    for part in ("columns", "curves"):
        assert getattr(actual, part).keys() == getattr(expected, part).keys()
        for name, values in getattr(actual, part).items():
            np.testing.assert_allclose(values, getattr(expected, part)[name], rtol=tolerance, atol=tolerance)


def get_row_orders(row_count, seeds, epoch):
    orders = np.zeros((len(seeds), row_count), np.int32)
    shuffle_runs(orders, np.array(seeds), epoch)
    return orders


@given(
    network_settings,
    st.sampled_from([(1, 0), (11, 0), (37, 0), (3, 1), (11, 6), (70, 37)]),
    st.sampled_from([2, 9]),
)
def test_an_epoch_follows_the_finite_difference_gradient_of_weights_and_slopes(settings, sizes, input_count):
    row_count, batch_size = sizes
    problem = make_problem(row_count, input_count=input_count)
    rates = {"learning_rate": 0.03, "slope_learning_rate": 0.02, "momentum": 0}
    method = SlopeBackprop(**settings, **rates, output_slope=0.8, max_epochs=1, batch_size=batch_size)
    network, point = (
        method.network(problem.shape),
        method.initialize_parameters(problem.shape, range(3, 4))[0],
    )
    size, (order,) = network.size, get_row_orders(row_count, [3], 0)
    for start in range(0, row_count, batch_size or row_count):
        batch = order[start : start + (batch_size or row_count)]
        rows = Rows(problem.train.inputs[:, batch], problem.train.targets[:, batch])
        losses = [
            [compute_loss(method, rows, shifted[:size], shifted[size:]) for shifted in (point + h, point - h)]
            for h in 1e-6 * np.eye(len(point))
        ]
        point = point + np.where(np.arange(len(point)) < size, 0.03, 0.02) * np.diff(losses)[:, 0] / 2e-6
    slopes = np.repeat(point[size:], np.repeat(np.array(network.sizes[:-1]) + 1, network.sizes[1:]))
    for fits in fit_with_every_driver(method, problem, range(3, 4)):
        np.testing.assert_allclose(fits.weights[0], point[:size] * slopes, atol=1e-7)


@pytest.mark.parametrize("name", RULES)
@hypothesis_settings(max_examples=15)
@given(
    network_settings,
    st.sampled_from(["half_sse", "sse", "mse", "sum_abs", "max_abs"]),
    st.sampled_from([0, 1, 5]),
    st.sampled_from([0, 6]),
    st.sampled_from([{}, {"schedule": "cosine"}, {"schedule": "linear", "warmup_epochs": 3}]),
)
def test_all_drivers_agree(name, settings, measure, batch_size, validation_count, schedule):
    setting_names = RULES[name].model_fields
    rates = {"learning_rate": 0.02, "slope_learning_rate": 0.01, "momentum": 0.7, "max_step": 0.2}
    settings |= {key: value for key, value in rates.items() if key in setting_names}
    max_epochs = 12 if name in registry.BUILT_IN else 1  # Quickprop amplifies rounding errors
    settings |= {"error_measure": measure, "batch_size": batch_size, "max_epochs": max_epochs}
    method = RULES[name](**settings, **schedule, weight_decay=0.01, trace_row=2, patience=1)
    problem = make_problem(7, validation_count, has_test_rows=True, target_scales=np.array([1.0, 2.0, 0.5]))
    *all_fits, expected = fit_with_every_driver(method, problem, range(12, 23))
    for fits in all_fits:
        assert_fits_close(fits, expected, 1e-7)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("row_count", "batch_size"), [(20, 0), (20, 1), (20, 6), (1000, 300)])
def test_cells_that_share_lanes_keep_their_bits(name, row_count, batch_size):
    problem = make_problem(row_count, 9, has_test_rows=True)
    rate = "initial_step" if name == "rprop" else "learning_rate"
    shared = {"batch_size": batch_size, "error_measure": "mse", "reduction": "mean", "hidden": [2]}
    cells = [
        (
            RULES[name](
                **shared,
                **{rate: 0.1 * index},
                validation_fraction=0.3,
                weight_decay=0.01 * (index % 2),
                max_epochs=4 * index,
                patience=index,
                schedule=["constant", "cosine", "linear"][index % 3],
                warmup_epochs=2 * (index % 2),
                target_error=0.06 * index,
            ),
            range(17 + index, 20 + index),
        )
        for index in range(1, 5)
    ]
    for fits, (method, seeds) in zip(RULES[name].fit_cells(problem, cells), cells, strict=True):
        separate = [method.fit_seeds(problem, range(seed, seed + 1)) for seed in seeds]
        assert_fits_close(fits, type(fits).concatenate(separate), 0)


def test_cells_with_different_losses_or_decays_keep_their_bits_in_one_call():
    problem = make_problem(20)
    variants = [{"reduction": "mean"}, {"loss": "cross_entropy"}, {"error_measure": "sse"}, {"batch_size": 7}]
    variants += [{"activation": "tanh"}, {"trace_row": 1}, {"weight_decay": 0.1}, {}]
    for hidden in ([2], [200]):  # the lane driver, and BLAS
        cells = [(Backprop(**variant, hidden=hidden, max_epochs=3), range(2)) for variant in variants]
        for fits, (method, seeds) in zip(Backprop.fit_cells(problem, cells), cells, strict=True):
            assert_fits_close(fits, method.fit_seeds(problem, seeds), 0)


def test_row_orders_are_uniform_permutations_that_vary_with_seed_and_epoch():
    orders = np.concatenate([get_row_orders(4, range(600), epoch) for epoch in range(8)])
    permutations, counts = np.unique(orders, axis=0, return_counts=True)
    assert np.sort(permutations).tolist() == [[0, 1, 2, 3]] * 24
    assert ((counts - 200) ** 2 / 200).sum() < 49.7  # chi-squared with 23 degrees of freedom, p = 0.001
    assert np.mean((orders[:600] == orders[600:1200]).all(axis=1)) < 0.1


@pytest.mark.parametrize("batch_size", [1, 2])
def test_mini_batches_are_shuffled_in_every_epoch(batch_size):
    # With x = 0, rate 1 and no momentum, the bias becomes the mean target of the last batch.
    rows = Rows(np.array([[0.0] * 6, [1.0] * 6]), 2.0 ** np.arange(6)[None])
    problem = Problem(DatasetInfo(1, 1, 6, True, False), rows, None, has_test_rows=True)
    settings = {"hidden": [], "output": "linear", "reduction": "mean", "target_error": 0, "max_epochs": 20}
    method = Backprop(**settings, learning_rate=1, momentum=0, batch_size=batch_size)
    for fits in fit_with_every_driver(method, problem, range(20)):
        biases = fits.curves["weights"][:, 1:, 1].round(9)
        assert len(np.unique(biases[0])) > 3 and len(np.unique(biases[:, 0])) > 3


def test_two_updates_worked_by_hand():
    # One linear unit, x = 2, d = 1, from w = b = 0 with rate 0.1 and momentum 0.5.
    # First: r = −1, so Δ = (0.2, 0.1). Second: r = −0.5, so Δ = (0.1, 0.05) + (0.1, 0.05).
    problem = Problem(
        DatasetInfo(1, 1, 1, True, False), Rows(np.array([[2.0], [1.0]]), np.array([[1.0]])), None
    )
    settings = {"hidden": [], "output": "linear", "init_range": 0, "target_error": 0, "max_epochs": 2}
    for fits in fit_with_every_driver(
        Backprop(**settings, learning_rate=0.1, momentum=0.5), problem, range(1)
    ):
        assert fits.weights[0] == pytest.approx([0.4, 0.2])
        assert fits.columns["error"][0] == pytest.approx(0)


@pytest.mark.parametrize("slope", [0.5, 1.7])
def test_a_fixed_slope_is_a_change_of_rate_and_weights(slope):
    problem, shared = (
        make_problem(6),
        {"hidden": [3, 2], "momentum": 0.6, "max_epochs": 60, "target_error": 0},
    )
    steep = SlopeBackprop(
        **shared, hidden_slope=slope, output_slope=slope, slope_learning_rate=0, learning_rate=0.3
    )
    fixed_slope_method = Backprop(**shared, learning_rate=0.3 * slope**2, init_range=0.3 * slope)
    expected = fixed_slope_method.fit_seeds(problem, range(4)).weights
    for fits in fit_with_every_driver(steep, problem, range(4)):
        np.testing.assert_allclose(fits.weights, expected, atol=1e-9)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_blas_with_compiled_activations_agrees_with_the_kernels(activation):
    method = Backprop(hidden=[37, 5], activation=activation, reduction="mean", max_epochs=4, target_error=0)
    problem = make_problem(1237)
    *all_fits, expected = fit_with_every_driver(method, problem, range(3))
    for fits in all_fits:
        assert_fits_close(fits, expected, 1e-11)
