"""Loading a plugin: its settings, search space, version and names."""

import pickle
import re
import shutil

import numpy as np
import pytest
from conftest import ROOT, read_cells

import nnexp
from nnexp.execution import pools
from nnexp.plugins.registry import build_method, load_registry, load_worker_registry
from nnexp.plugins.sources import collect_source

QUICKPROP = (ROOT / "docs" / "quickprop.py").read_text(encoding="utf-8")
MANUAL = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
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
    assert QUICKPROP in MANUAL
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
        (QUICKPROP.replace('"quickprop"', '"bp"'), "the method name 'bp' is taken"),
        (QUICKPROP.replace('"quickprop"', '"lm"'), "the method name 'lm' is taken"),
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
    space = load_registry([write_descent(tmp_path, declaration)]).methods["descent"].get_search_space()
    assert space == ({"learning_rate": {"log_uniform": expected_range}} if expected_range else {})


def test_fields_may_have_the_names_of_attributes_and_later_columns(tmp_path):
    names = [
        "search_space",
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


def test_an_unrelated_input_transform_field_leaves_the_inputs_unchanged(tmp_path):
    x = np.random.default_rng(0).normal(0, 2, 200)
    np.savetxt(tmp_path / "d.csv", np.c_[np.exp(x), x], delimiter=",", header="x,y", comments="")
    plugin = write_descent(tmp_path, 'input_transform: str = "none"', "0.01")
    config = {"dataset": {"path": tmp_path / "d.csv", "target": "y"}, "seeds": 1, "max_epochs": 5}
    config["methods"] = [{"method": "descent", "input_transform": ["none", "sign"]}]
    first, second = nnexp.run(config, plugins=[plugin], out=tmp_path, jobs=1).train_rmse
    assert first == second


def run_plugin(directory, source, **config):
    (directory / "p.py").write_text(source)
    config = {"dataset": "xor", "seeds": 4, "methods": ["plugins"]} | config
    return nnexp.run(config, plugins=[directory / "p.py"], out=directory / "results", jobs=1, quiet=True)


def test_a_redeclared_default_holds_on_a_file_and_under_trials(tmp_path):
    plugin = write_descent(tmp_path, 'activation: str = "relu"; max_epochs: int = 77; search_space = {}')
    for trials in ("", "trials: 2"):
        (cell,) = read_cells(tmp_path, f"dataset: monk1\nmethods: [descent]\n{trials}", plugins=[plugin])
        assert (cell.method.activation, cell.method.max_epochs) == ("relu", 77)
    assert cell.protocol_deviations == ("activation", "max_epochs")


@pytest.mark.parametrize(
    ("declaration", "rate", "message"),
    [
        ('activation: str = "swish"', "0.5", "activation of descent is 'swish'"),
        ('loss: str = "huber"', "0.5", "does not accept 'huber'"),
        ("max_epochs: int = -1", "0.5", "does not accept -1"),
        ("initializer: float = 0.1", "self.initializer", "cannot have a setting called 'initializer'"),
        ("trials: int = 3", "0.5", "cannot have a setting called 'trials'"),
    ],
)
def test_a_setting_that_collides_with_an_inherited_one_is_refused(tmp_path, declaration, rate, message):
    plugin = write_descent(tmp_path, declaration, rate)
    with pytest.raises(nnexp.InputError, match=message):
        read_cells(
            tmp_path,
            "dataset: monk1\nmethods: [descent]",
            plugins=[plugin],
        )


MOMENTUM = """from typing import ClassVar
from nnexp import UpdateRule

class Momentum(UpdateRule):
    name = "momentum"
    {declaration}

    def step(self, weights, gradient, state):
        {velocity} = 0.9 * {previous} - 0.5 * gradient
        return {velocity}
"""


@pytest.mark.parametrize("elementwise", [False, True])
@pytest.mark.parametrize(
    ("declaration", "velocity", "previous"),
    [
        ("_velocity: float = 0.0", "self._velocity", "self._velocity"),
        ("pass", "self._velocity", "getattr(self, '_velocity', 0.0)"),
        ("buffers: ClassVar[dict] = {}", "self.buffers[0]", "self.buffers.get(0, 0.0)"),
        ("buffers: ClassVar[dict] = {}", "Momentum.buffers[0]", "Momentum.buffers.get(0, 0.0)"),
        ("velocity: ClassVar = 0.0", "type(self).velocity", "self.velocity"),
        ("pass", "type(self).velocity", "getattr(self, 'velocity', 0.0)"),
    ],
)
def test_state_on_self_belongs_to_one_run(tmp_path, declaration, velocity, previous, elementwise):
    declaration += f"; elementwise = {elementwise}"
    source = MOMENTUM.format(declaration=declaration, velocity=velocity, previous=previous)
    methods = ["momentum", {"method": "bp", "learning_rate": 0.5, "momentum": 0.9}]
    runs = run_plugin(tmp_path, source, methods=methods, max_epochs=30)
    np.testing.assert_allclose(runs.error[:4], runs.error[4:], rtol=1e-10)


WHOLE_FIT = """import numpy as np
from nnexp import Fit, NetworkMethod

class Whole(NetworkMethod):
    name = "whole"
    _call_count: int = 0

    def fit(self, problem, seed):
        self._call_count += 1
        weights = np.linspace(1, 2, self.network(problem.shape).size)
        path = [weights * (np.arange(len(weights)) >= count) for count in (0, 5, 10, 15)]
        return {fit}
"""


def test_a_whole_fit_gets_its_own_instance_in_each_run(tmp_path):
    runs = run_plugin(tmp_path, WHOLE_FIT.format(fit="Fit(weights, epochs=self._call_count)"))
    assert list(runs.epochs) == [1] * 4


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ("Fit(weights, epochs=-5)", "Fit.epochs is -5"),
        ("Fit(weights, epochs=3 * 10**9)", "Fit.epochs is 3000000000"),
        ("Fit(weights, epochs=float('nan'))", "Fit.epochs is nan"),
        ("Fit(weights, path=[weights[1:]])", "Fit.path has an item of shape"),
        ("Fit(weights, path=[weights, weights])", "the same array twice"),
    ],
)
def test_an_impossible_fit_is_not_stored(tmp_path, fit, message):
    with pytest.raises(nnexp.RunsFailed, match=message):
        run_plugin(tmp_path, WHOLE_FIT.format(fit=fit))
    assert not list(tmp_path.rglob("*.npz"))


def test_a_budget_selects_from_the_path_of_a_whole_fit(tmp_path):
    source = WHOLE_FIT.format(fit="Fit(weights, path=path)")
    runs = run_plugin(tmp_path, source, seeds=1, weight_budget=[10, 21])
    assert runs.weights[0] == 6
    paths = nnexp.load_paths(tmp_path / "results").query("weight_budget == 21")
    assert runs.weights[1] == paths.weights[paths.selected].item() < 21  # large weights saturate the output
    with pytest.raises(nnexp.RunsFailed, match=r"weight_budget is 5, but the smallest .* has 6 weights"):
        run_plugin(tmp_path, source, weight_budget=5)


@pytest.mark.parametrize(
    ("statement", "rate"),
    [
        ("from lab.rates import RATE", "RATE"),
        ("import lab.rates", "lab.rates.RATE"),
        ("from lab import api", "api.get_rate()"),
    ],
)
def test_an_imported_module_belongs_to_the_version(tmp_path, statement, rate):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "api.py").write_text("def get_rate():\n    from .rates import RATE\n    return RATE")
    source = f"{statement}\n" + DESCENT.format(declaration="", rate=rate)
    errors = []
    for text in ("RATE = 0.5", "RATE = 0.5  # a comment", "RATE = 0.0"):
        (tmp_path / "lab" / "rates.py").write_text(text)
        errors.append(run_plugin(tmp_path, source, seeds=1, max_epochs=20).error[0])
    assert errors[0] == errors[1] < errors[2]
    assert list(nnexp.load_runs(tmp_path / "results").error) == [errors[2]]
    assert len(nnexp.load_runs(tmp_path / "results", superseded=True)) == 2
    assert [path.read_text() for path in (tmp_path / "results").rglob("*.py")] == [source]


def test_a_worker_needs_none_of_the_plugins_files(tmp_path, monkeypatch):
    (directory := tmp_path / "library").mkdir()
    (directory / "lab_rates.py").write_text("import numpy\nRATE = 0.25")
    monkeypatch.syspath_prepend(directory)
    with write_descent(tmp_path, "", "get_rate()").open("a") as file:
        file.write("def get_rate():\n    import lab_rates\n    return lab_rates.RATE")
    source = collect_source(tmp_path / "p.py")
    assert [module.name for module in source.modules] == ["lab_rates"]
    shutil.rmtree(directory)
    method = build_method(load_worker_registry([pickle.loads(pickle.dumps(source))]), "descent", {})
    assert method.step(0.0, 2.0, {}) == -0.5


def test_a_spawned_worker_returns_no_object_of_a_plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "CAN_FORK", False)
    load_registry([write_descent(tmp_path, "")])  # this process and the worker now name the next plugin apart
    source = re.search(r"```python\n([^`]*class Snake.*?)```", MANUAL, re.DOTALL)[1]
    assert len(run_plugin(tmp_path, source, methods=["bp"], activation="snake", max_epochs=3)) == 4


def test_the_table_shows_the_size_of_the_documented_pruning_method(cli):
    cli.write("p.py", re.search(r"```python\n([^`]*class Halving.*?)```", MANUAL, re.DOTALL)[1])
    cli.write("c.yaml", "{dataset: monk1, seeds: 1, max_epochs: 20, weight_budget: 6, methods: [halving]}")
    assert re.search(r"Weights +6\b", cli("run", "c.yaml", "--plugin", "p.py").stdout)


def test_a_run_without_a_path_has_its_result_as_its_only_step(tmp_path):
    source = WHOLE_FIT.format(fit="Fit(weights, path=path if seed == 2 else [])")
    for seed_count in (1, 4):  # the first batch has no path at all
        runs = run_plugin(tmp_path, source, seeds=seed_count)
    steps = nnexp.load_paths(tmp_path / "results")
    assert list(steps.groupby("seed").size()) == [1, 1, 4, 1]
    columns = ["seed", "weights", "train_accuracy"]
    np.testing.assert_array_equal(steps[steps.selected][columns], runs[columns])
