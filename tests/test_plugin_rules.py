"""Plugins as docs/plugins.md describes them: the context, a custom training loop, and randomness."""

import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nnexp.data.loading import load_named
from nnexp.plugins.loading import execute_plugin
from nnexp.plugins.registry import BUILT_IN
from nnexp.plugins.sources import PluginSource
from nnexp.status import CONVERGED, MAX_EPOCHS, STOPPED
from nnexp.trainers.fitting import fit_methods
from nnexp.trainers.training_run import IterativeMethod

LINE_SEARCH = """
from nnexp import UpdateRule

class Armijo(UpdateRule):
    name = "armijo"
    initial_rate: float = 64.0

    def step(self, weights, gradient, state, context):
        rate, slope = self.initial_rate, gradient @ gradient
        while context.evaluate(weights - rate * gradient)[0] > context.loss - 0.5 * rate * slope:
            rate /= 2
        return -rate * gradient
"""
LINE_SEARCH_LOOP = """
from nnexp import IterativeMethod

class Armijo(IterativeMethod):
    name = "armijo"
    initial_rate: float = 64.0

    def fit(self, problem, seed):
        run = self.start_run(problem, seed)
        weights = run.initial_weights
        loss, gradient = run.evaluate(weights)
        while run.is_active:
            rate, slope = self.initial_rate, gradient @ gradient
            while (trial := run.evaluate(weights - rate * gradient))[0] > loss - 0.5 * rate * slope:
                rate /= 2
            weights, (loss, gradient) = weights - rate * gradient, trial
            run.record_step(weights)
        return run.build_fit()
"""
LANGEVIN = """
import random
import numpy as np
from scipy import stats
from nnexp import UpdateRule

UNSEEDED, SEEDED, LEGACY = np.random.default_rng(), np.random.default_rng(0), np.random.RandomState(0)

class Langevin(UpdateRule):
    name = "langevin"
    elementwise = {elementwise}
    learning_rate: float = 0.0
    _rng = np.random.default_rng(1)

    def step(self, weights, gradient, state, context):
        return -self.learning_rate * gradient + {noise} / (1 + context.step_index)
"""
CUSTOM_FIT = """
import numpy as np
from nnexp import Fit, NetworkMethod

class Guess(NetworkMethod):
    name = "guess"

    def fit(self, problem, seed):
        weights = np.random.normal(size=self.network(problem.shape).size)
        return {result}
"""


def fit_xor(source, seeds, **settings):
    (method_class,) = execute_plugin(PluginSource(source.encode())).methods.values()
    return fit_methods(
        load_named("xor").build_split(0, 0.0), [(method_class(hidden=[2], **settings), seeds)]
    )[0]


def compute_xor_loss(weights):
    hidden = expit(weights[:6].reshape(2, 3) @ [[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]])
    return 0.5 * ((expit(weights[6:8] @ hidden + weights[8]) - [0, 1, 1, 0]) ** 2).sum()


def get_initial_weights(seeds, **settings):
    return BUILT_IN["bp"](hidden=[2], **settings).initialize_parameters(load_named("xor").info, seeds)


@pytest.mark.parametrize("source", [LINE_SEARCH, LINE_SEARCH_LOOP], ids=["context", "loop"])
def test_a_line_search_is_charged_for_its_evaluations(source):
    (weights,) = get_initial_weights(range(1), init_range=2.0)
    trajectory, evaluation_count = [], 0
    for _ in range(5):
        differences = [
            compute_xor_loss(weights + h) - compute_xor_loss(weights - h) for h in 1e-6 * np.eye(9)
        ]
        gradient, loss = np.array(differences) / 2e-6, compute_xor_loss(weights)
        for rate in 64 / 2 ** np.arange(30):
            evaluation_count += 1
            if compute_xor_loss(weights - rate * gradient) <= loss - 0.5 * rate * gradient @ gradient:
                break
        trajectory.append(weights := weights - rate * gradient)
    assert evaluation_count > 10
    target_error = compute_xor_loss(weights) + 1e-7

    result = fit_xor(source, range(1), init_range=2.0, target_error=target_error)
    assert (result.columns["status"][0], result.columns["epochs"][0]) == (CONVERGED, evaluation_count)
    np.testing.assert_allclose(result.weights[0], trajectory[-1], atol=1e-5)

    result = fit_xor(source, range(1), init_range=2.0, max_epochs=evaluation_count - 1)
    assert (result.columns["status"][0], result.columns["epochs"][0]) == (MAX_EPOCHS, evaluation_count - 1)
    np.testing.assert_allclose(result.weights[0], trajectory[-2], atol=1e-5)


def test_a_loop_that_ends_by_itself_is_stopped():
    source = LINE_SEARCH_LOOP.replace("while run.is_active:", "for _ in range(2):")
    result = fit_xor(source, range(1))
    assert result.columns["status"][0] == STOPPED
    assert result.columns["error"][0] == pytest.approx(compute_xor_loss(result.weights[0]))


def test_a_masked_run_keeps_pruned_weights_at_zero_and_returns_its_path():
    problem = load_named("xor").build_split(0, 0.0).problem
    start, mask = np.linspace(-1, 2, 9), np.arange(9) % 4 != 0
    run = IterativeMethod(hidden=[2], max_epochs=3).start_run(problem, 0, weights=start, mask=mask)
    loss, gradient = run.evaluate(start)
    assert loss == pytest.approx(compute_xor_loss(start * mask))
    run.initial_weights[:] = 0.0
    np.testing.assert_array_equal(run.initial_weights, start * mask)
    np.testing.assert_array_equal(gradient != 0, mask)
    run.record_step(start + 0.1)
    fit = run.build_fit(path=[start, start * mask])
    np.testing.assert_array_equal(fit.weights, (start + 0.1) * mask)
    assert len(fit.path) == 2
    for invalid_mask in (mask[1:], np.arange(9)):
        with pytest.raises(ValueError, match=r"mask must have shape \(9,\), with True to keep"):
            IterativeMethod(hidden=[2]).start_run(problem, 0, mask=invalid_mask)


def test_early_stopping_selects_among_the_epochs_since_the_last_pruning():
    problem = load_named("xor").build_split(0, 0.0).problem
    run = IterativeMethod(hidden=[2]).start_run(replace(problem, validation=problem.train), 0)
    pruned = [
        np.array([0, 0, 0, 0, 0, 0, 0, 0, bias]) for bias in (5.0, 3.0, 4.0)
    ]  # all worse than the start
    for weights in pruned:
        run.record_step(weights)
    np.testing.assert_array_equal(run.build_fit().weights, pruned[1])


def test_a_loop_that_records_no_step_ends_at_max_epochs():
    result = fit_xor(LINE_SEARCH_LOOP.replace("run.record_step(weights)", ""), range(1), max_epochs=20)
    assert (result.columns["status"][0], result.columns["epochs"][0]) == (MAX_EPOCHS, 20)
    np.testing.assert_array_equal(result.weights, get_initial_weights(range(1)))


def test_a_stochastic_rule_draws_independent_noise_for_each_run_and_step():
    source = LANGEVIN.format(elementwise=False, noise="context.rng.normal(size=weights.shape)")
    noise = fit_xor(source, range(200), max_epochs=2, target_error=0).weights - get_initial_weights(
        range(200)
    )
    assert noise.var(axis=0).mean() == pytest.approx(1 + 1 / 4, rel=0.1)  # repeated draws would give 2.25


@pytest.mark.parametrize("elementwise", [False, True])
@pytest.mark.parametrize(
    "noise",
    [
        "context.rng.normal(size=weights.shape)",
        "np.random.normal(size=weights.shape)",
        "stats.norm.rvs(size=weights.shape)",
        "np.random.default_rng().normal(size=weights.shape)",
        "np.random.RandomState().normal(size=weights.shape)",
        "UNSEEDED.normal(size=weights.shape)",
        "SEEDED.normal(size=weights.shape)",
        "LEGACY.normal(size=weights.shape)",
        "self._rng.normal(size=weights.shape)",
        "random.gauss()",
        "random.Random().gauss()",
    ],
)
def test_random_numbers_depend_only_on_the_seed(noise, elementwise):
    source = LANGEVIN.format(elementwise=elementwise, noise=noise)
    settings = {"max_epochs": 3, "learning_rate": 0.5, "init_range": 0.0}
    batch = fit_xor(source, range(3), **settings)
    single = fit_xor(source + "# loaded again, as by another process", range(2, 3), **settings)
    np.testing.assert_array_equal(batch.weights[2], single.weights[0])
    np.testing.assert_array_equal(batch.curves["error"][2], single.curves["error"][0])
    assert len(set(batch.weights[:, 0])) == 3


def test_a_custom_fit_is_seeded_and_leaves_the_global_state_unchanged():
    source = CUSTOM_FIT.format(result="Fit(weights)")
    python_state, numpy_state = random.getstate(), np.random.get_state()
    batch, single = fit_xor(source, range(3)), fit_xor(source, range(2, 3))
    np.testing.assert_array_equal(batch.weights[2], single.weights[0])
    assert len(set(batch.weights[:, 0])) == 3
    np.testing.assert_equal((random.getstate(), np.random.get_state()), (python_state, numpy_state))


def test_a_custom_fit_returns_a_status_and_curves():
    fit = "Fit(weights, 7, status='converged', error=seed, curves={'epochs': [0, 7], 'error': [99, seed]})"
    result = fit_xor(CUSTOM_FIT.format(result=fit), range(18, 22))
    assert result.columns["status"].tolist() == [CONVERGED] * 4
    assert result.columns["error"].tolist() == [18, 19, 20, 21]
    assert result.curves["error"].tolist() == [[99, 18], [99, 19]]  # curves are kept for the first 20 seeds


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("weights", "fit returned ndarray"),
        ("Fit(weights, status='solved')", "Choose from: converged"),
        ("Fit(weights, curves={'error': [1]})", "must have the keys"),
        ("Fit(weights, curves={'epochs': [0, 1], 'error': [1]})", "has shape"),
        ("Fit(weights, curves={'epochs': [seed], 'error': [1]})", "for every seed"),
    ],
)
def test_an_invalid_result_is_explained(result, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_xor(CUSTOM_FIT.format(result=result), range(2))
