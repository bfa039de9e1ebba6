"""Equal tuning: the trials that a config draws, and the protocol that its methods share."""

import re
import shutil

import numpy as np
import pytest
from conftest import read_cells, read_experiment
from hypothesis import example, given
from hypothesis import strategies as st
from test_plugins import write_descent

import nnexp
from nnexp.config.sweeps import Interval
from nnexp.limits import FIRST_EVALUATION_SEED

STUDY = """
dataset: [xor, monk1]
trials: 16
methods:
  - {method: bp, learning_rate: {log_uniform: [0.001, 10]}, momentum: {uniform: [0, 0.8]}}
"""
ADAM_COPY = """
import numpy as np
from nnexp import UpdateRule

class AdamCopy(UpdateRule):
    name = "adam_copy"
    learning_rate: float = 0.01

    def step(self, weights, gradient, state):
        t = state["t"] = state.get("t", 0) + 1
        m = state["m"] = 0.9 * state.get("m", 0.0) + 0.1 * gradient
        v = state["v"] = 0.999 * state.get("v", 0.0) + 0.001 * gradient**2
        return -self.learning_rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
"""


def get_values(cells, key, dataset="xor"):
    return [cell.settings[key] for cell in cells if cell.dataset.name == dataset]


def test_trials_cover_each_distribution_evenly_and_differ_between_data_sets(tmp_path):
    cells = read_cells(tmp_path, STUDY)
    assert [cell.trial for cell in cells] == [*range(16)] * 2
    rates, momenta = get_values(cells, "learning_rate"), get_values(cells, "momentum")
    assert list(np.histogram(np.log10(rates), 4, (-3, 1))[0]) == [4] * 4
    assert list(np.histogram(momenta, 4, (0, 0.8))[0]) == [4] * 4
    assert rates == [float(f"{rate:.3g}") for rate in rates]
    assert rates != get_values(cells, "learning_rate", "monk1")


def test_more_trials_extend_the_same_cells(tmp_path):
    few, many = (read_cells(tmp_path, STUDY, f"trials={count}", "dataset=xor") for count in (5, 300))
    assert len({cell.id for cell in many}) == 300
    assert [cell.id for cell in few] == [cell.id for cell in many[:5]]


def test_a_plain_value_is_fixed_and_a_list_is_drawn_from(tmp_path):
    cells = read_cells(tmp_path, STUDY, "learning_rate=0.5", "momentum=0,0.9", "hidden={uniform: [2, 3]}")
    drawn = {(c.settings["learning_rate"], c.settings["momentum"], *c.settings["hidden"]) for c in cells}
    assert drawn == {(0.5, momentum, unit_count) for momentum in (0, 0.9) for unit_count in (2, 3)}
    assert len(cells) == 2 * 4


def test_slope_bp_gets_the_learning_rates_and_momenta_of_bp(tmp_path):
    cells = read_cells(tmp_path, "dataset: [xor, monk1, sine]\ntrials: 8\nmethods: [bp, slope_bp]")
    bp, slope_bp = (
        [(cell.method.learning_rate, cell.method.momentum) for cell in cells if cell.method.name == name]
        for name in ("bp", "slope_bp")
    )
    assert len(set(bp)) == 24 and slope_bp == bp


def test_the_integers_of_a_uniform_distribution_are_equally_likely(tmp_path):
    cells = read_cells(tmp_path, STUDY, "hidden={uniform: [1, 4]}")
    assert sorted(get_values(cells, "hidden")) == [[count] for count in (1, 2, 3, 4) for _ in range(4)]


@pytest.mark.parametrize(
    ("declaration", "warning_count"),
    [("rate: float = 0.1", 1), ("learning_rate: float = 0.1", 0), ("search_space = {}", 0)],
)
def test_a_plugin_that_cannot_be_tuned_gets_a_warning(tmp_path, declaration, warning_count):
    plugins = [write_descent(tmp_path, declaration)]
    warnings = read_experiment(tmp_path, STUDY + "  - plugins", plugins=plugins).warnings
    assert ["gets 1 trial, not 16" in warning for warning in warnings] == [True] * warning_count


def test_methods_share_one_protocol_and_deviations_are_recorded(tmp_path):
    config = "dataset: monk1\ntrials: 1\nmethods: [bp, adam, lbfgs, {method: rprop, max_epochs: 7}, ngarp]"
    *followers, rprop, ngarp = read_cells(tmp_path, config)
    for cell in followers:
        shared = [
            cell.settings.get(key, 0) for key in ("loss", "activation", "batch_size", "validation_fraction")
        ]
        assert shared == ["cross_entropy", "tanh", 0, 0.2] and not cell.protocol_deviations
    assert rprop.protocol_deviations == ("max_epochs",)
    assert "patience" in ngarp.protocol_deviations and ngarp.settings["validation_fraction"] == 0.2
    lbfgs = read_cells(tmp_path, config, "batch_size=16")[2]
    assert lbfgs.protocol_deviations == ("batch_size",)


def test_a_plugin_copy_of_adam_equals_the_built_in(tmp_path):
    (plugin := tmp_path / "adam_copy.py").write_text(ADAM_COPY)
    config = {
        "dataset": "monk2",
        "trials": 2,
        "seeds": 2,
        "evaluation_seeds": 3,
        "max_epochs": 15,
        "learning_rate": {"log_uniform": [0.01, 0.1]},
        "methods": [{"method": "adam", "beta1": 0.9, "beta2": 0.999}, "plugins"],
    }
    runs = nnexp.run(config, plugins=plugin, out=tmp_path).sort_values(["learning_rate", "seed"])
    built_in, copy = (runs[runs.method == name].validation_loss.tolist() for name in ("adam", "adam_copy"))
    assert len(set(built_in)) == 7 and copy == pytest.approx(built_in, rel=1e-7)


@given(st.floats(1e-9, 1e9), st.floats(1e-9, 1e9), st.floats(0, 1), st.booleans())
@example(1.0000000000000003e-9, 1e-9, 0.5, True)  # their logarithms are equal
def test_a_drawn_value_is_inside_its_interval_and_near_the_exact_one(first, last, fraction, is_log):
    value = Interval(first, last, is_log, False).interpolate(fraction)
    assert min(first, last) <= value <= max(first, last)
    start, stop, actual = np.log([first, last, value]) if is_log else (first, last, value)
    assert actual == pytest.approx(start + fraction * (stop - start), abs=abs(stop - start) / 100 + 1e-12)


EVALUATED = {"dataset": "monk1", "seeds": 2, "trials": 4, "evaluation_seeds": 3, "max_epochs": 30}
EVALUATED |= {"methods": ["adam", "rprop"]}


def test_the_trial_with_the_least_validation_loss_runs_on_further_seeds(tmp_path):
    runs = nnexp.run(EVALUATED, out=tmp_path, jobs=1)
    tuning_runs, evaluation_runs = runs[runs.seed < 2], runs[runs.seed >= FIRST_EVALUATION_SEED]
    assert (len(tuning_runs), len(evaluation_runs)) == (16, 6)
    for method, method_runs in tuning_runs.groupby("method"):
        expected_cell = method_runs.groupby("cell").validation_loss.mean().idxmin()
        assert list(evaluation_runs[evaluation_runs.method == method].cell) == [expected_cell] * 3
    assert (tmp_path / "experiment" / "table.md").exists()
    curves = nnexp.load_curves(tmp_path)
    assert set(curves.seed[curves.test_accuracy.notna()]) == set(evaluation_runs.seed)


def test_the_last_shard_runs_the_evaluation(tmp_path):
    expected = nnexp.run(EVALUATED, out=tmp_path / "serial", jobs=1)
    assert nnexp.run(EVALUATED, out=tmp_path / "shards", jobs=1, shard=(2, 2)).seed.max() < 2
    nnexp.run(EVALUATED, out=tmp_path / "shards", jobs=1, shard=(1, 2))
    assert nnexp.load_runs(tmp_path / "shards").equals(expected)


def test_evaluation_seeds_need_trials(tmp_path):
    with pytest.raises(nnexp.InputError, match="Add 'trials: N'"):
        read_cells(tmp_path, "dataset: xor\nevaluation_seeds: 5\nmethods: [bp]")


def test_status_counts_the_evaluation_runs_that_merged_shards_lack(cli):
    for index in (1, 2):
        nnexp.run(EVALUATED, out=cli.directory / f"part{index}", jobs=1, shard=(index, 2))
        shutil.copytree(cli.directory / f"part{index}", cli.directory / "results", dirs_exist_ok=True)
    assert re.search(r"experiment +8 +16 +6 +0 ", cli("status").stdout)
