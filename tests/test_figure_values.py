"""The numbers and positions in figures, against independent values."""

from itertools import combinations, product
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_cells import make_cell, make_convergence_cell

from nnexp.analysis.curves import compute_solved_steps
from nnexp.analysis.groups import group_cells
from nnexp.analysis.study import build_study
from nnexp.analysis.tuning import compute_expected_scores, compute_tuning_curves
from nnexp.data.encoding import NumericScaler, OneHotEncoder
from nnexp.data.input_transform import AsinhTransform
from nnexp.network import Network
from nnexp.reporting.plots import network_diagram, pruning_paths, ranks, sweeps, tuning
from nnexp.reporting.plots.axes import fit_scale, format_tick
from nnexp.reporting.plots.palette import METHOD_COLORS, assign_styles, get_color
from nnexp.reporting.plots.plotted_cells import PlotOptions
from nnexp.reporting.plots.sweep_axes import build_setting_axis

OPTIONS = PlotOptions()


def list_data_lines(panel):
    return [line for line in panel.lines if line.get_transform() == panel.transData]


def get_points_by_color(panel):
    return {line.get_color(): line.get_xydata().tolist() for line in list_data_lines(panel)}


def make_study(epochs_by_method):
    return build_study(
        [
            make_convergence_cell(method, [epochs] * 2, dataset=f"d{index}")
            for method, all_epochs in epochs_by_method.items()
            for index, epochs in enumerate(all_epochs)
        ]
    )


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=8))
def test_expected_scores_equal_the_mean_over_all_subsets(scores):
    indices = range(len(scores))
    expected = [np.mean([scores[min(s)] for s in combinations(indices, k + 1)]) for k in indices]
    assert compute_expected_scores(np.array(scores)) == pytest.approx(expected, abs=1e-9)


def test_tuning_selects_on_even_seeds_reports_odd_seeds_and_caps_unsolved_trials():
    epochs_by_rate = {0.1: [-100, -100], 0.2: [10, 40], 0.3: [20, 10]}
    cells = [
        make_convergence_cell("bp", epochs, {"learning_rate": rate})
        for rate, epochs in epochs_by_rate.items()
    ]
    study = build_study(cells)
    (drawing,) = tuning.draw_tuning_curves(study)
    expected = [[1, (100 + 40 + 10) / 3], [2, (40 + 10 + 40) / 3], [3, study.scores[0, 0]]]
    np.testing.assert_allclose(get_points_by_color(drawing.panels[0])[METHOD_COLORS["bp"]], expected)
    assert study.scores[0, 0] == 40


def test_tuning_never_selects_by_test_scores_and_caps_losses_at_the_baseline():
    cells = [
        make_cell(
            "bp",
            {"validation_loss": [loss] * 2, "test_rmse": [rmse] * 2},
            {"learning_rate": loss},
            baseline={"test_rmse": 9.0},
        )
        for loss, rmse in ((0.1, 3.0), (0.2, 1.0), (0.3, 1e6))
    ]
    (row,) = build_study(cells).rows
    assert compute_tuning_curves(row)["bp"] == pytest.approx([13 / 3, 7 / 3, 3])


def test_performance_ratios_of_zero_and_infinite_losses():
    study = make_study({"a": [2, 0, -100], "b": [6, 0, -100], "c": [-100, 1, -100]})
    assert study.performance_ratios.tolist() == [[1, 3, inf], [1, 1, inf], [inf] * 3]


def test_profiles_count_the_data_sets_within_each_factor():
    study = make_study({"bp": [10, 40, -100, 30], "adam": [20, 10, 50, 30]})
    (drawing,) = ranks.draw_profiles(study)
    points = get_points_by_color(drawing.panels[0])
    assert points[METHOD_COLORS["bp"]][:-1] == [[1, 50], [4, 75]]
    assert points[METHOD_COLORS["adam"]][:-1] == [[1, 75], [2, 100]]


def test_rank_bars_join_the_methods_that_the_paired_tests_do_not_separate():
    study = make_study({"bp": [30, 20] * 4 + [30], "adam": [20, 30] * 4 + [20], "lm": [5] * 9})
    (drawing,) = ranks.draw_ranks(study)
    (panel,) = drawing.panels
    bars = [list(line.get_xdata()) for line in panel.lines if line.get_linewidth() > 3]
    assert bars == [pytest.approx([22 / 9, 23 / 9])]
    labels = {text.get_text().strip() for text in panel.texts}
    assert labels == {"lm (1.00)", "adam (2.44)", "bp (2.56)", "1", "2", "3"}
    assert "Too few" not in drawing.text.caption


def test_a_pair_that_no_bar_can_join_is_named_in_the_caption():
    # lm always beats adam, and beats bp on only 6 of 9 data sets.
    study = make_study({"lm": [10] * 9, "adam": [20] * 9, "bp": [5] * 2 + [10] + [30] * 6})
    (drawing,) = ranks.draw_ranks(study)
    assert "do not differ either: lm and bp." in drawing.text.caption


@given(st.sets(st.sampled_from(list(combinations(range(6), 2)))))
def test_indistinct_ranges_are_the_maximal_ranges_without_a_different_pair(different_pairs):
    is_different = np.array([[(min(a, b), max(a, b)) in different_pairs for a in range(6)] for b in range(6)])
    valid = [
        (first, last)
        for first, last in combinations(range(6), 2)
        if different_pairs.isdisjoint(combinations(range(first, last + 1), 2))
    ]
    expected = [r for r in valid if not any(o != r and o[0] <= r[0] and r[1] <= o[1] for o in valid)]
    assert ranks.find_indistinct_ranges(is_different) == expected


def test_solved_steps_count_every_run():
    epochs, percents = compute_solved_steps(make_convergence_cell("bp", [0, 7, 7, 20, -100]), 100)
    assert dict(zip(epochs, percents, strict=True)) == {1: 20, 7: 60, 20: 80, 100: 80}


def make_sweep_group():
    (group,) = group_cells(
        [
            make_cell(
                "adam",
                {"validation_loss": [loss, loss, 50], "test_accuracy": [77.0] * 3},
                {"weight_decay": decay, "beta1": beta1},
            )
            for decay, beta1, loss in ((0.1, 0.5, 4), (0.1, 0.9, 2), (0.2, 0.5, 1), (0.2, 0.9, 3))
        ]
    )
    return group


def test_a_grid_of_any_two_settings_shows_the_median_validation_loss():
    (drawing,) = sweeps.draw_sweeps(make_sweep_group(), OPTIONS)
    (panel,) = drawing.panels
    entries = {
        text.get_position(): text.get_text()
        for text in panel.texts
        if text.get_transform() == panel.transData
    }
    assert entries == {(0, 0): "4.00", (1, 0): "2.00", (0, 1): "1.00", (1, 1): "3.00"}
    assert {text.get_text(): text.get_rotation() for text in panel.texts}["Weight decay"] == 90


def test_a_derived_setting_at_its_default_does_not_split_a_grid():
    cells = []
    for rate, momentum, slope_rate in product((0.5, 1.0), (0.0, 0.9), (None, 0.0)):
        settings = {"learning_rate": rate, "momentum": momentum, "slope_learning_rate": slope_rate}
        cells.append(make_convergence_cell("slope_bp", [5], settings))
        if slope_rate is None:
            cells[-1].info.non_default_names.remove("slope_learning_rate")
            cells[-1].info.settings["slope_learning_rate"] = rate
    tags = [drawing.text.tags for drawing in sweeps.draw_sweeps(*group_cells(cells), OPTIONS)]
    assert tags == [("slope_bp",), ("slope_bp slope_learning_rate=0.0",)]


def test_one_requested_setting_shows_every_cell_and_the_best_at_each_value():
    (drawing,) = sweeps.draw_sweeps(make_sweep_group(), PlotOptions(settings=("beta1",)))
    points, best = (line.get_xydata().tolist() for line in list_data_lines(drawing.panels[0]))
    assert points == [[0.5, 4], [0.9, 2], [0.5, 1], [0.9, 3]]
    assert best == [[0.5, 1], [0.9, 2]]


@pytest.mark.parametrize(
    ("values", "is_log", "labels"),
    [
        ([0.001, 0.01, 0.1, 1.0], True, None),
        ([0.01, 0.3, 0.6, 0.9], False, None),
        ([0.0, 1e-4, 1e-3, 1e-2], False, ["0", "0.0001", "0.001", "0.01"]),
        ([[10], [2]], False, ["[2]", "[10]"]),
        (["tanh", "relu"], False, ["relu", "tanh"]),
    ],
)
def test_setting_axes_follow_the_spacing_of_the_values(values, is_log, labels):
    axis = build_setting_axis([make_convergence_cell("bp", [1], {"x": value}) for value in values], "x")
    assert axis.scale.is_log == is_log
    assert (axis.categories and axis.scale.tick_labels) == labels


@given(st.lists(st.floats() | st.sampled_from([0.0, 1.0, nan]), max_size=4), st.booleans())
def test_a_scale_is_valid_for_any_values(values, is_log):
    scale = fit_scale(values, "", is_log)
    assert (0 if is_log else -inf) < scale.low < scale.high < inf
    assert all(scale.low <= value <= scale.high for value in values if 1e-99 < value < 1e99)
    assert 0 < len(scale.ticks) == len(set(scale.tick_labels))


def test_tick_labels():
    assert list(map(format_tick, (-0.0, -2.5, 1e-5, 3e7))) == ["0", "−2.5", "10⁻⁵", "3×10⁷"]


def test_a_method_keeps_its_color_in_any_selection_and_no_two_lines_share_a_style():
    cells = {name: make_convergence_cell(name, [1]) for name in ("adam", *"abcdefghij")}
    styles = assign_styles(cells)
    for name, cell in cells.items():
        assert assign_styles({name: cell})[name]["color"] == styles[name]["color"]
        assert (get_color(cell) in METHOD_COLORS.values()) == (name == "adam")
    assert len(set(map(repr, styles.values()))) == len(cells)


def test_costs_list_the_largest_network_within_each_multiple_of_the_selected_size():
    steps = np.rec.fromarrays(
        [[50, 30, 16, 9, 7, 4, 0], [91.0, 92.5, 90.0, 99.0, 85.0, 70.0, 50.0], np.arange(7) == 2],
        names=["weights", "test_accuracy", "selected"],
    )
    expected = ["30: 92.5 (+2.5)", "16: 90.0 (selected)", "7: 85.0 (−5.0)", "4: 70.0 (−20.0)"]
    assert pruning_paths.format_costs(steps, "test_accuracy").splitlines() == expected


@pytest.mark.parametrize("has_hidden_unit", [True, False])
def test_a_graph_has_an_edge_for_each_weight_including_shortcuts(has_hidden_unit):
    shape = Network((3, 2, 1), "tanh", "linear", shortcuts=True)
    weights = np.zeros(shape.size)
    hidden_layer, output_layer = shape.layers(weights)
    hidden_layer[1, 0], output_layer[0, 1] = 2 * has_hidden_unit, -3 * has_hidden_unit
    shape.get_shortcut_weights(weights)[0, 2] = 5
    graph = network_diagram.build_graph(shape, weights)
    assert [list(units) for units in graph.heights] == (
        [[0, 2], [1], [0]] if has_hidden_unit else [[2], [], [0]]
    )
    assert [edge.weight for edge in graph.edges] == ([2, -3, 5] if has_hidden_unit else [5])
    ends = [(0, graph.heights[0][2]), (2, graph.heights[2][0])]
    np.testing.assert_allclose(graph.edges[-1].points[[0, -1]], ends)


def test_input_names_show_transforms_and_missing_indicators():
    price = NumericScaler("price", 0, 0, 1, AsinhTransform(0, 1), has_missing_unit=True)
    soil = OneHotEncoder("soil", ["clay", "sand"], {})
    assert network_diagram.list_input_names([price, soil]) == [
        "asinh(price)",
        "price missing",
        "soil=clay",
        "soil=sand",
    ]
