"""Axis limits, ticks and labels.

Matplotlib's own ticks are five artists each, located again for every panel and every measurement, which
doubles a figure's time. Here a `Scale` locates its ticks once, and a panel draws them as one artist.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, floor, log10
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT, TICKRIGHT
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

type Side = Literal["left", "right", "bottom"]

TICK_FONT_SIZE = 8
TICK_LABEL_OFFSET = 5.5  # points from the spine
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-100, 1e100  # of a value that can set a limit
MAX_TICK_COUNT = 6
_TICK_MARKERS = {"left": TICKLEFT, "right": TICKRIGHT, "bottom": TICKDOWN}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True, eq=False)
class Scale:
    label: str
    low: float
    high: float
    is_log: bool
    ticks: Sequence[float]
    tick_labels: Sequence[str]
    minor_ticks: Sequence[float] = ()


def fit_scale(
    values: ArrayLike, label: str, is_log: bool = False, padding: float = 0.05, is_integer: bool = False
) -> Scale:
    """Return a scale that covers the finite `values`, extended by the fraction `padding` at each end.

    A logarithmic scale ignores values that are not positive. Constant values, or none, give a valid scale.
    """
    array = np.ravel(np.asarray(values, float))
    array = array[np.abs(array) < MAX_MAGNITUDE]
    if is_log:
        array = np.log10(array[array > MIN_MAGNITUDE])
    low, high = (float(array.min()), float(array.max())) if len(array) else (0.0, 1.0)
    margin = padding * (high - low)
    if high - low <= 1e-6 * abs(high) + MIN_MAGNITUDE:
        margin = 0.5 if is_log or abs(high) < MIN_MAGNITUDE else 0.1 * abs(high)
    low, high = low - margin, high + margin
    if is_log:
        return _build_log_scale(label, 10**low, 10**high, is_integer)
    ticks = _locate_linear_ticks(low, high, is_integer)
    return Scale(label, low, high, False, ticks, list(map(format_tick, ticks)))


def build_category_scale(tick_labels: Sequence[str], label: str, max_tick_count: int = 12) -> Scale:
    """Return a scale on which the i-th of `tick_labels` is at position i."""
    ticks = range(0, len(tick_labels), ceil(len(tick_labels) / max_tick_count))
    return Scale(label, -0.5, len(tick_labels) - 0.5, False, ticks, [tick_labels[index] for index in ticks])


def exceeds_ratio(values: ArrayLike, ratio: float) -> bool:
    """Return whether the finite `values` are positive, and the largest exceeds `ratio` times the least."""
    array = np.asarray(values, float)
    array = array[np.isfinite(array)]
    return bool(len(array) and 0 < array.min() < array.max() / ratio)


def format_tick(value: float) -> str:
    mantissa, _, exponent = f"{value:zg}".partition("e")
    if exponent:
        mantissa = f"{mantissa}×".removeprefix("1×") + "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return mantissa.replace("-", "−")


def _locate_linear_ticks(low: float, high: float, is_integer: bool) -> list[float]:
    locator = MaxNLocator(MAX_TICK_COUNT, steps=[1, 2, 5, 10], integer=is_integer, min_n_ticks=1)
    return _select_within(locator.tick_values(low, high), low, high)


def _select_within(ticks: ArrayLike, low: float, high: float) -> list[float]:
    array = np.ravel(ticks)
    return array[(array >= low - 1e-9 * abs(low)) & (array <= high + 1e-9 * abs(high))].tolist()


def _build_log_scale(label: str, low: float, high: float, is_integer: bool) -> Scale:
    exponents = np.arange(floor(log10(low)), ceil(log10(high)) + 1)
    decades, decade_count = 10.0**exponents, log10(high / low)
    if decade_count < 0.8:
        ticks = _locate_linear_ticks(low, high, is_integer)
    elif decade_count < 2.1:
        ticks = _select_within(np.outer(decades, (1, 2, 5)), low, high)
    else:
        stride = ceil(decade_count / (MAX_TICK_COUNT - 1))
        ticks = _select_within(decades[exponents % stride == 0], low, high)
    minor_ticks = np.outer(decades, range(1, 10)) if decade_count <= 7 else decades
    labels = list(map(format_tick, ticks))
    if decade_count >= 2.1 and not 1e-3 <= ticks[0] <= ticks[-1] <= 1e4:  # one notation for all labels
        labels = ["10" + str(round(log10(tick))).translate(_SUPERSCRIPTS) for tick in ticks]
    return Scale(label, low, high, True, ticks, labels, _select_within(minor_ticks, low, high))


@cache
def measure_text_width(text: str, font_size: float) -> float:
    """Return the width in inches of the longest line of `text`."""
    font = FontProperties(size=font_size)
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))
    return max(widths) / 72


def measure_tick_width(scale: Scale) -> float:
    """Return the inches that the ticks and tick labels of a vertical `scale` take beside the spine."""
    widths = (measure_text_width(label, TICK_FONT_SIZE) for label in scale.tick_labels)
    return max(widths, default=0) + TICK_LABEL_OFFSET / 72


def draw_axis(panel: Axes, side: Side, scale: Scale, has_labels: bool = True) -> None:
    """Set the limits of `panel` along `side` to `scale`, and draw the spine, ticks, grid and labels."""
    is_horizontal, edge = side == "bottom", float(side == "right")
    if scale.is_log:
        (panel.set_xscale if is_horizontal else panel.set_yscale)("log")
    (panel.set_xlim if is_horizontal else panel.set_ylim)(scale.low, scale.high)
    transform = panel.get_xaxis_transform() if is_horizontal else panel.get_yaxis_transform()

    def orient(along: Any, across: Any) -> tuple[Any, Any]:
        return (along, across) if is_horizontal else (across, along)

    def add_line(along: ArrayLike, across: ArrayLike, **style: Any) -> None:
        defaults: dict[str, Any] = {"color": "black", "linewidth": 0.8, "markeredgewidth": 0.7}
        line = Line2D(*orient(along, across), transform=transform, clip_on=False, **defaults | style)
        panel.add_artist(line)

    def add_text(along: float, text: str, offset: float, base: Any, **style: Any) -> None:
        shifted = offset_copy(
            base, panel.get_figure(root=True), *orient(0, offset if edge else -offset), units="points"
        )
        alignment = {"bottom": "top", "left": "right", "right": "left"}[side]
        horizontal, vertical = orient("center", alignment) if is_horizontal else (alignment, "center")
        panel.text(*orient(along, edge), text, transform=shifted, ha=horizontal, va=vertical, **style)

    add_line([scale.low, scale.high], [edge, edge])
    for ticks, length in ((scale.ticks, 3.5), (scale.minor_ticks, 2)):
        if ticks:
            add_line(ticks, [edge] * len(ticks), linestyle="", marker=_TICK_MARKERS[side], markersize=length)
    if side == "left":
        add_line(
            np.repeat(scale.ticks, 3), np.tile([0, 1, np.nan], len(scale.ticks)), color="#e8e8e8", zorder=0
        )
    if has_labels:
        for tick, text in zip(scale.ticks, scale.tick_labels, strict=True):
            add_text(tick, text, TICK_LABEL_OFFSET, transform, fontsize=TICK_FONT_SIZE)
        offset = TICK_LABEL_OFFSET + TICK_FONT_SIZE if is_horizontal else 72 * measure_tick_width(scale)
        label = scale.label[:1].upper() + scale.label[1:]
        add_text(0.5, label, offset + 4, panel.transAxes, rotation=0 if is_horizontal else 90)
