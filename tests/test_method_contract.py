"""What every method must do. A method is tested by being registered, or by appearing in docs/plugins.md."""

import re

import numpy as np
import pytest
from conftest import ROOT

from nnexp.activations import Activation
from nnexp.config.entries import resolve_defaults
from nnexp.data.loading import load_named
from nnexp.plugins.loading import execute_plugin
from nnexp.plugins.registry import BUILT_IN
from nnexp.plugins.sources import PluginSource
from nnexp.status import CONVERGED, DIVERGED, MAX_EPOCHS, RUNNING
from nnexp.trainers.fitting import fit_methods
from nnexp.trainers.iterative import Iterative
from nnexp.trainers.search_space import find_search_space_errors

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL)
METHODS = BUILT_IN | {
    n: method
    for source in EXAMPLES
    for n, method in execute_plugin(PluginSource(source.encode())).methods.items()
}
ITERATIVE_NAMES = [
    name for name, method in METHODS.items() if issubclass(method, Iterative) and name != "halving"
]


def fit_seeds(name, dataset_name, seeds, components=None, **settings):
    method_class, dataset = METHODS[name], load_named(dataset_name)
    settings = {"hidden": [2], "max_epochs": 30, "tries": 20} | settings
    settings = {key: value for key, value in settings.items() if key in method_class.model_fields}
    method = method_class(**resolve_defaults(method_class, dataset.info, settings) | settings)
    method = method.bind_components(components or {})
    assert not list(method.validate_settings(dataset.info))
    return fit_methods(dataset.build_split(0, method.validation_fraction), [(method, seeds)])[0]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_described_and_its_settings_survive_storage(name):
    method_class = METHODS[name]
    assert method_class.name == name
    assert method_class.__doc__
    method = method_class()
    assert method_class.model_validate(method.model_dump(mode="json"), strict=False) == method
    assert not list(find_search_space_errors(method_class.get_search_space(), method_class.model_fields))
    assert set(method_class.get_added_settings()) <= set(method_class.model_fields)
    if name in BUILT_IN and name in ITERATIVE_NAMES:
        assert method_class.get_search_space()


@pytest.mark.parametrize("name", METHODS)
def test_a_run_depends_only_on_its_seed(name):
    batch, single = fit_seeds(name, "monk3", range(3)), fit_seeds(name, "monk3", range(2, 3))
    assert batch.weights.shape == (3, batch.network.size)
    assert not {RUNNING, DIVERGED} & set(batch.columns["status"])
    np.testing.assert_array_equal(batch.weights[2], single.weights[0])
    for column, values in batch.columns.items():
        np.testing.assert_array_equal(values[2], single.columns[column][0], err_msg=column)


class PluginTanh(Activation):
    name = "plugin_tanh"

    def compute_output(self, net):
        return np.tanh(net)

    def compute_derivative(self, net):
        return 1 - np.tanh(net) ** 2


@pytest.mark.parametrize("name", [name for name in METHODS if "activation" in METHODS[name].model_fields])
def test_a_plugins_tanh_reproduces_the_built_in_one(name):
    actual = fit_seeds(name, "monk3", range(1), {"activation": PluginTanh()}, activation="plugin_tanh")
    expected, other = (fit_seeds(name, "monk3", range(1), activation=each) for each in ("tanh", "sine"))
    np.testing.assert_array_equal(actual.weights, expected.weights)
    assert actual.columns["test_log_loss"] == expected.columns["test_log_loss"]
    assert other.columns["test_log_loss"] != expected.columns["test_log_loss"]


@pytest.mark.parametrize("name", ITERATIVE_NAMES)
def test_iterative_methods_share_the_start_and_the_stopping_rule(name):
    settings = {"hidden": [4], "hidden_slope": 1.0, "init_range": 1.0, "target_error": 0.45}
    start = fit_seeds(name, "xor", range(4), max_epochs=0, **settings)
    np.testing.assert_array_equal(
        start.weights, fit_seeds("bp", "xor", range(4), max_epochs=0, **settings).weights
    )
    assert set(start.columns["status"]) == {MAX_EPOCHS}

    result = fit_seeds(name, "xor", range(4), max_epochs=2000, **settings)
    rows = load_named("xor").build_split(0, 0.0).problem.train
    errors = 0.5 * ((result.network.predict(result.weights, rows.inputs) - rows.targets) ** 2).sum(
        axis=(1, 2)
    )
    np.testing.assert_allclose(result.columns["error"], errors, rtol=1e-9)
    np.testing.assert_array_equal(result.columns["status"] == CONVERGED, errors < 0.45)
    np.testing.assert_allclose(
        result.curves["error"][:, [0, -1]].T, [start.columns["error"], errors], rtol=1e-9
    )

    seed = int(errors.argmin())
    epoch_count = int(result.columns["epochs"][seed])
    assert errors[seed] < 0.45
    for max_epochs, status in ((epoch_count, CONVERGED), (epoch_count - 1, MAX_EPOCHS)):
        columns = fit_seeds(name, "xor", range(seed, seed + 1), max_epochs=max_epochs, **settings).columns
        assert (columns["status"][0], columns["epochs"][0]) == (status, max_epochs)
