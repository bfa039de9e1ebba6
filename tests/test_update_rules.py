"""The built-in rules, the initialisers, early stopping, and what a plugin's `step` can rely on."""

from dataclasses import replace

import numpy as np
import pytest
from test_gradients import compute_loss, fit_with_every_driver, get_row_orders, make_problem

import nnexp
from nnexp.config.entries import resolve_defaults
from nnexp.data.loading import load_named
from nnexp.data.problem import DatasetInfo, Rows
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.status import CONVERGED, MAX_EPOCHS, STOPPED
from nnexp.trainers.initializers import Initializer
from nnexp.trainers.kernels.subnormals import IS_X86
from nnexp.trainers.objective import compute_validation_loss
from nnexp.trainers.optimizers.adaptive import Adam, Rprop
from nnexp.trainers.optimizers.backprop import Backprop
from nnexp.trainers.optimizers.update_rule import UpdateRule

XOR = load_named("xor").build_split(0, 0.0).problem


def define_rule(step, elementwise=False, **settings):
    members = {"name": "custom", "step": step, "elementwise": elementwise, "__module__": __name__}
    return type("Custom", (UpdateRule,), members)(**{"target_error": 0, "max_epochs": 20, **settings})


def compute_changes(rule, gradients):
    state = {}
    return [rule.step(np.zeros(1), np.array([gradient]), state)[0] for gradient in gradients]


def test_rprop_and_adam_by_hand():
    assert compute_changes(Rprop(initial_step=0.1), [3.0, 1.0, -2.0, -1.0]) == pytest.approx(
        [-0.1, -0.12, 0, 0.06]
    )
    assert compute_changes(Rprop(initial_step=0.1, max_step=0.13), [1.0] * 3) == pytest.approx(
        [-0.1, -0.12, -0.13]
    )
    # After gradients 2 and −1: m̂ = 0.08 / 0.19 and v̂ = 0.004996 / 0.001999.
    assert compute_changes(Adam(learning_rate=0.1), [2.0, -1.0]) == pytest.approx(
        [-0.1, -0.0266337], abs=1e-7
    )


@pytest.mark.skipif(not IS_X86, reason="subnormal numbers are only slow, and flushed, on x86")
def test_subnormal_numbers_are_flushed_while_a_rule_trains_and_only_then():
    values = []

    def step(self, weights, gradient, state):
        state["decaying"] = 0.5 * state.get("decaying", 2.0**-1020 + 0 * weights)
        values.append(state["decaying"].max())
        return 0 * weights

    define_rule(step, max_epochs=3).fit_seeds(XOR, range(1))
    assert values == [2.0**-1021, 2.0**-1022, 0] and values[1] / 2 > 0


@pytest.mark.parametrize("elementwise", [False, True])
@pytest.mark.parametrize(("row_count", "batch_size"), [(30, 0), (30, 8), (1000, 200)])
def test_a_plugin_copy_of_adam_equals_the_built_in(elementwise, row_count, batch_size):
    def step(self, weights, gradient, state):
        t = state["t"] = state.get("t", 0) + 1
        m = state["m"] = 0.9 * state.get("m", 0.0) + 0.1 * gradient
        v = state["v"] = 0.999 * state.get("v", 0.0) + 0.001 * gradient**2
        return -0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)

    problem = make_problem(row_count, 10)
    settings = {"batch_size": batch_size, "patience": 2, "max_epochs": 80, "target_error": 0}
    expected = Adam(**settings, learning_rate=0.1).fit_seeds(problem, range(10))
    actual = define_rule(step, elementwise, **settings).fit_seeds(problem, range(10))
    assert len(set(expected.columns["epochs"])) > 1
    np.testing.assert_array_equal(actual.columns["epochs"], expected.columns["epochs"])
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-8)


@pytest.mark.parametrize("first_wrong_step", [0, 3, 11])
def test_a_wrong_elementwise_claim_is_an_error(first_wrong_step):
    def step(self, weights, gradient, state):
        state["count"] = state.get("count", 0) + 1
        return -0.1 * gradient / (np.linalg.norm(gradient) if state["count"] > first_wrong_step else 1)

    with pytest.raises(ValueError, match="Remove elementwise = True"):
        define_rule(step, elementwise=True).fit_seeds(XOR, range(4))


def test_an_elementwise_rule_may_keep_a_history_along_a_third_axis():
    def step(self, weights, gradient, state):
        state["count"] = state.get("count", 0) + 1
        history = state.setdefault("history", np.zeros((*weights.shape, 3)))
        history[..., state["count"] % 3] = gradient
        return -2 * history.sum(axis=-1)

    expected, actual = (
        define_rule(step, elementwise, target_error=0.4, max_epochs=600).fit_seeds(XOR, range(4))
        for elementwise in (False, True)
    )
    assert len(set(expected.columns["epochs"])) > 1
    np.testing.assert_array_equal(actual.weights, expected.weights)


def test_a_plugin_that_overrides_a_built_in_step_is_not_replaced_by_the_kernel():
    class Halved(Backprop):
        def step(self, weights, gradient, state):
            return super().step(weights, gradient / 2, state)

    expected = Backprop(learning_rate=0.25, max_epochs=20).fit_seeds(XOR, range(3)).weights
    np.testing.assert_allclose(
        Halved(learning_rate=0.5, max_epochs=20).fit_seeds(XOR, range(3)).weights, expected
    )


def step_adagrad(self, weights, gradient, state, context):
    if not state:
        state["squares"], state["count"] = np.full_like(weights, 0.1), 0
    state["squares"] += gradient**2
    last_count = state["count"]
    state["count"] += 1  # unlike an array, a number does not change in place
    return -self.init_range * 0.99**last_count / (1 + context.step_index) * gradient / state["squares"]


@pytest.mark.parametrize("batch_size", [0, 1])
def test_a_compiled_rule_takes_the_steps_of_its_python_code(batch_size):
    rule = define_rule(step_adagrad, True, batch_size=batch_size, weight_decay=0.01)
    # More runs than lanes, and of different lengths, so that first and later steps share a call.
    rules = [rule.model_copy(update={"init_range": 0.5 + i, "max_epochs": 3 + 2 * i}) for i in range(4)]
    assert len({each.build_step_rule("runs").compiled for each in rules} - {None}) == 1
    for fits, each in zip(rule.fit_cells(XOR, [(each, range(7)) for each in rules]), rules, strict=True):
        expected = fit_with_every_driver(each, XOR, range(7))[-1]
        np.testing.assert_allclose(fits.weights, expected.weights, rtol=1e-9)


# Their thresholds lie where the test arrays of the compiler have no value.
def step_with_boolean_state(self, weights, gradient, state):
    is_frozen = state.setdefault("is_frozen", np.zeros_like(gradient > 0))
    is_frozen += abs(weights - 50) < 1
    return -0.1 * gradient + 0.01 * is_frozen


def step_with_a_sum_of_masks(self, weights, gradient, state):
    return -0.1 * gradient + 0.01 * ((weights > 49) + (weights > 48))


def step_in_place(self, weights, gradient, state):
    weights[abs(weights - 50) < 1] = 1.0
    return -0.1 * gradient


@pytest.mark.parametrize("step", [step_with_boolean_state, step_with_a_sum_of_masks, step_in_place])
def test_booleans_and_edits_in_place_keep_their_meaning_in_an_elementwise_rule(step):
    settings = {"hidden": [], "initial_weights": [[[50.0, -0.3, 0.2]]], "max_epochs": 5}
    expected, actual = (
        define_rule(step, flag, **settings).fit_seeds(XOR, range(1)) for flag in (False, True)
    )
    np.testing.assert_allclose(actual.weights, expected.weights, rtol=1e-12)


@pytest.mark.parametrize("method_class", [Backprop, Rprop, Adam])
def test_every_built_in_rule_compiles(method_class):
    assert method_class().build_step_rule("runs").compiled


def step_by_late_branch(self, weights, gradient, state):
    state["count"] = state.get("count", 0) + 1
    return -gradient if state["count"] < 100 else 0 * gradient


def step_by_type(self, weights, gradient, state):
    state["total"] = state["total"] + gradient if isinstance(state.get("total"), np.ndarray) else gradient
    return -state["total"]


def step_with_rare_noise(self, weights, gradient, state):
    return -gradient + (np.random.random() < 1e-3)


def step_with_counter_on_self(self, weights, gradient, state):
    vars(self)["count"] = vars(self).get("count", 0) + 1
    return -gradient if self.count < 100 else 0 * gradient


@pytest.mark.parametrize(
    "step", [step_by_late_branch, step_by_type, step_with_rare_noise, step_with_counter_on_self]
)
def test_a_rule_that_a_trace_would_get_wrong_is_not_compiled(step):
    assert define_rule(step, True).build_step_rule("runs").compiled is None


def test_a_step_that_returns_nothing_is_an_error():
    with pytest.raises(ValueError, match=r"step must return the change .* not None"):
        define_rule(lambda self, weights, gradient, state: None).fit_seeds(XOR, range(1))


@pytest.mark.parametrize("batch_size", [0, 4])
def test_the_context_describes_the_current_batch(batch_size):
    problem, step_indices = make_problem(10), []

    def step(self, weights, gradient, state, context):
        step_indices.append(context.step_index)
        assert context.layer_slices == (slice(0, 6), slice(6, 15))
        if not batch_size:
            expected = compute_loss(self, problem.train, weights, np.ones(5)) + 0.05 * weights @ weights
            assert context.loss == pytest.approx(expected)
        loss, same_gradient = context.evaluate(weights)
        assert loss == context.loss
        np.testing.assert_allclose(same_gradient, gradient, atol=1e-12)
        return -0.1 * gradient

    define_rule(step, hidden=[2], weight_decay=0.1, batch_size=batch_size, max_epochs=4).fit_seeds(
        problem, range(1)
    )
    assert step_indices == list(range(6 if batch_size else 2))  # each step costs two evaluations


@pytest.mark.parametrize("elementwise", [False, True])
def test_a_stochastic_rule_depends_only_on_its_seed(elementwise):
    def step(self, weights, gradient, state, context):
        return context.rng.normal(size=weights.shape) if context.step_index else 0 * weights

    rule = define_rule(step, elementwise, init_range=0)
    weights = rule.fit_seeds(XOR, range(4)).weights
    assert len(np.unique(weights)) == weights.size
    np.testing.assert_array_equal(rule.fit_seeds(XOR, range(2, 3)).weights[0], weights[2])


def test_a_line_search_is_charged_an_epoch_for_each_point_that_it_evaluates():
    points = set()

    def step(self, weights, gradient, state, context):
        change = -64 * gradient
        while (
            points.add((weights + change).tobytes()) or context.evaluate(weights + change)[0] > context.loss
        ):
            change = change / 2
        return change

    fits = define_rule(step, init_range=1.0, target_error=0.05, max_epochs=5000).fit_seeds(XOR, range(1))
    assert (fits.columns["status"][0], fits.columns["epochs"][0]) == (CONVERGED, len(points))
    assert (np.diff(fits.curves["error"][0]) <= 0).all()


def test_a_line_search_that_never_accepts_ends_at_max_epochs():
    def step(self, weights, gradient, state, context):
        while True:
            context.evaluate(weights + 1)

    rule = define_rule(step)
    fits = rule.fit_seeds(XOR, range(1))
    assert (fits.columns["status"][0], fits.columns["epochs"][0]) == (MAX_EPOCHS, 20)
    np.testing.assert_array_equal(fits.weights, rule.initialize_parameters(XOR.shape, range(1)))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"warmup_epochs": 4}, [0.25, 0.5, 0.75, 1, 1, 1]),
        ({"schedule": "linear", "warmup_epochs": 2}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, [1, (2 + 3**0.5) / 4, 0.75, 0.5, 0.25, (2 - 3**0.5) / 4]),
    ],
)
@pytest.mark.parametrize("batch_size", [0, 3])
def test_a_schedule_scales_every_step_of_an_epoch(settings, expected, batch_size):
    steps = [lambda self, weights, gradient, state: 1.0, lambda self, weights, gradient, state, context: 1.0]
    for step in steps:
        rule = define_rule(step, init_range=0.0, max_epochs=6, batch_size=batch_size, **settings)
        snapshots = rule.fit_seeds(replace(XOR, has_test_rows=True), range(1)).curves["weights"]
        np.testing.assert_allclose(np.diff(snapshots[0, :, 0]) / (2 if batch_size else 1), expected)


def test_a_long_schedule_is_the_same_in_every_driver():
    method = Backprop(hidden=[2], schedule="cosine", warmup_epochs=300, max_epochs=700, target_error=0)
    *all_fits, expected = fit_with_every_driver(method, XOR, range(2))
    for fits in all_fits:
        np.testing.assert_allclose(fits.weights, expected.weights, rtol=1e-7)


@pytest.mark.parametrize(("name", "variances"), [("glorot", [2 / 30, 2 / 13]), ("he", [2 / 20, 2 / 10])])
def test_scaled_initial_weights_have_the_published_variance(name, variances):
    shape, method = DatasetInfo(20, 3, 10, False, False), Adam(hidden=[10], initializer=name)
    layers = method.network(shape).layers(method.initialize_parameters(shape, range(300)))
    assert [layer[..., :-1].var() for layer in layers] == pytest.approx(variances, rel=0.03)
    assert not any(layer[..., -1].any() for layer in layers)


def define_initializer(draw_layer):
    return type("Custom", (Initializer,), {"name": "custom", "draw_layer": staticmethod(draw_layer)})()


@pytest.mark.parametrize("bias_count", [0, 1])
def test_a_plugin_draws_layers_with_or_without_biases(bias_count):
    initializer = define_initializer(
        lambda fan_in, fan_out, rng: rng.uniform(fan_in, fan_in + 1, (fan_out, fan_in + bias_count))
    )
    initializer.check()
    method = Adam(hidden=[3], initializer="custom").bind_components({"initializer": initializer})
    weights = method.initialize_parameters(XOR.shape, range(4))
    assert np.floor(weights[0]).tolist() == [2, 2, 2 * bias_count] * 3 + [3, 3, 3, 3 * bias_count]
    assert len(set(weights[:, 0])) == 4
    np.testing.assert_array_equal(method.initialize_parameters(XOR.shape, range(3, 4))[0], weights[3])


@pytest.mark.parametrize(
    ("draw_layer", "message"),
    [
        (lambda fan_in, fan_out, rng: np.ones((fan_in, fan_out)), r"shape \(3, 6\).*each unit: \(6, 3\)"),
        (lambda fan_in, fan_out, rng: np.full((fan_out, fan_in), np.nan), "NaN"),
        (lambda fan_in, fan_out, rng: np.random.rand(fan_out, fan_in), "Draw from rng alone"),
    ],
)
def test_an_invalid_initializer_is_explained(draw_layer, message):
    with pytest.raises(ValueError, match=message):
        define_initializer(draw_layer).check()


def test_evaluation_seeds_have_their_own_starts_and_orders_and_the_first_have_curves():
    method, first = Backprop(max_epochs=2, batch_size=1), FIRST_EVALUATION_SEED
    fits = method.fit_seeds(XOR, range(first + 17, first + 23))
    assert len(fits.curves["error"]) == 3 and "weights" not in fits.curves
    np.testing.assert_array_equal(
        method.fit_seeds(XOR, range(first + 19, first + 20)).weights[0], fits.weights[2]
    )
    assert not np.isin(fits.weights, method.fit_seeds(XOR, range(17, 23)).weights).any()
    assert (get_row_orders(50, [first], 0) != get_row_orders(50, [0], 0)).any()


@pytest.mark.parametrize(("activation", "norm"), [("tanh", 2.1), ("logistic", 4.2)])
def test_nguyen_widrow_hidden_units_have_norm_07_times_the_root_of_their_count(activation, norm):
    method = Adam(hidden=[9], activation=activation, initializer="nguyen_widrow")
    weights = method.initialize_parameters(XOR.shape, range(100))
    hidden, output = method.network(XOR.shape).layers(weights)
    np.testing.assert_allclose(np.linalg.norm(hidden[..., :-1], axis=-1), norm)
    assert [abs(hidden[..., -1]).max(), abs(output).max()] == pytest.approx([norm, 0.3], rel=0.01)
    np.testing.assert_array_equal(method.initialize_parameters(XOR.shape, range(7, 8))[0], weights[7])


def test_curves_keep_the_last_epoch_while_the_result_is_the_best_one():
    problem = make_problem(20, 20, has_test_rows=True)
    method = Rprop(hidden=[10], max_epochs=60, patience=8, target_error=0)
    network = method.network(problem.shape)
    for fits in fit_with_every_driver(method, problem, range(1)):
        end, curves = fits.columns["epochs"][0], {name: curve[0] for name, curve in fits.curves.items()}
        assert fits.columns["status"][0] == STOPPED
        assert fits.curves["epochs"].tolist() == list(range(61))
        assert curves["validation_loss"].argmin() == end - 8
        np.testing.assert_array_equal(fits.weights[0], curves["weights"][end - 8])
        assert (
            fits.columns["error"][0] == curves["error"][end - 8] > curves["error"][end] == curves["error"][-1]
        )
        expected = compute_validation_loss(network, curves["weights"], problem.validation, False)
        np.testing.assert_allclose(curves["validation_loss"], expected)


@pytest.mark.parametrize(("initializer", "is_pruned"), [("uniform", True), ("glorot", False)])
def test_early_stopping_restores_no_weight_that_a_rule_has_pruned(initializer, is_pruned):
    """Weight 2 is a bias. It is nonzero in the best epoch, and 0 from epoch 5 on, when the loss is worse."""

    def step(self, weights, gradient, state, context):
        change = -gradient if context.step_index == 0 else np.full(len(weights), 3.0)
        change[2] = -weights[2] if context.step_index >= 4 else 0.01
        return change

    rule = define_rule(step, initializer=initializer, reduction="mean")
    (weights,) = rule.fit_seeds(make_problem(30, 30), range(1)).weights
    assert (weights[2] == 0) == is_pruned


def test_the_validation_loss_clips_linear_outputs_for_classes_only():
    problem = replace(XOR, validation=Rows(XOR.train.inputs, np.zeros((1, 4))))
    method = Backprop(hidden=[], output="linear", initial_weights=[[[0.0, 0.0, 3.0]]], max_epochs=0)
    for regression, expected in ((False, 1), (True, 9)):
        shape = replace(problem.shape, regression=regression)
        for fits in fit_with_every_driver(method, replace(problem, shape=shape), range(1)):
            assert fits.curves["validation_loss"][0, 0] == expected


def test_early_stopping_outlasts_the_initial_plateau(tmp_path):
    config = {"dataset": "glass_l", "seeds": 10, "methods": ["bp"], "learning_rate": 1}
    runs = nnexp.run(config, validation_fraction=0.2, jobs=1, out=tmp_path)
    assert runs.test_accuracy.min() > 55  # the majority class has 36%


def test_a_target_switches_off_the_default_validation_share():
    shape = DatasetInfo(5, 1, 100, False, False)
    fractions = [
        resolve_defaults(Adam, shape, given)["validation_fraction"] for given in ({}, {"target_error": 1})
    ]
    assert fractions == [0.2, 0]


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_the_error_of_a_regression_is_in_the_units_of_the_target(tmp_path, scale):
    path = tmp_path / "line.csv"
    path.write_text("x,y\n" + "".join(f"{x / 20},{1000 + 37 * x + 50 * (x % 3)}\n" for x in range(40)))
    config = {"dataset": {"path": path, "target": "y", "scale": scale}, "seeds": 2, "error_measure": "mse"}
    runs = nnexp.run(config | {"methods": ["bp", "adam"], "target_error": 3600}, jobs=1, out=tmp_path)
    assert set(runs.status) == {"converged"} and runs.epochs.min() > 3
    np.testing.assert_allclose(runs.error, runs.train_rmse**2)
