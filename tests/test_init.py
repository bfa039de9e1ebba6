"""`nnexp init`, and running the config that it writes."""

import ntpath
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from conftest import format_csv, make_plant_table
from table_loading import format_columns

from nnexp.config import quoting, template
from nnexp.config.experiments import read_experiments
from nnexp.config.template import build_template
from nnexp.data.loading import load_file
from nnexp.data.spec import DataSpec
from nnexp.errors import ErrorCollector
from nnexp.plugins import registry


def test_the_config_states_every_inference_and_gives_the_same_data(tmp_path):
    columns = {
        "": range(60),
        "patient_id": [f"P{index}" for index in range(20)],
        "day": ["2024-01-01", "2024-01-02"],
        "zip": ["00501", "94110", "10001", "60601", "73301", "33101", "98101"],
        "region": ["EU", "NA", "AS", "?"],
        "temp": ["20,5", "18", "-999", "NA", "22,25"],
    }
    (tmp_path / "d.csv").write_text(format_columns(";", z=None, **columns))
    spec = DataSpec(path=str(tmp_path / "d.csv"), target=["kind"])
    config, _ = build_template(spec, load_file(spec, tmp_path), tmp_path / "c.yaml")
    assert yaml.safe_load(config)["dataset"] == {
        "path": spec.path,
        "target": "kind",
        "task": "classification",
        "ignore": ["column1", "day"],
        "group": "patient_id",
        "categorical": ["zip"],
        "missing_values": {"region": ["?"], "temp": ["-999"]},
        "decimal": ",",
        "test_fraction": 0.25,
    }
    (tmp_path / "c.yaml").write_text(config)
    (experiment,) = read_experiments([tmp_path / "c.yaml"], {}, registry.load_registry(), ErrorCollector())
    dataset = experiment.cells[0].dataset
    assert dataset.digest == load_file(spec, tmp_path).digest and not list(dataset.get_warnings())


@pytest.mark.parametrize(("column_count", "seed_count"), [(3, 5), (2_100, 1)])
def test_the_config_is_valid_at_any_width(tmp_path, column_count, seed_count):
    columns = {f"x{index}": [index + 0.5, 0.25] for index in range(column_count)}
    (tmp_path / "d.csv").write_text(format_columns(row_count=12, **columns))
    spec = DataSpec(path=str(tmp_path / "d.csv"), target=["kind"])
    config, _ = build_template(spec, load_file(spec, tmp_path), None)
    (tmp_path / "c.yaml").write_text(config)
    errors = ErrorCollector()
    experiments = read_experiments([tmp_path / "c.yaml"], {}, registry.load_registry(), errors)
    assert not errors and len(experiments[0].cells) == 2 and f"seeds: {seed_count}" in config


def test_init_describes_the_table_and_its_config_runs(cli):
    table = [[*row, "a", f"remark number {index}"] for index, row in enumerate(make_plant_table())]
    table[0][-2:], table[0][5], table[7][5] = ["site", "no"], "kind: #1", ""
    cli.write("data/my plants.csv", format_csv(table))
    report = " ".join(
        cli("init", "data/my plants.csv", "--target", "kind: #1", "-o", "configs/my.yaml").stderr.split()
    )
    for fact in (
        "classification",
        "soil (3)",
        "width (7)",
        "id (identifier)",
        "site (constant)",
        "no (identifier or free text)",
        "1 row without a target",
    ):
        assert fact in report
    table_text = cli("run", "configs/my.yaml", "--seeds", 1).stdout
    assert "linear" in table_text and "compact" in table_text and "majority class" in table_text
    assert "exists" in cli.run_expecting_input_error(
        "init", "data/my plants.csv", "--target", 7, "-o", "configs/my.yaml"
    )
    assert "task: regression" in cli("init", "data/my plants.csv", "--target", 7).stdout


def build_config(path, output):
    spec = DataSpec(path=path, target=["kind"])
    config, report = build_template(spec, load_file(spec, Path()), Path(output))
    return yaml.safe_load(config)["dataset"]["path"], report[-1]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_the_config_names_a_link_and_not_its_destination(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("v1.csv").write_text(format_columns())
    Path("current.csv").symlink_to("v1.csv")
    Path("far/away").mkdir(parents=True)
    Path("linked").symlink_to("far/away")
    assert build_config("current.csv", "configs/c.yaml")[0] == "../current.csv"
    assert build_config("current.csv", "linked/c.yaml")[0] == str(Path("current.csv").absolute())


def test_on_windows_another_drive_gives_an_absolute_path_and_quotes_are_double(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(format_columns())
    drives = SimpleNamespace(relpath=lambda path, start: ntpath.relpath(f"C:/{path}", f"D:/{start}"))
    monkeypatch.setattr(template, "os", SimpleNamespace(path=drives))
    monkeypatch.setattr(quoting, "sys", SimpleNamespace(platform="win32"))
    assert build_config("d.csv", "R&D c.yaml") == (
        Path("d.csv").absolute().as_posix(),
        'Next: nnexp run "R&D c.yaml"',
    )
    assert list(map(quoting.quote_argument, ["C:\\c.yaml", 'a "b\\'])) == ["C:\\c.yaml", '"a ""b\\\\"']


def test_a_dominant_class_adds_balanced_accuracy(cli):
    cli.write(
        "d.csv", format_csv([["x", "y"], *([index / 7, "ab"[index % 10 == 0]] for index in range(200))])
    )
    table_text = cli(
        "run",
        cli.write("c.yaml", "dataset: {path: d.csv, target: y, folds: 2}\nseeds: 1\nmethods: [linear]"),
    ).stdout
    assert "test accuracy 90.0%, balanced test accuracy 50.0%" in table_text
    assert [(row["fold"], row["test_balanced_accuracy"]) for row in cli.read_runs()] == [
        ("0", "50.0"),
        ("1", "50.0"),
    ]
