"""The percentage of runs that have met the target error, against epochs."""

from collections.abc import Iterator

from nnexp.analysis import aggregates
from nnexp.analysis.curves import compute_solved_steps
from nnexp.analysis.groups import Group
from nnexp.metrics import EPOCHS
from nnexp.reporting.descriptions import describe_target
from nnexp.reporting.plots.axes import fit_scale
from nnexp.reporting.plots.canvas import Drawing, FigureText, Panel, create_drawing
from nnexp.reporting.plots.palette import assign_styles
from nnexp.reporting.plots.plotted_cells import PlotOptions, format_run_counts, select_cells


def draw_solved_fraction(group: Group, options: PlotOptions) -> Iterator[Drawing]:
    if not group.has_target_error:
        return
    plotted = select_cells(group, options, aggregates.has_target_error)
    cells, styles, last_epoch = plotted.cells.values(), assign_styles(plotted.cells), max(group.max_epochs, 2)
    earliest = min(aggregates.get_metric_values(cell, EPOCHS).min() for cell in cells)
    x_scale = fit_scale([max(1, min(earliest / 2, last_epoch / 20)), last_epoch], "Epoch", True, 0.01, True)
    highest = max(map(aggregates.compute_solved_percent, cells))
    y_scale = fit_scale([0, 1.2 * highest if 0 < highest <= 20 else 100], "Runs solved (%)", padding=0.02)
    caption = f"Of {format_run_counts(list(map(len, cells)))} each. Solved: {describe_target(group)}."
    text = FigureText(
        f"Share of runs solved, {group.subject}", f"{caption} {plotted.note}", list(styles.items())
    )
    drawing = create_drawing(text, [Panel(x_scale, y_scale)])
    for name, cell in plotted.cells.items():
        drawing.panels[0].plot(
            *compute_solved_steps(cell, last_epoch), drawstyle="steps-post", **styles[name]
        )
    yield drawing
