"""Colours and line styles. A method has the same colour in every figure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self
from zlib import crc32

from nnexp.reporting.plots.canvas import LineStyle
from nnexp.store.results import Results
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
PLUGIN_COLORS = ("#7B2FBE", "#17BECF", "#8C564B", "#E7298A", "#7FB800", "#004D40")
DASHES = ("-", "--", ":", "-.")
MARKERS = ("", "o", "s", "^", "D")


class Palette:
    def __init__(self, methods: Iterable[str]) -> None:
        """A plugin among `methods` gets the colour that its name hashes to, or the next free one."""
        self._colors = dict(METHOD_COLORS)
        for method in sorted(set(methods) - set(METHOD_COLORS)):
            start = crc32(method.encode()) % len(PLUGIN_COLORS)
            candidates = PLUGIN_COLORS[start:] + PLUGIN_COLORS[:start]
            self._colors[method] = min(candidates, key=list(self._colors.values()).count)

    @classmethod
    def from_results(cls, all_results: Iterable[Results]) -> Self:
        return cls(cell.info.method for results in all_results for cell in results.cells)

    def get_color(self, cell: StoredCell) -> str:
        return self._colors[cell.info.method]

    def assign_styles(self, cells: Sequence[StoredCell]) -> list[LineStyle]:
        """Return a style for each of `cells`. Those of one colour differ in dashes, then in markers."""
        styles, counts = [], Counter[str]()
        for color in map(self.get_color, cells):
            marker_index, dash_index = divmod(counts[color], len(DASHES))
            counts[color] += 1
            style: LineStyle = {"color": color, "linestyle": DASHES[dash_index]}
            if marker := MARKERS[marker_index % len(MARKERS)]:
                style |= {"marker": marker, "markevery": 0.12, "markersize": 4, "markerfacecolor": "white"}
            styles.append(style)
        return styles
