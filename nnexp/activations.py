"""The table of activation functions. Arrays have shape (..., unit_count, row_count)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

HiddenActivation = Literal["logistic", "tanh", "relu"]
OutputActivation = Literal["logistic", "linear", "softmax"]


@dataclass(frozen=True)
class Activation:
    apply: Callable[[np.ndarray], object]  # overwrites the net input with the output
    derivative: Callable[[np.ndarray], np.ndarray] | None  # from the output; None unless it is a hidden one
    onnx_operator: str


def _apply_logistic(net: np.ndarray) -> None:
    with np.errstate(over="ignore"):
        np.exp(np.negative(net, out=net), out=net)
    net += 1.0
    np.divide(1.0, net, out=net)


def _apply_softmax(net: np.ndarray) -> None:
    net -= net.max(axis=-2, keepdims=True)
    np.exp(net, out=net)
    net /= net.sum(axis=-2, keepdims=True)


def _subtract_square(minuend: np.ndarray | float, output: np.ndarray) -> np.ndarray:
    square = output * output
    return np.subtract(minuend, square, out=square)


ACTIVATIONS = {
    "logistic": Activation(_apply_logistic, lambda output: _subtract_square(output, output), "Sigmoid"),
    "tanh": Activation(
        lambda net: np.tanh(net, out=net), lambda output: _subtract_square(1.0, output), "Tanh"
    ),
    "relu": Activation(lambda net: np.maximum(net, 0.0, out=net), lambda output: output > 0.0, "Relu"),
    "linear": Activation(lambda net: None, None, "Identity"),
    "softmax": Activation(_apply_softmax, None, "Softmax"),
}
KINDS = tuple(ACTIVATIONS)  # compiled kernels identify an activation by its index


def apply_activation(name: str, net: np.ndarray) -> np.ndarray:
    """Overwrite `net` with the output of the activation `name`, and return it."""
    ACTIVATIONS[name].apply(net)
    return net


def compute_derivative(name: str, output: np.ndarray) -> np.ndarray:
    """Return the derivative of the hidden activation `name`, given its `output`."""
    derivative = ACTIVATIONS[name].derivative
    assert derivative is not None
    return derivative(output)
