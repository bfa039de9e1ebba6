"""Activations: the check on loading, the compiler, and a plugin's activation in every method."""

import numpy as np
import pytest
from scipy import special
from test_gradients import assert_fits_close, fit_with_every_driver, make_problem

from nnexp.activations import ACTIVATIONS, Activation
from nnexp.errors import InputError
from nnexp.network import Network
from nnexp.trainers.kernels.activation_compiler import activate_array, compile_activation
from nnexp.trainers.kernels.tracing import trace_activation
from nnexp.trainers.optimizers.backprop import SlopeBackprop

RANDOM = np.random.default_rng(0)
NET = np.concatenate([RANDOM.normal(0, scale, 301) for scale in (1e-9, 1, 10, 150)])
SPECIAL_VALUES = np.array([0.0, 1.0, -1.0, 800, -800, 1.7e308, 1e-300, np.inf, -np.inf, np.nan])


def define_activation(output, derivative):
    members = {"compute_output": staticmethod(output), "compute_derivative": staticmethod(derivative)}
    return type("Custom", (Activation,), {"name": "custom", **members})()


def compile_and_apply(activation, net):
    network = Network((1, 1, 1), activation.name, "linear", plugin_activation=activation)
    return activate_array(compile_activation(network), net, True)


def compute_elu(net):
    output = np.zeros_like(net)
    output[net > 0] = net[net > 0]
    output[~(net > 0)] += np.expm1(net[~(net > 0)])
    net *= 0.0  # must not reach the derivative
    return output


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_built_in_activation_passes_the_check_and_compiles_to_its_values(name):
    activation = ACTIVATIONS[name]
    activation.check()
    address = compile_activation(Network((1, 1, 1), name, "linear"))
    for net in (NET, NET[-3:], np.array([np.nan])):
        expected = [activation.compute_output(net), activation.compute_derivative(net)]
        np.testing.assert_allclose(activate_array(address, net, True), expected, rtol=1e-14, atol=3e-14)
        np.testing.assert_allclose(activate_array(address, net, False), expected[:1], rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize(
    "functions",
    [
        (np.exp, np.expm1),
        (lambda x: np.log(abs(x)), lambda x: np.log1p(x * x)),
        (np.sinh, np.cosh),
        (special.erf, lambda x: special.ndtr(x.clip(-5, None))),
        (np.arctan, np.arcsinh),
        (lambda x: np.logaddexp(0, x), lambda x: np.sign(x) * abs(x) ** 0.5),
        (lambda x: x**-3, lambda x: 2.0**x),
        (lambda x: np.maximum(x, 0.1 * x), lambda x: np.minimum(2 * x, np.rint(x))),
        (compute_elu, lambda x: ((x > -1) & (x <= 1) | (x == 800)).astype(float)),
    ],
)
def test_traced_functions_agree_with_numpy_up_to_rounding(functions):
    activation, net = define_activation(*functions), np.append(NET, SPECIAL_VALUES)
    with np.errstate(all="ignore"):
        expected = [function(net.copy()) for function in functions]
    assert trace_activation(activation)
    np.testing.assert_allclose(compile_and_apply(activation, net), expected, rtol=3e-14)


def test_code_that_a_symbol_would_get_wrong_runs_in_numpy():
    activation = define_activation(lambda x: x * ((x > 0) + (x > 1)), lambda x: x > 0)
    np.testing.assert_array_equal(compile_and_apply(activation, NET), [np.maximum(NET, 0), NET > 0])


def test_a_changed_constant_is_compiled_again():
    constants = {"slope": 2.0}
    activation = define_activation(lambda x: np.where(x > 50, constants["slope"] * x, x), np.ones_like)
    assert compile_and_apply(activation, np.array([100.0]))[0] == 200
    constants["slope"] = 3.0
    assert compile_and_apply(activation, np.array([100.0]))[0] == 300


@pytest.mark.parametrize("convert", [lambda x: x, np.asarray], ids=["traced", "called_back"])
def test_a_plugins_tanh_reproduces_the_built_in_one_in_every_driver(convert):
    tanh = define_activation(lambda x: np.tanh(convert(x)), lambda x: 1 - np.tanh(x) ** 2)
    settings = {"hidden": [3, 2], "max_epochs": 5, "learning_rate": 0.05, "slope_learning_rate": 0.05}
    method = SlopeBackprop(activation="custom", **settings).bind_components({"activation": tanh})
    problem, tolerance = make_problem(21, 5), 0 if trace_activation(tanh) else 1e-12
    all_expected = fit_with_every_driver(SlopeBackprop(activation="tanh", **settings), problem, range(3))
    for fits, expected in zip(fit_with_every_driver(method, problem, range(3)), all_expected, strict=True):
        assert_fits_close(fits, expected, tolerance)


def test_an_exception_in_an_activation_leaves_the_kernel():
    def compute_output(net):
        raise KeyboardInterrupt if isinstance(net, np.ndarray) else TypeError

    components = {"activation": define_activation(compute_output, np.ones_like)}
    method = SlopeBackprop(activation="custom").bind_components(components)
    with pytest.raises(KeyboardInterrupt):
        fit_with_every_driver(method, make_problem(5), range(1))


@pytest.mark.parametrize(
    ("output", "derivative", "message"),
    [
        (np.tanh, lambda output: 1 - output**2, "finite differences .* Both take the net input"),
        (lambda x: np.maximum(x, 0.01 * x), lambda x: x > 0, "gives 0 at net = -0.09.* give 0.01"),
        (lambda x: x - x.mean(), np.ones_like, "that element of net alone"),
        (lambda x: x, lambda x: 1.0, "compute_derivative must return an array"),
        (lambda x: max(x, 0), np.ones_like, "compute_output failed on an array"),
        (np.log, np.reciprocal, "compute_output is not finite at net = -20"),
    ],
)
def test_the_check_names_the_fault(output, derivative, message):
    with pytest.raises(ValueError, match=message):
        define_activation(output, derivative).check()


def test_a_stored_network_with_a_plugins_activation_refuses_only_to_predict():
    network = Network((1, 1, 1), "mish", "linear")
    assert network.find_used_inputs(np.ones(network.size)).all()
    with pytest.raises(InputError, match="'mish' comes from a plugin"):
        network.predict(np.ones((1, network.size)), np.ones((2, 1)))
