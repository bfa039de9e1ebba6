"""`table` through the real command, in each of its formats."""

import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import format_csv, make_plant_table
from scipy import stats
from store_helpers import InProcessRunner
from synthetic_cells import make_cell, parse_markdown_tables, render_cells

import nnexp
from nnexp import bundled

REPLICATIONS = [name for name in bundled.list_config_names() if "suite" not in name]
SPECIAL_LABEL = "a_b & 5% <b>|$x$"
LABELLED_CONFIG = f"""dataset: xor
seeds: 6
hidden: 2
methods:
- {{method: bp, label: "{SPECIAL_LABEL}"}}
- {{method: slope_bp, label: "=1+1"}}
- {{method: rprop, label: "[λ] 한 \\\\input{{x}} --"}}
"""


@pytest.fixture(scope="module")
def bundled_results(tmp_path_factory):
    cli = InProcessRunner(tmp_path_factory.mktemp("all"))
    cli("run", *REPLICATIONS, cli.write("labelled.yaml", LABELLED_CONFIG), "--seeds", 2)
    return cli


def test_every_default_table_fits_a_terminal(bundled_results):
    text = bundled_results("table").stdout
    assert max(map(len, text.splitlines())) <= 100
    assert "nan" not in text.lower()
    assert text.count("encoder5 (5-3-5)") == 2  # one for each stopping rule


def test_json_is_valid_and_holds_what_csv_holds(bundled_results):
    for options in ([], ["--runs"]):
        rows = json.loads(
            bundled_results("table", "--format", "json", *options).stdout, parse_constant=pytest.fail
        )
        csv_rows = bundled_results.read_csv_output("table", "--format", "csv", *options)
        assert [list(row) for row in rows] == [list(row) for row in csv_rows]
        assert [row["error"] for row in rows] == [
            float(row["error"]) if row["error"] else None for row in csv_rows
        ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_alone_and_inside_a_paper(bundled_results):
    bundled_results("table", "--stats", "-o", "all.tex")
    characters = "".join(map(chr, [*range(32, 127), *range(160, 400)])) + "ΑΓλς€"
    rng = np.random.default_rng(0)
    cells = [
        make_cell(f"méthodę «{method}»", {"test_rmse": rng.random(6)}, dataset=characters[index::26])
        for index in range(26)
        for method in range(7)
    ]
    summary = render_cells(cells, "latex", summary=True)
    assert summary.count(r"\scriptsize $\pm$") == len(cells)
    bundled_results.write("summary.tex", summary)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    bundled_results.write("paper.tex", preamble + r"\input{all}\input{summary}The end.\end{document}")
    for name in ("summary.tex", "paper.tex"):
        process = subprocess.run(
            ["pdflatex", "-halt-on-error", name],
            cwd=bundled_results.directory,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )
        assert process.returncode == 0, process.stdout[-2000:]
        assert b"Float too large" not in process.stdout


def test_a_users_text_stays_text(bundled_results):
    def render_table(output_format):
        return bundled_results("table", "-e", "labelled", "--format", output_format).stdout

    assert SPECIAL_LABEL in render_table("text")
    assert r"a_b &amp; 5% &lt;b&gt;\|\$x\$" in render_table("markdown")
    assert r"a\_b \& 5\% \textless{}b\textgreater{}\textbar{}\$x\$" in render_table("latex")
    assert r"{[}$\lambda$] {[}U+D55C] \textbackslash{}input\{x\} -{}-" in render_table("latex")
    for rows in (
        bundled_results.read_cells("results/labelled"),
        bundled_results.read_runs("results/labelled")[::2],
    ):
        assert [row["label"] for row in rows[:2]] == [SPECIAL_LABEL, "'=1+1"]


@pytest.fixture
def cli(tmp_path):
    return InProcessRunner(tmp_path)


def get_censored_epochs(rows):
    return [int(row["epochs"]) if row["status"] == "converged" else np.inf for row in rows]


def test_an_unsolved_run_counts_as_never_finishing(cli):
    cli.write(
        "c.yaml",
        "dataset: xor\nseeds: 41\nhidden: 2\nmax_epochs: 700\n"
        "momentum: [0.9, 0.5, 0]\nlearning_rate: 0.8\nmethods: [bp]",
    )
    text = cli("run", "c.yaml").stdout
    runs, cells = cli.read_runs(), cli.read_cells("results", "--stats")
    assert (
        float(cells[0]["epochs"])
        == np.median(get_censored_epochs(runs[:41]))
        > np.median([e for e in get_censored_epochs(runs[:41]) if e < 999])
    )
    assert (
        float(cells[0]["epochs_with_restarts"])
        == sum(int(r["epochs"]) for r in runs[:41]) / np.isfinite(get_censored_epochs(runs[:41])).sum()
    )
    assert text.count(">700") == 2
    assert (cells[2]["solved"], cells[2]["epochs"], cells[2]["speed_up_bound"]) == ("0.0", "", "<")
    assert float(cells[2]["speed_up"]) == float(cells[0]["epochs"]) / 700
    assert (cells[2]["seeds_faster"], int(cells[2]["seeds_slower"])) == (
        "0",
        np.isfinite(get_censored_epochs(runs[:41])).sum(),
    )
    against_slowest = cli.read_cells("results", "--baseline", "3")
    assert [(row["speed_up_bound"], bool(row["speed_up"])) for row in against_slowest[:2]] == [
        (">", True),
        ("", False),
    ]


def test_a_setting_gets_a_column_only_where_rows_differ(cli):
    text = cli("run", "xor", "--seeds", 2, "--set", "init_range=0.5,1", "--set", "activation=tanh").stdout
    title, _, header, *_ = text.splitlines()
    assert "Init range" in header and "Activation" not in header and "activation tanh" in title
    assert "Published" not in header


def test_a_published_value_has_its_percentile_among_the_runs(cli):
    cli("run", "xor")
    epochs_by_run = get_censored_epochs(cli.read_runs()[:100])
    percentile = sum(epochs < 312 for epochs in epochs_by_run) + epochs_by_run.count(312) / 2
    assert float(cli.read_cells()[0]["published_epochs_percentile"]) == percentile
    assert f"312 ({round(percentile)}th percentile)" in cli("table").stdout


def test_best_selects_on_even_seeds_and_reports_on_odd_ones(cli):
    cli("run", "xor", "--seeds", 10, "--lr", "1,2,4", "--momentum", "0.8,0.9")
    runs = [row for row in cli.read_runs() if row["method"] == "bp"]
    winner = min(
        (runs[start : start + 10] for start in range(0, 60, 10)),
        key=lambda rows: (
            sum(int(r["epochs"]) for r in rows[::2])
            / max(np.isfinite(get_censored_epochs(rows[::2])).sum(), 1e-9)
        ),
    )
    best = cli.read_cells("results", "--best")
    assert [row["method"] for row in best] == ["bp", "slope_bp"]
    assert (best[0]["cell"], float(best[0]["epochs"])) == (
        winner[0]["cell"],
        np.median(get_censored_epochs(winner[1::2])),
    )
    assert "even seeds" in cli("table", "--best").stdout
    grid = cli("table", "--grid").stdout.splitlines()
    assert grid[2].split()[2:] == ["0.8", "0.9"] and [line.split()[0] for line in grid[4:7]] == [
        "1.0",
        "2.0",
        "4.0",
    ]


def test_best_needs_validation_rows_and_never_selects_a_diverged_cell(cli):
    cli.write("plants.csv", format_csv(make_plant_table()))
    cli.write(
        "c.yaml",
        "dataset: {path: plants.csv, target: mass}\nseeds: 2\nvalidation_fraction: 0\nmax_epochs: 50\n"
        "learning_rate: [0.001, 0.05, 5000]\nmethods: [bp]",
    )
    cli("run", "c.yaml")
    assert "--set validation_fraction=0.2" in cli.run_expecting_input_error("table", "--best")
    cli("run", "c.yaml", "--set", "validation_fraction=0.2")
    (best,) = cli.read_cells("results", "--best")
    assert (best["learning_rate"], best["settings_tried"]) == ("0.05", "3")


def test_printed_statistics_agree_with_pandas_and_scipy(cli):
    cli.write("plants.csv", format_csv(make_plant_table()))
    cli.write(
        "c.yaml",
        "dataset: {path: plants.csv, target: kind}\nseeds: 8\nvalidation_fraction: 0\nmethods:\n"
        "- {method: bp, label: short, max_epochs: 2}\n- {method: rprop, label: long, max_epochs: 30}\n"
        "- {method: bp, label: unstable, max_epochs: 200, learning_rate: 1000000, weight_decay: 1}",
    )
    cli("run", "c.yaml")
    runs = pd.read_csv(io.StringIO(cli("table", "--runs", "--format", "csv").stdout))
    assert (runs[runs.label == "unstable"].status == "diverged").all()
    scores = runs.pivot(index="seed", columns="label", values="test_accuracy").fillna(0)
    table, _, tests = parse_markdown_tables(cli("table", "--stats", "--format", "markdown").stdout)
    for label, values in scores.items():
        expected = f"{values.mean():.1f} ± {values.std():.1f}"
        assert table["Test %"][label] == (f"**{expected}**" if label == scores.mean().idxmax() else expected)
    differences = {label: scores[label] - scores.short for label in ("long", "unstable")}
    p_values = {
        label: stats.permutation_test((values.round(9),), np.mean, permutation_type="samples").pvalue
        for label, values in differences.items()
    }
    for label, values in differences.items():
        holm_p_value = min(1, max(2 * min(p_values.values()), p_values[label]))
        assert tests[label]["Test % difference"].startswith(f"{values.mean():+.1f} ")
        assert tests[label]["p"] == f"{holm_p_value:.3f}"


STUDY_CONFIG = """seeds: 2
evaluation_seeds: 6
trials: 3
max_epochs: 40
dataset: [xor, {path: kinds.csv, target: kind}, {path: masses.csv, target: mass}]
methods: [rprop, adam]
"""


@pytest.fixture(scope="module")
def study_results(tmp_path_factory):
    cli = InProcessRunner(tmp_path_factory.mktemp("study"))
    for name in ("kinds.csv", "masses.csv"):
        cli.write(name, format_csv(make_plant_table()))
    cli.run_output = cli("run", cli.write("study.yaml", STUDY_CONFIG)).stdout
    return cli


def test_the_summary_prints_what_pandas_computes_from_the_runs(study_results):
    runs = pd.read_csv(io.StringIO(study_results("table", "--runs", "--format", "csv").stdout))
    markdown = study_results("table", "--summary", "--cpu-time", "--format", "markdown").stdout
    table = parse_markdown_tables(markdown)[0]
    for (dataset, method), rows in runs[runs.dataset != "xor"].groupby(["dataset", "method"]):
        best_trial = rows[~rows.is_evaluation].groupby("trial").validation_loss.mean().idxmin()
        reported = rows[(rows.trial == best_trial) & rows.is_evaluation]
        scores = reported["test_accuracy" if dataset == "kinds" else "test_rmse"]
        printed = [float(text) for text in table[dataset][method].strip("*").split(" ± ")]
        assert printed == pytest.approx(
            [scores.mean(), stats.t.ppf(0.975, len(scores) - 1) * scores.sem()], abs=0.051
        )
    assert float(table["CPU seconds"]["adam"]) > 0 and "compares implementations" in markdown
    assert table["Settings tried"]["adam"] == "3" and "On every data set" in markdown


def test_run_prints_each_method_at_its_best_trial(study_results):
    lines = study_results.run_output.splitlines()
    assert sum(line.startswith("adam  ") for line in lines) == 3 and max(map(len, lines)) <= 100
    records = study_results.read_cells("results", "--cpu-time")
    assert len(records) == 18 and all(float(record["cpu_seconds_per_run"]) > 0 for record in records)
    assert "cannot be combined" in study_results.run_expecting_input_error("table", "--summary", "--runs")


def test_curves_end_with_their_runs(study_results):
    directory = study_results.directory / "results"
    runs = nnexp.load_runs(directory).set_index(["cell", "seed"])
    curves = nnexp.load_curves(directory, "study").groupby(["cell", "seed"])
    assert curves.epoch.max().to_dict() == runs.epochs.to_dict()
    assert curves.epoch.diff().min() == 1 and curves.epoch.min().max() == 0
    # 40 epochs are all recorded, so a curve includes the weights that early stopping restored.
    regression = runs[(runs.dataset == "masses") & runs.is_evaluation & (runs.status != "diverged")]
    for key, run in regression.iterrows():
        curve = curves.get_group(key)
        best = curve.loc[curve.validation_loss.idxmin()]
        assert (best.validation_loss, best.test_rmse) == pytest.approx(
            (run.validation_loss, run.test_rmse), 1e-5
        )
    assert len(regression)


def test_empty_directories_and_unequal_seed_counts(cli):
    assert "is not a directory" in cli.run_expecting_input_error("table")
    cli.write("results/notes.txt", "")
    for command in ("table", "plot", "report"):
        assert "holds no finished runs" in cli.run_expecting_input_error(command)
    cli("run", "xor", "monk3", "--seeds", 1)
    assert "nan" not in cli("table", "--stats").stdout.lower()
    assert "needs 2 or more" in cli.run_expecting_input_error("table", "-e", "xor", "--best")
    cli("run", "xor", "--seeds", 7, "--lr", "0.8", "--momentum", "0.8")
    assert "Runs" in cli("table", "-e", "xor", "--stats").stdout
    assert [row["runs"] for row in cli.read_cells("results/xor")] == ["7", "1", "1", "1", "1", "7"]
    assert "Did you mean 'monk3'?" in cli.run_expecting_input_error("table", "-e", "monk")
    assert "no complete row is called 'adam'" in cli.run_expecting_input_error("table", "--baseline", "adam")
