"""The self-contained HTML page of `nnexp evaluate`."""

from nnexp.model.predictions import Predictions
from nnexp.reporting.pages import render_page
from nnexp.reporting.plots.canvas import use_figure_style
from nnexp.reporting.plots.evaluation import draw_effects, draw_errors
from nnexp.reporting.plots.rendering import INDEXED_PNG, render_figure
from nnexp.reporting.tables.evaluation_tables import build_prediction_tables


def render_evaluation_page(title: str, predictions: Predictions) -> str:
    tables = build_prediction_tables(title, predictions)
    with use_figure_style():
        errors, effects = (
            [render_figure(drawing, INDEXED_PNG) for drawing in draw_figures(predictions)]
            for draw_figures in (draw_errors, draw_effects)
        )
    return render_page("evaluation.html", tables=tables, error_figures=errors, effect_figures=effects)
