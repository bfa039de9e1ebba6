"""The layout that all figures share: a title, a grid of panels, a legend on the right and a caption.

Positions are computed in inches from the measured text. Matplotlib's layout engines draw a figure several
times, and the report of a study has hundreds of panels.
"""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnexp.reporting.plots.axes import Scale, draw_axis, measure_text_width, measure_tick_width

FONT_SIZE, TITLE_FONT_SIZE, SMALL_FONT_SIZE = 9, 10, 8
LINE_HEIGHT = 1.25 / 72  # inches per point of font size
MIN_FIGURE_WIDTH = 6.4
EDGE = 0.1  # inches left free around the figure
AXIS_LABEL_WIDTH = 0.22  # inches, of a vertical axis
AXIS_HEIGHT = 0.48  # inches, of the tick labels and the label of a horizontal axis

RC_PARAMETERS: Any = {
    "text.parse_math": False,  # dollar signs in a label are text
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,  # a fixed position is not measured again
    "figure.dpi": 150,
    "text.hinting": "no_hinting",  # faster, and has the widths that the layout measures
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "nnexp",
}

type LineStyle = dict[str, Any]  # keyword arguments of Line2D


@dataclass(frozen=True)
class FigureText:
    title: str
    caption: str
    legend: Sequence[tuple[str, LineStyle]] = ()
    tags: tuple[str, ...] = ()  # parts of the file name


@dataclass(frozen=True)
class Panel:
    """Adjacent panels with the same `Scale` object share its labels. Without scales, no axes are drawn."""

    x_scale: Scale | None = None
    y_scale: Scale | None = None
    title: str = ""


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    text: FigureText
    panels: list[Axes]


def wrap_text(text: str, width: float, font_size: float = FONT_SIZE, max_line_count: int | None = 4) -> str:
    """Break `text` into lines of at most `width` inches, unless its characters are unusually uneven."""
    # Under an ASCII locale, a name from the file system has surrogate escapes, which Matplotlib rejects.
    text = " ".join(text.encode(errors="surrogateescape").decode(errors="replace").split())
    if (text_width := measure_text_width(text, font_size)) <= width:
        return text
    character_count = max(8, int(0.95 * len(text) * width / text_width))
    return textwrap.fill(text, character_count, max_lines=max_line_count, placeholder="...")


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Within this context, figures are created and rendered without the user's matplotlibrc."""
    with matplotlib.style.context(["default", RC_PARAMETERS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        yield


def _get_column_count(panel_count: int) -> int:
    if panel_count <= 4:
        return 2 if panel_count == 4 else panel_count
    return 3 if panel_count <= 9 else 4


def measure_axis_width(scale: Scale | None) -> float:
    """Return the inches that a labelled vertical axis needs."""
    return measure_tick_width(scale) + AXIS_LABEL_WIDTH if scale else 0.0


def _measure_text_height(text: str, font_size: float) -> float:
    return len(text.splitlines()) * font_size * LINE_HEIGHT


def create_drawing(
    text: FigureText,
    panels: Sequence[Panel],
    size: tuple[float, float] | None = None,
    column_count: int | None = None,
    margins: tuple[float, float] = (0.0, 0.1),
) -> Drawing:
    """Return a figure with the axes of `panels`, row by row.

    `size` is a panel's least width and height, and `margins` are left free beside the grid, in inches.
    """
    column_count = column_count or _get_column_count(len(panels))
    rows = list(batched(panels, column_count, strict=False))
    size = size or ((4.8, 2.8) if len(panels) == 1 else (2.1, 2.6 if len(rows) == 1 else 1.6))
    shares_x = all(a.x_scale is b.x_scale for a, b in zip(panels, panels[column_count:], strict=False))
    shares_y = all(panel.y_scale is row[0].y_scale for row in rows for panel in row)
    axis_width = max(measure_axis_width(panel.y_scale) for panel in panels)
    axis_height = AXIS_HEIGHT if panels[-1].x_scale else 0.1
    column_gap, row_gap = 0.25 if shares_y else axis_width + 0.15, 0.15 if shares_x else axis_height + 0.05

    labels = [wrap_text(label, 3.0, SMALL_FONT_SIZE) for label, _ in text.legend]
    legend_width = max((measure_text_width(label, SMALL_FONT_SIZE) + 0.6 for label in labels), default=0)
    legend_height = sum(_measure_text_height(label, SMALL_FONT_SIZE) + 0.045 for label in labels)
    left = EDGE + margins[0] + axis_width
    fixed_width = left + (column_count - 1) * column_gap + margins[1] + legend_width + EDGE
    width = max(MIN_FIGURE_WIDTH, fixed_width + column_count * size[0])
    panel_width = (width - fixed_width) / column_count

    title = wrap_text(text.title, width - 2 * EDGE, TITLE_FONT_SIZE)
    caption = wrap_text(text.caption, width - 3 * EDGE, SMALL_FONT_SIZE, None)
    titles = {panel: wrap_text(panel.title, panel_width + 0.1) for panel in panels}
    title_heights = [max(_measure_text_height(titles[panel], FONT_SIZE) for panel in row) for row in rows]
    top = EDGE + _measure_text_height(title, TITLE_FONT_SIZE) + 0.15
    gap_height = sum(title_heights) + (len(rows) - 1) * row_gap
    panel_height = max(size[1], (legend_height - gap_height) / len(rows))
    bottom = axis_height + _measure_text_height(caption, SMALL_FONT_SIZE) + EDGE + 0.05
    height = top + gap_height + len(rows) * panel_height + bottom

    drawing = Drawing(figure := Figure((width, height)), text, [])
    figure.text(0.5, 1 - EDGE / height, title, ha="center", va="top", fontsize=TITLE_FONT_SIZE)
    figure.text(EDGE / width, EDGE / height, caption, va="bottom", fontsize=SMALL_FONT_SIZE)
    for index, panel in enumerate(panels):
        row_index, column_index = divmod(index, column_count)
        x = left + column_index * (panel_width + column_gap)
        y = height - top - sum(title_heights[: row_index + 1]) - row_index * row_gap
        axes = add_panel(figure, x, y - (row_index + 1) * panel_height, panel_width, panel_height)
        axes.set_title(titles[panel], pad=4)
        if panel.x_scale and panel.y_scale:
            draw_axis(axes, "bottom", panel.x_scale, not shares_x or index + column_count >= len(panels))
            draw_axis(axes, "left", panel.y_scale, not shares_y or not column_index)
        drawing.panels.append(axes)
    if labels:
        anchor = (1 - (EDGE + legend_width) / width, 1 - (top + title_heights[0]) / height)
        handles = [Line2D([], [], **style) for _, style in text.legend]
        # The leading space keeps a label that starts with an underscore.
        figure.legend(
            handles, [f" {label}" for label in labels], loc="upper left", bbox_to_anchor=anchor,
            fontsize=SMALL_FONT_SIZE, handlelength=2.8, handletextpad=0.3, borderaxespad=0.3,
        )  # fmt: skip
    return drawing


def add_panel(figure: Figure, x: float, y: float, width: float, height: float) -> Axes:
    """Add a panel without axes at the given inches. `draw_axis` sets its limits."""
    figure_width, figure_height = figure.get_size_inches()
    bounds = (x / figure_width, y / figure_height, width / figure_width, height / figure_height)
    panel = figure.add_axes(bounds)
    panel.set_axis_off()
    panel.set_autoscale_on(False)
    return panel
