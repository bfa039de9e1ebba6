"""Intervals and tests. An unsolved run has infinite epochs throughout.

`scipy.special` loads on first use. `scipy.stats` is avoided, since importing it takes most of a second.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan, prod, sqrt

import numpy as np
import scipy

from nnexp.network import Array

ALPHA = 0.05
BOOTSTRAP_SAMPLE_COUNT = 2000
MIN_BOOTSTRAP_PAIR_COUNT = 5
BOOTSTRAP_BATCH_VALUE_COUNT = 2_000_000
MAX_ENUMERATED_SUBSET_COUNT = 2**20
SAMPLED_SUBSET_COUNT = 2**14
MAX_PERMUTED_PAIR_COUNT = 1000  # with more non-zero differences, Student's t replaces the sign-flip test

type Interval = tuple[float, float]  # NaN where there are too few seeds


@dataclass(frozen=True)
class Effect:
    """An estimate with a test and the interval that inverts it: `p <= alpha` iff it excludes no effect."""

    value: float
    interval: Interval
    p: float


@dataclass(frozen=True)
class SpeedUp:
    value: float  # NaN where both medians are censored
    interval: Interval
    bound: str = ""  # ">" or "<" where one median is censored


@dataclass(frozen=True)
class FriedmanResult:
    statistic: float
    p: float


def compute_proportion_interval(success_count: int, run_count: int) -> Interval:
    """Return Wilson's interval, in percent."""
    z_squared = float(scipy.special.ndtri(ALPHA / 2)) ** 2
    center = success_count + z_squared / 2
    half_width = sqrt(z_squared * (success_count * (1 - success_count / run_count) + z_squared / 4))
    scale = 100 / (run_count + z_squared)
    high = 100.0 if success_count == run_count else scale * (center + half_width)
    return max(0.0, scale * (center - half_width)), high


def compute_median_interval(values: Array) -> Interval:
    """Return an interval from order statistics, which censoring above them does not affect."""
    count = len(values)
    order = int((scipy.special.bdtr(np.arange(count), count, 0.5) <= ALPHA / 2).sum())
    if not order or np.isnan(values).any():
        return nan, nan
    low, high = np.sort(values)[[order - 1, -order]].tolist()
    return low, high


def compute_mean_interval(values: Array, alpha: float = ALPHA) -> Interval:
    """Return Student's t interval."""
    if len(values) < 2 or not np.isfinite(values).all():
        return nan, nan
    half_width = (
        scipy.special.stdtrit(len(values) - 1, 1 - alpha / 2) * values.std(ddof=1) / sqrt(len(values))
    )
    return float(values.mean() - half_width), float(values.mean() + half_width)


def compute_sign_test(win_count: int, loss_count: int, alpha: float = ALPHA) -> Effect:
    """Return the percentage of wins among untied pairs, with the exact test and interval against 50%."""
    if not (pair_count := win_count + loss_count):
        return Effect(nan, (nan, nan), 1.0)
    tail = scipy.special.betainc(max(win_count, loss_count), min(win_count, loss_count) + 1, 0.5)  # binomial
    p = min(1.0, 2 * float(tail))
    # Clopper and Pearson's interval.
    low = scipy.special.betaincinv(win_count, loss_count + 1, alpha / 2) if win_count else 0.0
    high = scipy.special.betainccinv(win_count + 1, loss_count, alpha / 2) if loss_count else 1.0
    return Effect(100 * win_count / pair_count, (100 * float(low), 100 * float(high)), p)


def compute_t_test(differences: Array) -> float:
    """Return the two-sided p-value of Student's test that the mean of the finite `differences` is 0."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    with np.errstate(divide="ignore"):
        statistic = abs(differences.mean()) * sqrt(len(differences)) / differences.std(ddof=1)
    return 2 * float(scipy.special.stdtr(len(differences) - 1, -statistic))


def compute_speed_up(baseline: Array, epochs: Array, limits: tuple[int, int]) -> SpeedUp:
    """Return the ratio of the medians of `baseline` and `epochs`, with a paired bootstrap interval.

    `limits` has, for each of the two, the epochs that an unsolved run is taken to exceed.
    """
    is_baseline_censored, is_censored = np.isinf(np.median(baseline)), np.isinf(np.median(epochs))
    if is_baseline_censored and is_censored:
        return SpeedUp(nan, (nan, nan))
    interval, pair_count = (nan, nan), len(epochs)
    if pair_count >= MIN_BOOTSTRAP_PAIR_COUNT:
        # SciPy's bootstrap interpolates between resamples, which fails for infinite ones.
        rng, batch_size = np.random.default_rng(0), max(1, BOOTSTRAP_BATCH_VALUE_COUNT // pair_count)
        samples = (
            rng.integers(pair_count, size=(min(batch_size, BOOTSTRAP_SAMPLE_COUNT - start), pair_count))
            for start in range(0, BOOTSTRAP_SAMPLE_COUNT, batch_size)
        )
        lows, highs = np.hstack([_compute_ratio_bounds(baseline[s], epochs[s], limits) for s in samples])
        interval = (
            float(np.quantile(lows, ALPHA / 2, method="lower")),
            float(np.quantile(highs, 1 - ALPHA / 2, method="higher")),
        )
    low, high = _compute_ratio_bounds(baseline, epochs, limits).tolist()
    if is_censored:
        return SpeedUp(high, interval, "<")
    return SpeedUp(low, interval, ">" if is_baseline_censored else "")


def _compute_ratio_bounds(baseline: Array, epochs: Array, limits: tuple[int, int]) -> Array:
    """Return the lower and the upper bound of the ratio of the medians along the last axis."""

    def compute_median_bounds(values: Array, limit: int) -> tuple[Array, Array]:
        count = values.shape[-1]
        middle = np.sort(values, axis=-1)[..., [(count - 1) // 2, count // 2]]
        return np.minimum(middle, limit).mean(axis=-1), middle.mean(axis=-1)

    baseline_low, baseline_high = compute_median_bounds(baseline, limits[0])
    low, high = compute_median_bounds(epochs, limits[1])
    with np.errstate(divide="ignore", invalid="ignore"):  # a run that starts solved takes 0 epochs
        return np.nan_to_num([baseline_low / high, baseline_high / low], nan=1.0, posinf=inf)


def compute_paired_difference(baseline: Array, values: Array, alpha: float = ALPHA) -> Effect:
    """Return the mean of `values - baseline`, with the sign-flip permutation test and its interval.

    Flipping the signs of a subset of the differences raises their sum iff the subset's mean is negative. So
    the p-value is a tail probability of the subset means, and the interval lies between their quantiles.
    """
    with np.errstate(invalid="ignore"):
        differences = np.where(np.isclose(values, baseline, rtol=1e-12, atol=0), 0.0, values - baseline)
        is_finite = np.isfinite(differences)
        mean = float(differences.mean()) if np.isfinite(baseline).all() or np.isfinite(values).all() else nan
    scale = float(np.abs(differences[is_finite]).max(initial=0)) or 1.0
    # An infinite difference, from a diverged run, outweighs all finite ones. Rounding restores exact ties.
    scaled = (differences / scale).clip(-len(differences), len(differences)).round(12)
    if np.count_nonzero(scaled) > MAX_PERMUTED_PAIR_COUNT and np.ptp(scaled):
        p, (low, high) = compute_t_test(scaled), compute_mean_interval(scaled, alpha)
    else:
        p, (low, high) = _run_sign_flip_test(scaled, alpha)
    return Effect(mean, (low * scale, high * scale) if is_finite.all() else (nan, nan), p)


def _run_sign_flip_test(differences: Array, alpha: float) -> tuple[float, Interval]:
    sums, sizes, probabilities = _build_subsets(differences)
    is_empty = sizes == 0  # the observed signs, which count in both tails
    empty_probability = float(probabilities[is_empty].sum())
    means = (np.where(np.abs(sums) < 1e-9, 0.0, sums) / sizes.clip(1))[~is_empty]
    probabilities = probabilities[~is_empty]
    tail = min(probabilities[means <= 0].sum(), probabilities[means >= 0].sum())
    p = min(1.0, 2 * (empty_probability + float(tail)))
    if empty_probability > alpha / 2:  # no outcome can be significant
        return p, (nan, nan)
    order = means.argsort()
    low, high = (
        float(means[indices[np.searchsorted(probabilities[indices].cumsum(), alpha / 2 - empty_probability)]])
        for indices in (order, order[::-1])
    )
    return p, (low, high)


def _build_subsets(differences: Array) -> tuple[Array, Array, Array]:
    """Return the sum, the size and the probability of each kind of subset of `differences`.

    Subsets with the same count of each distinct value are one kind. If there are too many kinds, the result
    is a seeded sample that includes the empty subset, which keeps the test's level.
    """
    values, counts = np.unique(differences, return_counts=True)
    if prod((counts + 1).tolist()) > MAX_ENUMERATED_SUBSET_COUNT:
        rng = np.random.default_rng(0)
        sums, sizes = np.zeros(SAMPLED_SUBSET_COUNT), np.zeros(SAMPLED_SUBSET_COUNT)
        for value, count in zip(values, counts, strict=True):
            drawn_counts = rng.binomial(count, 0.5, SAMPLED_SUBSET_COUNT - 1)
            sums[1:] += value * drawn_counts
            sizes[1:] += drawn_counts
        return sums, sizes, np.full(SAMPLED_SUBSET_COUNT, 1 / SAMPLED_SUBSET_COUNT)
    sums, sizes, probabilities = np.zeros(1), np.zeros(1), np.ones(1)
    for value, count in zip(values, counts, strict=True):
        drawn_counts = np.arange(count + 1)
        sums = np.add.outer(value * drawn_counts, sums).ravel()
        sizes = np.add.outer(drawn_counts, sizes).ravel()
        count_probabilities = np.diff(scipy.special.bdtr(drawn_counts, count, 0.5), prepend=0)
        probabilities = np.multiply.outer(count_probabilities, probabilities).ravel()
    return sums, sizes, probabilities


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` adjusted so that the probability of any false rejection is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1.0).tolist()


def compute_holm_level(p_values: Sequence[float]) -> float:
    """Return the level of the last step of Holm's procedure. It rejects the `p_values` up to that level."""
    return ALPHA / max(1, sum(p > ALPHA for p in adjust_holm(p_values)))


def compute_friedman_test(ranks: Array) -> FriedmanResult:
    """Return Friedman's test, corrected for ties, of `ranks` (dataset_count, method_count).

    The result is NaN with fewer than two data sets or three methods.
    """
    dataset_count, method_count = ranks.shape
    if dataset_count < 2 or method_count < 3:
        return FriedmanResult(nan, nan)
    centered = ranks - (method_count + 1) / 2
    if not centered.any():
        return FriedmanResult(0.0, 1.0)
    statistic = float((method_count - 1) * (centered.sum(axis=0) ** 2).sum() / (centered**2).sum())
    return FriedmanResult(statistic, float(scipy.special.chdtrc(method_count - 1, statistic)))
