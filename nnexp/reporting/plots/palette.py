"""Colours and line styles. A cell's colour depends on that cell alone, so it is the same in every figure."""

from collections import Counter
from collections.abc import Mapping
from zlib import crc32

from nnexp.analysis.groups import SALIENCY
from nnexp.reporting.plots.canvas import LineStyle
from nnexp.store.stored_cell import StoredCell

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
BLACK, GREY = "#000000", "#888888"

METHOD_COLORS = {
    "bp": BLACK,
    "slope_bp": BLUE,
    "rprop": GREEN,
    "adam": VERMILION,
    "lbfgs": PURPLE,
    "lm": ORANGE,
    "ssearp": SKY,
    "ngnrp": "#999933",
    "ngarp": "#882255",
    "compact": "#332288",
    "linear": GREY,
}
SALIENCY_COLORS = {"diagonal": BLUE, "magnitude": ORANGE, "random": GREEN}  # in place of the method's colour
PLUGIN_COLORS = ("#7B2FBE", "#17BECF", "#8C564B", "#E7298A", "#7FB800", "#004D40", "#B2182B")
DASHES = ("-", "--", ":", "-.")
MARKERS = ("", "o", "s", "^", "D")


def get_color(cell: StoredCell) -> str:
    """Return the colour of the pruning criterion or the method of `cell`. A plugin's name hashes to one."""
    name, colors = cell.info.method, METHOD_COLORS
    if SALIENCY in cell.info.non_default_names and SALIENCY not in cell.info.searched:
        name, colors = str(cell.info.settings[SALIENCY]), SALIENCY_COLORS
    return colors.get(name) or PLUGIN_COLORS[crc32(name.encode()) % len(PLUGIN_COLORS)]


def assign_styles(cells: Mapping[str, StoredCell]) -> dict[str, LineStyle]:
    """Return a style for each name in `cells`. Those of one colour differ in dashes, then in markers."""
    styles, counts = {}, Counter[str]()
    for name, cell in cells.items():
        color = get_color(cell)
        marker_index, dash_index = divmod(counts[color], len(DASHES))
        counts[color] += 1
        style: LineStyle = {"color": color, "linestyle": DASHES[dash_index]}
        if marker := MARKERS[marker_index % len(MARKERS)]:
            style |= {"marker": marker, "markevery": 0.12, "markersize": 4, "markerfacecolor": "white"}
        styles[name] = style
    return styles
