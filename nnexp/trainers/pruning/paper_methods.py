"""The three methods of Lee, Park, Jee and Lee, who prune with the natural gradient's Fisher matrix G.

All share the damped step (G + (λ + μ) I) δ = −(∇L + λw) and the saliency wᵢ² / 2Pᵢᵢ, with P = (G + λI)⁻¹.
docs/pruning.md gives the whole procedure, and where it departs from the printed formulas.
"""

from typing import Any

from nnexp.data.problem import DatasetInfo
from nnexp.trainers.pruning.method import Pruning


class Ssearp(Pruning):
    """Squared error with adaptive regularisation and pruning: Levenberg-Marquardt and Optimal Brain Surgeon.

    The outputs are linear and L = ½ β Σ r², with λ and β by MacKay's rule. It selects by the evidence,
    because the paper's criterion at d = 1 prunes multi-class networks to a few weights. Setting
    `bic_exponent` selects the paper's criterion.
    """

    name = "ssearp"

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        return {"loss": "squared_error", "bic_exponent": None}  # None until get_derived_defaults: not given

    @classmethod
    def get_derived_defaults(cls, settings: dict[str, Any], shape: DatasetInfo) -> dict[str, Any]:
        selection = "evidence" if settings["bic_exponent"] is None else "granger"
        return {"selection": selection, "bic_exponent": 1.0}


class Ngnrp(Pruning):
    """Natural gradient and natural pruning, with no regularisation.

    L is the cross-entropy, and λ = 0.
    """

    name = "ngnrp"

    @classmethod
    def get_data_defaults(cls, shape: DatasetInfo) -> dict[str, Any]:
        return super().get_data_defaults(shape) | {"regularization": "none"}


class Ngarp(Pruning):
    """Natural gradient and natural pruning, with adaptive regularisation.

    L is the cross-entropy, and λ ← γ / ‖w‖² with γ = n − λ tr P (MacKay's rule).
    """

    name = "ngarp"
