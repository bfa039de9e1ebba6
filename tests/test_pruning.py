"""The parts of the pruning loop against their definitions, and the loop on degenerate data."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, format_csv, make_plant_table
from hypothesis import given
from hypothesis import strategies as st
from pruning_helpers import compute_jacobian, make_candidate

import nnexp
from nnexp.data.problem import Rows
from nnexp.network import Network, append_bias_row
from nnexp.store.results import read_results
from nnexp.store.selection import Selection
from nnexp.trainers.pruning.candidate import PENALTY_PER_ROW, Candidate
from nnexp.trainers.pruning.paper_methods import Ngarp
from nnexp.trainers.pruning.saliency import SALIENCIES, RemovalRule

PRUNING_METHODS = ["ssearp", "ngnrp", "ngarp", "compact", "linear"]
OUTPUT_KINDS = st.sampled_from([("logistic", 1), ("softmax", 3), ("linear", 1), ("linear", 2)])
SMOOTH_ACTIVATIONS = st.sampled_from(["tanh", "logistic", "gelu", "silu", "softsign", "sine", "softplus"])


@given(
    st.lists(st.integers(1, 3), max_size=2),
    OUTPUT_KINDS,
    st.sampled_from([1, 31, 300]),
    st.integers(0, 8),
    st.booleans(),
    SMOOTH_ACTIVATIONS,
)
def test_the_fisher_matrix_is_the_expected_outer_product_of_the_score(
    hidden, output, rows, pruned, shortcuts, activation
):
    network, data, candidate = make_candidate(
        hidden, output, rows, seed=rows, activation=activation, shortcuts=shortcuts
    )
    for _ in range(min(pruned, network.size // 2)):
        if not len(candidate.active_indices):  # a removal also deletes the units that it disconnects
            break
        candidate.evaluate()
        candidate.remove_weights(RemovalRule(SALIENCIES["magnitude"], compensate=False))
    candidate.evaluate()

    def predict_probabilities(weights):
        values = network.predict(weights[None], data.inputs)[0]
        return np.vstack([values, 1 - values]) if output[0] == "logistic" else values

    p, derivatives = (
        predict_probabilities(candidate.weights),
        compute_jacobian(predict_probabilities, candidate.weights, candidate.active_indices),
    )
    # Σ_c p_c ∇log p_c ∇log p_cᵀ for classes; JᵀJ for a Gaussian of unit variance.
    expected = (
        np.einsum("icr,jcr->ij", derivatives, derivatives if output[0] == "linear" else derivatives / p)
        if len(derivatives)
        else 0
    )
    np.testing.assert_allclose(
        np.tril(candidate.fisher), np.tril(expected) if len(derivatives) else 0, atol=1e-5
    )
    targets = np.vstack([data.targets, 1 - data.targets]) if output[0] == "logistic" else data.targets
    loss = 0.5 * ((p - targets) ** 2).sum() if output[0] == "linear" else -(targets * np.log(p)).sum()
    assert candidate.loss == pytest.approx(loss)


@given(
    st.lists(st.integers(1, 3), max_size=2),
    OUTPUT_KINDS,
    st.sampled_from(["natural", "dense", "diagonal"]),
    st.booleans(),
    SMOOTH_ACTIVATIONS,
)
def test_a_fit_ends_where_the_finite_difference_gradient_vanishes(
    hidden, output, solver, shortcuts, activation
):
    network, data, candidate = make_candidate(
        hidden, output, 40, seed=1, penalty=0.5, activation=activation, shortcuts=shortcuts
    )
    if solver == "diagonal":
        candidate = Candidate(network, data, candidate.weights, 0.5, max_dense_count=1)
    (candidate.fit_natural_gradient if solver == "natural" else candidate.fit_lbfgs)(2000, 1e-11)

    def compute_cost(weights):
        evaluated = Candidate(network, data, weights, 0.5)
        evaluated.evaluate()
        return evaluated.loss + 0.25 * weights @ weights

    assert np.abs(compute_jacobian(compute_cost, candidate.weights, candidate.active_indices)).max() < 1e-3


@given(st.integers(0, 1000), st.integers(1, 2))
def test_pruning_a_linear_model_equals_refitting_without_the_weight(seed, count):
    _, data, candidate = make_candidate([], ("linear", 1), 30, seed, penalty=0.0)
    x, y = data.inputs.T, data.targets[0]
    candidate.weights[:] = np.linalg.lstsq(x, y)[0]
    candidate.evaluate()
    candidate.remove_weights(RemovalRule(), max_count=count, max_increase=np.inf)
    kept = [0, 1, 2, 3]
    for _ in range(count):
        kept = min(
            ([k for k in kept if k != removed] for removed in kept),
            key=lambda k: np.linalg.lstsq(x[:, k], y)[1][0],
        )
    assert list(candidate.active_indices) == kept
    np.testing.assert_allclose(candidate.weights[kept], np.linalg.lstsq(x[:, kept], y)[0], atol=1e-5)


@given(st.integers(0, 1000), st.sampled_from(["tanh", "logistic", "relu", "softplus"]), st.booleans())
def test_deleting_dead_units_leaves_the_outputs_unchanged(seed, activation, shortcuts):
    network, data, candidate = make_candidate(
        [3, 3], ("linear", 2), 9, seed, activation=activation, shortcuts=shortcuts
    )
    mask = np.random.default_rng(seed).random(network.size) < 0.45
    before = network.predict((candidate.weights * mask)[None], data.inputs)
    candidate.apply_mask(mask)
    np.testing.assert_allclose(network.predict(candidate.weights[None], data.inputs), before, atol=1e-12)
    layers = network.layers(candidate.weights)
    for lower_layer, upper_layer in pairwise(layers):
        assert (lower_layer[:, :-1].any(axis=1) == upper_layer[:, :-1].any(axis=0)).all()
        assert (lower_layer.any(axis=1) == upper_layer[:, :-1].any(axis=0)).all()


@given(st.lists(st.integers(1, 3), max_size=2), OUTPUT_KINDS, st.booleans())
def test_the_diagonal_fisher_matrix_is_the_diagonal_of_the_dense_one(hidden, output, shortcuts):
    network, data, dense = make_candidate(hidden, output, 70, seed=3, shortcuts=shortcuts)
    diagonal = Candidate(network, data, dense.weights, 0.1, max_dense_count=1)
    for candidate in (dense, diagonal):
        candidate.update_fisher(stride=1)
    np.testing.assert_allclose(diagonal.fisher, [np.diag(dense.fisher)], rtol=1e-9)


@given(st.integers(0, 1000), st.integers(1, 2))
def test_removing_columns_of_a_linear_model_equals_refitting_without_them(seed, count):
    rng, columns = np.random.default_rng(seed), np.array([0, 0, 1, 2, 2, 2, 3, -1])
    x, y = append_bias_row(rng.normal(size=(7, 7)) @ rng.normal(size=(7, 60))).T, rng.normal(size=60)
    network = Network((7, 1), "tanh", "linear")
    candidate = Candidate(network, Rows(x.T, y[None]), np.linalg.lstsq(x, y)[0], -60 * PENALTY_PER_ROW)
    candidate.update_fisher(stride=1)
    candidate.remove_columns(columns[:-1], count)
    is_kept = np.ones(8, bool)
    for _ in range(count):
        masks = [is_kept & (columns != column) for column in set(columns[is_kept]) - {-1}]
        is_kept = min(masks, key=lambda mask: np.linalg.lstsq(x[:, mask], y)[1][0])
    assert list(candidate.active_indices) == list(np.flatnonzero(is_kept))
    np.testing.assert_allclose(candidate.weights[is_kept], np.linalg.lstsq(x[:, is_kept], y)[0], atol=1e-6)


def test_regrowth_restores_the_weight_that_explains_the_residual():
    inputs = append_bias_row(np.random.default_rng(0).normal(size=(4, 200)) * [[1], [1], [0.1], [10]])
    rows = Rows(inputs, (inputs[0] + 5 * inputs[2] + 0.02 * inputs[3])[None])
    weights = np.array([1.0, 0, 0, 0, 0])
    candidate = Candidate(Network((4, 1), "tanh", "linear"), rows, weights, 1e-3)
    candidate.apply_mask(weights != 0)
    candidate.restore_weights(1)
    assert list(candidate.active_indices) == [0, 2]  # input 3 has the larger gradient, but the smaller gain


def test_the_evidence_of_a_linear_model_is_its_marginal_likelihood():
    _, data, candidate = make_candidate([], ("linear", 1), 12, seed=2, penalty=0.7)
    candidate.precision = 3.0
    candidate.fit_natural_gradient(100, 1e-14)
    x, y = data.inputs.T, data.targets[0]
    covariance = np.eye(12) / 3.0 + x @ x.T / 0.7
    assert candidate.compute_evidence() == pytest.approx(
        0.5 * y @ np.linalg.solve(covariance, y) + 0.5 * np.linalg.slogdet(covariance)[1]
    )


@pytest.mark.parametrize(
    ("selection", "output", "expected"),
    [
        # 20 rows, 4 weights and a loss of 7; Σ r² = 14 for squared error.
        ("aic", "logistic", 14 + 8),
        ("bic", "logistic", 14 + 4 * np.log(20)),
        ("aic", "linear", 20 * np.log(14) + 8),
        ("bic", "linear", 20 * np.log(14) + 4 * np.log(20)),
        ("granger", "logistic", np.log(7 / 20) + 2 * np.log(20) / 20),
    ],
)
def test_each_selection_criterion_matches_its_formula(selection, output, expected):
    candidate = make_candidate([], (output, 1), 20, seed=0)[2]
    candidate.loss = 7.0
    assert Ngarp(selection=selection, bic_exponent=0.5).compute_criterion(candidate) == pytest.approx(
        expected
    )


def test_the_stored_network_and_path_match_the_reported_run(tmp_path):
    nnexp.run({"dataset": "monk1", "seeds": 2, "methods": PRUNING_METHODS[:4]}, out=tmp_path)
    for cell in read_results(tmp_path, Selection(), pytest.fail)[0].cells:
        for run, seed in enumerate(cell.runs["seed"]):
            batch, _, weights = cell.load_network(run)
            assert cell.runs["weights"][run] == np.count_nonzero(weights)
            path = batch.load_arrays("paths")["paths"]
            (selected_step,) = path[(path["seed"] == seed) & path["selected"]]
            assert all(
                selected_step[name] == cell.runs[name][run]
                for name in ("weights", "train_accuracy", "test_accuracy")
            )
            if cell.info.method in PRUNING_METHODS[:3]:
                run_path = path[path["seed"] == seed]
                assert (run_path["weights"][0], run_path["weights"][-1], run_path["criterion"].min()) == (
                    96,
                    0,
                    selected_step["criterion"],
                )


def write_monk3(tmp_path, train, test):
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    files = {"path": tmp_path / "train.csv", "test": tmp_path / "test.csv"}
    return files | {"target": "class", "ignore": "id", "categorical": [f"a{n}" for n in range(1, 7)]}


def read_monk3():
    return [pd.read_csv(ROOT / "datasets" / f"monk3_{part}.csv") for part in ("train", "test")]


def test_test_labels_change_nothing_but_test_scores(tmp_path):
    train, test = read_monk3()
    frames = [
        nnexp.run(
            {
                "dataset": write_monk3(tmp_path, train, rows),
                "seeds": 2,
                "methods": [*PRUNING_METHODS, "rprop"],
            },
            out=tmp_path,
        )
        for rows in (test, test.assign(**{"class": 1 - test["class"]}))
    ]
    others = [name for name in frames[0] if not name.startswith("test_") and name != "cell"]
    pd.testing.assert_frame_equal(frames[0][others], frames[1][others], check_exact=True)
    np.testing.assert_allclose(frames[0].test_accuracy + frames[1].test_accuracy, 100)


def test_monk3_with_corrected_labels_is_solved(tmp_path):
    train, test = read_monk3()
    is_mislabelled = train.id.isin([5, 61, 203, 213, 214, 391])
    train.loc[is_mislabelled, "class"] = 1 - train.loc[is_mislabelled, "class"]
    runs = nnexp.run(
        {"dataset": write_monk3(tmp_path, train, test), "seeds": 5, "methods": ["ngarp"]}, out=tmp_path
    )
    assert runs.test_accuracy.median() == 100
    assert runs.weights.median() <= 8


def test_rescaling_a_regression_target_only_rescales_the_predictions(tmp_path):
    frames = []
    for factor in (1, 2**20, 2**-20):  # powers of two, so that rounding plays no part
        table = [[*row[1:4], repr(float(row[-1]) * factor)] for row in make_plant_table()[1:]]
        (tmp_path / "data.csv").write_text(format_csv([["a", "b", "c", "mass"], *table]))
        config = {"dataset": {"path": tmp_path / "data.csv", "target": "mass"}, "seeds": 2, "hidden": 2}
        runs = nnexp.run(config | {"methods": PRUNING_METHODS}, out=tmp_path)
        frames.append(np.array([runs.weights, runs.test_rmse / factor]))
    np.testing.assert_allclose(frames[1:], [frames[0]] * 2, rtol=1e-9)
    assert frames[0][1].max() < 15  # the target's sd is about 40


DEGENERATE_TABLES = {
    "separable": ([[x, 1, x > 5] for x in range(12)], None),
    "duplicates": ([[x % 2, 1, x % 4 > 1] for x in range(40)], None),
    "absent from training": ([[x, 1, x % 2] for x in range(8)], [[3, 1, 2], [4, 2, 0]]),
    "one class in training": ([[x, 1, 0] for x in range(8)], [[3, 1, 1], [4, 2, 0]]),
    "absent from test": ([[x, 1, x % 3] for x in range(9)], [[3, 1, 0]]),
    "huge": ([[1e90 * x, 1, x % 2] for x in range(9)], None),
}


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("case", DEGENERATE_TABLES)
def test_degenerate_data_gives_finite_results(tmp_path, case, task):
    train, test = DEGENERATE_TABLES[case]
    for name, rows in (("train.csv", train), ("test.csv", test or train)):
        (tmp_path / name).write_text(
            format_csv([["x", "constant", "y"], *([x, c, int(y)] for x, c, y in rows)])
        )
    dataset = {
        "path": tmp_path / "train.csv",
        "test": tmp_path / "test.csv",
        "target": "y",
        "task": task,
        "keep": ["x", "constant"],
    }
    methods = [
        *PRUNING_METHODS,
        {"method": "ngnrp", "selection": ["evidence", "aic"], "saliency": ["diagonal", "magnitude"]},
    ]
    runs = nnexp.run({"dataset": dataset, "seeds": 2, "hidden": [2, 2], "methods": methods}, out=tmp_path)
    assert set(runs.status) == {"stopped"}
    # AUC and R² are undefined on one test row.
    assert np.isfinite(runs.filter(regex="^(train_|test_(?!auc|r2)|weights|evidence)")).all(axis=None)
    assert "nan" not in (tmp_path / "experiment" / "table.md").read_text(encoding="utf-8").lower()


def test_the_parts_are_settings(tmp_path):
    methods = [
        {"method": "ngarp", "regularization": 0},
        {"method": "ngarp", "loss": "squared_error"},
        "ngnrp",
        "ssearp",
        {"method": "ngarp", "prune": False},
        {"method": "ngarp", "regularization": 1e4},
    ]
    runs = nnexp.run({"dataset": "monk3", "seeds": 1, "methods": methods}, out=tmp_path)
    assert list(runs.epochs[:2]) == list(runs.epochs[2:4])
    assert list(runs.weights[4:]) == [96, 0]


def test_ssearp_keeps_a_useful_network_by_default_and_uses_grangers_criterion_with_an_exponent(tmp_path):
    methods = ["ssearp", {"method": "ssearp", "bic_exponent": 1}]
    runs = nnexp.run({"dataset": "glass_l", "seeds": 1, "methods": methods}, out=tmp_path, jobs=1)
    assert runs.weights[0] > 25 and runs.test_accuracy[0] > 58
    assert runs.weights[1] < 10
