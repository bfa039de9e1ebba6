"""Describes a model in words, for `export` and for the comment of a C header."""

from typing import Any

from nnexp.errors import format_count
from nnexp.metrics import Partition, get_main_score
from nnexp.model.model import Model


def describe_size(model: Model) -> str:
    weights = format_count(model.weight_count, "weight")
    constants = format_count(model.preprocessing_constant_count, "preprocessing constant")
    column_count = len(model.inputs) + len(model.unused_inputs)
    return f"It has {weights} and {constants}, and uses {len(model.inputs)} of {column_count} columns"


def describe_score(model: Model) -> str:
    """Return the best available estimate of the model's quality, with the rows that it was measured on."""
    before_refit = model.origin.get("before_refit", {})
    fold_count = before_refit.get("folds")
    refit_prefix = f"Cross-validated ({fold_count} folds)" if fold_count else "Test"
    is_regression = model.classes is None
    sources: tuple[tuple[dict[str, Any], Partition, str], ...] = (
        (before_refit, "test", f"{refit_prefix} {{}}, the mean over the runs before refitting."),
        (model.origin, "test", "Test {}."),
        (model.origin, "train", "Training {}; there were no test rows."),
    )
    for scores, partition, template in sources:
        if (score := scores.get(get_main_score(is_regression, partition))) is not None:
            return template.format(f"RMSE {score:.4g}" if is_regression else f"accuracy {score:.1f}%")
    return "It has no recorded score."
