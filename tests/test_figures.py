"""`plot` and `report` on stored results."""

import base64
import io
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
import pytest
from conftest import ROOT, CliRunner, format_csv, make_plant_table
from PIL import Image

import nnexp
from nnexp.analysis import curves
from nnexp.analysis.groups import group_cells
from nnexp.analysis.study import build_study
from nnexp.analysis.tuning import rank_trials
from nnexp.cli import figures as commands
from nnexp.errors import InputError, RunsFailed
from nnexp.reporting import plots
from nnexp.reporting.plots import rendering
from nnexp.reporting.plots.canvas import use_figure_style
from nnexp.reporting.plots.palette import METHOD_COLORS
from nnexp.reporting.plots.plotted_cells import PlotOptions
from nnexp.reporting.report import render_report
from nnexp.status import MAX_EPOCHS, STOPPED
from nnexp.store.results import read_results
from nnexp.store.selection import Selection

MARKUP = "a_b & 5% <b>|$x^$"
ESCAPED_MARKUP = "a_b &amp; 5% &lt;b&gt;|$x^$"
USER_DATA_CONFIG = f"""dataset: {{path: plants.csv, target: kind, ignore: mass}}
seeds: 2
methods:
- {{method: compact, hidden: 3, weight_budget: 12, label: "_{MARKUP}"}}
- {{method: bp, hidden: 3, max_epochs: 20, learning_rate: 1e300}}
"""
STUDY_CONFIG = """dataset: [xor, {path: plants.csv, target: kind, ignore: mass}]
seeds: 2
evaluation_seeds: 3
trials: 3
hidden: 2
max_epochs: 40
methods: [bp, adam]
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    cli, table = CliRunner(tmp_path_factory.mktemp("figures")), make_plant_table()
    table[0][1] = MARKUP
    cli.write("plants.csv", format_csv(table))
    cli(
        "run",
        cli.write("user_data.yaml", USER_DATA_CONFIG),
        cli.write("study.yaml", STUDY_CONFIG),
        "--jobs",
        1,
    )
    options = {"seeds": 3, "learning_rate": [0.5, 1], "momentum": [0, 0.9], "max_epochs": 300}
    nnexp.run("saturation", out=cli.directory / "results", jobs=1, quiet=True, **options)
    return cli


def load_results(directory, *experiments):
    return read_results(directory / "results", Selection(experiments), lambda message: None)


def draw_kind(directory, experiment, kind, **options):
    (results,) = load_results(directory, experiment)
    plot_options = PlotOptions(**options)
    groups = group_cells(results.cells)
    return [drawing for group in groups for drawing in plots.GROUP_KINDS[kind](group, plot_options)]


def call_plot(directory, *arguments):
    commands.plot.main([str(directory / "results"), *arguments], standalone_mode=False)


def test_every_kind_is_drawn_and_user_text_is_not_parsed_as_mathematics(stored):
    process = stored("plot", "--format", "svg", "-o", "figures")
    assert not process.stderr
    paths = [stored.directory / line for line in process.stdout.splitlines()]
    assert {*plots.STUDY_KINDS, *plots.EXPERIMENT_KINDS, *plots.GROUP_KINDS} == set(commands.PLOT_KINDS)
    assert {part for path in paths for part in path.stem.split("-")[1:]} >= set(commands.PLOT_KINDS)
    for path in paths:
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
    (network,) = (path for path in paths if "network" in path.name)
    assert ESCAPED_MARKUP in network.read_text(encoding="utf-8")
    assert "quartiles of 3 runs" in (stored.directory / "figures/saturation-curves.svg").read_text("utf-8")


@pytest.mark.parametrize(("suffix", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_file_formats(stored, capsys, suffix, signature):
    call_plot(stored.directory, "-e", "saturation", "--kind", "solved", "--format", suffix)
    path = Path(capsys.readouterr().out.strip())
    assert path == stored.directory / f"results/saturation/plots/saturation-solved.{suffix}"
    assert path.read_bytes().startswith(signature)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-e user_data --kind slopes", "nothing to draw of that kind"),
        ("-e study --setting momentun", "'momentum'"),
        ("-e study --setting momentum --setting beta1", "no method sweeps both"),
        ("--setting lr --setting momentum --setting beta1", "one or two settings"),
        ("-o figure.png", "give a directory"),
    ],
)
def test_impossible_requests_are_refused(stored, arguments, message):
    with pytest.raises(InputError, match=message):
        call_plot(stored.directory, *arguments.split())


def test_a_requested_figure_that_only_test_rows_could_select_is_refused_with_the_cause(tmp_path):
    config = {"dataset": ["monk1", "monk2"], "methods": ["bp"], "seeds": 2, "max_epochs": 2}
    nnexp.run(
        config, out=tmp_path / "results", jobs=1, quiet=True, learning_rate=[1, 2], validation_fraction=0
    )
    for arguments in (["--kind", "tuning"], ["--kind", "curves", "--best"]):
        with pytest.raises(InputError, match="has no validation rows"):
            call_plot(tmp_path, *arguments)
    assert "There is no summary across data sets: bp on" in render_report(load_results(tmp_path), pytest.fail)


def test_settings_select_the_sweep_figures(stored, capsys):
    call_plot(stored.directory, "-e", "study", "--setting", "lr", "--setting", "momentum")
    names = [Path(line).stem for line in capsys.readouterr().out.splitlines()]
    assert sorted(names) == [f"study-{name}-sweep-learning_rate-momentum" for name in ("plants", "xor")]


def test_the_report_is_self_contained_escaped_and_opens_with_the_summary(stored):
    assert not stored("report", "-e", "user_data", "-e", "study").stderr
    page = (stored.directory / "report.html").read_text(encoding="utf-8")
    assert ESCAPED_MARKUP in page and MARKUP not in page
    assert "nnexp run user_data.yaml" in page and "error_measure" in page and "95% intervals" in page
    assert re.search("<caption>(.*?)<", page)[1] == "2 methods on 2 data sets"
    assert re.search('<img alt="(.*?),', page)[1] == "Mean ranks"
    links = re.findall(r'(?:src|href)="([^"]{1,5})', page)
    assert "data:" in links and all(link.startswith(("data:", "#")) for link in links)
    image = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', page)[1])))
    assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_a_report_of_many_data_sets_draws_only_the_figures_across_them(stored, monkeypatch):
    monkeypatch.setattr("nnexp.reporting.report.MAX_DRAWN_PART_COUNT", 1)
    page = render_report(load_results(stored.directory, "study"), pytest.fail)
    titles = re.findall(r'<img alt="(.*?)\. ', page)
    assert len(titles) == len(plots.STUDY_KINDS) and all(title.endswith(", study") for title in titles)
    assert "--where dataset=NAME" in page and page.count(": 95% intervals") == 2


def test_trials_are_ranked_by_the_measure_that_selects_on_each_data_set(stored):
    runs = nnexp.load_runs(stored.directory / "results", "study").query("method == 'adam'")
    tuning_runs = runs.query("dataset == 'plants' and not is_evaluation")
    expected = tuning_runs.groupby("cell").validation_loss.mean().rank().to_dict()
    (results,) = load_results(stored.directory, "study")
    ranks = {cell.info.id: rank for cell, rank in rank_trials(build_study(results.cells), "adam").items()}
    assert expected.items() < ranks.items()
    assert [ranks[cell] for cell in runs[runs.is_evaluation].cell.unique()] == [1, 1]


def test_a_failing_figure_is_named_and_the_others_are_drawn(stored, monkeypatch, capsys):
    def raise_error(group, options):
        raise ValueError("<no data>")

    monkeypatch.setitem(plots.GROUP_KINDS, "curves", raise_error)
    messages = []
    page = render_report(load_results(stored.directory, "user_data"), messages.append)
    assert messages == ["cannot draw the curves figure of user_data: plants (7-3-3): ValueError: <no data>"]
    assert messages[0].replace("<no data>", "&lt;no data&gt;") in page and 'alt="Pruning paths' in page
    with pytest.raises(RunsFailed, match="cannot draw the curves figure"):
        call_plot(stored.directory, "-e", "user_data", "--kind", "curves", "--kind", "network")
    assert "user_data-network" in capsys.readouterr().out


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings",
    [
        {"target_error": 100},  # solved at epoch 0
        {"max_epochs": 0},
        {"max_epochs": 1, "init_range": 0},  # constant outputs
        {"learning_rate": [1e299, 1e300], "output": "linear"},  # diverged
    ],
    ids=str,
)
def test_degenerate_runs_are_drawn_without_failure_or_warning(tmp_path, settings):
    config = {"dataset": ["xor", "parity3"], "methods": ["bp", "slope_bp"], "seeds": 2, "hidden": 2}
    config |= {"trace_row": 1, "max_epochs": 5, "learning_rate": [0.5, 1], **settings}
    nnexp.run(config, out=tmp_path / "results", jobs=1, quiet=True)
    (results,) = load_results(tmp_path)
    options = PlotOptions()
    renderer = plots.FigureRenderer(commands.PLOT_KINDS, "png", options)
    figures = [
        figure for named in plots.find_studies([results], {}) for figure in renderer.render_study(named)
    ]
    figures += next(renderer.render_groups(results))[1]
    assert not renderer.failures
    assert {"ranks", "profile", "tuning", "solved"} <= {figure.name.split("-")[-1] for figure in figures}


def test_best_overlays_the_reported_runs_of_the_selected_trials(stored):
    runs = nnexp.load_runs(stored.directory / "results", "study").query("dataset == 'plants'")
    points = nnexp.load_curves(stored.directory / "results", "study").query("epoch == 10")
    drawings = draw_kind(stored.directory, "study", "curves", best=True)
    (drawing,) = (each for each in drawings if "plants" in each.text.title)
    for method, method_runs in runs.groupby("method"):
        best_cell = method_runs.query("not is_evaluation").groupby("cell").validation_loss.mean().idxmin()
        for panel, column in zip(drawing.panels, ("error", "validation_loss", "test_accuracy"), strict=True):
            (line,) = (
                line
                for line in panel.lines
                if line.get_color() == METHOD_COLORS[method] and line.get_transform() == panel.transData
            )
            expected = points[(points.cell == best_cell) & points.is_evaluation][column].median()
            assert dict(line.get_xydata().tolist())[10] == pytest.approx(expected)


def test_format_1_curves_hold_the_last_value_of_training_and_not_that_of_the_restored_weights():
    (results,) = load_results(ROOT / "tests/format1/all_methods", "classes")
    cell = next(cell for cell in results.cells if cell.info.method == "adam")
    (batch,) = cell.batches
    expected = batch.load_arrays("curve_error")["curve_error"]
    batch.runs["epochs"], batch.runs["status"] = [12, 30], [STOPPED, MAX_EPOCHS]
    expected[0, 12:], expected[1, 30] = expected[0, 11], expected[1, 29]
    np.testing.assert_array_equal(cell.load_curves("error").values, expected)


def test_current_curves_are_loaded_as_stored(stored):
    (results,) = load_results(stored.directory, "study")
    for cell in results.cells:
        curves_by_batch = [batch.load_arrays("curve_error")["curve_error"] for batch in cell.batches]
        np.testing.assert_array_equal(cell.load_curves("error").values, np.concatenate(curves_by_batch))


def test_a_name_from_a_file_system_in_another_encoding_is_drawn(stored):
    (results,) = load_results(stored.directory, "saturation")
    cells = [
        replace(cell, experiment="é".encode().decode("ascii", "surrogateescape")) for cell in results.cells
    ]
    (drawing,) = plots.GROUP_KINDS["solved"](group_cells(cells)[0], PlotOptions())
    assert "é: xor" in drawing.figure.texts[0].get_text()


def test_the_path_figure_marks_the_budget_and_the_reported_network(stored):
    runs = nnexp.load_runs(stored.directory / "results", "user_data").query("method == 'compact'")
    (drawing,) = draw_kind(stored.directory, "user_data", "path")
    scores = drawing.panels[1]
    assert [12, 12] in [list(line.get_xdata()) for line in scores.lines if line.get_linestyle() == ":"]
    (line,) = (line for text in scores.texts for line in text.get_text().splitlines() if "selected" in line)
    assert line in [f"{run.weights}: {run.test_accuracy:.1f} (selected)" for run in runs.itertuples()]


@pytest.mark.parametrize("kind", ["solved", "sweep", "saturation"])
def test_no_content_touches_an_edge(stored, kind):
    with use_figure_style():
        figure = rendering.render_figure(draw_kind(stored.directory, "saturation", kind)[0], "png")
    pixels = np.array(Image.open(io.BytesIO(figure.content)).convert("L"))
    assert min(pixels[:4].min(), pixels[-4:].min(), pixels[:, :4].min(), pixels[:, -4:].min()) == 255


def test_a_users_matplotlib_settings_change_no_figure(stored, capsys):
    contents = []
    for style in ("default", ["dark_background", {"font.size": 30, "savefig.bbox": "tight"}]):
        with matplotlib.style.context(style):
            call_plot(stored.directory, "-e", "saturation", "--kind", "solved")
        contents.append(Path(capsys.readouterr().out.strip()).read_bytes())
    assert contents[0] == contents[1]


def test_bands_and_output_changes_match_the_stored_curves(stored):
    (results,) = load_results(stored.directory, "saturation")
    cell = results.cells[0]
    low, median, high = np.sort(cell.load_curves("error").values[:, 1:], axis=0)  # three runs
    expected = [(low + median) / 2, median, (median + high) / 2]
    np.testing.assert_allclose(curves.compute_band(cell, "error").quartiles, expected, rtol=1e-6)
    outputs, changes = cell.load_curves("outputs"), curves.compute_output_changes(cell)
    outputs_by_epoch = dict(zip(outputs.epochs, outputs.values[0].astype(float), strict=True))
    for epoch, change in zip(changes.epochs, changes.values[0], strict=True):
        expected = np.abs(outputs_by_epoch[epoch] - outputs_by_epoch[epoch - 1]).clip(1e-9)
        np.testing.assert_allclose(change, expected if epoch <= cell.runs["epochs"][0] else np.nan)


PLUGIN = """
import numpy as np
from nnexp import Activation, IterativeMethod

class Snake(Activation):
    name = "snake"

    def compute_output(self, net):
        return net + np.sin(net) ** 2

    def compute_derivative(self, net):
        return 1 + np.sin(2 * net)

class Halving(IterativeMethod):
    name = "halving"

    def fit(self, problem, seed):
        run = self.start_run(problem, seed)
        weights = run.initial_weights
        while run.is_active:
            weights = weights - 0.1 * run.evaluate(weights)[1]
            run.record_step(weights)
        return run.build_fit(path=[weights, weights * (abs(weights) > np.median(abs(weights)))])
"""


def test_a_plugins_activation_and_path_are_reported_without_the_plugin(tmp_path):
    cli = CliRunner(tmp_path)
    config = "dataset: monk3\nseeds: 2\nhidden: 2\nmax_epochs: 5\nactivation: snake\nmethods: [halving]"
    cli("run", cli.write("c.yaml", config), "--plugin", cli.write("snake.py", PLUGIN), "--jobs", 1)
    (tmp_path / "snake.py").unlink()
    page = render_report(load_results(tmp_path), pytest.fail)
    assert "activation snake" in page and 'alt="Pruning paths' in page and 'alt="Score against size' in page
