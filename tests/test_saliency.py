"""Pruning criteria: what they are given, how the loop uses their scores, and plugins in `pruning-suite`."""

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import ROOT
from hypothesis import assume, given
from hypothesis import strategies as st
from pruning_helpers import compute_jacobian, make_candidate

import nnexp
from nnexp.trainers.pruning.candidate import PENALTY_PER_ROW
from nnexp.trainers.pruning.hessian import Hessian
from nnexp.trainers.pruning.saliency import SALIENCIES, RemovalRule, Saliency

PLUGINS = """
import numpy as np
from nnexp import Saliency

class OwnMagnitude(Saliency):
    name = "own_magnitude"
    def compute_scores(self, weights, context):
        return np.abs(weights)

class OwnFull(Saliency):
    name = "own_full"
    def compute_scores(self, weights, context):
        return weights**2 / np.diag(context.inverse_fisher)

class Snip(Saliency):
    name = "snip"
    def compute_scores(self, weights, context):
        return np.abs(weights * context.gradient)
"""


def make_rule(compute_scores, **options):
    return RemovalRule(
        type("Test", (Saliency,), {"name": "test", "compute_scores": staticmethod(compute_scores)})(),
        **options,
    )


@given(st.integers(1, 40), st.integers(0, 1000))
def test_the_hessian_matches_numpy(size, seed):
    jacobian = np.random.default_rng(seed).normal(size=(size, 10))
    hessian, matrix = Hessian(np.tril(jacobian @ jacobian.T), 3.0, 0.5), 3 * jacobian @ jacobian.T
    inverse = np.linalg.inv(matrix + 0.5 * np.eye(size))
    np.testing.assert_allclose(hessian.compute_inverse(), inverse, atol=1e-10)
    np.testing.assert_allclose(hessian.inverse_diagonal, np.diag(inverse))
    assert hessian.count_effective_parameters() == pytest.approx(np.trace(matrix @ inverse))
    assert hessian.compute_log_determinant() == pytest.approx(np.linalg.slogdet(np.eye(size) + 2 * matrix)[1])


def test_a_singular_hessian_gets_a_finite_inverse():
    assert np.isfinite(Hessian(np.tril(np.ones((9, 9))), 1.0, 0.0).compute_inverse()).all()


def test_the_context_is_indexed_like_the_weights_with_zeros_for_removed_ones():
    network, rows, candidate = make_candidate([2], ("linear", 2), 30, seed=0, penalty=0.4, shortcuts=True)
    candidate.precision, mask = 3.0, ~np.isin(np.arange(network.size), [1, 9, 15])
    candidate.apply_mask(mask)
    candidate.evaluate()
    weights, contexts = candidate.weights.copy(), []

    def keep_context(weights, context):
        contexts.append((context, context.gradient))
        return weights

    def predict(weights):
        return network.predict(weights[None], rows.inputs).ravel()

    candidate.remove_weights(make_rule(keep_context))
    ((context, gradient),), penalty = contexts, 0.4 + 30 * PENALTY_PER_ROW
    jacobian = compute_jacobian(predict, weights, np.arange(network.size)) * mask[:, None]
    fisher = 3 * jacobian @ jacobian.T
    inverse = np.linalg.inv(fisher + penalty * np.eye(network.size)) * mask
    assert context.layer_slices == [slice(0, 8), slice(8, 14), slice(14, 20)]
    assert context.penalty == pytest.approx(penalty)
    for actual, expected in (
        (gradient, 3 * jacobian @ (predict(weights) - rows.targets.ravel())),
        (context.fisher, fisher),
        (context.fisher_diagonal, np.diag(fisher)),
        (context.inverse_fisher, inverse),
        (context.inverse_fisher_diagonal, np.diag(inverse)),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@given(st.integers(0, 1000), st.sampled_from(["diagonal", "magnitude"]), st.booleans())
def test_the_criterion_chooses_the_weight_and_compensate_decides_the_update(seed, name, compensate):
    _, rows, candidate = make_candidate([], ("linear", 1), 8, seed, penalty=0.0)
    x, y = rows.inputs.T, rows.targets[0]
    assume(np.ptp(y) > 0)  # with a constant target, three weights tie at 0
    candidate.weights[:] = weights = np.linalg.lstsq(x, y)[0]
    candidate.evaluate()
    candidate.remove_weights(RemovalRule(SALIENCIES[name], compensate))
    losses = [((x @ (weights * mask) - y) ** 2).sum() for mask in 1 - np.eye(4)]
    kept = np.delete(np.arange(4), np.argmin(losses if name == "diagonal" else np.abs(weights)))
    expected = np.linalg.lstsq(x[:, kept], y)[0] if compensate else weights[kept]
    assert list(candidate.active_indices) == list(kept)
    np.testing.assert_allclose(candidate.weights[kept], expected, atol=1e-4)


@pytest.mark.parametrize("compensate", [False, True])
@pytest.mark.parametrize(("max_increase", "expected_indices"), [(0.0, [0, 1, 3]), (np.inf, [1])])
def test_a_step_removes_the_lowest_scores_within_the_allowed_increase(
    compensate, max_increase, expected_indices
):
    candidate = make_candidate([], ("linear", 1), 8, seed=0)[2]
    candidate.evaluate()
    candidate.remove_weights(make_rule(lambda *_: [2, np.inf, -1, 5], compensate=compensate), 3, max_increase)
    assert list(candidate.active_indices) == expected_indices


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (None, r"returned None\. Return a real number for each weight: shape \(4,\)"),
        (np.ones((4, 1)), r"returned float64 of shape \(4, 1\)"),
        (np.ones(4) * 1j, "returned complex128"),
        ([1, 2, np.nan, 3], "returned NaN for weight 2"),
    ],
)
def test_invalid_scores_are_refused(scores, expected):
    candidate = make_candidate([], ("linear", 1), 8, seed=0)[2]
    candidate.evaluate()
    with pytest.raises(ValueError, match=f"saliency 'test' {expected}"):
        candidate.remove_weights(make_rule(lambda *_: scores))


def test_the_suite_prunes_the_same_networks_to_nothing_and_plugins_reproduce_the_built_in_criteria(cli):
    config = yaml.safe_load((ROOT / "configs" / "pruning-suite.yaml").read_text(encoding="utf-8"))
    cli.write("small.yaml", yaml.safe_dump(config | {"dataset": "iris", "hidden": [3], "seeds": 2}))
    cli("run", "small.yaml", "--plugin", cli.write("criteria.py", PLUGINS), "--jobs", 1)
    steps = nnexp.load_paths(cli.directory / "results", "small")
    paths = {
        name: path[["seed", "weights", "loss", "test_accuracy"]].reset_index(drop=True)
        for name, path in steps.groupby("saliency")
    }
    assert set(paths) == {*SALIENCIES, "own_magnitude", "own_full", "snip"}
    for path in paths.values():
        pd.testing.assert_frame_equal(
            path.groupby("seed").first(), paths["full"].groupby("seed").first(), check_exact=True
        )
        assert list(path.groupby("seed").weights.last()) == [0, 0]
    for name in ("magnitude", "full"):
        pd.testing.assert_frame_equal(paths[f"own_{name}"], paths[name], check_exact=True)
    assert len({paths[name].loss.sum() for name in SALIENCIES}) == len(SALIENCIES)
