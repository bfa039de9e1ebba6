"""Pruning criteria. To add one, write a subclass of `Saliency` and list it in `SALIENCIES`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from math import isnan
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from nnexp.network import Array, Network

if TYPE_CHECKING:
    from nnexp.trainers.pruning.hessian import Hessian  # imports Numba


@dataclass(eq=False)
class SaliencyContext:
    """What a criterion may read of the trained network, whose cost is β L + ½ λ ‖w‖².

    Arrays are indexed like the flat weight vector, hold 0 for removed weights, and are computed on first use.
    """

    network: Network
    rng: np.random.Generator
    _active_indices: Array
    _hessian: Hessian
    _compute_gradient: Callable[[], Array]

    @property
    def penalty(self) -> float:
        """λ, plus the small constant that keeps `inverse_fisher` finite at λ = 0."""
        return self._hessian.shift

    @cached_property
    def layer_slices(self) -> list[slice]:
        """The weights of each layer, and then the shortcuts if the network has them."""
        bounds = [0, *accumulate((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.network.sizes))]
        if self.network.shortcuts:
            bounds.append(self.network.size)
        return list(starmap(slice, pairwise(bounds)))

    @cached_property
    def gradient(self) -> Array:
        """Of β L, where the loss L is summed over the training rows."""
        return self._expand(self._compute_gradient())

    @cached_property
    def fisher(self) -> Array:
        """β G: the Fisher matrix, which approximates the Hessian of β L."""
        return self._expand(self._hessian.compute_fisher())

    @cached_property
    def inverse_fisher(self) -> Array:
        """P = (`fisher` + `penalty` · I)⁻¹, over the remaining weights."""
        return self._expand(self._hessian.compute_inverse())

    @cached_property
    def fisher_diagonal(self) -> Array:
        return self._expand(self._hessian.curvatures)

    @cached_property
    def inverse_fisher_diagonal(self) -> Array:
        return self._expand(self._hessian.inverse_diagonal)

    def _expand(self, values: Array) -> Array:
        expanded, indices = np.zeros((self.network.size,) * values.ndim), self._active_indices
        expanded[indices if values.ndim == 1 else np.ix_(indices, indices)] = values
        return expanded


class Saliency:
    """A pruning criterion: it scores the weights, and the one with the lowest score is removed first."""

    name: ClassVar[str]

    def compute_scores(self, weights: Array, context: SaliencyContext) -> Array:
        """Return a score for each of `weights` (weight_count,). Those of removed weights are ignored."""
        raise NotImplementedError(f"{self.name} must define compute_scores(self, weights, context)")

    def check(self) -> None:
        if type(self).compute_scores is Saliency.compute_scores:
            raise ValueError(f"{type(self).__name__} must define compute_scores(self, weights, context).")


@np.errstate(all="ignore")  # a formula may divide by the zeros of removed weights
def rank_weights(saliency: Saliency, weights: Array, context: SaliencyContext) -> Array:
    """Return the positions in the active indices, by increasing score. Raise if the scores are invalid."""
    scores = np.asarray(saliency.compute_scores(weights.copy(), context))
    if scores.shape != weights.shape or scores.dtype.kind not in "fiub":
        found = f"{scores.dtype} of shape {scores.shape}" if scores.ndim else repr(scores.item())
        raise ValueError(
            f"compute_scores of saliency '{saliency.name}' returned {found}. "
            f"Return a real number for each weight: shape {weights.shape}."
        )
    scores = scores[context._active_indices]
    ranking = scores.argsort(kind="stable")  # NaN sorts last
    if isnan(scores[ranking[-1]]) and np.isfinite(context.fisher_diagonal).all():  # else the run diverged
        index = context._active_indices[ranking[-1]]
        raise ValueError(
            f"compute_scores of saliency '{saliency.name}' returned NaN for weight {index}, which is "
            f"{weights[index]:.6g} and has not been removed. Return a number, or inf to remove it last."
        )
    return ranking


class Full(Saliency):
    """The predicted increase of the cost when the other weights adapt: wᵢ² / 2Pᵢᵢ (Optimal Brain Surgeon)."""

    name = "full"

    def compute_scores(self, weights: Array, context: SaliencyContext) -> Array:
        return weights**2 / (2 * context.inverse_fisher_diagonal)


class Diagonal(Saliency):
    """The predicted increase of the cost when the other weights are fixed (Optimal Brain Damage)."""

    name = "diagonal"

    def compute_scores(self, weights: Array, context: SaliencyContext) -> Array:
        return weights**2 * (context.fisher_diagonal + context.penalty) / 2


class Magnitude(Saliency):
    """The absolute value of the weight."""

    name = "magnitude"

    def compute_scores(self, weights: Array, context: SaliencyContext) -> Array:
        return abs(weights)


class Random(Saliency):
    """A uniform random score: the baseline that every criterion must beat."""

    name = "random"

    def compute_scores(self, weights: Array, context: SaliencyContext) -> Array:
        return context.rng.random(len(weights))


SALIENCIES: dict[str, Saliency] = {
    saliency.name: saliency for saliency in (Full(), Diagonal(), Magnitude(), Random())
}


@dataclass(frozen=True)
class RemovalRule:
    """Which weight is removed next, and whether the others then move by −Pᵢ wᵢ / Pᵢᵢ."""

    saliency: Saliency = SALIENCIES["full"]
    compensate: bool = True
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
