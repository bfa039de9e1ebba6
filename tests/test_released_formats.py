"""Results, models and cell IDs of version 0.1.0. Never regenerate the fixtures: migrate instead."""

import csv
import json
import shutil

import pytest
from conftest import ROOT

from nnexp import bundled
from nnexp.config.experiments import read_experiments
from nnexp.errors import ErrorCollector
from nnexp.plugins import registry

FIXTURE = ROOT / "tests" / "format1"
ALL_METHODS = FIXTURE / "all_methods"
RELEASED_CELL_IDS = json.loads((FIXTURE / "cell_ids.json").read_bytes())
EXPORT_OPTIONS = {
    "classes-adam": "-e classes --method adam",
    "classes-ssearp": "-e classes --method ssearp",
    "regression-compact": "-e regression --method compact --fold 1",
    "targets-lbfgs": "-e targets",
}


def assert_runs_table_matches(cli, fixture):
    shutil.copytree(fixture, cli.directory, dirs_exist_ok=True)
    expected = json.loads((fixture / "runs.json").read_bytes())
    process = cli("table", "--runs", "--format", "json")
    assert not process.stderr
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


@pytest.mark.parametrize("name", EXPORT_OPTIONS)
def test_format_1_models_predict_as_released(cli, name):
    shutil.copytree(ALL_METHODS, cli.directory, dirs_exist_ok=True)
    cli("export", *EXPORT_OPTIONS[name].split(), "-o", "exported.json")
    with (ALL_METHODS / "models" / f"{name}.csv").open(encoding="utf-8") as file:
        expected = list(csv.DictReader(file))
    for model in (f"models/{name}.json", "exported.json"):
        for row, expected_row in zip(
            cli.read_csv_output("predict", model, "plants.csv"), expected, strict=True
        ):
            for column, value in expected_row.items():
                assert row[column] == value or float(row[column]) == pytest.approx(float(value), rel=1e-9)


@pytest.mark.parametrize("name", RELEASED_CELL_IDS)
def test_bundled_configs_keep_their_released_cell_ids(name):
    (experiment,) = read_experiments(
        [bundled.CONFIGS / f"{name}.yaml"], {}, registry.load_registry(), ErrorCollector()
    )
    assert sorted(cell.id for cell in experiment.cells) == RELEASED_CELL_IDS[name]
