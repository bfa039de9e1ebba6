"""The layout that all figures share: a title, a grid of panels, a legend on the right and a caption.

Positions are computed in inches from the measured text, so a figure is drawn once, with no layout engine.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnexp.reporting.plots.axes import Panel, Scale, draw_axis, measure_text_width, measure_tick_width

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
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.dpi": 150,
    "figure.facecolor": "white",
    "text.usetex": False,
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
class Layout:
    """Lengths are in inches. The margins hold tick labels and axis labels."""

    panel_width: float
    panel_height: float
    column_count: int = 1
    left: float = 0.0
    right: float = 0.1
    bottom: float = AXIS_HEIGHT
    column_gap: float = 0.25
    row_gap: float = 0.15  # not counting the panels' titles


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    text: FigureText
    panels: list[Axes] = field(default_factory=list)


def wrap_text(text: str, width: float, font_size: float = FONT_SIZE, max_line_count: int | None = 4) -> str:
    """Break `text` into lines of at most `width` inches, unless its characters are unusually uneven."""
    text = " ".join(text.split())
    if (text_width := measure_text_width(text, font_size)) <= width:
        return text
    character_count = max(8, int(0.95 * len(text) * width / text_width))
    return textwrap.fill(text, character_count, max_lines=max_line_count, placeholder="...")


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def get_column_count(panel_count: int) -> int:
    return panel_count if panel_count <= 3 else 2 if panel_count == 4 else 3 if panel_count <= 9 else 4


def measure_left_margin(*scales: Scale) -> float:
    """Return the inches that a labelled vertical axis with any of `scales` needs."""
    return max(map(measure_tick_width, scales)) + AXIS_LABEL_WIDTH


def _measure_text_height(text: str, font_size: float) -> float:
    return len(text.splitlines()) * font_size * LINE_HEIGHT


def create_drawing(text: FigureText, layout: Layout, panel_titles: Sequence[str] = ("",)) -> Drawing:
    """Return a figure with an empty panel, without axes, for each of `panel_titles`, row by row."""
    column_count = layout.column_count
    labels = [wrap_text(label, 3.0, SMALL_FONT_SIZE) for label, _ in text.legend]
    legend_width = max((measure_text_width(label, SMALL_FONT_SIZE) + 0.6 for label in labels), default=0)
    legend_height = sum(_measure_text_height(label, SMALL_FONT_SIZE) + 0.045 for label in labels)
    fixed_width = (
        2 * EDGE + layout.left + layout.right + legend_width + (column_count - 1) * layout.column_gap
    )
    width = max(MIN_FIGURE_WIDTH, fixed_width + column_count * layout.panel_width)
    panel_width = (width - fixed_width) / column_count

    title = wrap_text(text.title, width - 2 * EDGE, TITLE_FONT_SIZE)
    caption = wrap_text(text.caption, width - 3 * EDGE, SMALL_FONT_SIZE, None)
    titles = [wrap_text(each, panel_width + 0.1) for each in panel_titles]
    rows = [titles[start : start + column_count] for start in range(0, len(titles), column_count)]
    title_heights = [max(_measure_text_height(each, FONT_SIZE) for each in row) for row in rows]
    top = EDGE + _measure_text_height(title, TITLE_FONT_SIZE) + 0.15
    gap_height = sum(title_heights) + (len(rows) - 1) * layout.row_gap
    panel_height = max(layout.panel_height, (legend_height - gap_height) / len(rows))
    bottom = layout.bottom + _measure_text_height(caption, SMALL_FONT_SIZE) + EDGE + 0.05
    height = top + gap_height + len(rows) * panel_height + bottom

    drawing = Drawing(figure := Figure((width, height)), text)
    figure.text(0.5, 1 - EDGE / height, title, ha="center", va="top", fontsize=TITLE_FONT_SIZE)
    figure.text(EDGE / width, EDGE / height, caption, va="bottom", fontsize=SMALL_FONT_SIZE)
    y = height - top + layout.row_gap
    for row, title_height in zip(rows, title_heights, strict=True):
        y -= layout.row_gap + title_height + panel_height
        for column, panel_title in enumerate(row):
            x = EDGE + layout.left + column * (panel_width + layout.column_gap)
            panel = add_panel(figure, x, y, panel_width, panel_height)
            if panel_title:
                panel.set_title(panel_title, pad=4)
            drawing.panels.append(panel)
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
    panel = figure.add_axes(bounds, axes_class=Panel)
    panel.set_axis_off()
    panel.set_autoscale_on(False)
    return panel


def create_panel_grid(
    text: FigureText, titles: Sequence[str], scales: Mapping[str, Scale], column_count: int | None = None
) -> Drawing:
    """Return a panel for each of `titles` on shared axes. `scales` has the x and the y scale by label."""
    (x_label, x_scale), (y_label, y_scale) = scales.items()
    column_count = column_count or get_column_count(len(titles))
    panel_height = 2.6 if ceil(len(titles) / column_count) == 1 else 1.7
    layout = Layout(2.2, panel_height, column_count, left=measure_left_margin(y_scale))
    drawing = create_drawing(text, layout, titles)
    for index, panel in enumerate(drawing.panels):
        is_last_in_column, is_first_in_row = index + column_count >= len(titles), index % column_count == 0
        draw_axis(panel, "bottom", x_scale, x_label * is_last_in_column, is_last_in_column)
        draw_axis(panel, "left", y_scale, y_label * is_first_in_row, is_first_in_row)
    return drawing
