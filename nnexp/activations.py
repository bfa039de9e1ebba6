"""The activation functions. Prediction runs this code as written, and training compiles it for SIMD."""

from functools import singledispatch
from math import pi, sqrt
from typing import Any, ClassVar, Literal

import numpy as np

OutputActivation = Literal["logistic", "linear", "softmax"]

# Irregular values, which miss the points where a piecewise activation has no derivative.
CHECKED_NET_INPUTS = np.sinh(np.linspace(-3.7123, 3.6871, 48))


class Activation:
    """An elementwise function of a hidden unit's net input. Both methods return a new array."""

    name: ClassVar[str]

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        raise NotImplementedError(f"{self.name} must define compute_output(self, net)")

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        raise NotImplementedError(f"{self.name} must define compute_derivative(self, net)")

    def check(self) -> None:
        """Raise ValueError unless both methods are elementwise, and agree by finite differences."""
        net, step = CHECKED_NET_INPUTS, 1e-6
        with np.errstate(all="ignore"):
            self._check_method("compute_output")
            derivative = self._check_method("compute_derivative")
            expected = (self.compute_output(net + step) - self.compute_output(net - step)) / (2 * step)
        if len(wrong := np.flatnonzero(~np.isclose(derivative, expected, rtol=1e-4, atol=1e-6))):
            index = wrong[np.abs(net[wrong]).argmin()]
            raise ValueError(
                f"compute_derivative gives {derivative[index]:.6g} at net = {net[index]:.6g}, but finite "
                f"differences of compute_output give {expected[index]:.6g}. Both take the net input."
            )

    def _check_method(self, method_name: str) -> np.ndarray:
        """Return the result of the method `method_name` for CHECKED_NET_INPUTS, as floats."""
        method, net = getattr(self, method_name), CHECKED_NET_INPUTS
        try:
            results = [method(part.copy()) for part in (net, net[::2].reshape(2, 3, -1))]
        except Exception as error:
            raise ValueError(f"{method_name} failed on an array: {type(error).__name__}: {error}") from error
        if list(map(np.shape, results)) != [net.shape, (2, 3, len(net) // 12)]:
            raise ValueError(f"{method_name} must return an array with the shape of net.")
        values = np.asarray(results[0], float)
        if not (is_finite := np.isfinite(values)).all():
            raise ValueError(f"{method_name} is not finite at net = {net[~is_finite][0]:.6g}.")
        if not np.allclose(values[::2], np.ravel(results[1]), rtol=1e-9, atol=1e-12):
            raise ValueError(f"each element of {method_name}(net) must depend on that element of net alone.")
        return values


@singledispatch
def compute_logistic(net: Any) -> Any:
    """The primitive that NumPy lacks. `kernels.tracing` registers its compiled form."""
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(-net))


class Logistic(Activation):
    name = "logistic"

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return compute_logistic(net)

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        output = compute_logistic(net)
        return output * (1.0 - output)


class Tanh(Activation):
    name = "tanh"

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return np.tanh(net)

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        return 1.0 - np.tanh(net) ** 2


class Relu(Activation):
    name = "relu"

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return np.maximum(net, 0.0)

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        return np.where(net > 0.0, 1.0, 0.0)


class Gelu(Activation):
    """The tanh form of Hendrycks and Gimpel (2016), with ½ (1 + tanh u) written as logistic(2u)."""

    name = "gelu"
    LINEAR = 2 * sqrt(2 / pi)
    CUBIC = 0.044715 * LINEAR

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return net * self._compute_gate(net)

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        gate = self._compute_gate(net)
        return gate + net * gate * (1.0 - gate) * (self.LINEAR + 3 * self.CUBIC * net**2)

    def _compute_gate(self, net: np.ndarray) -> np.ndarray:
        return compute_logistic(net * (self.LINEAR + self.CUBIC * net**2))


class Silu(Activation):
    name = "silu"

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return net * compute_logistic(net)

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        gate = compute_logistic(net)
        return gate + net * gate * (1.0 - gate)


class Softsign(Activation):
    name = "softsign"

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return net * (1.0 / (1.0 + np.abs(net)))  # the derivative shares this division

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        return (1.0 / (1.0 + np.abs(net))) ** 2


class Sine(Activation):
    name = "sine"

    def compute_output(self, net: np.ndarray) -> np.ndarray:
        return np.sin(net)

    def compute_derivative(self, net: np.ndarray) -> np.ndarray:
        return np.cos(net)


ACTIVATIONS: dict[str, Activation] = {
    activation.name: activation
    for activation in (Logistic(), Tanh(), Relu(), Gelu(), Silu(), Softsign(), Sine())
}


def compute_network_outputs(name: str, net: np.ndarray) -> np.ndarray:
    """Apply the output activation `name` to `net` (..., output_count, row_count). May return `net` itself."""
    if name == "softmax":
        exponentials = np.exp(net - net.max(axis=-2, keepdims=True))
        exponentials /= exponentials.sum(axis=-2, keepdims=True)
        return exponentials
    return net if name == "linear" else compute_logistic(net)
