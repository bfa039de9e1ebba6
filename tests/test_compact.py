"""`compact`: its teacher, input transform and budgets, on generated tables with a known answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import format_csv, make_plant_table, read_cells
from hypothesis import given, settings
from hypothesis import strategies as st

import nnexp
from nnexp.config.defaults import resolve_defaults
from nnexp.data.input_transform import fit_transform, select_transforms
from nnexp.data.problem import DatasetInfo, Problem, Rows
from nnexp.errors import InputError
from nnexp.network import Network, append_bias_row
from nnexp.trainers import progress
from nnexp.trainers.kernels.extra_trees import SplitRule, predict_with_trees
from nnexp.trainers.pruning import distillation
from nnexp.trainers.pruning.compact import Compact, Linear
from nnexp.trainers.pruning.cross_validation import Fold, build_folds, compute_mean_loss
from nnexp.trainers.pruning.paper_methods import Ngarp
from nnexp.trainers.pruning.path import Step
from nnexp.trainers.pruning.teacher import rank_inputs, stack_members
from nnexp.trainers.pruning.tree_members import predict_with_boosting


def make_problem(inputs, targets, regression=True, **fields):
    shape = DatasetInfo(len(inputs), 1, inputs.shape[1], regression, generated=False)
    return Problem(shape, Rows(append_bias_row(inputs), targets[None].astype(float)), None, **fields)


def fit_and_score(problem, function, method_class=Compact, **method_settings):
    """Return the fit, its used inputs, and its RMSE against the noise-free `function` on new rows."""
    method = method_class(loss="squared_error", **method_settings)
    fit, network = method.fit(problem, 0), method.network(problem.shape)
    inputs = np.random.default_rng(99).normal(size=(problem.shape.input_count, 1000))
    errors = network.predict(fit.weights[None], append_bias_row(inputs))[0, 0] - function(inputs)
    return fit, list(np.flatnonzero(network.find_used_inputs(fit.weights))), np.sqrt(np.mean(errors**2))


def make_regression(function, input_count, row_count, noise=0.2, **fields):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(input_count, row_count))
    return make_problem(inputs, function(inputs) + noise * rng.normal(size=row_count), **fields)


def compute_nonlinear_target(inputs):
    return np.tanh(3 * inputs[0] - 2 * inputs[1]) + 0.5 * inputs[2]


def test_shortcut_weights_follow_the_layers_and_add_to_the_output():
    network = Network((2, 1, 1), "tanh", "linear", shortcuts=True)
    weights = np.array([0.5, 0.0, 0.1, 2.0, 0.3, 0.0, -4.0])
    output = network.predict(weights[None], np.array([[1.0], [2.0], [1.0]]))
    assert output.item() == pytest.approx(2 * np.tanh(0.6) + 0.3 - 8)
    assert list(network.find_used_inputs(weights)) == [True, True]
    assert list(network.find_used_inputs(weights * [1, 1, 1, 0, 1, 1, 1])) == [False, True]


def test_a_linear_target_gives_a_few_shortcut_weights():
    def compute_target(inputs):
        return 0.8 * inputs[1] - 0.5 * inputs[4]

    fit, _, rmse = fit_and_score(make_regression(compute_target, 8, 300), compute_target)
    assert np.count_nonzero(fit.weights) <= 8
    assert rmse < 0.05


def test_many_weak_inputs_keep_the_predictions_of_the_linear_model():
    problem = make_regression(lambda inputs: 0.07 * inputs.sum(axis=0), 20, 300, noise=1.0)
    method, inputs = Compact(loss="squared_error"), problem.train.inputs
    outputs = method.network(problem.shape).predict(method.fit(problem, 0).weights[None], inputs)
    expected = Linear().fit_seeds(problem, range(1)).weights @ inputs
    assert np.std(outputs - expected) < 0.1 * np.std(expected)


@pytest.mark.parametrize(("gain_over_linear", "expected"), [(-3.0, 0.02), (5.0, 0.05), (100.0, 0.1)])
def test_the_nats_per_shortcut_follow_the_gain_over_the_linear_model(gain_over_linear, expected):
    assert distillation.compute_nats_per_shortcut(0.1, gain_over_linear) == pytest.approx(expected)


def test_added_hidden_units_read_only_the_used_inputs_and_change_no_active_weight():
    network = Network((3, 4, 1), "tanh", "linear", shortcuts=True)
    weights = np.zeros(network.size)
    hidden_layer, output_layer = network.layers(weights)
    hidden_layer[1, 0], output_layer[0, 1], network.get_shortcut_weights(weights)[0, 2] = 0.05, 2.0, -1.0
    grown_weights = distillation.add_hidden_units(network, weights, 2, np.random.default_rng(0))
    np.testing.assert_array_equal(grown_weights[weights != 0], weights[weights != 0])
    hidden_mask, output_mask = network.layers(grown_weights != 0)
    np.testing.assert_array_equal(hidden_mask, [[1, 0, 1, 1], [1, 0, 0, 0], [1, 0, 1, 1], [0, 0, 0, 0]])
    np.testing.assert_array_equal(output_mask, [[1, 1, 1, 0, 0]])


def test_the_path_holds_only_the_selected_network_at_its_size():
    steps = [
        Step(np.zeros(0), weight_count, 0, True, cost, cost, cost, 1.0, 1.0)
        for weight_count, cost in ((4, 5.0), (3, 6.5), (2, 7.0), (2, 7.1), (1, 9.0), (5, 5.5))
    ]
    assert distillation.find_pareto_front(steps, steps[3]) == [steps[index] for index in (0, 1, 3, 4)]


def test_a_nonlinear_target_is_recovered_and_the_path_spans_all_sizes():
    problem = make_regression(compute_nonlinear_target, 8, 400)
    fit, _, rmse = fit_and_score(problem, compute_nonlinear_target)
    assert np.count_nonzero(fit.weights) <= 22  # a fifth of 109
    assert rmse < 0.07
    assert (np.diff(np.count_nonzero(fit.path, axis=1)) < 0).all() and not fit.path[-1].any()
    np.testing.assert_array_equal(fit.path[np.argmin(fit.path_columns["criterion"])], fit.weights)
    np.testing.assert_array_equal(fit.weights, fit_and_score(problem, compute_nonlinear_target)[0].weights)


@pytest.mark.parametrize("method_class", [Compact, Ngarp])
def test_budgets_select_the_true_structure(method_class):
    problem = make_regression(compute_nonlinear_target, 8, 300)
    common = {"method_class": method_class, "hidden": [3], "shortcuts": True, "restarts": 3}
    fit, used_inputs, rmse = fit_and_score(problem, compute_nonlinear_target, weight_budget=4, **common)
    assert (np.count_nonzero(fit.weights), used_inputs) == (4, [0, 1, 2])
    assert rmse < 0.1
    assert fit_and_score(problem, compute_nonlinear_target, input_budget=3, **common)[1] == [0, 1, 2]


def test_the_input_budget_counts_source_columns():
    rng = np.random.default_rng(0)
    one_hot, numbers = np.eye(4)[:, rng.integers(4, size=300)], rng.normal(size=(2, 300))
    targets = np.array([-1.5, -0.5, 0.5, 1.5]) @ one_hot + 0.8 * numbers[0] + 0.1 * rng.normal(size=300)
    problem = make_problem(np.vstack([one_hot, numbers]), targets, input_columns=np.array([0, 0, 0, 0, 1, 2]))
    method = Compact(loss="squared_error", hidden=[3], input_budget=1)
    fit, network = method.fit(problem, 0), method.network(problem.shape)
    assert not network.find_used_inputs(fit.weights)[4:].any()
    outputs = network.predict(fit.weights[None], append_bias_row(np.eye(6)[:, :4]))
    np.testing.assert_allclose(outputs[0, 0], [-1.5, -0.5, 0.5, 1.5], atol=0.25)


@settings(max_examples=12)
@given(st.integers(3, 12), st.integers(1, 3), st.booleans(), st.sampled_from([[], [2], [2, 2]]))
def test_the_selected_network_is_within_both_budgets(weight_budget, input_budget, shortcuts, hidden):
    inputs = np.random.default_rng(weight_budget).normal(size=(6, 80))
    columns = np.array([0, 0, 1, 2, 3, 3])
    problem = make_problem(inputs, inputs.sum(axis=0) > 0, regression=False, input_columns=columns)
    budgets = {"weight_budget": weight_budget, "input_budget": input_budget}
    method = Compact(hidden=hidden, shortcuts=shortcuts, restarts=1, **budgets)
    weights = method.fit(problem, 0).weights
    assert 0 < np.count_nonzero(weights) <= weight_budget
    assert len(set(columns[method.network(problem.shape).find_used_inputs(weights)])) <= input_budget


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("compact, weight_budget: 5", "5 cannot be met. The least budget that can is 6,"),
        ("ngarp, weight_budget: 6", "6 cannot be met. The least budget that can is 7,"),
        ("ngarp, weight_budget: 50, prune: false", "The least budget that can is 86,"),
        ("compact, input_budget: 0", "0 cannot be met. The least budget that can is 1,"),
        ("compact, input_budget: 3, prune: false", "The least budget that can is 9,"),
        ("compact, flash_budget: 400", "400 cannot be met. The least budget that can is 432 bytes,"),
        ("compact, flash_budget: 4000, prune: false", "cannot be met without pruning"),
        ("compact, max_weights: 20", "to limit the pruned one, set weight_budget or input_budget"),
        ("compact, selection: bic, regularization: cross_validation", "require each other"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        read_cells(tmp_path, f"dataset: glass_l\nmethods: [{{method: {entry}}}]")


@pytest.mark.parametrize(
    ("dataset", "entry", "expected"),
    [
        ("monk1", "", ("distillation", "cross_validation")),
        ("monk1", "selection: bic", ("bic", "mackay_frozen")),
        ("monk1", "regularization: mackay", ("evidence", "mackay")),
        ("xor", "", ("granger", 0.001)),
    ],
)
def test_selection_and_regularization_imply_each_other(tmp_path, dataset, entry, expected):
    (cell,) = read_cells(tmp_path, f"dataset: {dataset}\nmethods: [compact]\n{entry}")
    assert (cell.method.selection, cell.method.regularization) == expected


def test_the_defaults_solve_a_truth_table(tmp_path):
    runs = nnexp.run(
        {"dataset": ["xor", "parity4"], "seeds": 1, "methods": ["compact"]}, out=tmp_path, jobs=1
    )
    assert list(runs.train_accuracy) == [100, 100]


def test_budgets_hold_through_the_command(cli):
    cli.write("plants.csv", format_csv(make_plant_table()))
    cli.write(
        "c.yaml", "dataset: {path: plants.csv, target: kind, ignore: mass}\nseeds: 1\nmethods: [compact]"
    )
    cli("run", "c.yaml", "--jobs", 1, "--set", "weight_budget=9", "--set", "input_budget=2")
    runs = pd.DataFrame(cli.read_runs())[["weights", "inputs", "test_accuracy"]].astype(float)
    assert runs.weights[0] <= 9 and runs.inputs[0] <= 2 and runs.test_accuracy[0] > 85


def test_a_wide_table_is_pruned_to_its_few_relevant_inputs():
    def compute_target(inputs):
        return np.abs(inputs[7]) + 0.7 * inputs[300] - 0.8

    problem = make_regression(compute_target, 400, 500)
    assert set(rank_inputs(problem.train)[[7, 300]]) == {0, 1}
    _, used_inputs, rmse = fit_and_score(problem, compute_target, restarts=2)
    assert {7, 300} <= set(used_inputs)
    assert rmse < 0.2  # the best linear model has 0.6


def test_a_table_past_the_teachers_row_limit_is_fitted_on_all_rows_with_monotonic_progress(monkeypatch):
    monkeypatch.setattr(distillation, "MAX_TEACHER_ROW_COUNT", 200)
    fractions = []
    token = progress.listener.set(fractions.append)
    try:
        fit, used_inputs, rmse = fit_and_score(
            make_regression(compute_nonlinear_target, 5, 5000), compute_nonlinear_target, restarts=2
        )
    finally:
        progress.listener.reset(token)
    assert used_inputs == [0, 1, 2] and np.count_nonzero(fit.weights) <= 6
    assert rmse < 0.015  # 200 rows would give about 0.03
    assert min(np.diff(fractions)) > -1e-9 and max(np.diff(fractions)) < 0.2
    assert fractions[-1] == pytest.approx(1)


def test_a_change_in_the_latest_rows_is_learned_with_time_ordered_folds():
    rng = np.random.default_rng(0)
    inputs = np.vstack([np.arange(400) >= 370, rng.normal(size=400)])
    problem = make_problem(
        inputs, 2 * inputs[0] + inputs[1] + 0.1 * rng.normal(size=400), times=np.arange(400)
    )
    method = Compact(loss="squared_error", restarts=1)
    outputs = method.network(problem.shape).predict(
        method.fit(problem, 0).weights[None], np.array([[1.0], [0], [1]])
    )
    assert 1 < outputs.item() < 2.25  # no fold trains on these rows, so without a refit it is 0


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.booleans())
def test_folds_split_no_group_and_never_train_on_later_rows(keys, is_time):
    keys = np.array(keys)
    rows = make_problem(np.zeros((1, len(keys))), np.arange(len(keys)) % 2).train
    folds = build_folds(rows, None if is_time else keys, keys if is_time else None, False, 0)
    if len(folds[0].training_rows) == len(keys):
        assert np.bincount(keys).max() > 0.9 * len(keys)
        return
    for fold in folds:
        training_keys, validation_keys = keys[fold.training_rows], keys[fold.validation_rows]
        assert not set(training_keys) & set(validation_keys)
        assert not is_time or training_keys.max() < validation_keys.min()


def test_groups_keep_the_teacher_from_memorising_them():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 10)
    inputs = rng.normal(size=(4, 30))[:, groups] + 0.01 * rng.normal(size=(4, 300))
    problem, method = (
        make_problem(inputs, rng.normal(size=30)[groups]),
        Compact(loss="squared_error", restarts=1),
    )
    ungrouped, grouped = (method.fit(replace(problem, groups=value), 0).weights for value in (None, groups))
    assert np.count_nonzero(grouped) < np.count_nonzero(ungrouped) / 1.5


def test_stacking_recovers_the_weights_of_a_mixture():
    outputs = np.random.default_rng(0).normal(size=(3, 1, 4000))
    weights, loss = stack_members(outputs, 0.75 * outputs[0] + 0.25 * outputs[1], is_squared_error=True)
    np.testing.assert_allclose(weights, [0.75, 0.25, 0], atol=0.05)
    assert loss == pytest.approx(0.5 * ((weights - [0.75, 0.25, 0]) ** 2).sum(), rel=0.1)


def test_the_cross_entropy_matches_a_hand_calculation():
    expected = -(np.log(0.8) + np.log(0.3)) / 2
    assert compute_mean_loss(np.array([[0.8, 0.7]]), np.array([[1.0, 0]]), False) == pytest.approx(expected)
    assert compute_mean_loss(np.array([[0.8, 0.7], [0.2, 0.3]]), np.eye(2), False) == pytest.approx(expected)


def test_trees_learn_a_step_function_from_the_training_rows_only():
    inputs = np.random.default_rng(0).uniform(-1, 1, size=(3, 900))
    expected = np.array([(inputs[0] > 0) & (inputs[1] > 0)], float)
    targets = np.where(np.arange(900) < 600, expected, np.nan)
    outputs = predict_with_trees(inputs, targets, np.arange(600), 50, SplitRule(2, 1, 600), 0)
    assert np.abs(outputs - expected)[:, 600:].mean() < 0.06


@pytest.mark.parametrize("max_depth", [0, 1, 3])
def test_a_tree_has_at_most_two_leaves_for_each_level(max_depth):
    inputs = np.random.default_rng(0).uniform(size=(2, 2000))
    outputs = predict_with_trees(inputs, inputs, np.arange(2000), 1, SplitRule(2, 2, max_depth), 0)
    assert len(np.unique(outputs[0])) == 2**max_depth


@pytest.mark.parametrize("output", ["linear", "logistic", "softmax"])
def test_boosting_recovers_a_checkerboard_of_probabilities_from_noisy_labels(output):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, size=(3, 4000))
    expected = np.where(inputs[0] * inputs[1] > 0, 0.9, 0.1)
    labels = (rng.random(4000) < expected)[:3000]
    targets = np.array([~labels, labels] if output == "softmax" else [labels], float)
    outputs = predict_with_boosting(
        inputs, targets, output, Fold(np.arange(2400), np.arange(2400, 3000)), rng
    )
    assert np.abs(outputs[-1] - expected)[3000:].mean() < 0.15  # a constant has 0.4


@pytest.mark.parametrize(
    ("shape", "settings", "expected"),
    [
        ((8, 1, 1499), {}, [10]),
        ((8, 1, 1600), {}, [20, 10]),
        ((8, 1, 100_000), {}, [32, 16]),
        ((8, 5, 1600), {}, [20]),
        ((200, 1, 100_000), {}, [12]),
        ((8, 1, 1600), {"selection": "bic"}, [10]),
    ],
)
def test_the_initial_layers_follow_the_shape_of_the_table(shape, settings, expected):
    info = DatasetInfo(*shape, regression=False, generated=False)
    assert resolve_defaults(Compact, info, settings)["hidden"] == expected


def test_a_large_table_gets_a_network_that_ten_units_cannot_match():
    def compute_target(inputs):
        return np.sin(3 * inputs[0]) * np.sin(3 * inputs[1])

    problem = make_regression(compute_target, 2, 1600, noise=0.1)
    defaults = resolve_defaults(Compact, problem.shape, {})
    rmse = fit_and_score(problem, compute_target, hidden=defaults["hidden"], restarts=1)[2]
    assert rmse < 0.8 * fit_and_score(problem, compute_target, hidden=[10], restarts=1)[2]


def test_jittered_rows_keep_one_hot_columns_and_linear_dependencies():
    rng = np.random.default_rng(0)
    one_hot, numbers = np.eye(3)[:, rng.integers(3, size=50)], rng.normal(size=50)
    inputs = append_bias_row(np.vstack([one_hot, numbers, 2 * numbers]))
    rows = distillation.jitter_inputs(inputs, np.array([0, 0, 0, 1, 2]), 500, rng)
    assert set(rows[:3].flat) == {0, 1} and (rows[:3].sum(axis=0) == 1).all() and (rows[-1] == 1).all()
    np.testing.assert_allclose(rows[4], 2 * rows[3])
    assert len(set(rows[3])) > 400


@given(st.integers(0, 100), st.sampled_from([1, -1]))
def test_the_transform_makes_a_lognormal_column_nearly_symmetric(seed, sign):
    normal = np.random.default_rng(seed).normal(size=1000)
    values = 50 + sign * 1e4 * np.exp(normal)
    transform = fit_transform(values)
    assert abs(np.corrcoef(transform.apply(values), normal)[0, 1]) > 0.98
    np.testing.assert_allclose(transform.invert(transform.apply(values)), values)


def test_a_column_is_transformed_only_if_that_improves_the_fit():
    rng = np.random.default_rng(0)
    columns = np.vstack([np.exp(rng.normal(size=(2, 500))), rng.uniform(size=500), np.zeros(500)])
    targets = np.log(columns[0]) + columns[1] + columns[2] + 0.1 * rng.normal(size=500)
    raw_columns = dict(enumerate(np.where(np.arange(500) == 3, np.nan, columns)))
    assert list(select_transforms(raw_columns, columns, targets[None])) == [0]


def test_the_criterion_is_in_nats_of_the_real_rows_despite_synthetic_ones():
    inputs = np.random.default_rng(0).normal(size=(2, 60))
    fit = Compact(restarts=1).fit(make_problem(inputs, inputs[0] > 0, regression=False), 0)
    assert not fit.path[-1].any()
    assert fit.path_columns["criterion"][-1] == pytest.approx(60 * np.log(2))
