"""The network: fully connected layers over a flat weight vector, in which a pruned weight is zero.

The vector holds the layers in order, each as a (unit_count, fan_in + 1) matrix with the biases last. A
network with `shortcuts` appends an (output_count, input_count) matrix of input-to-output weights.
Weights have shape (run_count, weight_count), and activations (run_count, unit_count, row_count).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from nnexp.activations import ACTIVATIONS, Activation, compute_network_outputs
from nnexp.errors import InputError

Array = np.ndarray
type Activate = Callable[[Array], Array]

BLOCK_VALUE_COUNT = 32_768  # activations that one run holds at a time, so that they stay in cache


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]  # unit counts of the inputs, the hidden layers and the outputs
    activation: str  # of the hidden units: a key of ACTIVATIONS, or a plugin's name
    output: str  # logistic, softmax or linear
    shortcuts: bool = False  # direct input-to-output weights; requires a hidden layer
    plugin_activation: Activation | None = field(default=None, compare=False)  # None in a stored network

    def get_activation(self) -> Activation:
        """Return the hidden activation. Raise if it is a plugin's and that plugin is not loaded."""
        if activation := self.plugin_activation or ACTIVATIONS.get(self.activation):
            return activation
        raise InputError(
            f"this network cannot predict: its activation '{self.activation}' comes from a plugin, and a "
            f"stored network holds no code. The built-in activations are {', '.join(ACTIVATIONS)}."
        )

    @cached_property
    def layer_weight_count(self) -> int:
        return sum((fan_in + 1) * unit_count for fan_in, unit_count in pairwise(self.sizes))

    @cached_property
    def size(self) -> int:
        """The length of the weight vector."""
        return self.layer_weight_count + self.shortcuts * self.sizes[0] * self.sizes[-1]

    @cached_property
    def block_row_count(self) -> int:
        return max(64, BLOCK_VALUE_COUNT // sum(self.sizes))

    @cached_property
    def connections(self) -> tuple[Array, Array]:
        """The source and target unit of each weight. Unit 0 is the first input, and the bias is the last."""
        starts = np.cumsum((0, *self.sizes))
        sources, targets = [], []
        for source_start, start, stop in zip(starts, starts[1:], starts[2:], strict=False):
            sources.append(np.tile(np.append(np.arange(source_start, start), starts[-1]), stop - start))
            targets.append(np.repeat(np.arange(start, stop), start - source_start + 1))
        if self.shortcuts:
            sources.append(np.tile(np.arange(self.sizes[0]), self.sizes[-1]))
            targets.append(np.repeat(np.arange(starts[-2], starts[-1]), self.sizes[0]))
        return np.concatenate(sources), np.concatenate(targets)

    def layers(self, weights: Array) -> list[Array]:
        """Return a view of `weights` for each layer, of shape (..., unit_count, fan_in + 1)."""
        views, start = [], 0
        for fan_in, unit_count in pairwise(self.sizes):
            stop = start + unit_count * (fan_in + 1)
            views.append(weights[..., start:stop].reshape(*weights.shape[:-1], unit_count, fan_in + 1))
            start = stop
        return views

    def get_shortcut_weights(self, weights: Array) -> Array:
        """Return a view of `weights` of shape (..., output_count, input_count). Requires `shortcuts`."""
        shape = (*weights.shape[:-1], self.sizes[-1], self.sizes[0])
        return weights[..., self.layer_weight_count :].reshape(shape)

    def forward(
        self, weights: Array, inputs: Array, activate: Activate | None = None
    ) -> tuple[list[Array], Array]:
        """Return the input of each layer, with its bias row, and the net input of the output layer.

        `activate` is another implementation of the hidden activation's `compute_output`.
        """
        *hidden_layers, output_layer = self.layers(weights)
        layer_inputs = [inputs]
        for layer in hidden_layers:
            net = np.empty((len(weights), layer.shape[1] + 1, inputs.shape[-1]))
            np.matmul(layer, layer_inputs[-1], out=net[:, :-1])
            net[:, -1] = 1.0  # activating the bias row too saves a copy
            outputs = (activate or self.get_activation().compute_output)(net)
            outputs[:, -1] = 1.0
            layer_inputs.append(outputs)
        net = output_layer @ layer_inputs[-1]
        if self.shortcuts:
            net += self.get_shortcut_weights(weights) @ inputs[..., :-1, :]
        return layer_inputs, net

    def iterate_blocks(self, row_count: int) -> Iterator[slice]:
        step = self.block_row_count
        return (slice(start, start + step) for start in range(0, row_count, step))

    def predict(self, weights: Array, inputs: Array, activate: Activate | None = None) -> Array:
        """Return outputs (run_count, output_count, row_count) for `inputs` (input_count + 1, row_count)."""
        outputs = np.empty((len(weights), self.sizes[-1], inputs.shape[-1]))
        for block in self.iterate_blocks(inputs.shape[-1]):
            net = self.forward(weights, inputs[:, block], activate)[1]
            outputs[..., block] = compute_network_outputs(self.output, net)
        return outputs

    def find_used_inputs(self, weights: Array) -> Array:
        """Return a mask of the inputs that have a path to an output, for `weights` (weight_count,)."""
        is_used = np.ones(self.sizes[-1], dtype=bool)
        for layer in reversed(self.layers(weights)):
            is_used = (layer[is_used, :-1] != 0).any(axis=0)
        if self.shortcuts:
            is_used |= (self.get_shortcut_weights(weights) != 0).any(axis=0)
        return is_used


def append_bias_row(inputs: Array) -> Array:
    """Return `inputs` (input_count, row_count) with a last row of ones, which the biases multiply."""
    return np.concatenate([inputs, np.ones((1, inputs.shape[1]))])


def predict_class_indices(outputs: Array) -> Array:
    """Return class indices for `outputs` (..., output_count, row_count). Two classes share one output."""
    return outputs.argmax(axis=-2) if outputs.shape[-2] > 1 else (outputs[..., 0, :] > 0.5).astype(int)
