"""The printed numbers of tables, against values worked out from given runs."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_cells import (
    CONVERGENCE_SETTINGS,
    make_batch,
    make_cell,
    make_convergence_cell,
    read_records,
    read_tables,
    render_cells,
)

from nnexp.analysis.aggregates import select_preferred_run
from nnexp.analysis.frames import build_curve_frame, build_run_frame

NAN = float("nan")


def make_tuned_cell(method, validation_loss, test_accuracy, settings, **options):
    runs = {
        "validation_loss": validation_loss,
        "test_accuracy": test_accuracy,
        "error": [1.0] * len(test_accuracy),
    }
    return make_cell(method, runs, settings, **options)


def test_means_and_sample_standard_deviations_with_the_best_in_bold():
    cells = [
        make_cell("a", {"test_accuracy": [70, 80, 90], "weights": [10, 12, 14], "train_accuracy": [99] * 3}),
        make_cell("b", {"test_accuracy": [82, 85, 88], "weights": [20, 20, 26], "train_accuracy": [90] * 3}),
    ]
    (table,) = read_tables(cells)
    assert table["Test %"] == {"": "Test %", "a": "80.0 ± 10.0", "b": "**85.0 ± 3.0**"}
    assert table["Weights"] == {"": "Weights", "a": "**12.0 ± 2.0**", "b": "22.0 ± 3.5"}
    assert table["Train %"] == {"": "Train %", "a": "99.0 ± 0.0", "b": "90.0 ± 0.0"}


def test_each_regression_score_has_its_own_direction_and_format():
    cells = [
        make_cell("a", {"test_rmse": [0.012, 0.014], "test_r2": [0.9, 0.8]}),
        make_cell("b", {"test_rmse": [1200, 1400], "test_r2": [-0.5, -0.7]}),
    ]
    (table,) = read_tables(cells)
    assert (table["Test RMSE"]["a"], table["Test RMSE"]["b"]) == ("**0.0130 ± 0.0014**", "1300 ± 141")
    assert (table["Test R²"]["a"], table["Test R²"]["b"]) == ("**0.850 ± 0.071**", "-0.600 ± 0.141")


def test_means_that_print_alike_are_both_bold_and_an_incomplete_cell_is_not():
    means = {"a": 80.01, "b": 80.04, "c": 79.0, "d": 99.0}
    cells = [make_cell(name, {"test_accuracy": [mean]}, missing=name == "d") for name, mean in means.items()]
    assert list(read_tables(cells)[0]["Test %"].values())[1:] == ["**80.0**", "**80.0**", "79.0", "99.0"]


def test_a_diverged_run_has_the_worst_score_and_its_cell_is_never_bold():
    runs = {"status": ["stopped", "stopped", "diverged"], "test_accuracy": [90, 90, NAN]}
    (table,) = read_tables([make_cell("a", runs), make_cell("b", {"test_accuracy": [40, 50, 60]})])
    assert (table["Test %"]["a"], table["Test %"]["b"]) == ("60.0 ± 52.0", "**50.0 ± 10.0**")
    assert (table["Diverged"]["a"], table["Diverged"]["b"]) == ("1", "0")


def test_a_metric_that_old_runs_lack_is_empty_and_auc_is_shown_for_a_dominant_class():
    def make_cells(is_dominant):
        baseline = {"dominant": is_dominant}
        return [
            make_cell("old", {"test_accuracy": [90, 92]}, baseline=baseline),
            make_cell("mixed", {"test_accuracy": [90, 92], "test_auc": [NAN, 0.9]}, baseline=baseline),
            make_cell("new", {"test_accuracy": [90, 92], "test_auc": [0.7, 0.8]}, baseline=baseline),
        ]

    assert list(read_tables(make_cells(True))[0]["Test AUC"].values())[1:] == ["–", "–", "**0.750 ± 0.071**"]
    assert [record["test_auc"] for record in read_records(make_cells(True), stats=True)] == [None, None, 0.75]
    assert "nan" not in render_cells(make_cells(True), stats=True)
    assert "AUC" not in render_cells(make_cells(False))


def test_first_order_tables_show_epochs_and_validation_loss_and_drop_constant_counts():
    runs = {
        "error": [1, 1, 1],
        "inputs": [4] * 3,
        "test_accuracy": [90] * 3,
        "validation_loss": [0.1, 0.2, 0.3],
    }
    (table,) = read_tables([make_cell("a", runs | {"epochs": [52, 60, 99]})])
    assert list(table) == ["Epochs", "Validation loss", "Train %", "Test %"]
    assert (table["Epochs"]["a"], table["Validation loss"]["a"]) == ("60", "0.200 ± 0.100")


def test_paired_differences_have_their_sign_and_holms_correction():
    baseline = np.array([60.0, 70, 80, 65, 75, 85, 62, 72])
    differences = {
        "base": [0] * 8,
        "up": [1, 2, 3, 4, 5, 6, 7, 8],
        "down": [-2] * 6 + [0, 0],
        "tied": [0] * 8,
    }
    cells = [make_cell(name, {"test_accuracy": baseline + d}) for name, d in differences.items()]
    _, up, down, tied = read_records(cells, stats=True)
    name = "test_accuracy_difference"
    assert [record[name] for record in (up, down, tied)] == [4.5, -1.5, 0]
    assert [record[f"{name}_p"] for record in (up, down, tied)] == pytest.approx(
        [3 * 2 / 2**8, 2 * 2 / 2**6, 1]
    )
    # Alone, `down` would be significant. Its interval is widened with its p-value.
    assert up[f"{name}_low"] > 0 and down[f"{name}_high"] == 0
    _, intervals, tests = read_tables(cells, stats=True)
    assert tests["up"]["Test % difference"] == r"+4.5 \[+2.0, +7.0\]"
    assert intervals["base"]["Test %"] == r"71.1 \[63.8, 78.4\]"  # 71.125 ± 2.365 · 8.725 / √8


def test_pairs_are_matched_by_seed_after_averaging_over_folds():
    def make_fold_cell(method, seeds, scores):
        runs = {"seed": seeds * 2, "fold": [0] * len(seeds) + [1] * len(seeds), "test_accuracy": scores}
        return make_cell(method, runs, folds=2)

    cells = [
        make_fold_cell("a", [0, 1, 2], [10, 20, 30, 50, 60, 70]),
        make_fold_cell("b", [1, 2], [21, 33, 61, 73]),
    ]
    record = read_records(cells, stats=True)[1]
    assert (record["test_accuracy_difference"], record["test_accuracy_difference_p"]) == (2, 0.5)


def test_convergence_counts_an_unsolved_run_as_never_finishing():
    cells = [
        make_convergence_cell("a", [-100, -100, -100, 90, 80, 70, 60]),
        make_convergence_cell("b", [-100, 99, 99, 30, 30, 30, 30]),
        make_convergence_cell("c", [-100] * 6 + [5]),
    ]
    table, intervals, tests = read_tables(cells, stats=True)
    assert [row["Solved %"] for row in table.values()] == ["57.1", "**85.7**", "14.3"]
    assert [row["Epochs"] for row in table.values()] == ["90", "**30**", "&gt;100"]
    assert intervals["a"]["With restarts"] == "150"
    assert intervals["b"]["Speed-up"].startswith("3.00×") and intervals["c"]["Speed-up"].startswith(
        "&lt;0.900×"
    )
    assert (tests["b"]["Seeds faster / slower"], tests["b"]["p"]) == ("6 / 0", f"{2 * 2 / 2**6:.3f}")
    assert tests["b"]["Faster %"] == rf"100.0 \[{100 * 0.0125 ** (1 / 6):.1f}, 100.0\]"


def test_a_run_that_stopped_is_not_shown_as_having_run_on():
    cells = [make_convergence_cell("a", [-52] * 6, failure="stopped"), make_convergence_cell("b", [26] * 6)]
    table, intervals, _ = read_tables(cells, stats=True)
    assert (table["a"]["Epochs"], table["a"]["Stopped"]) == ("unsolved", "6")
    assert intervals["b"]["Speed-up"].startswith("&gt;2.00×")
    assert ">100" not in render_cells(cells, stats=True) + render_cells(cells, summary=True)


def test_published_values_with_sd_share_solved_and_source():
    published = {"epochs": 25, "epochs_sd": 4.5, "solved": 95, "source": "Table 2"}
    cells = [make_convergence_cell("a", [10, 20, 25, 40], published=published)]
    assert read_tables(cells)[0]["a"]["Published"] == "25 ± 4.5 (62nd percentile), 95% solved"
    assert "Published: Table 2" in render_cells(cells)
    (record,) = read_records(cells)
    assert {name: record[f"published_{name}"] for name in published} == published
    assert record["published_epochs_percentile"] == 62.5


def test_best_selects_on_the_validation_loss_of_the_even_seeds_and_reports_the_odd_ones():
    cells = [
        make_tuned_cell("a", [0.3, 0.0, 0.3, 0.0], [99, 99, 99, 99], {"learning_rate": 0.1}),
        make_tuned_cell("a", [0.2, 0.9, 0.2, 0.9], [10, 50, 10, 60], {"learning_rate": 0.7}),
        make_tuned_cell("a", [0.0] * 4, [99] * 4, {"learning_rate": 0.9, "validation_fraction": 0.01}),
        make_tuned_cell("b", [0.5] * 4, [70] * 4, {"step": 3}),
    ]
    (table,) = read_tables(cells, best=True)
    row = table["a"]
    assert (row["Learning rate"], row["Settings tried"], row["Test %"]) == (
        "0.7",
        "2",
        r"55.0 \[0.0, 100.0\]",
    )
    assert table["b"]["Settings tried"] == "1"
    text = render_cells(cells, best=True)
    assert text.splitlines()[0] == "e: d (2-2-1), 2 seeds, step 3 (b)" and "even seeds" in text


@pytest.mark.parametrize("settings", [{}, CONVERGENCE_SETTINGS])
def test_best_with_validation_and_test_rows_needs_only_one_seed(settings):
    cells = [
        make_cell(
            "a", {"validation_loss": [loss], "test_accuracy": [accuracy], "error": [1.0]}, settings | rate
        )
        for loss, accuracy, rate in ((0.3, 90, {"learning_rate": 1}), (0.2, 80, {"learning_rate": 2}))
    ]
    assert [record["test_accuracy"] for record in read_records(cells, best=True)] == [80]


def test_best_with_a_target_error_and_no_validation_rows_selects_on_even_seeds():
    columns = {"status": ["converged"] * 2, "error": [0.0] * 2, "test_accuracy": [90] * 2}
    cells = [
        make_cell("a", columns | {"epochs": epochs}, CONVERGENCE_SETTINGS | {"learning_rate": rate})
        for rate, epochs in enumerate([[20, 1], [10, 70]])
    ]
    assert [record["epochs"] for record in read_records(cells, best=True)] == [70]


def test_best_selects_on_the_epochs_of_even_seeds():
    cells = [
        make_convergence_cell("a", [20, 1, 20, 1], {"learning_rate": 0.1}),
        make_convergence_cell("a", [10, 70, 10, 90], {"learning_rate": 0.2}),
    ]
    (record,) = read_records(cells, best=True)
    assert (record["learning_rate"], record["epochs"], record["settings_tried"]) == (0.2, 80, 2)


@pytest.mark.parametrize("old_methods", [["bp"], ["bp", "rprop"]])
def test_best_never_compares_a_removed_network_with_a_current_one(old_methods):
    cells = [make_convergence_cell(name, [5, 5], {"hidden": [8]}, is_latest=False) for name in old_methods]
    cells += [make_convergence_cell(name, [50, 50], {"hidden": [2]}) for name in ("bp", "rprop")]
    current, removed = read_tables(cells, best=True)
    assert {name: row["Epochs"] for name, row in current.items()} == {"bp": "50", "rprop": "50"}
    assert list(removed) == old_methods


def test_best_selects_a_network_only_among_those_that_every_method_tried():
    sizes = {"bp": [2, 4, 8], "rprop": [2, 4]}
    cells = [make_convergence_cell(m, [80 // n] * 2, {"hidden": [n]}) for m in sizes for n in sizes[m]]
    selected = [(record["method"], record["hidden"]) for record in read_records(cells, best=True)]
    assert selected == [("bp", [4]), ("rprop", [4]), ("bp", [8])]


def test_trials_are_shown_at_their_best_unless_all_are_requested():
    cells = [
        make_convergence_cell("bp", [epochs] * 2, {"learning_rate": epochs / 100}, trial=trial, label=label)
        for label in ("plain", "heavy")
        for trial, epochs in enumerate([30, 10, 20])
    ]
    assert {name: row["Epochs"] for name, row in read_tables(cells)[0].items()} == {
        "plain": "10",
        "heavy": "10",
    }
    assert "Best plain: lr=0.1.\nBest heavy: lr=0.1." in render_cells(cells)
    assert render_cells(cells, trials=True).count("plain") == 3
    assert [record["trial"] for record in read_records(cells)] == [0, 1, 2] * 2


def test_a_setting_keeps_its_name_where_a_newer_metric_has_it():
    runs = {"test_accuracy": [90], "inputs": [4]}
    cells = [make_cell("plugin", runs, {"inputs": "all"}), make_cell("bp", runs)]
    for options in ({}, {"runs": True}):
        assert [record["inputs"] for record in read_records(cells, **options)] == ["all", 4]
    assert build_run_frame(cells).inputs.tolist() == ["all", 4]


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"train_accuracy": [70] * 4}, {"train_accuracy": [80] * 4}),
        (
            {"train_accuracy": [100, 99, NAN, 99], "status": ["stopped", "stopped", "diverged", "stopped"]},
            {"train_accuracy": [40] * 4},
        ),
        (
            {"error": [0.2] * 4, "status": ["max_epochs"] * 4},
            {"error": [0.0, 0.9, 0.9, 0.9], "status": ["converged", *["max_epochs"] * 3]},
        ),
    ],
    ids=["higher training accuracy", "no diverged run", "higher share solved"],
)
def test_best_without_test_rows_prefers(worse, better):
    cells = [make_cell("a", runs, {"restarts": index}) for index, runs in enumerate([worse, better])]
    assert read_records(cells, best=True)[0]["restarts"] == 1


def test_the_preferred_run_has_the_least_validation_loss_among_those_offered():
    cell = make_tuned_cell("a", [0.1, 0.4, 0.2, NAN], [50, 99, 10, 60], {})
    assert select_preferred_run(cell.runs, np.array([1, 2, 3])) == (2, "the least validation loss")


def test_cpu_time_and_the_baseline_are_averaged_over_folds():
    cell = make_cell("a", {"fold": [0, 0, 1, 1], "seed": [0, 1, 0, 1], "test_accuracy": [90] * 4}, folds=2)
    batches = [
        make_batch(range(2), fold=fold, baseline={"test_accuracy": accuracy}, cpu_seconds=seconds)
        for fold, (accuracy, seconds) in enumerate([(40, 0.01), (50, 0.03)])
    ]
    cells = [replace(cell, batches=batches), make_cell("old", {"test_accuracy": [90]})]
    assert list(read_tables(cells, cpu_time=True)[0]["CPU ms per run"].values())[1:] == ["10.0", "–"]
    assert "majority class: test accuracy 45.0%." in render_cells(cells)
    assert "CPU" not in render_cells(cells) + render_cells(cells, "csv")


def test_a_curve_ends_at_the_last_epoch_of_its_run():
    arrays = {"curve_epochs": [0, 10, 20, 100], "curve_error": [[9, 5, 4, 4], [9, 6, 6, 6]]}
    cell = replace(make_convergence_cell("a", [13, 10]), batches=[make_batch(range(2), arrays=arrays)])
    frame = build_curve_frame([cell, make_cell("linear", {"test_accuracy": [90]})])
    expected = [[0, 0, 9], [0, 10, 5], [0, 13, 4], [1, 0, 9], [1, 10, 6]]
    assert frame[["seed", "epoch", "error"]].to_numpy().tolist() == expected
    assert frame.validation_loss.isna().all() and set(frame.method) == {"a"}
    assert build_curve_frame([make_cell("linear", {"test_accuracy": [90]})]).empty


def test_a_grid_marks_its_best_entry_and_its_diverged_runs():
    cells = [
        make_convergence_cell("bp", epochs, {"learning_rate": rate, "momentum": 0.9}, failure="diverged")
        for rate, epochs in {0.1: [40, 60, 50], 1.0: [20, 30, -2], 9.0: [-2, -2, 7]}.items()
    ]
    entries = [row["0.9"] for row in read_tables(cells, grid=True)[0].values()]
    assert entries == ["50 (100%)", "**30 (66.7%)†**", "unsolved (33.3%)†"]


def test_the_note_on_differing_defaults_omits_a_size_limit():
    cells = [
        make_cell(method, {"test_accuracy": [90, 91]}, {"max_weights": limit, "restarts": restart_count})
        for method, limit, restart_count in (("a", 2000, 1), ("b", 5000, 3))
    ]
    text = render_cells([replace(cell, info=replace(cell.info, non_default_names=[])) for cell in cells])
    assert "Defaults that differ: restarts 1 (a) / 3 (b)." in text and "max_weights" not in text
