"""`table --summary`: ranks and tests against SciPy, its caption, and its false-positive rate."""

import numpy as np
import pytest
from scipy import stats
from synthetic_cells import make_cell, make_convergence_cell, read_records, read_tables, render_cells

from nnexp.analysis.study import build_study
from nnexp.errors import InputError

METHODS = ["a", "b", "c"]
# A row for each data set. Less is better.
LOSSES = np.array(
    [[10, 20, 30], [11, 30, 20], [5, 9, 9], [1, 2, 3], [4, 8, 6], [7, 9, 8], [2, 3, 4], [3, 5, 5], [6, 7, 6]]
)


def make_study_cells(losses=LOSSES):
    """Return cells whose data sets measure in turn epochs, accuracy and RMSE."""
    cells = []
    for index, row in enumerate(losses):
        for method, loss in zip(METHODS, row.tolist(), strict=True):
            runs = [None, {"test_accuracy": [99 - loss, 101 - loss]}, {"test_rmse": [loss, loss]}][index % 3]
            dataset = f"d{index}"
            cells.append(
                make_cell(method, runs, dataset=dataset)
                if runs
                else make_convergence_cell(method, [loss, loss], dataset=dataset)
            )
    return cells


def test_ranks_and_tests_agree_with_scipy():
    records = read_records(make_study_cells(), summary=True)
    assert [record["method"] for record in records] == METHODS
    assert [record["mean_rank"] for record in records] == pytest.approx(
        stats.rankdata(LOSSES, axis=1).mean(0)
    )
    friedman = stats.friedmanchisquare(*LOSSES.T)
    a, b, c = records
    assert (a["friedman_statistic"], a["friedman_p"]) == pytest.approx((friedman.statistic, friedman.pvalue))
    expected = [
        3 * stats.binomtest(9, 9).pvalue,
        2 * stats.binomtest(8, 8).pvalue,
        stats.binomtest(3, 7).pvalue,
    ]
    assert [a["p:b"], a["p:c"], b["p:c"]] == [b["p:a"], c["p:a"], c["p:b"]] == pytest.approx(expected)
    assert (c["wins"], c["ties"], c["losses"], c["wins:b"], c["losses:b"]) == (4, 3, 11, 4, 3)
    assert (b["epochs:d0"], b["test_accuracy:d1"], b["test_rmse:d2"], b["rank:d2"]) == (20, 70, 9, 2.5)


def test_losses_are_epochs_error_rates_and_rmse():
    assert build_study(make_study_cells()).losses.tolist() == LOSSES.tolist()


def test_the_printed_tables():
    scores, pairs, _ = read_tables(make_study_cells(), summary=True)
    assert list(scores["d1"].values()) == ["d1", "Test % ↑", "**89.0 ± 1.4**", "70.0 ± 1.4", "80.0 ± 1.4"]
    assert list(scores["d0"].values()) == ["d0", "Epochs ↓", "**10**", "20", "30"]
    assert list(scores["Mean rank"].values())[2:] == ["**1.06**", "2.56", "2.39"]
    assert scores["Wins/ties/losses"]["a"] == "17/1/0"
    assert list(pairs["b"].values()) == ["b", "**0.012**", "–", "3/2/4"]


def test_a_baseline_limits_the_family_of_tests():
    a, _, c = read_records(make_study_cells(), summary=True, baseline="B")
    assert (a["p:b"], a["p:c"], c["p:b"]) == (pytest.approx(2 * 2 / 2**9), None, 1)
    assert read_tables(make_study_cells(), summary=True, baseline="b")[1]["a"]["Wins/ties/losses"] == "9/0/0"
    with pytest.raises(InputError, match="no method 'x'"):
        render_cells(make_study_cells(), summary=True, baseline="x")


@pytest.mark.parametrize(("dataset_count", "is_enough"), [(1, False), (6, False), (7, True)])
def test_too_few_data_sets_are_reported_exactly_when_no_test_can_reject(dataset_count, is_enough):
    cells = make_study_cells(np.tile([1, 2, 3], (dataset_count, 1)))
    assert (read_records(cells, summary=True)[0]["p:b"] < 0.05) == is_enough
    assert ("Too few data sets" not in render_cells(cells, summary=True)) == is_enough


def test_identical_results_tie_everywhere():
    record = read_records(make_study_cells(np.ones((3, 3), int)), summary=True)[0]
    assert (record["mean_rank"], record["ties"], record["friedman_p"], record["p:b"]) == (2, 6, 1, 1)


def test_unsolved_medians_are_ranked_by_the_share_solved():
    epochs = {"a": [-100] * 3, "b": [-100, -100, 5], "c": [-100, 99, 99]}
    cells = [make_convergence_cell(method, values) for method, values in epochs.items()]
    assert [record["mean_rank"] for record in read_records(cells, summary=True)] == [3, 2, 1]
    assert read_tables(cells, summary=True)[0]["d"]["b"] == "&gt;100 (33.3%)"


def test_a_data_set_counts_once_and_only_with_every_method():
    cells = make_study_cells()
    extra = [
        make_convergence_cell(m, [9, 9], {"target_error": 0.5}, dataset="d0", is_latest=False)
        for m in METHODS
    ]
    extra.append(make_convergence_cell("c", [1, 1], dataset="partial"))
    assert read_records(extra[:3] + cells + extra[3:], summary=True) == read_records(cells, summary=True)
    assert read_tables(cells + extra, summary=True)[0]["(partial)"]["a"] == "–"
    with pytest.raises(InputError, match="no data set has complete runs of all the methods"):
        render_cells([cells[0], extra[-1]], summary=True)


def test_the_protocol_table_has_columns_for_what_differs_and_deviations_are_marked():
    cells = [
        make_convergence_cell(
            method,
            [10 + trial] * 5,
            {"learning_rate": trial, "loss": "squared_error", "batch_size": 0 if method == "l_m" else size},
            dataset=dataset,
            trial=trial,
            protocol_deviations=("batch_size",) if method == "l_m" else (),
        )
        for dataset, size in {"x": 0, "z": 32}.items()
        for method in ("bp", "l_m")
        for trial in range(3)
    ]
    protocol = read_tables(cells, summary=True)[2]
    assert protocol == {
        "x": {"Data set": "x", "Batch size": "0"},
        "z": {"Data set": "z", "Batch size": "32 / 0"},
    }
    latex = render_cells(cells, "latex", summary=True)
    assert "selected by epochs with restarts; selected on 3 seeds; reported on 2 seeds; loss squared" in latex
    assert r"bp & l\_m\dag{} \\" in latex and r"shared protocol: l\_m (batch size)." in latex
    assert r"\label{tab:summary}" in latex


def make_tuned_copies(rng, dataset_count):
    """Return trials of two copies of one noisy method, whose validation loss and test score share noise."""
    cells = []
    for index in range(dataset_count):
        for method in ("original", "copy"):
            for trial, noise in enumerate(rng.normal(size=(3, 4)) + rng.normal(size=(3, 1))):
                runs = {
                    "validation_loss": 9 + noise,
                    "test_accuracy": (70 - noise + rng.normal(size=4)).round(),
                }
                settings, options = {"learning_rate": trial}, {"dataset": f"d{index}", "trial": trial}
                cells.append(
                    make_cell(method, runs, settings, **options)
                    if index % 2
                    else make_convergence_cell(method, (50 + 5 * noise).astype(int), settings, **options)
                )
    return cells


def test_two_tuned_copies_of_one_method_are_called_different_no_more_often_than_the_level():
    rng = np.random.default_rng(0)
    p_values = [build_study(make_tuned_copies(rng, 9)).pairs["original", "copy"].p for _ in range(200)]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.05


def test_a_larger_tuning_budget_is_no_advantage_where_settings_have_no_effect():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(100):
        cells = [
            make_convergence_cell(method, rng.integers(1, 100, 4), {"learning_rate": trial}, trial=trial)
            for method, trial_count in {"many": 16, "one": 1}.items()
            for trial in range(trial_count)
        ]
        outcomes.append(build_study(cells).pairs["many", "one"].wins)
    assert np.mean(outcomes) == pytest.approx(0.5, abs=0.12)
