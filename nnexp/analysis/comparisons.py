"""The results of `--stats`: an interval for each average, and each cell against a baseline cell."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from typing import Any

from nnexp.analysis import aggregates, statistics
from nnexp.analysis.groups import Group, is_comparable
from nnexp.analysis.statistics import ALPHA, Effect, Interval, SpeedUp
from nnexp.metrics import EPOCHS, WEIGHTS
from nnexp.store.stored_cell import StoredCell

NO_EFFECT = Effect(nan, (nan, nan), nan)


@dataclass(frozen=True)
class EpochComparison:
    speed_up: SpeedUp
    faster_seed_count: int
    slower_seed_count: int


@dataclass(frozen=True)
class Comparison:
    group: Group
    baseline: StoredCell | None
    # By column, with Holm's correction within each. For epochs, the percentage of seeds that are faster.
    effects: dict[str, dict[StoredCell, Effect]]
    epoch_comparisons: dict[StoredCell, EpochComparison]  # empty without a target_error

    def to_record(self, cell: StoredCell) -> dict[str, Any]:
        record: dict[str, Any] = {"is_baseline": cell is self.baseline}
        if self.group.has_target_error:
            record |= _build_interval_record("solved", aggregates.compute_solved_interval(cell))
        for column in self.effects:
            record |= _build_interval_record(column, aggregates.compute_interval(cell, column))
        if epochs := self.epoch_comparisons.get(cell):
            record |= {"speed_up": epochs.speed_up.value, "speed_up_bound": epochs.speed_up.bound}
            record |= _build_interval_record("speed_up", epochs.speed_up.interval)
            record |= {"seeds_faster": epochs.faster_seed_count, "seeds_slower": epochs.slower_seed_count}
        for column, effects in self.effects.items():
            effect = effects.get(cell, NO_EFFECT)
            name = "faster_percent" if column == EPOCHS else f"{column}_difference"
            record |= {name: effect.value, **_build_interval_record(name, effect.interval)}
            record[f"{name}_p"] = effect.p
        return record


def _build_interval_record(name: str, interval: Interval) -> dict[str, float]:
    return {f"{name}_low": interval[0], f"{name}_high": interval[1]}


def compare_cells(group: Group, baseline: StoredCell | None) -> Comparison:
    """Compare the complete cells of `group` with `baseline`, by default the first of them."""
    cells = list(filter(is_comparable, group.cells))
    baseline = baseline or next(iter(cells), None)
    others = [cell for cell in cells if cell is not baseline]
    effects, epoch_comparisons = {}, {}
    for column in _list_compared_columns(group):
        tests: dict[StoredCell, Callable[[float], Effect]] = {}
        for cell in others:
            assert baseline is not None
            baseline_values, values = aggregates.pair_by_seed(baseline, cell, column)
            if len(values) and column == EPOCHS:
                limits = int(baseline.runs[EPOCHS].max()), int(cell.runs[EPOCHS].max())
                counts = int((values < baseline_values).sum()), int((values > baseline_values).sum())
                speed_up = statistics.compute_speed_up(baseline_values, values, limits)
                epoch_comparisons[cell] = EpochComparison(speed_up, *counts)
                tests[cell] = partial(statistics.compute_sign_test, *counts)
            elif len(values):
                tests[cell] = partial(statistics.compute_paired_difference, baseline_values, values)
        effects[column] = _run_holm_procedure(tests)
    return Comparison(group, baseline, effects, epoch_comparisons)


def _list_compared_columns(group: Group) -> list[str]:
    test_columns = aggregates.list_pooled_test_columns(group.cells)
    if group.compares_convergence:
        return [group.ranked_column, *test_columns]
    scores = test_columns or aggregates.list_score_columns(group.cells)
    return [*scores, WEIGHTS] if WEIGHTS in aggregates.list_metric_columns(group.cells) else scores


def _run_holm_procedure(tests: dict[StoredCell, Callable[[float], Effect]]) -> dict[StoredCell, Effect]:
    """Run `tests`, each a function of the level. Adjust the p-values, and widen the intervals to match."""
    effects = {cell: test(ALPHA) for cell, test in tests.items()}
    p_values = [effect.p for effect in effects.values()]
    if (level := statistics.compute_holm_level(p_values)) < ALPHA:
        effects = {cell: test(level) for cell, test in tests.items()}
    adjusted = zip(tests, statistics.adjust_holm(p_values), strict=True)
    return {cell: replace(effects[cell], p=p) for cell, p in adjusted}
