"""Pruning criteria. To add one, write a subclass of `Saliency` and list it in `SALIENCIES`."""

from typing import Any, ClassVar

from nnexp.network import Array


class Saliency:
    """A pruning criterion: it scores the weights, and the one with the lowest score is removed first."""

    name: ClassVar[str]

    def compute_scores(self, weights: Array, context: Any) -> Array:
        """Return a score for each of `weights` (weight_count,). Those of removed weights are ignored."""
        raise NotImplementedError(f"{self.name} must define compute_scores(self, weights, context)")

    def check(self) -> None:
        if type(self).compute_scores is Saliency.compute_scores:
            raise ValueError(f"{type(self).__name__} must define compute_scores(self, weights, context).")


class Full(Saliency):
    """The predicted increase of the cost when the other weights adapt: wᵢ² / 2Pᵢᵢ (Optimal Brain Surgeon)."""

    name = "full"

    def compute_scores(self, weights: Array, context: Any) -> Array:
        return weights**2 / (2 * context.inverse_fisher_diagonal)


class Diagonal(Saliency):
    """The predicted increase of the cost when the other weights are fixed (Optimal Brain Damage)."""

    name = "diagonal"

    def compute_scores(self, weights: Array, context: Any) -> Array:
        return weights**2 * (context.fisher_diagonal + context.penalty) / 2


class Magnitude(Saliency):
    """The absolute value of the weight."""

    name = "magnitude"

    def compute_scores(self, weights: Array, context: Any) -> Array:
        return abs(weights)


class Random(Saliency):
    """A uniform random score: the baseline that every criterion must beat."""

    name = "random"

    def compute_scores(self, weights: Array, context: Any) -> Array:
        return context.rng.random(len(weights))


SALIENCIES: dict[str, Saliency] = {
    saliency.name: saliency for saliency in (Full(), Diagonal(), Magnitude(), Random())
}
