"""Methods compared across data sets, each at its best setting: ranks, Friedman's test and paired tests."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import ceil, isfinite, isinf, log2

import numpy as np

from nnexp.analysis import aggregates, statistics
from nnexp.analysis.best import select_best_settings
from nnexp.analysis.groups import Group, Tuning, group_cells, is_comparable
from nnexp.analysis.pruning_paths import get_starting_size, limit_sizes
from nnexp.analysis.statistics import ALPHA, FriedmanResult
from nnexp.errors import InputError, format_list, format_suggestion
from nnexp.metrics import EPOCHS, WEIGHTS, get_metric
from nnexp.network import Array
from nnexp.store.stored_cell import StoredCell


@dataclass(frozen=True)
class StudyRow:
    """One data set."""

    group: Group  # from `select_best_settings`
    weight_limit: int | None = None  # within which the scores were read from the pruning paths

    @property
    def name(self) -> str:
        return self.group.data

    @property
    def column(self) -> str:
        return self.group.ranked_column

    @cached_property
    def cells(self) -> dict[str, StoredCell]:
        """The reported runs, by method name."""
        return dict(zip(self.group.names, self.group.cells, strict=True))

    @property
    def tuning(self) -> Tuning:
        assert self.group.tuning is not None
        return self.group.tuning

    @cached_property
    def best_methods(self) -> set[str]:
        """The best method, and those that are not detectably worse after Holm's correction."""
        best = min(self.group.cells, key=lambda cell: _compute_rank_key(cell, self.column))
        others = {name: cell for name, cell in self.cells.items() if cell is not best}
        p_values = statistics.adjust_holm([_test_inferiority(c, best, self.column) for c in others.values()])
        return self.cells.keys() - {name for name, p in zip(others, p_values, strict=True) if p <= ALPHA}


@dataclass(frozen=True)
class PairResult:
    """The first method of a pair against the second, counted over data sets."""

    wins: int
    ties: int
    losses: int
    p: float  # of the exact sign test, with Holm's correction over the tested pairs


@dataclass(frozen=True)
class Study:
    methods: list[str]
    rows: list[StudyRow]  # the data sets that have every method
    incomplete_rows: list[StudyRow]  # shown, but neither ranked nor tested
    baseline: str | None  # if given, only the pairs that include this method are tested
    notes: dict[str, list[str]]  # the names of the data sets to which each note applies
    density: float | None = None  # the fraction of the starting weights to which the rows are limited

    @property
    def subject(self) -> str:
        return ", ".join(dict.fromkeys(cell.experiment for row in self.rows for cell in row.group.cells))

    @cached_property
    def scores(self) -> Array:
        """Shape (dataset_count, method_count), in the metric of each row."""
        return np.array(
            [
                [aggregates.compute_average(row.cells[m], row.column) for m in self.methods]
                for row in self.rows
            ]
        )

    @cached_property
    def losses(self) -> Array:
        """The distance of `scores` from the best possible value: non-negative, and less is better."""
        return np.abs(self.scores - [[get_metric(row.column).best_value] for row in self.rows])

    @property
    def performance_ratios(self) -> Array:
        """`losses` divided by the least of each data set: 1 for a tie. An infinite loss stays infinite."""
        least = self.losses.min(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(np.isclose(self.losses, least, 1e-11, 0), 1, self.losses / least)
        return np.where(np.isfinite(self.losses), ratios, np.inf)

    @cached_property
    def ranks(self) -> Array:
        """Shape (dataset_count, method_count). The best is 1, and tied methods share their mean rank."""
        keys = [[_compute_rank_key(row.cells[m], row.column) for m in self.methods] for row in self.rows]
        return np.array(list(map(rank_keys, keys)))

    @cached_property
    def cpu_time_ranks(self) -> Array | None:
        """`ranks` by the CPU time to the target, of the rows that have one. None if no row has its times."""
        keys = [
            [
                _compute_rank_key(cell, EPOCHS, aggregates.compute_cpu_seconds_to_target(cell))
                for cell in cells
            ]
            for cells in ([row.cells[m] for m in self.methods] for row in self.rows if row.column == EPOCHS)
        ]
        return np.array(list(map(rank_keys, keys))) if keys and not np.isnan(keys).any() else None

    @property
    def epoch_ranks(self) -> Array:
        """Those rows of `ranks` that are by epochs."""
        return self.ranks[[row.column == EPOCHS for row in self.rows]]

    @property
    def mean_ranks(self) -> Array:
        return self.ranks.mean(axis=0)

    @cached_property
    def friedman(self) -> FriedmanResult:
        return statistics.compute_friedman_test(self.ranks)

    @cached_property
    def tested_pairs(self) -> list[tuple[str, str]]:
        return [pair for pair in combinations(self.methods, 2) if self.baseline in (None, *pair)]

    def count_candidates(self, method: str) -> list[int]:
        """Return the number of settings of `method` that competed on each ranked data set."""
        return [len(row.tuning.candidates[method]) for row in self.rows]

    def sum_cpu_seconds(self, method: str) -> float:
        """Return the CPU time of the tuning runs of all settings of `method`."""
        cells = [cell for row in self.rows for cell in row.tuning.candidates[method]]
        return sum(len(cell) * aggregates.compute_cpu_seconds_per_run(cell) for cell in cells)

    def list_deviations(self, method: str) -> list[str]:
        """Return the settings of the shared protocol that `method` does not follow."""
        return list(dict.fromkeys(n for row in self.rows for n in row.cells[method].info.protocol_deviations))

    def compute_used_size_percent(self, method: str) -> float:
        """Return the mean size of the networks of `method` as a percentage of the weight limit."""
        shares = [
            aggregates.compute_average(row.cells[method], WEIGHTS) / (row.weight_limit or 1)
            for row in self.rows
        ]
        return 100 * sum(shares) / len(shares)

    def count_outcomes(self, method: str, opponents: Sequence[str]) -> tuple[int, int, int]:
        """Return the wins, ties and losses of `method` against `opponents` on all data sets."""
        ranks = self.ranks[:, [self.methods.index(method)]]
        opponent_ranks = self.ranks[:, [self.methods.index(name) for name in opponents if name != method]]
        signs = np.sign(opponent_ranks - ranks)
        return int((signs > 0).sum()), int((signs == 0).sum()), int((signs < 0).sum())

    @cached_property
    def pairs(self) -> dict[tuple[str, str], PairResult]:
        """The result of each tested pair, in both orders."""
        outcomes = [self.count_outcomes(first, [second]) for first, second in self.tested_pairs]
        p_values = statistics.adjust_holm([statistics.compute_sign_test(w, n).p for w, _, n in outcomes])
        pairs = {}
        for pair, (wins, ties, losses), p in zip(self.tested_pairs, outcomes, p_values, strict=True):
            pairs[pair] = PairResult(wins, ties, losses, p)
            pairs[pair[::-1]] = PairResult(losses, ties, wins, p)
        return pairs

    @property
    def min_dataset_count(self) -> int:
        """The fewest data sets on which a method that always wins is significant after Holm's correction."""
        return ceil(log2(2 * max(1, len(self.tested_pairs)) / ALPHA))

    @property
    def has_ranking(self) -> bool:
        return len(self.methods) > 1 and len(self.rows) > 1

    @property
    def has_enough_datasets(self) -> bool:
        return len(self.rows) >= self.min_dataset_count


def _compute_rank_key(cell: StoredCell, column: str, value: float | None = None) -> tuple[float, float]:
    """Return a key of `value`, by default the average, of which less is better.

    Among unsolved medians, the share solved decides.
    """
    loss = get_metric(column).loss_sign * (
        aggregates.compute_average(cell, column) if value is None else value
    )
    solved_percent = aggregates.compute_solved_percent(cell) if column == EPOCHS and isinf(loss) else 0.0
    return float(f"{loss:.11e}"), -solved_percent  # rounded, so that the order of a sum breaks no tie


def rank_keys(keys: Sequence[tuple[float, ...]]) -> list[float]:
    """Return the rank of each of `keys` from 1 for the least. Equal keys share their mean rank."""
    ordered = sorted(keys)
    return [(bisect_left(ordered, key) + 1 + bisect_right(ordered, key)) / 2 for key in keys]


def _test_inferiority(cell: StoredCell, best: StoredCell, column: str) -> float:
    """Return the two-sided p-value of `cell` against `best` over their common seeds, or 1 unless it is worse.

    Medians take the sign test, which unsolved runs do not affect, and means the paired t-test.
    """
    best_values, values = aggregates.pair_by_seed(best, cell, column)
    if aggregates.is_summarized_by_median(column):
        loss_count, win_count = int((values > best_values).sum()), int((values < best_values).sum())
        return statistics.compute_sign_test(win_count, loss_count).p if loss_count > win_count else 1.0
    if not isfinite(aggregates.compute_average(cell, column)):
        return 0.0
    differences = np.where(np.isclose(values, best_values, 1e-11, 0), 0, values - best_values)
    is_worse = get_metric(column).loss_sign * differences.sum() > 0
    return statistics.compute_t_test(differences) if is_worse else 1.0


def build_study(cells: Sequence[StoredCell], baseline: str | None = None) -> Study:
    """Compare the methods of `cells`, which may come from several experiments, across their data sets."""
    distinct_cells = {cell.info.id: cell for cell in sorted(cells, key=lambda c: (is_comparable(c), len(c)))}
    ordered_cells = [distinct_cells[cell_id] for cell_id in dict.fromkeys(cell.info.id for cell in cells)]
    groups_by_dataset: dict[str, list[Group]] = {}
    for group in group_cells(ordered_cells):
        if any(map(is_comparable, group.cells)):
            groups_by_dataset.setdefault(group.data, []).append(group)
    if not groups_by_dataset:
        raise InputError("no cell is complete. Repeat the `nnexp run` command.")
    rows, notes = [], defaultdict(list)
    for name, groups in groups_by_dataset.items():
        # Rows must be independent, so a data set counts once, under the stopping rule of the latest config.
        group = select_best_settings(max(groups, key=_get_group_priority))
        rows.append(StudyRow(group))
        for note in group.notes:
            notes[note].append(name)
        if len(groups) > 1:
            notes["Cells with another stopping rule are excluded."].append(name)
    methods = list(dict.fromkeys(method for row in rows for method in row.cells))
    complete_rows = [row for row in rows if len(row.cells) == len(methods)]
    if not complete_rows:
        experiments = list(dict.fromkeys(cell.experiment for cell in cells))
        remedy = f"Select one experiment with -e: {format_list(experiments)}." if experiments[1:] else ""
        raise InputError(
            f"no data set has complete runs of all the methods ({format_list(methods)}). "
            + (remedy or "Run the missing methods, or select cells with --latest or --where.")
        )
    incomplete_rows = [row for row in rows if len(row.cells) < len(methods)]
    return Study(methods, complete_rows, incomplete_rows, baseline and _find_method(baseline, methods), notes)


def limit_density(study: Study, density: float) -> Study:
    """Return `study`, whose cells all have pruning paths, at `density` times the starting weights."""
    rows = [_limit_row(row, density) for row in study.rows]
    incomplete_rows = [_limit_row(row, density) for row in study.incomplete_rows]
    return replace(study, rows=rows, incomplete_rows=incomplete_rows, density=density)


def _limit_row(row: StudyRow, density: float) -> StudyRow:
    group = replace(row.group, compares_convergence=False)
    weight_limit = int(density * get_starting_size(group.cells) + 1e-9)  # 0.29 * 100 is below 29
    cells = [limit_sizes(cell, group.ranked_column, [weight_limit])[0] for cell in group.cells]
    return StudyRow(replace(group, cells=cells), weight_limit)


def _get_group_priority(group: Group) -> tuple[bool, int]:
    """Prefer the group of a latest config and, among several experiments, the one with the most methods."""
    return any(cell.is_latest for cell in group.cells), len({cell.info.method for cell in group.cells})


def _find_method(name: str, methods: list[str]) -> str:
    """Return the one of `methods` with that `name` or number from 1."""
    for number, method in enumerate(methods, 1):
        if name.casefold() in (str(number), method.casefold()):
            return method
    raise InputError(f"--baseline: the summary has no method '{name}'. {format_suggestion(name, methods)}")
