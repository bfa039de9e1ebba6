"""A pruned network, with the names of its inputs and outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.collections import LineCollection

from nnexp.analysis.groups import Group
from nnexp.data.encoding import ColumnEncoder, NumericScaler, OneHotEncoder, build_encoder
from nnexp.errors import format_count
from nnexp.metrics import WEIGHTS
from nnexp.network import Array, Network
from nnexp.reporting.descriptions import join_sentences
from nnexp.reporting.plots.axes import measure_text_width
from nnexp.reporting.plots.canvas import (
    FONT_SIZE,
    SMALL_FONT_SIZE,
    Drawing,
    FigureText,
    LineStyle,
    Panel,
    create_drawing,
)
from nnexp.reporting.plots.palette import BLACK, BLUE, GREY, VERMILION
from nnexp.reporting.plots.plotted_cells import PlotOptions
from nnexp.reporting.plots.pruning_paths import select_exported_run, select_pruned_cells
from nnexp.store.stored_cell import StoredCell

MAX_UNIT_COUNT = 100  # in one layer of a readable figure
MAX_NAME_LENGTH = 36
SHORTCUT_BAND_HEIGHT = 0.3  # the fraction of the height, below the hidden units, through which shortcuts pass
POSITIVE_STYLE: LineStyle = {"color": BLUE, "linestyle": "-"}
NEGATIVE_STYLE: LineStyle = {"color": VERMILION, "linestyle": "--"}


@dataclass(frozen=True)
class Edge:
    points: Array  # (point_count, 2)
    weight: float


@dataclass(frozen=True)
class Graph:
    """Layer i is at x = i, and y is from 0 to 1."""

    heights: list[dict[int, float]]  # for each layer, the y of each live unit by its index
    edges: list[Edge]
    shortcut_count: int


def build_graph(network: Network, weights: Array) -> Graph | None:
    """Return the layout of `weights` (weight_count,), or None if a layer exceeds `MAX_UNIT_COUNT` units."""
    layers = [layer[:, :-1] for layer in network.layers(weights)]
    shortcuts = (
        network.get_shortcut_weights(weights) if network.shortcuts else np.zeros((0, network.sizes[0]))
    )
    is_live = [*(layer.any(axis=0) for layer in layers), np.ones(network.sizes[-1], bool)]
    is_live[0] |= shortcuts.any(axis=0)
    if max(mask.sum() for mask in is_live) > MAX_UNIT_COUNT:
        return None
    has_band = shortcuts.any() and any(mask.any() for mask in is_live[1:-1])
    heights = []
    for depth, units in enumerate(map(np.flatnonzero, is_live)):
        span = 1 - SHORTCUT_BAND_HEIGHT * (has_band and 0 < depth < len(layers))
        heights.append({int(unit): 1 - span * (i + 0.5) / len(units) for i, unit in enumerate(units)})
    edges = [
        Edge(
            np.array([(depth, heights[depth][source]), (depth + 1, heights[depth + 1][target])]),
            layer[target, source],
        )
        for depth, layer in enumerate(layers)
        for target, source in np.argwhere(layer).tolist()
        if target in heights[depth + 1]
    ]
    pairs = np.argwhere(shortcuts.T).tolist()
    for index, (source, target) in enumerate(pairs):
        x, y = np.array([0.0, len(layers)]), np.array([heights[0][source], heights[-1][target]])
        if has_band:
            band_y = SHORTCUT_BAND_HEIGHT * (0.95 - 0.7 * (index + 0.5) / len(pairs))
            x, y = _route_shortcut(y[0], band_y, y[1], len(layers))
        edges.append(Edge(np.column_stack([x, y]), shortcuts[target, source]))
    return Graph(heights, edges, len(pairs))


def _route_shortcut(source_y: float, band_y: float, target_y: float, end_x: int) -> tuple[Array, Array]:
    """Return the x and y of a smooth line that is at `band_y` under all hidden layers."""
    x = np.linspace(0, 1, 16)
    remaining = (1 - x) ** 2
    y = np.concatenate([(source_y - band_y) * remaining, (target_y - band_y) * remaining[::-1]]) + band_y
    return np.concatenate([x, end_x - 1 + x]), y


def list_input_names(encoders: Sequence[ColumnEncoder]) -> list[str]:
    """Return a name for each input unit, with its transform if it has one."""
    names = []
    for encoder in encoders:
        units = list(map(_truncate_name, encoder.units))
        if isinstance(encoder, NumericScaler) and encoder.transform and encoder.has_value_unit:
            units[0] = f"asinh({units[0]})"
        names += units
    return names


def _truncate_name(name: str) -> str:
    """Cut the middle of a long `name`, whose end may be a level or the word `missing`."""
    name = " ".join(name.split())
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 15]}...{name[-12:]}"


def draw_networks(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    plotted = select_pruned_cells(group, options)
    for name, cell in plotted.cells.items():
        if drawing := _draw_network(group, cell, name, plotted.note):
            yield drawing


def _draw_network(group: Group, cell: StoredCell, name: str, note: str) -> Drawing | None:
    run_index, criterion = select_exported_run(cell)
    batch, network, weights = cell.load_network(run_index)
    if not np.isfinite(weights).all() or (graph := build_graph(network, weights)) is None:
        return None
    inputs, targets = (
        list(map(build_encoder, batch.header.encoding[part])) for part in ("inputs", "targets")
    )
    output_names = [_truncate_name(unit) for encoder in targets for unit in encoder.units]
    if isinstance(targets[0], OneHotEncoder) and network.sizes[-1] == 1:
        output_names = output_names[-1:]  # the one output stands for the second class
    all_input_names, last_depth = list_input_names(inputs), len(graph.heights) - 1
    input_names = [all_input_names[unit] for unit in graph.heights[0]]
    has_transform = any(isinstance(encoder, NumericScaler) and encoder.transform for encoder in inputs)
    shortcuts = f", with {format_count(graph.shortcut_count, 'shortcut')} from input to output"
    caption = join_sentences(
        f"Seed {cell.runs['seed'][run_index]}, which has {criterion}:",
        f"{format_count(cell.runs[WEIGHTS][run_index], 'weight')} of {network.size},",
        f"biases included{shortcuts if graph.shortcut_count else ''}.",
        "A line's width shows its weight's magnitude.",
        "asinh marks an input that is transformed before it is scaled." if has_transform else "",
        note,
    )
    legend = [
        ("positive", POSITIVE_STYLE),
        ("negative", NEGATIVE_STYLE),
        ("has a bias", {"color": BLACK, "marker": "o", "linestyle": ""}),
    ]
    left, right = (
        max((measure_text_width(each, FONT_SIZE) for each in names), default=0) + 0.25
        for names in (input_names, output_names)
    )
    height = max(2.2, 0.24 * max(map(len, graph.heights)))
    figure_text = FigureText(f"{name}, {group.subject}", caption, legend, (name,))
    drawing = create_drawing(figure_text, [Panel()], (2.2 * last_depth, height), margins=(left, right))
    (panel,) = drawing.panels
    panel.set(xlim=(0, last_depth), ylim=(0, 1))
    largest = max((abs(edge.weight) for edge in graph.edges), default=1)
    for is_positive, style in ((True, POSITIVE_STYLE), (False, NEGATIVE_STYLE)):
        if edges := [edge for edge in graph.edges if (edge.weight > 0) == is_positive]:
            widths = [0.5 + 2.5 * abs(edge.weight) / largest for edge in edges]
            lines = LineCollection([edge.points for edge in edges], linewidths=widths, **style)
            panel.add_collection(lines, autolim=False)
    biases = [np.zeros(network.sizes[0]), *(layer[:, -1] for layer in network.layers(weights))]
    units = [
        (depth, y, biases[depth][unit])
        for depth, heights in enumerate(graph.heights)
        for unit, y in heights.items()
    ]
    x, y, unit_biases = zip(*units, strict=True)
    fills = [BLACK if bias else "white" for bias in unit_biases]
    panel.scatter(x, y, 90, fills, edgecolors=BLACK, zorder=3, clip_on=False)
    for text, unit_y in zip(input_names, graph.heights[0].values(), strict=True):
        panel.text(0, unit_y, f"{text}   ", ha="right", va="center")
    for text, unit_y in zip(output_names, graph.heights[-1].values(), strict=True):
        panel.text(last_depth, unit_y, f"   {text}", ha="left", va="center")
    if graph.shortcut_count:
        panel.text(
            last_depth / 2, 0, "shortcuts", ha="center", va="bottom", color=GREY, fontsize=SMALL_FONT_SIZE
        )
    return drawing
