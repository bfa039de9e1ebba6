"""What every registered method must do."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, format_csv, make_plant_table

import nnexp
from nnexp.data.loading import load_named
from nnexp.plugins import registry

QUICKPROP = ROOT / "docs" / "quickprop.py"
METHODS = registry.load_registry([QUICKPROP]).methods


@pytest.fixture(scope="module")
def large_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "plants.csv"
    path.write_text(format_csv(make_plant_table(6667)), encoding="utf-8")  # 5,000 of them train
    return path


@pytest.mark.parametrize("name", METHODS)
def test_defaults_learn_classification_and_regression_from_5000_rows(tmp_path, large_table, name):
    data = [
        {"path": large_table, "target": "kind", "ignore": "mass"},
        {"path": large_table, "target": "mass"},
    ]
    runs = nnexp.run({"dataset": data, "seeds": 1, "methods": [name]}, plugins=QUICKPROP, out=tmp_path)
    assert runs.test_accuracy[0] > 95
    assert runs.test_rmse[1] < 9  # the noise is 2, missing values add to it, and the target's sd is about 40


@pytest.mark.parametrize("name", METHODS)
def test_a_run_depends_only_on_its_cell_and_seed(tmp_path, name):
    short = {"max_epochs": 30} if "max_epochs" in METHODS[name].model_fields else {}
    config = {"dataset": ["xor", "glass_s"], "methods": [{"method": name, **short}]}
    config |= {"hidden": [2]} if "hidden" in METHODS[name].model_fields else {}
    single_call = nnexp.run(config, seeds=10, jobs=2, plugins=QUICKPROP, out=tmp_path / "single_call")
    for seeds in (1, 10):
        resumed = nnexp.run(config, seeds=seeds, jobs=1, plugins=QUICKPROP, out=tmp_path / "resumed")
    pd.testing.assert_frame_equal(single_call, resumed, check_exact=True)


def test_methods_with_one_initialiser_start_from_the_same_weights(tmp_path):
    config = {"dataset": "xor", "seeds": 3, "max_epochs": 0, "hidden_slope": 1}
    runs = nnexp.run(config | {"methods": ["bp", "slope_bp", "rprop", "adam", "lbfgs"]}, out=tmp_path)
    errors = runs.error.to_numpy().reshape(5, 3)
    np.testing.assert_allclose(errors, errors[[0] * 5], rtol=1e-12)
    assert len(set(errors[0])) == 3


def test_lbfgs_finds_the_ridge_solution():
    problem = load_named("glass_s").build_split(0, 0.0).problem
    method = METHODS["lbfgs"](hidden=[], output="linear", weight_decay=0.5, target_error=0)
    x, y = problem.train.inputs, problem.train.targets
    expected = np.linalg.solve(x @ x.T + 0.5 * np.eye(len(x)), x @ y.T).T.ravel()
    np.testing.assert_allclose(method.fit_seeds(problem, range(1)).weights[0], expected, atol=1e-3)


def test_early_stopping_keeps_the_best_network(tmp_path):
    config = {"dataset": "glass_s", "seeds": 3, "hidden": 20, "methods": ["rprop"]}
    stopped_runs = nnexp.run(config, patience=20, out=tmp_path)
    assert set(stopped_runs.status) == {"stopped"}
    for run in stopped_runs.itertuples():
        truncated_runs = nnexp.run(config, patience=20, max_epochs=run.epochs - 20, out=tmp_path)
        assert truncated_runs.validation_loss[run.seed] == run.validation_loss


def test_a_diverged_run_is_a_result(cli):
    cli.write(
        "diverging.yaml", "dataset: xor\nseeds: 3\noutput: linear\nlearning_rate: [0.1, 1000]\nmethods: [bp]"
    )
    table = cli("run", "diverging.yaml").stdout
    assert "Diverged" in table and "nan" not in table.lower()
    assert [(row["status"], row["error"]) for row in cli.read_runs()[3:]] == [("diverged", "")] * 3
