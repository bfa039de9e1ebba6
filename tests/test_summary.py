"""`table --summary`: ranks and tests against SciPy, evaluation runs, and its false-positive rate."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from synthetic_cells import (
    add_evaluation_runs,
    make_batch,
    make_cell,
    make_convergence_cell,
    read_records,
    read_tables,
    render_cells,
)

from nnexp.analysis.best import select_trials
from nnexp.analysis.groups import group_cells
from nnexp.analysis.study import build_study
from nnexp.analysis.sweeps import group_into_sweeps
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
    assert list(scores["d1"].values()) == ["d1", "Test % ↑", "**89.0 ± 12.7**", "70.0 ± 12.7", "80.0 ± 12.7"]
    assert list(scores["d0"].values()) == [
        "d0",
        "Epochs ↓",
        "**10**",
        "**20**",
        "**30**",
    ]  # two seeds show nothing
    assert list(scores["Mean rank"].values())[2:] == ["1.06", "2.56", "2.39"]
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
    table = read_tables(cells, summary=True)[0]
    assert (table["d"]["b"], table[""]["b"]) == ("**&gt;100**", "33.3")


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


def test_the_protocol_names_the_methods_that_lack_a_setting():
    cells = [
        make_cell("plugin", {"test_accuracy": [80, 82]}, {"patience": 50, "activation": "tanh"}),
        make_cell("ngarp", {"test_accuracy": [81, 83]}, {"activation": "tanh"}),
    ]
    assert "activation tanh; validation fraction 0.2; patience 50 (except ngarp)." in render_cells(
        cells, "markdown", summary=True
    )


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


def test_bold_entries_are_not_detectably_worse_than_the_best():
    best = np.array([90.0, 70, 80, 60, 85, 75, 65, 95])
    differences = {"best": 0, "near": [-9, 8, -7, 5, 0, -3, 1, -1], "worse": [-1, -2, -1, 0, -2, -1, -3, -1]}
    cells = [make_cell(name, {"test_accuracy": best + values}) for name, values in differences.items()]
    epochs = {"best": [10] * 8, "near": [9, *[99] * 7], "worse": [11] * 8}  # sign tests: p = 0.070 and 0.008
    cells += [make_convergence_cell(name, values, dataset="x") for name, values in epochs.items()]
    assert 2 * stats.ttest_1samp(differences["worse"], 0).pvalue < 0.05
    table, records = read_tables(cells, summary=True)[0], read_records(cells, summary=True)
    for dataset in ("d", "x"):
        assert [table[dataset][name].startswith("**") for name in epochs] == [True, True, False]
        assert [record[f"among_best:{dataset}"] for record in records] == [True, True, False]
    low, high = stats.ttest_1samp(best, 0).confidence_interval()
    assert table["d"]["best"] == f"**77.5 ± {(high - low) / 2:.1f}**"
    assert (records[0]["low:d"], records[0]["high:d"]) == pytest.approx((low, high))
    assert table["x"]["near"] == r"**99 \[9, 99\]**"


def test_ranks_by_cpu_time_stand_beside_those_by_epochs():
    cells = [
        replace(make_convergence_cell(name, epochs), batches=[make_batch(range(3), cpu_seconds=seconds)])
        for name, epochs, seconds in (
            ("bp", [30, 40, -100], 0.17),
            ("lm", [5, 10, 15], 0.3),
            ("x", [-9] * 3, 0.01),
        )
    ]
    cells += [
        make_cell(name, {"test_rmse": [rmse]}, dataset="r") for rmse, name in enumerate(("x", "bp", "lm"))
    ]
    table = read_tables(cells, summary=True, cpu_time=True)[0]
    assert list(table["Rank by epochs"].values())[2:] == ["2.00", "1.00", "3.00"]
    assert list(table["Rank by CPU time"].values())[2:] == ["1.00", "2.00", "3.00"]
    assert list(table[""].values())[1:] == ["CPU ms ↓", "40.0", "100", "∞"]
    assert [record["mean_rank_by_cpu_time"] for record in read_records(cells, summary=True)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("variants", "expected"),
    [
        ([("a", "OBS", "full"), ("a", "OBD", "diagonal"), ("a", None, "full")], ["OBS", "OBD", "a"]),
        ([("a", None, "full"), ("a", None, "snip")], ["full", "snip"]),
        ([("a", None, "full"), ("a", None, "snip"), ("b", None, "full")], ["a full", "a snip", "b"]),
        ([("a", "same", "full"), ("b", "same", "full")], ["same a", "same b"]),
    ],
)
def test_labels_and_pruning_criteria_are_columns(variants, expected):
    cells = [
        make_cell(method, {"test_accuracy": [90, 91]}, {"saliency": saliency}, label=label)
        for method, label, saliency in variants
    ]
    assert [record["method"] for record in read_records(cells, summary=True)] == expected


def make_evaluated_trials():
    """Return three trials. The last is fastest with restarts, the first by its median and on even seeds."""
    epochs_by_trial = [[5, 5, 5, -100], [40] * 4, [20, 30, 20, 30]]
    cells = [
        make_convergence_cell("bp", epochs, {"learning_rate": trial + 1}, trial=trial)
        for trial, epochs in enumerate(epochs_by_trial)
    ]
    cells = [replace(cell, evaluation_seed_count=7) for cell in cells]
    # The evaluation runs of the second trial, from an earlier selection, must not select it.
    cells[1] = add_evaluation_runs(cells[1], make_convergence_cell("bp", [1] * 7))
    cells[2] = add_evaluation_runs(cells[2], make_convergence_cell("bp", [61, 62, 63, 64, 65, 66, 67]))
    return cells


def test_tuning_runs_select_a_trial_and_only_its_evaluation_runs_are_reported():
    cells = make_evaluated_trials()
    assert select_trials(cells) == [cells[2]]
    assert (
        read_tables(cells)[0]["bp"]["Epochs"]
        == r"64 \[61, 67\]"
        == read_tables(cells, summary=True)[0]["d"]["bp"]
    )
    assert "7 evaluation seeds" in render_cells(cells) and "7 evaluation seeds" in render_cells(
        cells, summary=True
    )
    assert [(record["trial"], record["runs"]) for record in read_records(cells, best=True)] == [(2, 7)]


def test_the_rows_and_the_sensitivity_of_trials_have_tuning_runs_only():
    cells = make_evaluated_trials()
    assert [(record["epochs"], record["runs"]) for record in read_records(cells)] == [
        (5, 4),
        (40, 4),
        (25, 4),
    ]
    (sweep,) = group_into_sweeps(group_cells(cells)[0].cells)
    assert sweep.compute_medians("epochs").tolist() == [5, 40, 25]
    assert [run["is_evaluation"] for run in read_records(cells[2:], runs=True)] == [False] * 4 + [True] * 7


@pytest.mark.parametrize("stored_count", [0, 3])
def test_missing_evaluation_runs_are_named_and_other_seeds_are_reported_than_selected(stored_count):
    *cells, selected = make_evaluated_trials()
    selected = selected.filter_runs(np.arange(11) < 4 + stored_count)
    cells.append(replace(selected, missing_evaluation_run_count=7 - stored_count if stored_count else 0))
    for options in ({}, {"summary": True}):
        text = render_cells(cells, "markdown", **options)
        assert "trial of bp lacks its evaluation runs" in text and "nnexp run" in text
    assert [(record["trial"], record["solved"]) for record in read_records(cells, best=True)] == [(0, 50)]


def make_tuned_copies(rng, dataset_count):
    """Return trials of two copies of one noisy method, whose validation loss and test score share noise."""

    def make_trial(method, index, trial, noise):
        settings, options = {"learning_rate": trial}, {"dataset": f"d{index}", "trial": trial}
        if index % 2:
            scores = (70 - noise + rng.normal(size=len(noise))).round()
            return make_cell(
                method, {"validation_loss": 9 + noise, "test_accuracy": scores}, settings, **options
            )
        epochs = np.where(noise > 1.5, -100, 50 + 5 * noise).astype(int)
        return make_convergence_cell(method, epochs, settings, **options)

    return [
        add_evaluation_runs(*(make_trial(method, index, trial, rng.normal(size=size)) for size in (3, 10)))
        for index in range(dataset_count)
        for method in ("original", "copy")
        for trial in range(2)
    ]


def test_two_tuned_copies_of_one_method_are_called_different_in_at_most_5_percent_of_cases():
    rng = np.random.default_rng(0)
    studies = [build_study(make_tuned_copies(rng, 12)) for _ in range(150)]
    assert np.mean([study.pairs["original", "copy"].p <= 0.05 for study in studies]) <= 0.05
    assert 0 < np.mean([len(row.best_methods) < 2 for study in studies for row in study.rows]) <= 0.05
