"""Pruning methods at equal size: `table --density`, the sparsity figure and the frame of paths."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest
from scipy import stats
from store_helpers import InProcessRunner
from synthetic_cells import make_batch, make_cell, read_records, read_tables, render_cells

import nnexp
from nnexp.analysis.frames import build_path_frame
from nnexp.analysis.groups import group_cells
from nnexp.errors import InputError
from nnexp.reporting.plots.plotted_cells import PlotOptions
from nnexp.reporting.plots.pruning_paths import draw_paths
from nnexp.reporting.plots.rendering import render_figure
from nnexp.reporting.plots.sparsity import draw_sparsity


def make_pruned_cell(method, paths):
    """Return a cell of 100 starting weights. Each of `paths` maps sizes to accuracies."""
    rows = [
        (seed, size, nan, step == 0, 99.0, accuracy)
        for seed, path in enumerate(paths)
        for step, (size, accuracy) in enumerate(path.items())
    ]
    steps = np.rec.fromrecords(rows, names="seed,weights,criterion,selected,train_accuracy,test_accuracy")
    batch = make_batch(range(len(paths)), baseline={"test_accuracy": 50}, arrays={"paths": steps})
    return replace(make_cell(method, {"test_accuracy": [0] * len(paths)}), batches=[batch])


CELLS = [
    make_pruned_cell("ngarp", [{100: 90, 30: 88, 29: 86, 10: 70}, {100: 92, 40: 95, 21: 84, 5: nan}]),
    make_pruned_cell("plugin", [{100: 91, 25: 87}, {100: 93, 25: 89}]),
    make_cell("linear", {"test_accuracy": [99, 99]}),
]


def test_a_density_is_the_largest_network_within_that_size():
    records = read_records(CELLS, summary=True, densities=(1, 0.29, 0.1))
    keys = ("density", "method", "test_accuracy:d", "weights:d", "mean_rank")
    assert [tuple(record[key] for key in keys) for record in records] == [
        (1, "ngarp", 91, 100, 2),
        (1, "plugin", 92, 100, 1),
        (0.29, "ngarp", 85, 25, 2),
        (0.29, "plugin", 88, 25, 1),
        (0.1, "ngarp", 35, 7.5, 2),  # a diverged step has the worst score
        (0.1, "plugin", 50, 0, 1),  # no network is that small
    ]
    table = read_tables(CELLS, summary=True, densities=(0.29,))[0]
    assert (table["d"]["Weights"], table["% of size used"]["plugin"]) == ("29 of 100", "86")
    with pytest.raises(InputError, match="no selected method has a pruning path"):
        render_cells(CELLS[2:], summary=True, densities=(0.5,))


def test_an_empty_network_counts_as_the_constant_prediction():
    cells = [make_pruned_cell("a", [{100: 90, 0: 35}])]
    assert read_records(cells, summary=True, densities=(0.5,))[0]["test_accuracy:d"] == 50


def test_the_sparsity_figure_has_the_mean_and_its_interval_at_each_size():
    (drawing,) = draw_sparsity(group_cells(CELLS), PlotOptions())
    (panel,) = drawing.panels
    ngarp, plugin = (dict(line.get_xydata().tolist()) for line in panel.lines[-2:])
    assert (ngarp[100], ngarp[26], ngarp[1], plugin[26], plugin[23]) == (91, 77, 50, 88, 50)
    band = [y for x, y in panel.collections[1].get_paths()[0].vertices if x == 26]
    assert band == pytest.approx([88 - stats.t.ppf(0.975, 1), 100])


@pytest.mark.filterwarnings("error")
def test_a_path_without_a_criterion_is_drawn():
    (drawing,) = draw_paths(group_cells(CELLS)[0], PlotOptions())
    assert render_figure(drawing, "png").content.startswith(b"\x89PNG")


def test_the_frame_has_a_row_for_each_step():
    frame = build_path_frame(CELLS)
    assert frame.method.tolist() == ["ngarp"] * 8 + ["plugin"] * 4
    rows = frame[["seed", "step", "weights", "density", "test_accuracy"]].tail(3).to_numpy().tolist()
    assert rows == [[0, 1, 25, 0.25, 87], [1, 0, 100, 1, 93], [1, 1, 25, 0.25, 89]]
    assert build_path_frame(CELLS[2:]).empty


def test_the_command_agrees_with_pandas_on_the_stored_paths(tmp_path):
    cli = InProcessRunner(tmp_path)
    config = "dataset: [monk3, {name: iris, folds: 2}]\nseeds: 2\nhidden: 2\nsaliency: [full, magnitude]\n"
    cli("run", cli.write("c.yaml", config + "methods: [ngarp]"))
    steps = nnexp.load_paths(tmp_path / "results", "c").query("density <= 0.4").sort_values("weights")
    last_steps = steps.groupby(["dataset", "saliency", "fold", "seed"], dropna=False).tail(1)
    expected = last_steps.groupby(["dataset", "saliency"]).test_accuracy.mean()
    rows = cli.read_csv_output("table", "--summary", "--density", "0.4", "--format", "csv")
    actual = {
        (name, row["method"]): float(row[f"test_accuracy:{name}"])
        for row in rows
        for name in ("monk3", "iris")
    }
    assert actual == pytest.approx(expected.to_dict())
    for text in ("0", "50", "half", "nan", ""):
        assert "give fractions above 0" in cli.run_expecting_input_error("table", "--density", text)
    cli("report")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "at 20% of the starting weights" in page and 'alt="Score against size' in page
