"""The figures of `nnexp evaluate`: a model's errors, and the effect of each input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from nnexp.analysis import evaluation
from nnexp.model.importance import MAX_EFFECT_COUNT, PartialDependence, compute_effects
from nnexp.model.predictions import Predictions
from nnexp.network import Array
from nnexp.reporting.plots.axes import Scale, build_category_scale, fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, LineStyle, Panel, create_drawing
from nnexp.reporting.plots.palette import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION

COLORS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)  # they also limit the classes and targets drawn
MAX_POINT_COUNT = 3000
MAX_PANEL_COUNT = 12
MAX_LABEL_LENGTH = 24
MAX_TICK_CHARACTER_COUNT = 20
_REFERENCE_STYLE: LineStyle = {"color": GREY, "linestyle": "--", "linewidth": 0.8}
_PANEL_SIZE = (2.3, 2.2)


def draw_errors(predictions: Predictions) -> Iterator[Drawing]:
    if predictions.task == "classification":
        yield _draw_class_errors(predictions)
    else:
        for index in range(min(len(predictions.names), len(COLORS))):
            yield _draw_residuals(predictions, index)


def _draw_residuals(predictions: Predictions, index: int) -> Drawing:
    name = predictions.names[index]
    rows = np.random.default_rng(0).permutation(predictions.row_count)[:MAX_POINT_COUNT]
    predicted, actual = predictions.predicted[index, rows], predictions.actual[index, rows]
    residuals, x_scale = actual - predicted, _fit_narrow_scale(predicted, "Prediction")
    sample = f"{len(rows):,} random rows" if len(rows) < predictions.row_count else "each row"
    drawing = create_drawing(
        FigureText(f"Errors of {name}", f"A point for {sample}. The dashed line is a perfect prediction."),
        [
            Panel(x_scale, fit_scale(actual, "Actual")),
            Panel(x_scale, fit_scale(np.append(residuals, 0), "Actual less predicted")),
        ],
        _PANEL_SIZE,
    )
    ends = np.array([x_scale.low, x_scale.high])
    for axes, values, reference in zip(drawing.panels, (actual, residuals), (ends, 0 * ends), strict=True):
        axes.plot(predicted, values, ".", color=BLUE, markersize=4, alpha=0.5, markeredgewidth=0)
        axes.plot(ends, reference, **_REFERENCE_STYLE)
    return drawing


def _draw_class_errors(predictions: Predictions) -> Drawing:
    names = predictions.names
    if is_binary := len(names) == 2:
        assert predictions.probabilities is not None
        steps = np.linspace(0, 1, 101)
        x_values = np.union1d(np.quantile(predictions.probabilities[1], steps), steps)
        rates = evaluation.build_threshold_columns(predictions, x_values)
        x_scale = fit_scale([0, 1], f"Threshold for '{_shorten_label(names[1])}'")
        title = f"Finding '{names[evaluation.get_rarer_class(predictions)]}'"
    else:
        x_values, rates = np.arange(len(names)), evaluation.build_class_columns(predictions)
        labels = [_shorten_label(name, max(3, 36 // len(names))) for name in names]
        x_scale, title = build_category_scale(labels, "Class"), "By class"
    line = {} if is_binary else {"linestyle": "", "markerfacecolor": "none"}
    styles: dict[str, LineStyle] = {
        "precision": {"color": BLUE, "marker": "" if is_binary else "o", **line},
        "recall": {"color": VERMILION, "marker": "" if is_binary else "x", "linestyle": "--", **line},
    }
    subject = f"'{names[1]}'" if is_binary else "the predicted class"
    caption = (
        f"Calibration is that of {subject}. A point's area grows with its rows, and the dashed line is ideal."
    )
    drawing = create_drawing(
        FigureText("Precision, recall and calibration", caption, list(styles.items())),
        [
            Panel(x_scale, fit_scale([0, 100], "%"), title),
            Panel(fit_scale([0, 1], "Probability"), fit_scale([0, 1], "Observed frequency"), "Calibration"),
        ],
        _PANEL_SIZE,
    )
    rate_axes, calibration_axes = drawing.panels
    for name, style in styles.items():
        rate_axes.plot(x_values, rates[name], **style)
    bins = evaluation.build_calibration_columns(predictions)
    calibration_axes.plot([0, 1], [0, 1], **_REFERENCE_STYLE)
    areas = 6 + 120 * bins["rows"] / bins["rows"].max()
    calibration_axes.scatter(bins["mean_probability"], bins["frequency"], areas, BLACK, linewidths=0)
    return drawing


def draw_effects(predictions: Predictions) -> Iterator[Drawing]:
    """Yield figures of the numeric inputs and of the categories, for each target or for all classes."""
    names, effects = predictions.names, compute_effects(predictions.parts, predictions.names)
    if predictions.task == "regression":
        subjects = [(name, [index]) for index, name in enumerate(names[: len(COLORS)])]
    elif len(names) == 2:
        index = evaluation.get_rarer_class(predictions)
        subjects = [(f"the probability of '{names[index]}'", [index])]
    else:
        most_frequent = np.argsort(-predictions.baseline, kind="stable")[: len(COLORS)]
        subjects = [("the probabilities", sorted(most_frequent))]
    caption = (
        "The mean prediction if all rows had that value, most important input first. It shows no causation."
    )
    if len(effects) == MAX_EFFECT_COUNT:
        caption += f" At most {MAX_EFFECT_COUNT} inputs are drawn."
    for subject, indices in subjects:
        legend = [(names[index], {"color": color}) for index, color in zip(indices, COLORS, strict=False)]
        text = FigureText(f"Effects on {subject}", caption, legend if len(indices) > 1 else ())
        for is_category in (False, True):
            selected = [effect for effect in effects if (effect.kind == "category") == is_category]
            for batch in batched(selected, MAX_PANEL_COUNT, strict=False):
                yield _draw_effect_panels(text, batch, indices, effects)


def _draw_effect_panels(
    text: FigureText,
    effects: Sequence[PartialDependence],
    indices: list[int],
    all_effects: Sequence[PartialDependence],
) -> Drawing:
    """Draw a curve for a number, and a row for each level of a category. All share the scale of the means."""
    mean_scale = fit_scale(np.hstack([effect.means[indices] for effect in all_effects]), "Mean prediction")
    panels, positions = [], []
    for effect in effects:
        if effect.kind == "category":
            labels = [_shorten_label(str(level)) for level in effect.points]
            positions.append(np.arange(len(labels))[::-1])
            panels.append(Panel(mean_scale, build_category_scale(labels[::-1], ""), effect.name))
        else:
            positions.append(np.array(effect.points))
            fit_x_scale = _fit_date_scale if effect.kind == "date" else _fit_narrow_scale
            panels.append(Panel(fit_x_scale(positions[-1], ""), mean_scale, effect.name))
    drawing = create_drawing(text, panels, (1.9, 1.6))
    for axes, effect, points in zip(drawing.panels, effects, positions, strict=True):
        for means, color in zip(effect.means[indices], COLORS, strict=False):
            if effect.kind == "category":
                axes.plot(means, points, "o", color=color, markersize=4)
            else:
                axes.plot(points, means, ".-", color=color, markersize=3, linewidth=1.2)
    return drawing


def _fit_narrow_scale(values: Array, label: str) -> Scale:
    """Return a horizontal scale with every other tick, if all their labels would overlap in a panel."""
    scale = fit_scale(values, label)
    step = 2 if sum(map(len, scale.tick_labels)) > MAX_TICK_CHARACTER_COUNT else 1
    return replace(scale, ticks=scale.ticks[::step], tick_labels=scale.tick_labels[::step])


def _fit_date_scale(days: Array, label: str) -> Scale:
    scale = fit_scale(days, label)
    ticks = np.linspace(scale.low, scale.high, 5)[1::2]
    return replace(
        scale, ticks=ticks.tolist(), tick_labels=[str(np.datetime64(int(day), "D")) for day in ticks]
    )


def _shorten_label(text: str, length: int = MAX_LABEL_LENGTH) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
