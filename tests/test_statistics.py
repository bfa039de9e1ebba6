"""Tests against exact values, and seeded simulations of coverage and of the false-positive rate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nnexp.analysis import statistics

SIMULATION_COUNT = 400
STANDARD_ERROR = 0.011  # of a rate of 5% over SIMULATION_COUNT
ABOUT_95 = pytest.approx(0.955, abs=0.035)


def measure_coverage(draw_interval, true_value):
    rng = np.random.default_rng(0)
    intervals = (draw_interval(rng) for _ in range(SIMULATION_COUNT))
    return np.mean([low <= true_value <= high for low, high in intervals])


def draw_paired_epochs(rng, run_count, medians, max_epochs):
    """Return log-normal epochs that share half of their variance, like runs from the same initial weights."""
    shared = rng.normal(size=run_count)
    epochs = [median * np.exp(0.5 * (shared + rng.normal(size=run_count))) for median in medians]
    return [np.where(values <= max_epochs, values, np.inf) for values in epochs]


def compare_with_zero(differences, alpha=0.05):
    return statistics.compute_paired_difference(
        np.zeros(len(differences)), np.array(differences, float), alpha
    )


@pytest.mark.parametrize(("probability", "run_count"), [(0.5, 20), (0.95, 100), (0.03, 300)])
def test_coverage_of_the_share_solved(probability, run_count):
    def draw_interval(rng):
        return statistics.compute_proportion_interval(rng.binomial(run_count, probability), run_count)

    assert measure_coverage(draw_interval, 100 * probability) == ABOUT_95


@pytest.mark.parametrize("count", [1, 5, 6, 9, 40])
def test_intervals_of_a_share_and_a_median_agree_with_scipy(count):
    for solved_count in range(count + 1):
        expected = 100 * np.array(stats.binomtest(solved_count, count).proportion_ci(method="wilson"))
        assert statistics.compute_proportion_interval(solved_count, count) == pytest.approx(expected)
    values = np.random.default_rng(count).random(count)
    expected = stats.quantile_test(values).confidence_interval()
    np.testing.assert_array_equal(statistics.compute_median_interval(values), expected)


@pytest.mark.parametrize("max_epochs", [10_000, 650])
def test_coverage_of_median_epochs(max_epochs):
    def draw_interval(rng):
        return statistics.compute_median_interval(draw_paired_epochs(rng, 100, [500], max_epochs)[0])

    assert measure_coverage(draw_interval, 500) == ABOUT_95


@pytest.mark.parametrize("max_epochs", [10_000, 700])
def test_coverage_of_the_speed_up(max_epochs, monkeypatch):
    monkeypatch.setattr(statistics, "BOOTSTRAP_SAMPLE_COUNT", 500)

    def draw_interval(rng):
        epochs = draw_paired_epochs(rng, 60, [500, 250], max_epochs)
        return statistics.compute_speed_up(*epochs, (max_epochs, max_epochs)).interval

    assert measure_coverage(draw_interval, 2) == ABOUT_95


@pytest.mark.parametrize("run_count", [8, 30])
def test_coverage_of_means_and_their_differences(run_count, monkeypatch):
    monkeypatch.setattr(statistics, "SAMPLED_SUBSET_COUNT", 1024)
    assert (
        measure_coverage(lambda rng: compare_with_zero(rng.normal(1, 2, run_count)).interval, 1) == ABOUT_95
    )
    assert (
        measure_coverage(lambda rng: statistics.compute_mean_interval(rng.normal(7, 3, run_count)), 7)
        == ABOUT_95
    )


@pytest.mark.parametrize(("row_count", "accuracy"), [(53, 0.7), (10, 0.99), (3, 0.9)])
def test_false_positive_rate_with_tied_scores(row_count, accuracy, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_ENUMERATED_SUBSET_COUNT", 4096)
    monkeypatch.setattr(statistics, "SAMPLED_SUBSET_COUNT", 512)
    rng = np.random.default_rng(0)
    scores = 100 * rng.binomial(row_count, accuracy, (SIMULATION_COUNT, 2, 20)) / row_count
    p_values = np.array([statistics.compute_paired_difference(*pair).p for pair in scores])
    assert (p_values <= 0.05).mean() <= 0.05 + STANDARD_ERROR


def test_false_positive_rate_of_censored_epochs_with_holm():
    rng, rejections = np.random.default_rng(0), []
    for _ in range(SIMULATION_COUNT):
        baseline, *others = draw_paired_epochs(rng, 40, [500] * 4, 700)
        p_values = [
            statistics.compute_sign_test((e < baseline).sum(), (e > baseline).sum()).p for e in others
        ]
        rejections.append(min(statistics.adjust_holm(p_values)) <= 0.05)
    assert np.mean(rejections) <= 0.05 + STANDARD_ERROR


@pytest.mark.parametrize("tie_count", [16, 2000])
@pytest.mark.parametrize("wins", [[100 / 53] * 4, [1, 2, 3, 4]])
def test_four_wins_among_ties_are_not_significant(wins, tie_count):
    effect = compare_with_zero(wins + [0] * tie_count)
    assert effect.p == pytest.approx(0.125)
    assert effect.interval[0] == 0 < effect.interval[1]


def test_differences_that_cancel_up_to_rounding_are_tied():
    baseline = 100 * np.array([30, 31, 41, 45, 20, 33, 34]) / 53
    values = 100 * np.array([31, 32, 40, 47, 23, 34, 34]) / 53
    expected = compare_with_zero([1, 1, -1, 2, 3, 1, 0]).p
    assert statistics.compute_paired_difference(baseline, values).p == pytest.approx(expected) == 10 / 64


@given(st.lists(st.integers(-4, 9), min_size=2, max_size=9))
def test_the_sign_flip_test_agrees_with_scipy(differences):
    expected = stats.permutation_test((differences,), np.mean, permutation_type="samples").pvalue
    assert compare_with_zero(differences).p == pytest.approx(expected)


@given(st.lists(st.integers(-3, 9), min_size=8, max_size=40), st.sampled_from([0.05, 0.05 / 3]))
def test_the_interval_excludes_zero_exactly_when_the_test_rejects(differences, alpha):
    counts = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    for effect, null in (
        (compare_with_zero(differences, alpha), 0),
        (statistics.compute_sign_test(*counts, alpha), 50),
    ):
        assert (effect.p <= alpha) == (effect.interval[0] > null or effect.interval[1] < null)


def test_the_interval_ends_where_the_test_starts_to_reject():
    differences = np.random.default_rng(0).normal(1, 2, 10)
    low, high = compare_with_zero(differences).interval
    shifts = (low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6)
    assert [compare_with_zero(differences - shift).p <= 0.05 for shift in shifts] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("pair_count", [200, 5000])
def test_many_pairs_agree_with_students_t(pair_count):
    differences = np.random.default_rng(0).normal(0.03, 1, pair_count)
    effect, expected = compare_with_zero(differences), stats.ttest_1samp(differences, 0)
    assert effect.p == pytest.approx(expected.pvalue, abs=0.02)
    assert effect.interval == pytest.approx(tuple(expected.confidence_interval()), abs=0.005)


def test_a_diverged_run_outweighs_every_finite_difference():
    effect = compare_with_zero([np.inf, *[-1e-9] * 9])
    assert (effect.value, effect.p) == (np.inf, pytest.approx(1))
    assert compare_with_zero([np.inf, *[1e-9] * 9]).p == pytest.approx(2 / 2**10)


def test_the_sign_test_agrees_with_scipy():
    effect, expected = statistics.compute_sign_test(14, 5), stats.binomtest(14, 19)
    assert (effect.value, effect.p) == pytest.approx((1400 / 19, expected.pvalue))
    assert effect.interval == pytest.approx(100 * np.array(expected.proportion_ci()))


def test_holm_against_a_worked_example():
    p_values = [0.01, 0.04, 0.03, 0.005]
    assert statistics.adjust_holm(p_values) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert statistics.compute_holm_level(p_values) == 0.025


@given(st.lists(st.tuples(*[st.integers(0, 50) | st.just(np.inf)] * 2), min_size=1, max_size=12))
def test_swapping_the_rows_inverts_the_speed_up(pairs):
    first, second = np.array(pairs, float).T
    forward = statistics.compute_speed_up(first, second, (50, 50))
    backward = statistics.compute_speed_up(second, first, (50, 50))
    assert {forward.bound, backward.bound} in ({""}, {"<", ">"})
    if 0 < forward.value < np.inf:
        assert backward.value == pytest.approx(1 / forward.value)
