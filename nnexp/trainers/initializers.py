"""Initial weights, which depend only on the network and the seed."""

from typing import ClassVar

import numpy as np

from nnexp.network import Array, Network

RNG_STREAM = 3  # separates the generator of `draw_layer` from others that the seed starts


class Initializer:
    name: ClassVar[str]

    def draw_layer(self, fan_in: int, fan_out: int, rng: np.random.Generator) -> Array:
        """Return shape (fan_out, fan_in) for zero biases, or (fan_out, fan_in + 1) with the bias last."""
        raise NotImplementedError(f"{self.name} must define draw_layer(self, fan_in, fan_out, rng)")

    def draw_weights(self, network: Network, init_range: float, seeds: range) -> Array:
        """Return weights of shape (len(seeds), network.size)."""
        weights = np.zeros((len(seeds), network.size))
        for run_weights, seed in zip(weights, seeds, strict=True):
            rng = np.random.default_rng([seed, RNG_STREAM])
            for layer in network.layers(run_weights):
                fan_out, fan_in = len(layer), layer.shape[1] - 1
                drawn = np.asarray(self.draw_layer(fan_in, fan_out, rng), float)
                if drawn.shape not in ((fan_out, fan_in), layer.shape):
                    raise ValueError(
                        f"draw_layer(fan_in={fan_in}, fan_out={fan_out}) returned shape {drawn.shape}. "
                        f"Return a row for each unit: {(fan_out, fan_in)}, or {layer.shape} with biases."
                    )
                if not np.isfinite(drawn).all():
                    raise ValueError(f"draw_layer(fan_in={fan_in}, fan_out={fan_out}) returned NaN or inf.")
                layer[:, : drawn.shape[1]] = drawn
        return weights

    def check(self) -> None:
        """Raise ValueError unless `draw_layer` returns valid layers that depend on `rng` alone."""
        network = Network((3, 6, 2), "tanh", "linear")
        first, second = (self.draw_weights(network, 1.0, range(1)) for _ in range(2))
        if not np.array_equal(first, second):
            raise ValueError("draw_layer gave different weights for one seed. Draw from rng alone.")


class Uniform(Initializer):
    """The base of the built-in initialisers, which all rescale the same uniform numbers."""

    name = "uniform"

    def draw_weights(self, network: Network, init_range: float, seeds: range) -> Array:
        # Seed s takes the s-th segment of one stream: a generator for each seed would outlast a small run.
        stream = np.random.Generator(np.random.PCG64(0).advance(seeds.start * network.size))
        weights = 2 * stream.random((len(seeds), network.size)) - 1
        layers = network.layers(weights)
        for layer in layers:
            self.scale_layer(layer, None if layer is layers[-1] else network.activation, init_range)
        return weights

    def scale_layer(self, layer: Array, activation: str | None, init_range: float) -> None:
        """Rescale `layer` (run_count, fan_out, fan_in + 1) from ±1. The output layer has no `activation`."""
        layer *= init_range


class Glorot(Uniform):
    """Glorot and Bengio (2010)."""

    name = "glorot"

    def scale_layer(self, layer: Array, activation: str | None, init_range: float) -> None:
        layer *= np.sqrt(6 / (layer.shape[2] - 1 + layer.shape[1]))
        layer[..., -1] = 0.0


class He(Uniform):
    """He, Zhang, Ren and Sun (2015): variance 2 / fan_in."""

    name = "he"

    def scale_layer(self, layer: Array, activation: str | None, init_range: float) -> None:
        layer *= np.sqrt(6 / (layer.shape[2] - 1))
        layer[..., -1] = 0.0


class NguyenWidrow(Uniform):
    """Nguyen and Widrow (1990), for tanh; logistic(2x) has the same shape as tanh(x)."""

    name = "nguyen_widrow"

    def scale_layer(self, layer: Array, activation: str | None, init_range: float) -> None:
        if activation is None:
            layer *= init_range
            return
        layer[..., :-1] /= np.linalg.norm(layer[..., :-1], axis=-1, keepdims=True)
        layer *= 0.7 * layer.shape[1] ** (1 / (layer.shape[2] - 1)) * (2 if activation == "logistic" else 1)


INITIALIZERS: dict[str, Initializer] = {
    initializer.name: initializer for initializer in (Uniform(), Glorot(), He(), NguyenWidrow())
}
