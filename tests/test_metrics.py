"""Scores against scikit-learn, from arrays and from fitted networks."""

import numpy as np
import pytest
from conftest import format_csv, make_plant_table, read_cells
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from nnexp.metrics import compute_scores, list_scores
from nnexp.network import Network
from nnexp.status import DIVERGED
from nnexp.trainers.fitting import count_used_columns, fit_methods, score_baseline


def score_outputs(task, outputs, labels, target_names=()):
    return compute_scores(list_scores(task, "test"), outputs, labels, list(target_names))


@given(st.integers(0, 1000), st.integers(2, 4))
def test_classification_scores_with_tied_outputs(seed, class_count):
    rng = np.random.default_rng(seed)
    labels = np.append(np.arange(class_count), rng.integers(class_count, size=25))
    probabilities = (
        1 + rng.multinomial(16 - class_count, [1 / class_count] * class_count, (2, len(labels)))
    ) / 16
    outputs = probabilities.transpose(0, 2, 1)[:, class_count == 2 :]
    scores = score_outputs("classification", outputs, labels)
    run = probabilities[1]
    expected = {
        "accuracy": 100 * reference.accuracy_score(labels, run.argmax(axis=1)),
        "balanced_accuracy": 100 * reference.balanced_accuracy_score(labels, run.argmax(axis=1)),
        "auc": reference.roc_auc_score(labels, run[:, 1] if class_count == 2 else run, multi_class="ovr"),
        "log_loss": reference.log_loss(labels, run),
    }
    assert {name: values[1] for name, values in scores.items()} == pytest.approx(expected)


def test_auc_ranks_the_small_probabilities_of_a_confident_network():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=300)
    probabilities = softmax(40 * (rng.normal(size=(300, 4)) + np.eye(4)[labels]), axis=1)
    expected = reference.roc_auc_score(labels, probabilities, multi_class="ovr")
    assert score_outputs("classification", probabilities.T[None], labels)["auc"][0] == pytest.approx(
        expected, abs=1e-4
    )


def test_regression_scores_of_two_targets():
    rng = np.random.default_rng(0)
    targets = rng.normal(5, [[1], [30]], (2, 40))
    outputs = targets + rng.normal(0.5, 1, (3, 2, 40))
    scores = score_outputs("regression", outputs, targets, ["a", "b"])
    pair = targets.T, outputs[2].T
    assert scores["rmse"][2] == pytest.approx(reference.mean_squared_error(*pair) ** 0.5)
    assert scores["mae"][2] == pytest.approx(reference.mean_absolute_error(*pair))
    assert scores["r2"][2] == pytest.approx(reference.r2_score(*pair))
    assert scores["r2:b"][2] == pytest.approx(reference.r2_score(targets[1], outputs[2, 1]))


def test_undefined_scores_are_nan_and_certain_errors_are_finite():
    scores = score_outputs("classification", np.array([[[0.0, 0.0, 0.0]]]), np.array([1, 1, 1]))
    assert np.isnan(scores["auc"][0]) and scores["log_loss"][0] == pytest.approx(-np.log(1e-12))
    assert np.isnan(score_outputs("regression", np.ones((1, 1, 3)), np.full((1, 3), 0.1))["r2"][0])


def test_a_class_without_an_output_has_the_least_probability():
    scores = score_outputs("classification", np.array([[[0.25, 0.5, 0.9]]]), np.array([0, 1, 2]))
    assert scores["log_loss"][0] == pytest.approx(-np.log([0.75, 0.5, 1e-12]).mean())
    assert scores["auc"][0] == pytest.approx((1 + 0.5 + 0.5) / 3)


def test_scores_of_a_run_do_not_depend_on_the_other_runs():
    rng = np.random.default_rng(0)
    outputs, labels = rng.random((9, 3, 500)), rng.integers(3, size=500)
    batch_scores, single_scores = (
        score_outputs("classification", part, labels) for part in (outputs, outputs[:1])
    )
    assert all(batch_scores[name][0] == single_scores[name][0] for name in batch_scores)


def test_inputs_counts_source_columns_with_a_path_to_an_output():
    network = Network((4, 2, 1), "tanh", "logistic")
    weights = np.ones((3, network.size))
    hidden, output = network.layers(weights)
    hidden[1, :, [0, 1]] = 0  # column 0, and one of column 1's two inputs
    hidden[2, 0, 1:4] = output[2, 0, 1] = 0  # the unit that reads columns 1 and 2 has no output
    assert count_used_columns(network, weights, np.array([0, 1, 1, 2])).tolist() == [3, 2, 1]


def fit_config(directory, dataset, settings):
    (directory / "plants.csv").write_text(format_csv(make_plant_table()), encoding="utf-8")
    (cell,) = read_cells(directory, f"dataset: {dataset}\nmethods: [{{{settings}}}]")
    split = cell.dataset.build_split(0, cell.method.validation_fraction)
    return split, fit_methods(split, [(cell.method, range(3))])[0]


def test_a_fitted_regression_is_scored_in_the_units_of_its_target(tmp_path):
    split, result = fit_config(tmp_path, "{path: plants.csv, target: mass}", "method: rprop, max_epochs: 30")
    (scaler,), (targets,) = split.targets, split.test.labels
    predictions = (
        result.network.predict(result.weights, split.test.inputs)[:, 0] * scaler.scale + scaler.offset
    )
    assert targets.min() > 100
    assert result.columns["test_mae"] == pytest.approx(np.abs(predictions - targets).mean(axis=1))
    assert result.columns["test_r2"] == pytest.approx([reference.r2_score(targets, p) for p in predictions])
    assert result.columns["inputs"].tolist() == [5] * 3  # height, width, soil, noise and kind
    training_mean = split.problem.train.targets.mean() * scaler.scale + scaler.offset
    assert score_baseline(split)["test_mae"] == pytest.approx(np.abs(training_mean - targets).mean())


def test_a_test_curve_has_the_scores_of_runs_that_end_at_its_epochs(tmp_path):
    dataset, settings = (
        "{path: plants.csv, target: kind}",
        "method: rprop, validation_fraction: 0, max_epochs:",
    )
    _, result = fit_config(tmp_path, dataset, f"{settings} 20")
    _, shorter = fit_config(tmp_path, dataset, f"{settings} 3")
    assert "weights" not in result.curves
    for column in ("test_accuracy", "test_log_loss"):
        assert result.curves[column][:, 3] == pytest.approx(shorter.columns[column])
        assert result.curves[column][:, -1] == pytest.approx(result.columns[column])


def test_a_diverged_run_has_no_scores(tmp_path):
    _, result = fit_config(tmp_path, "{path: plants.csv, target: mass}", "method: bp, learning_rate: 1.0e+6")
    assert (result.columns["status"] == DIVERGED).all() and np.isnan(result.columns["test_r2"]).all()


@pytest.mark.parametrize(("period", "is_dominant"), [(2, False), (4, True)])
def test_a_class_dominates_from_65_percent_of_two_classes(tmp_path, period, is_dominant):
    rows = [["x", "y"], *([index * 0.37 % 7, "ab"[index % period == 0]] for index in range(80))]
    (tmp_path / "d.csv").write_text(format_csv(rows), encoding="utf-8")
    (cell,) = read_cells(tmp_path, "dataset: {path: d.csv, target: y}\nmethods: [bp]")
    baseline = score_baseline(cell.dataset.build_split(0, 0.0))
    assert (baseline["dominant"], baseline["test_auc"]) == (is_dominant, 0.5)


def test_weights_counts_non_zero_weights(tmp_path):
    weights = "[[[1, 0, 0], [0, 0, 2]], [[3, 4, 0]]]"
    _, result = fit_config(
        tmp_path, "xor", f"method: rprop, max_epochs: 0, hidden: 2, initial_weights: {weights}"
    )
    assert result.columns["weights"].tolist() == [4] * 3


def test_generated_classification_has_only_the_accuracy(tmp_path):
    _, result = fit_config(tmp_path, "xor", "method: rprop, max_epochs: 3")
    assert set(result.columns) == {"status", "epochs", "error", "weights", "train_accuracy"}
