"""Describes a model in words, for `export` and for the comment of a C header."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from nnexp.data.encoding import NumericScaler
from nnexp.errors import format_count, format_list
from nnexp.metrics import METRICS, Partition
from nnexp.model.model import Model
from nnexp.model.predictions import Predictions

MAX_RARE_CLASS_SHARE = 0.7  # of the rows that each class would have in a balanced table


def describe_size(model: Model) -> str:
    weights = format_count(model.weight_count, "weight")
    constants = format_count(model.preprocessing_constant_count, "preprocessing constant")
    column_count = len(model.inputs) + len(model.unused_inputs)
    return f"It has {weights} and {constants}, and uses {len(model.inputs)} of {column_count} columns"


def describe_numeric_input(model: Model, encoder: NumericScaler) -> str:
    kind = "days since 1970-01-01" if model.is_date(encoder) else "a number"
    bounds = encoder.training_range
    return f"{kind}, {bounds[0]:.10g} to {bounds[1]:.10g} in training" if bounds else kind


def describe_origin(model: Model) -> str:
    return f"{model.origin.get('method')} on {model.origin.get('dataset')}"


def summarize_scores(runs: Iterable[Predictions], partition: Partition) -> dict[str, Any]:
    """Return the mean scores of `runs`, their `baseline` and the `recalls` of rare classes, for `origin`."""
    scores: dict[str, list[float]] = defaultdict(list)
    baseline: dict[str, list[float]] = defaultdict(list)
    recalls: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        for name, score in run.scores.items():
            scores[f"{partition}_{name}"].append(score)
            baseline[f"{partition}_{name}"].append(run.baseline_scores[name])
        if run.task == "classification":
            for index in np.flatnonzero(run.baseline * len(run.names) <= MAX_RARE_CLASS_SHARE):
                recalls[run.names[index]].append(run.recalls[index])
    details = {"baseline": _average_values(baseline), "recalls": _average_values(recalls)}
    return _average_values(scores) | details


def _average_values(values: Mapping[str, list[float]]) -> dict[str, float]:
    """Return the mean of each list's finite values. A score can be undefined on one fold."""
    return {name: fmean(finite) for name, each in values.items() if (finite := [*filter(np.isfinite, each)])}


def describe_score(model: Model) -> str:
    """Return the best available estimate of the model's quality, beside that of a constant prediction."""
    before_refit = model.origin.get("before_refit") or {}
    fold_count = before_refit.get("folds")
    refit_prefix = f"Cross-validated ({fold_count} folds)" if fold_count else "Test"
    sources: tuple[tuple[dict[str, Any], Partition, str], ...] = (
        (before_refit, "test", f"{refit_prefix} {{}}, the mean over the runs before refitting"),
        (model.origin, "test", "Test {}"),
        (model.origin, "train", "Training {} (there were no test rows)"),
    )
    metric = "accuracy" if model.classes else "rmse"
    for scores, partition, template in sources:
        if (score := scores.get(column := f"{partition}_{metric}")) is None:
            continue
        text = template.format(f"{'accuracy' if model.classes else 'RMSE'} {_format_score(metric, score)}")
        if (baseline := scores.get("baseline", {}).get(column)) is None:
            text += "."
        else:
            prediction = describe_baseline(model)
            text += f"; baseline {_format_score(metric, baseline)}, from predicting {prediction}. "
            text += describe_shortfall(metric, score, baseline)
        sentences = text.rstrip(), _describe_rare_classes(scores, partition), _describe_threshold(model)
        return " ".join(filter(None, sentences))
    return "It has no recorded score."


def describe_baseline(model: Model) -> str:
    return "the majority class" if model.classes else "the mean"


def describe_shortfall(metric: str, score: float, baseline: float) -> str:
    """Return a sentence if `score` is no better than `baseline` at the printed precision, or else nothing."""
    is_tied = _format_score(metric, score) == _format_score(metric, baseline)
    if METRICS[metric].loss_sign * (score - baseline) < 0 and not is_tied:
        return ""
    return f"The model does not beat the baseline in {'RMSE' if metric == 'rmse' else metric}."


def _format_score(metric: str, score: float) -> str:
    return f"{score:.4g}" if metric == "rmse" else f"{score:.1f}%"


def _describe_rare_classes(scores: Mapping[str, Any], partition: Partition) -> str:
    recalls, baseline = scores.get("recalls", {}), scores.get("baseline", {})
    if not recalls and not baseline.get("dominant"):
        return ""
    parts = []
    if recalls:
        texts = (f"{recalls[name]:.1f}% of '{name}'" for name in sorted(recalls, key=recalls.get))
        parts.append(f"recall {format_list(texts, 5)}")
    for metric, template in (
        ("balanced_accuracy", "balanced accuracy {:.1f}% (baseline {:.1f}%)"),
        ("auc", "AUC {:.3f} (baseline {:.1f})"),
    ):
        if (column := f"{partition}_{metric}") in scores and column in baseline:
            parts.append(template.format(scores[column], baseline[column]))
    return f"For the rare classes: {'; '.join(parts)}." if parts else ""


def _describe_threshold(model: Model) -> str:
    if model.threshold is None or model.classes is None:
        return ""
    suffix = (
        "" if model.origin.get("scored_threshold") == model.threshold else ", which the scores do not reflect"
    )
    return f"It predicts '{model.classes[1]}' above a probability of {model.threshold:.4g}{suffix}."
