"""`lbfgs` and `lm`, against closed forms, finite differences and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax

import nnexp
from nnexp.config.entries import resolve_defaults
from nnexp.data.loading import load_named
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.network import append_bias_row
from nnexp.plugins.registry import BUILT_IN
from nnexp.status import CONVERGED, DIVERGED, STOPPED
from nnexp.trainers.optimizers import lbfgs, second_order_driver
from nnexp.trainers.optimizers.second_order import estimate_noise_variance

METHOD_NAMES = ["lbfgs", "lm"]
LOSSES = [
    ("squared_error", "logistic"),
    ("squared_error", "linear"),
    ("cross_entropy", "logistic"),
    ("cross_entropy", "softmax"),
]


def make_problem(row_count=45):
    """Three inputs and three classes, with 20 validation rows."""
    random = np.random.default_rng(0)
    inputs = append_bias_row(random.normal(size=(3, row_count + 20)))
    targets = np.eye(3)[:, (inputs[:3] + random.normal(size=(3, row_count + 20))).argmax(axis=0)]
    train, validation = (
        Rows(inputs[:, s], targets[:, s]) for s in (slice(row_count), slice(row_count, None))
    )
    return Problem(DatasetInfo(3, 3, row_count, False, False), train, None), validation


def build_method(name, problem, **settings):
    return BUILT_IN[name](**resolve_defaults(BUILT_IN[name], problem.shape, settings) | settings)


def compute_net(weights, inputs):
    """The net input of the outputs of a 3-2-3 tanh network."""
    return weights[8:].reshape(3, 3) @ append_bias_row(np.tanh(weights[:8].reshape(2, 4) @ inputs))


def activate_outputs(net, output):
    return {"linear": net, "logistic": expit(net), "softmax": softmax(net, axis=0)}[output]


def compute_loss(weights, rows, loss, output):
    outputs = activate_outputs(compute_net(weights, rows.inputs), output)
    if loss == "squared_error":
        return 0.5 * ((outputs - rows.targets) ** 2).sum()
    complement = (1 - rows.targets) * np.log1p(-outputs) if output == "logistic" else 0
    return -(rows.targets * np.log(outputs) + complement).sum()


def differentiate(function, weights):
    steps = 1e-6 * np.eye(len(weights))
    return np.array([function(weights + step) - function(weights - step) for step in steps]) / 2e-6


def compute_gauss_newton_matrix(weights, rows, loss, output):
    jacobian = differentiate(lambda w: compute_net(w, rows.inputs), weights)  # (weights, outputs, rows)
    outputs = activate_outputs(compute_net(weights, rows.inputs), output)
    diagonal = np.ones_like(outputs) if output == "linear" else outputs * (1 - outputs)
    hessian = np.eye(3)[..., None] * (diagonal**2 if loss == "squared_error" else diagonal)
    if output == "softmax":
        hessian = np.eye(3)[..., None] * outputs - outputs[:, None] * outputs
    return np.einsum("iar,abr,jbr->ij", jacobian, hessian, jacobian)


@pytest.mark.parametrize(("loss", "output"), LOSSES)
def test_lm_takes_damped_gauss_newton_steps(loss, output):
    problem, _ = make_problem()
    settings = {"loss": loss, "output": output, "weight_decay": 0.001, "initial_damping": 0.01}
    method = BUILT_IN["lm"](hidden=[2], activation="tanh", reduction="mean", max_epochs=10, **settings)
    (weights,), rows = method.initialize_parameters(problem.shape, range(1)), problem.train
    penalty, damping, gains = 0.001 * len(rows), 0.01, []

    def compute_cost(weights):
        return compute_loss(weights, rows, loss, output) + 0.5 * penalty * weights @ weights

    for _ in range(10):
        curvature = compute_gauss_newton_matrix(weights, rows, loss, output) + penalty * np.eye(17)
        gradient = differentiate(compute_cost, weights)
        step = -np.linalg.solve(curvature + damping * np.eye(17), gradient)
        predicted_decrease = -gradient @ step - 0.5 * step @ curvature @ step
        gains.append(gain := (compute_cost(weights) - compute_cost(weights + step)) / predicted_decrease)
        weights = weights + step * (gain > 0)
        damping *= 1 / 3 if gain > 0.75 else 1 if gain > 0.25 else 4
    assert min(gains) < 0 < 0.75 < max(gains)
    np.testing.assert_allclose(method.fit_seeds(problem, range(1)).weights[0], weights, atol=1e-5)


def test_lbfgs_takes_scipys_steps_while_the_first_trial_of_each_search_is_accepted():
    problem, _ = make_problem()
    method = build_method("lbfgs", problem, hidden=[], weight_decay=0.02, history_size=3, max_epochs=8)
    inputs, targets, points = problem.train.inputs, problem.train.targets, []

    def evaluate(weights):
        points.append(weights.copy())
        outputs = softmax(weights.reshape(3, 4) @ inputs, axis=0)
        value = -(targets * np.log(outputs)).sum() / 45 + 0.5 * method.weight_decay * weights @ weights
        return value, ((outputs - targets) @ inputs.T).ravel() / 45 + method.weight_decay * weights

    (weights,) = method.initialize_parameters(problem.shape, range(1))
    minimize(evaluate, weights, jac=True, method="L-BFGS-B", options={"maxcor": 3, "maxiter": 8})
    assert len(points) == 9
    np.testing.assert_allclose(method.fit_seeds(problem, range(1)).weights[0], points[-1], atol=1e-10)


@pytest.mark.parametrize("name", METHOD_NAMES)
@pytest.mark.parametrize(("loss", "output"), LOSSES)
def test_a_run_stops_at_a_stationary_point(name, loss, output):
    problem, _ = make_problem()
    method = BUILT_IN[name](
        hidden=[2], activation="tanh", loss=loss, output=output, weight_decay=0.3, target_error=0, tolerance=0
    )
    fits = method.fit_seeds(problem, range(1))
    gradient = differentiate(lambda w: compute_loss(w, problem.train, loss, output), fits.weights[0])
    assert fits.columns["status"][0] == STOPPED
    np.testing.assert_allclose(gradient + 0.3 * fits.weights[0], 0, atol=1e-5)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_a_linear_network_reaches_the_ridge_solution(name):
    problem, _ = make_problem()
    inputs, targets = problem.train.inputs, problem.train.targets
    expected = np.linalg.solve(inputs @ inputs.T + 0.5 * np.eye(4), inputs @ targets.T).T.ravel()
    method = BUILT_IN[name](hidden=[], output="linear", weight_decay=0.5, target_error=0)
    np.testing.assert_allclose(method.fit_seeds(problem, range(1)).weights[0], expected, atol=1e-7)


@pytest.mark.parametrize("name", METHOD_NAMES)
@pytest.mark.parametrize("measure", ["half_sse", "mse", "sum_abs", "max_abs"])
def test_early_stopping_returns_the_best_weights_and_their_error(name, measure):
    problem, validation = make_problem()
    problem = Problem(problem.shape, problem.train, validation)
    method = BUILT_IN[name](
        hidden=[2], activation="tanh", output="linear", error_measure=measure, patience=2, max_epochs=60
    )
    fits = method.fit_seeds(problem, range(1))
    residuals = np.abs(compute_net(fits.weights[0], problem.train.inputs) - problem.train.targets)
    squares = residuals**2
    expected = {"half_sse": squares.sum() / 2, "mse": squares.mean(), "sum_abs": residuals.sum()}
    assert fits.columns["error"][0] == pytest.approx(expected.get(measure, residuals.max()))
    outputs = compute_net(fits.weights[0], validation.inputs).clip(0, 1)
    curve = fits.curves["validation_loss"][0]  # with 60 epochs, every epoch is a point
    assert curve.min() == pytest.approx(((outputs - validation.targets) ** 2).mean())
    assert fits.columns["status"][0] == STOPPED
    assert fits.columns["epochs"][0] == curve.argmin() + 2


def test_lbfgs_is_as_good_as_scipy_on_a_table():
    problem = load_named("glass_s").build_split(0, 0.0).problem
    method, rows = build_method("lbfgs", problem, max_epochs=100), problem.train
    monitor = method.create_monitor(problem, range(8))

    def evaluate(weights):
        evaluation = monitor.objective.evaluate(weights[None], rows.inputs, rows.targets, value=True)
        return evaluation.value[0], evaluation.gradient[0]

    options = {"maxfun": 100}
    expected = [
        minimize(evaluate, w, jac=True, method="L-BFGS-B", options=options).fun for w in monitor.parameters
    ]
    actual = [evaluate(weights)[0] for weights in method.fit_seeds(problem, range(8)).weights]
    assert np.mean(actual) < 1.005 * np.mean(expected)


def test_lbfgs_takes_the_same_steps_with_blas(monkeypatch):
    problem, _ = make_problem()
    method = build_method("lbfgs", problem, max_epochs=25)
    compiled = method.fit_seeds(problem, range(3))
    monkeypatch.setattr(lbfgs, "MAX_COMPILED_WEIGHT_COUNT", 0)
    fits = method.fit_seeds(problem, range(3))
    np.testing.assert_allclose(fits.weights, compiled.weights, atol=1e-8)
    np.testing.assert_allclose(fits.curves["error"], compiled.curves["error"], rtol=1e-8)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_a_run_is_the_same_when_the_kernel_returns_after_every_epoch(name, monkeypatch):
    problem, _ = make_problem()
    method = build_method(name, problem, max_epochs=40)
    expected = method.fit_seeds(problem, range(2))
    monkeypatch.setattr(second_order_driver, "SECONDS_PER_CALL", 0)
    np.testing.assert_array_equal(method.fit_seeds(problem, range(2)).weights, expected.weights)


@pytest.mark.parametrize("name", METHOD_NAMES)
@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("target_error", [0.0, 0.1])
def test_runs_leave_the_initial_plateau_of_parity(name, reduction, target_error):
    problem = load_named("parity4").build_split(0, 0.0).problem
    method = build_method(
        name, problem, hidden=[8], reduction=reduction, target_error=target_error, max_epochs=500
    )
    columns = method.fit_seeds(problem, range(20)).columns
    assert columns["error"].max() < 1.9  # constant outputs have an error of 2
    assert (columns["status"] == CONVERGED).any() == bool(target_error)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_a_target_error_disables_the_default_decay(name):
    problem, _ = make_problem(row_count=100)
    assert build_method(name, problem).weight_decay == "auto"
    assert build_method(name, problem, target_error=1.0).weight_decay == 0
    assert build_method(name, problem, target_error=1.0, weight_decay=0.5).weight_decay == 0.5


@pytest.mark.parametrize("noise_sd", [0.1, 1.0])
@pytest.mark.parametrize("copy_count", [1, 2])
def test_the_noise_estimate_ignores_a_smooth_signal_and_copied_rows(noise_sd, copy_count):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-3, 3, (1, 250))
    targets = np.sin(inputs) + rng.normal(0, noise_sd, 250)
    rows = Rows(np.tile(append_bias_row(inputs), copy_count), np.tile(targets, copy_count))
    assert estimate_noise_variance(rows) == pytest.approx(noise_sd**2, rel=0.25)


@pytest.mark.parametrize("name", METHOD_NAMES)
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_the_default_decay_of_a_regression_is_twice_the_noise_variance(name, reduction):
    # Each row's nearest neighbour differs by 1 or by 2 in the target, so the variance is (1 + 4) / 4.
    rows = Rows(append_bias_row(np.array([[0.0, 1, 5, 6]])), np.array([[0.0, 1, 3, 1]]))
    problem = Problem(DatasetInfo(1, 1, 4, regression=True, generated=False), rows, None)
    expected = np.linalg.solve(rows.inputs @ rows.inputs.T + 2.5 * np.eye(2), rows.inputs @ rows.targets[0])
    fits = build_method(name, problem, hidden=[], reduction=reduction).fit_seeds(problem, range(1))
    np.testing.assert_allclose(fits.weights[0], expected, atol=1e-6)


def test_the_defaults_fit_smooth_data_and_regularise_noisy_data(tmp_path):
    methods = [*METHOD_NAMES, {"method": "lbfgs", "weight_decay": 0}]
    runs = nnexp.run({"dataset": ["sine", "diabetes"], "seeds": 3, "methods": methods}, out=tmp_path, jobs=1)
    sine, diabetes = runs.groupby("cell", sort=False).test_rmse.median().to_numpy().reshape(2, 3)
    assert sine[:2].max() < 0.12  # the noise has an sd of 0.1
    assert diabetes[:2].max() < diabetes[2]


def test_lm_refuses_too_many_weights():
    shape = make_problem()[0].shape
    assert not list(BUILT_IN["lm"](hidden=[285]).validate_settings(shape))
    ((setting, reason),) = BUILT_IN["lm"](hidden=[286]).validate_settings(shape)
    assert (setting, "2,005 weights" in reason, "lbfgs" in reason) == ("hidden", True, True)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_the_error_of_a_regression_is_in_the_targets_units(name):
    problem, scales = make_problem()[0], np.array([1.0, 10.0, 100.0])
    problem = replace(problem, shape=replace(problem.shape, regression=True), target_scales=scales)
    fits = build_method(name, problem, hidden=[2], max_epochs=5).fit_seeds(problem, range(1))
    residuals = scales[:, None] * (compute_net(fits.weights[0], problem.train.inputs) - problem.train.targets)
    assert fits.columns["error"][0] == pytest.approx(0.5 * (residuals**2).sum())


@pytest.mark.parametrize("name", METHOD_NAMES)
@pytest.mark.parametrize(
    ("settings", "expected_status"),
    [({"init_range": 0.0}, STOPPED), ({"init_range": 1e200, "output": "linear"}, DIVERGED)],
    ids=["zero gradient", "overflow"],
)
def test_a_degenerate_start_ends_at_once(name, settings, expected_status):
    problem = load_named("xor").build_split(0, 0.0).problem
    columns = build_method(name, problem, **settings).fit_seeds(problem, range(1)).columns
    assert columns["status"][0] == expected_status
    assert columns["epochs"][0] <= 1
