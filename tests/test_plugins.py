"""Loading a plugin: its settings, search space, version and names."""

from hashlib import sha256

import numpy as np
import pytest
from conftest import ROOT

import nnexp
from nnexp.plugins.loading import execute_plugin
from nnexp.plugins.registry import load_registry
from nnexp.plugins.versions import is_equivalent_version

QUICKPROP = (ROOT / "docs" / "quickprop.py").read_text(encoding="utf-8")
CONFIG = "dataset: xor\nseeds: 9\nhidden: 3\nmax_epochs: 500\n"
CONFIG += "methods: [bp, {method: quickprop, max_growth: [1.5, 2]}]"
FAILING_PLUGIN = """import os
from nnexp import Fit, NetworkMethod

class Failing(NetworkMethod):
    name = "failing"
    fault: str = "none"

    def fit(self, problem, seed):
        if self.fault == "raise" and os.path.exists("broken"):
            raise ValueError("test failure")
        if self.fault == "die" and os.path.exists("broken"):
            os._exit(3)
        return Fit([0.1] * self.network(problem.shape).size)
"""
DESCENT = """from pydantic import Field
from nnexp import UpdateRule

class Descent(UpdateRule):
    name = "descent"
    {declaration}

    def step(self, weights, gradient, state):
        return -{rate} * gradient
"""


def write_descent(directory, declaration, rate="0.5"):
    (directory / "p.py").write_text(DESCENT.format(declaration=declaration, rate=rate))
    return directory / "p.py"


def test_the_documented_plugin_sweeps_validates_and_beats_bp(cli):
    assert QUICKPROP in (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    arguments = ["run", cli.write("c.yaml", CONFIG), "--plugin", cli.write("q.py", QUICKPROP)]
    assert "Max growth" in cli(*arguments).stdout
    bp, *quickprop_rows = cli.read_cells()
    assert all(float(row["epochs"]) < float(bp["epochs"] or "inf") for row in quickprop_rows)
    assert "max_growth is 1. Give a number that is above 1." in cli.run_expecting_input_error(
        *arguments, "--set", "max_growth=1"
    )
    assert "max_growth = 1.75" in cli("list", "quickprop", "--plugin", "q.py").stdout
    assert "--plugin" in cli.run_expecting_input_error("run", "c.yaml")


def test_only_editing_its_code_retires_a_plugins_runs(cli):
    arguments = ["run", cli.write("c.yaml", CONFIG), "--plugin", cli.write("q.py", QUICKPROP)]
    cli(*arguments)
    cli.write("q.py", "# A comment\n" + QUICKPROP.replace("Fahlman", "S. Fahlman").replace(" = ", "  =  "))
    assert "27 already stored" in cli(*arguments).stderr
    cli.write("q.py", QUICKPROP.replace("* is_descending", ""))
    assert "18 runs computed, 9 already stored" in cli(*arguments).stderr
    assert "excluded 2 cells" in cli("table").stderr
    assert (len(cli.read_cells()), len(cli.read_cells("results", "--all"))) == (3, 5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = (", "p.py:1: the plugin raised SyntaxError"),
        ("\nimport no_such_module", "p.py:2: the plugin raised ModuleNotFoundError"),
        ("x = 1", "defines no method"),
        (QUICKPROP.replace('"quickprop"', '"bp"'), "there is already a method 'bp'"),
        ("raise SystemExit(0)", "p.py:1: the plugin raised SystemExit"),
        (QUICKPROP.replace("def step", "def update"), "must define step"),
        (QUICKPROP.replace("max_growth", "seed"), "cannot have a setting called 'seed'"),
        (QUICKPROP.replace("max_growth", "source"), "cannot have a setting called 'source'"),
        (QUICKPROP.replace('"max_growth":', '"max_grwth":'), "Did you mean 'max_growth'?"),
        (QUICKPROP.replace("[0.01, 10]", "[0, 10]"), "must be above 0"),
        (QUICKPROP.replace("[0.01, 10]", "[10, 0.01]"), "the lower bound first"),
        (QUICKPROP.replace("[1.25, 2.25]", "[0.5, 2]"), "does not accept 0.5"),
        (QUICKPROP.replace('"uniform"', '"normal"'), "or a list of choices"),
    ],
)
def test_an_invalid_plugin_is_named(tmp_path, source, message):
    (tmp_path / "p.py").write_text(source, encoding="utf-8")
    with pytest.raises(nnexp.InputError) as error:
        load_registry([tmp_path / "p.py"])
    assert message in str(error.value)


def test_failing_cells_do_not_stop_others_and_are_retried(cli):
    cli.write("c.yaml", "dataset: xor\nseeds: 3\nmethods: [{method: failing, fault: [raise, die, none]}, bp]")
    arguments = ["run", "c.yaml", "--plugin", cli.write("p.py", FAILING_PLUGIN)]
    cli.write("broken", "")
    process = cli(*arguments, status=1)
    assert "fault raise: ValueError: test failure (line 10 of the plugin)" in process.stderr
    assert "fault die: its worker process died" in process.stderr
    assert [row["runs"] for row in cli.read_cells()] == ["3", "3"]
    (cli.directory / "broken").unlink()
    assert "6 runs computed, 6 already stored" in cli(*arguments).stderr


@pytest.mark.parametrize(
    ("declaration", "expected_range"),
    [
        ("learning_rate: float = 0.1", [1e-4, 10]),
        ("learning_rate: float = 1e-5", [1e-5, 10]),
        ("learning_rate: float = Field(0.1, ge=0.01, le=1)", [0.01, 1]),
        ("learning_rate: float = 0.1; search_space = {}", None),
        ("rate: float = 0.1", None),
        (
            "learning_rate: float = 1.0; search_space: dict = {'learning_rate': {'log_uniform': [1, 5]}}",
            [1, 5],
        ),
    ],
)
def test_the_default_search_space_is_the_learning_rate(tmp_path, declaration, expected_range):
    space = load_registry([write_descent(tmp_path, declaration)])["descent"].get_search_space()
    assert space == ({"learning_rate": {"log_uniform": expected_range}} if expected_range else {})


def test_a_format_1_version_is_equivalent_only_for_the_same_code():
    source = QUICKPROP.encode()
    method, commented, edited = (
        execute_plugin(source + suffix)["quickprop"] for suffix in (b"", b"# A comment", b"x = 1")
    )
    stored_version = f"{nnexp.UpdateRule.version}+{sha256(source).hexdigest()[:16]}"
    assert is_equivalent_version(method, stored_version, None)
    assert is_equivalent_version(commented, stored_version, source)
    assert not is_equivalent_version(edited, stored_version, source)


def test_fields_may_have_names_that_were_added_after_the_release(tmp_path):
    names = [
        "initializer",
        "search_space",
        "trials",
        "settings",
        "trial",
        "inputs",
        "cpu_seconds",
        "test_auc",
        "version",
    ]
    declaration = "; ".join(f"{name}: float = 0.0" for name in names)
    plugin = write_descent(tmp_path, declaration, f"({' + '.join(f'self.{name}' for name in names)})")
    methods = [{"method": "descent", name: 0.5} for name in names]
    methods.append({"method": "bp", "learning_rate": 0.5, "momentum": 0})
    config = {"dataset": "monk3", "seeds": 1, "max_epochs": 5, "methods": methods}
    config |= {"loss": "cross_entropy", "activation": "tanh", "validation_fraction": 0}
    runs = nnexp.run(config, plugins=[plugin], out=tmp_path, jobs=1)
    np.testing.assert_allclose(runs.error, runs.error.iloc[-1], rtol=1e-12)
    np.testing.assert_array_equal(runs[names][:-1], 0.5 * np.eye(len(names)))


@pytest.mark.parametrize(
    ("rate", "expected_initializer"), [("0.5", "glorot"), ("len(self.initializer)", "uniform")]
)
def test_an_initializer_field_is_shared_unless_the_plugin_reads_it(tmp_path, rate, expected_initializer):
    method = load_registry([write_descent(tmp_path, 'initializer: str = "glorot"', rate)])["descent"]()
    assert method.get_shared_setting("initializer") == expected_initializer


def test_an_unrelated_input_transform_field_leaves_the_inputs_unchanged(tmp_path):
    x = np.random.default_rng(0).normal(0, 2, 200)
    np.savetxt(tmp_path / "d.csv", np.c_[np.exp(x), x], delimiter=",", header="x,y", comments="")
    plugin = write_descent(tmp_path, 'input_transform: str = "none"', "0.01")
    config = {"dataset": {"path": tmp_path / "d.csv", "target": "y"}, "seeds": 1, "max_epochs": 5}
    config["methods"] = [{"method": "descent", "input_transform": ["none", "sign"]}]
    first, second = nnexp.run(config, plugins=[plugin], out=tmp_path, jobs=1).train_rmse
    assert first == second


def test_a_plugin_replaces_the_built_in_lm(tmp_path):
    (tmp_path / "p.py").write_text(QUICKPROP.replace('"quickprop"', '"lm"'), encoding="utf-8")
    assert "max_growth" in load_registry([tmp_path / "p.py"])["lm"].model_fields
