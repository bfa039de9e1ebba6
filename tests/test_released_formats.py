"""Results and models of formats 1 and 2. Never regenerate the fixtures: migrate instead."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from store_helpers import InProcessRunner, Project, format_plant_csv

FIXTURE = ROOT / "tests" / "format1"
ALL_METHODS = FIXTURE / "all_methods"
FORMAT_2 = ROOT / "tests" / "format2"
MODELS = [
    (ALL_METHODS, "classes-adam", "-e classes --method adam"),
    (ALL_METHODS, "classes-ssearp", "-e classes --method ssearp"),
    (ALL_METHODS, "regression-compact", "-e regression --method compact --fold 1"),
    (ALL_METHODS, "targets-lbfgs", "-e targets"),
    (FORMAT_2, "classes-compact", "-e classes --method compact"),
    (FORMAT_2, "classes-lm", "-e classes --method lm"),
    (FORMAT_2, "regression-lbfgs", "-e regression --fold 1"),
]


@pytest.fixture
def cli(tmp_path):
    return InProcessRunner(tmp_path)


def assert_runs_table_matches(cli, fixture, name="runs.json", *options):
    shutil.copytree(fixture, cli.directory, dirs_exist_ok=True)
    expected = json.loads((fixture / name).read_bytes())
    process = cli("table", "--runs", "--format", "json", *options)
    assert "damaged" not in process.stderr
    for actual_row, expected_row in zip(json.loads(process.stdout), expected, strict=True):
        assert {name: actual_row[name] for name in expected_row} == expected_row


def test_labels_plots_and_model_of_format_1_open(cli):
    assert_runs_table_matches(cli, FIXTURE)
    table = cli("table").stdout
    assert "Steep" in table and "100 (" in table
    assert len(cli("plot", "--kind", "slopes", "--kind", "path").stdout.splitlines()) == 2
    cli("export", "--method", "compact", "-o", "exported.json")
    expected = json.loads((FIXTURE / "predictions.json").read_bytes())
    for model in ("model.json", "exported.json"):
        for row, (label, probability) in zip(
            cli.read_csv_output("predict", model, "plants.csv"), expected, strict=True
        ):
            assert (row["prediction"], float(row["probability_fern"])) == (label, pytest.approx(probability))


def test_runs_of_every_method_in_format_1_open(cli):
    assert_runs_table_matches(cli, ALL_METHODS)
    assert "quickprop" in cli("table", "--stats").stdout


def test_runs_of_format_2_open_unchanged(cli):
    assert_runs_table_matches(cli, FORMAT_2)
    assert_runs_table_matches(cli, FORMAT_2, "all_runs.json", "--all")
    assert cli("status").stdout.splitlines()[4].split()[:5] == ["classes", "5", "10", "0", "2"]
    cli("report", "-e", "search", "-o", "report.html")
    assert "class Quickprop" in (cli.directory / "report.html").read_text(encoding="utf-8")
    for path in filter(Path.is_file, FORMAT_2.glob("results/**/*")):
        assert (cli.directory / path.relative_to(FORMAT_2)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("fixture", [ALL_METHODS, FORMAT_2])
def test_an_edit_supersedes_every_cell_of_an_old_format(tmp_path, fixture):
    project = Project(shutil.copytree(fixture, tmp_path, dirs_exist_ok=True))
    old_cells, command = project.list_cells("-e classes"), "run classes.yaml -j 1 --set methods=adam --lr 0.3"
    project.invoke(f"{command} --set split_seed=2")
    if fixture == FORMAT_2:  # format 1 read the file's missing values differently
        assert set(old_cells) < set(project.list_cells("-e classes"))
    project.write("plants.csv", format_plant_csv(5))
    project.invoke(f"{command} --set split_seed=3 --set keep=height")  # it separates these few rows' classes
    assert len(project.list_cells("-e classes")) == 1
    assert set(old_cells) < set(project.list_cells("-e classes --all"))


@pytest.mark.parametrize("fixture, name, options", MODELS)
def test_models_predict_as_released(cli, fixture, name, options):
    shutil.copytree(fixture, cli.directory, dirs_exist_ok=True)
    cli("export", *options.split(), "-o", "exported.json")
    with (fixture / "models" / f"{name}.csv").open(encoding="utf-8") as file:
        expected = list(csv.DictReader(file))
    for model in (f"models/{name}.json", "exported.json"):
        for row, expected_row in zip(
            cli.read_csv_output("predict", model, "plants.csv"), expected, strict=True
        ):
            for column, value in expected_row.items():
                assert row[column] == value or float(row[column]) == pytest.approx(float(value), rel=1e-9)
