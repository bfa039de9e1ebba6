"""Which stored cells are current, after edits, moves, merges, wrong clocks and damaged plans."""

import json
import shutil
import time
from unittest import mock

import pandas as pd
import pytest
from conftest import ROOT
from store_helpers import CONFIG, Project, create_project, flip_bit, format_plant_csv

import nnexp
from nnexp.config import defaults
from nnexp.data import dataset
from nnexp.errors import ErrorCollector
from nnexp.execution import provenance
from nnexp.execution.runner import RunOptions
from nnexp.plugins.registry import BUILT_IN
from nnexp.store.batches import read_cell
from nnexp.store.history import History
from nnexp.store.results import read_results
from nnexp.store.selection import Selection
from nnexp.workflows.run import plan_runs

FORMAT_1 = ROOT / "tests" / "format1" / "all_methods"


@pytest.fixture
def project(tmp_path):
    return create_project(tmp_path / "project")


def set_clock_ahead():
    return mock.patch("nnexp.store.invocation_log.time.time_ns", return_value=time.time_ns() + 10**18)


@pytest.mark.parametrize("options", ["split_seed=1", "ignore=noise", "path=./d.csv", "path=../project/d.csv"])
def test_an_edit_supersedes_every_variant_and_a_revert_restores_them(project, options):
    variant = project.run(f"c.yaml --set {options}")
    original = project.run()
    assert project.list_cells() == sorted({*variant, *original})
    project.write("d.csv", format_plant_csv(1))
    edited = project.run()
    assert project.list_cells() == edited
    assert project.list_cells("--all") == sorted({*variant, *original, *edited})
    project.write("d.csv", format_plant_csv(0))
    project.run()
    assert "0 runs computed" in project.last_messages
    assert project.list_cells() == sorted({*variant, *original})


def test_an_edit_supersedes_only_the_variants_that_it_changes(project):
    project.run()
    without_noise = project.run("c.yaml --set ignore=noise")
    table = pd.read_csv(project.directory / "d.csv", dtype=str)
    table.assign(noise=table.noise[::-1].to_numpy()).to_csv(project.directory / "d.csv", index=False)
    assert sorted(project.run() + without_noise) == project.list_cells()


def test_a_variant_that_no_longer_fits_the_file_is_superseded(project):
    project.run("c.yaml --set ignore=noise")
    project.write("d.csv", format_plant_csv(1).replace("noise", "other"))
    assert project.run() == project.list_cells()


def test_an_edit_of_the_test_file_supersedes_its_variants(project):
    project.write("t.csv", format_plant_csv(1))
    initial_output = project.run()
    project.run("c.yaml --set test=t.csv --set ignore=noise")
    project.write("t.csv", format_plant_csv(2))
    assert sorted(project.run("c.yaml --set test=t.csv") + initial_output) == project.list_cells()


def test_a_new_reader_supersedes_every_variant(project, monkeypatch):
    project.run("c.yaml --set split_seed=1")
    project.run()
    monkeypatch.setattr(dataset, "VERSION", dataset.VERSION + 1)
    monkeypatch.setattr(provenance, "READER_VERSION", "next")
    assert project.run() == project.list_cells()


def test_a_corrected_parsing_option_supersedes_its_cells_under_any_spelling_of_the_path(project):
    project.write(
        "d.csv", "x;kind\n" + "".join(f"{1 + i % 7},{100 + 17 * i};{'ab'[i % 2]}\n" for i in range(40))
    )
    project.write("c.yaml", CONFIG.replace("kind}", "kind, decimal: '.'}"))
    misread = project.run("c.yaml --set path=../project/d.csv")
    project.write("c.yaml", CONFIG.replace("kind}", "kind, decimal: ','}"))
    assert project.run() == project.list_cells() != misread


def test_a_changed_default_supersedes_its_cell_and_shows_in_the_others(project, monkeypatch):
    (old_default,), (other_rate,) = project.run(), project.run("c.yaml --lr 0.01")
    resolve_defaults = defaults.resolve_defaults
    monkeypatch.setattr(
        "nnexp.config.entries.resolve_defaults", lambda *key: resolve_defaults(*key) | {"init_range": 2.0}
    )
    (new_default,) = project.run()
    assert project.list_cells() == sorted([new_default, other_rate])
    entries = History(project.directory / "results/c").entries
    assert "init_range" in entries[other_rate].info.non_default_names
    assert "init_range" not in entries[new_default].info.non_default_names
    assert project.run(f"c.yaml --set init_range={entries[old_default].info.settings['init_range']}") == [
        old_default
    ]
    assert project.list_cells() == sorted([old_default, new_default, other_rate])


def test_a_clock_that_is_ahead_does_not_keep_old_data_current(project):
    with set_clock_ahead():
        project.run()
    project.write("d.csv", format_plant_csv(1))
    edited = project.run()
    (project.directory / "d.csv").unlink()
    assert project.list_cells() == edited


def test_the_file_decides_between_merged_calls(project):
    with set_clock_ahead():
        old = project.run("c.yaml --out other")
    project.write("d.csv", format_plant_csv(1))
    new = project.run()
    shutil.copytree(project.directory / "other", project.directory / "results", dirs_exist_ok=True)
    assert project.list_cells() == new
    (project.directory / "d.csv").unlink()
    assert project.list_cells() == old
    assert "only their timestamps" in project.invoke("table").stderr


def test_files_of_one_name_in_two_directories_are_both_current(project, tmp_path):
    for name, seed in (("a", 0), ("b", 1)):
        project.write(f"{name}/c.yaml", CONFIG)
        project.write(f"{name}/d.csv", format_plant_csv(seed))
    first, second = project.run("a/c.yaml"), project.run("b/c.yaml")
    assert project.list_cells() == sorted(first + second)
    moved = Project(project.directory.rename(tmp_path / "moved"))
    assert moved.run("a/c.yaml b/c.yaml") == sorted(first + second)
    assert "0 runs computed" in moved.last_messages
    moved.write("a/d.csv", format_plant_csv(2))
    assert sorted(moved.run("a/c.yaml") + second) == moved.list_cells()


@pytest.mark.parametrize("moved_part", ["data", "results"])
def test_a_moved_file_is_known_by_its_content(project, moved_part):
    directory, path = project.directory, "e.csv" if moved_part == "data" else "d.csv"
    out = "results" if moved_part == "data" else "deep/er/results"
    variant = project.run(f"c.yaml --set split_seed=1 --out {out}")
    (directory / out).rename(directory / "results")
    (directory / "d.csv").rename(directory / path)
    assert "is missing" in project.invoke("status").stdout
    assert sorted(project.run(f"c.yaml --set path={path}") + variant) == project.list_cells()
    assert "is missing" not in project.invoke("status").stdout
    project.write(path, format_plant_csv(1))
    assert project.run(f"c.yaml --set path={path}") == project.list_cells()


def test_a_missing_test_file_supersedes_nothing_until_the_table_changes(project, monkeypatch):
    project.write("t.csv", format_plant_csv(1))
    variant = project.run("c.yaml --set test=t.csv")
    (project.directory / "t.csv").unlink()
    monkeypatch.setattr(provenance, "READER_VERSION", "next")
    assert sorted(project.run() + variant) == project.list_cells()
    project.write("d.csv", format_plant_csv(2))
    assert project.run() == project.list_cells()


@pytest.mark.parametrize("versions", [("9", "10"), ("10", "9")])
def test_the_higher_version_of_a_built_in_method_wins_after_a_merge(project, monkeypatch, versions):
    cells = {}
    for version, directory in zip(versions, ("results", "other"), strict=True):
        monkeypatch.setattr(BUILT_IN["bp"], "version", version)
        cells[version] = project.run(f"c.yaml --out {directory}")
    shutil.copytree(project.directory / "other", project.directory / "results", dirs_exist_ok=True)
    assert project.list_cells() == cells["10"]
    assert "Repeat" not in project.invoke("table").stderr


ACTIVATION_PLUGIN = """import nnexp
class Scaled(nnexp.Activation):
    name = "scaled"
    def compute_output(self, net): return {slope} * net
    def compute_derivative(self, net): return {slope} + 0 * net
"""


def test_an_edited_component_supersedes_only_the_cells_that_use_it(project):
    def run_plugin(slope, options=""):
        project.write("p.py", ACTIVATION_PLUGIN.format(slope=slope))
        return project.run(f"c.yaml --plugin p.py --set activation=scaled {options}")

    built_in, old = project.run(), run_plugin(1) + run_plugin(1, "--set methods=rprop")
    assert project.list_cells() == sorted(built_in + old)
    edited = run_plugin(2)
    assert project.list_cells() == sorted(built_in + edited)
    (results,) = read_results(project.directory / "results", Selection(), lambda message: None)
    assert results.plugins == [ACTIVATION_PLUGIN.format(slope=2)]

    merged = run_plugin(3, "--out other")
    shutil.copytree(project.directory / "other", project.directory / "results", dirs_exist_ok=True)
    assert project.list_cells() == sorted(built_in + merged)
    assert "different versions of activation:scaled" in project.invoke("table").stderr
    with pytest.raises(nnexp.InputError, match="unclear what is superseded"):
        project.invoke("delete --superseded --yes")
    run_plugin(2)
    assert project.list_cells() == sorted(built_in + edited)
    assert "different versions" not in project.invoke("table").stderr


def test_a_data_frame_is_superseded_by_the_next_of_its_name(project):
    def run_frame(seed, **options):
        project.write("d.csv", format_plant_csv(seed))
        entry = {"data": pd.read_csv(project.directory / "d.csv"), "target": "kind", **options}
        config = {"dataset": entry, "seeds": 1, "max_epochs": 3, "methods": ["bp"]}
        return list(nnexp.run(config, out=project.directory / "results", quiet=True).cell)

    assert sorted(run_frame(0) + run_frame(0, split_seed=1)) == project.list_cells()
    assert run_frame(1) == project.list_cells()
    assert "fern" not in "".join(path.read_text() for path in project.list_files("*/*.[jy]*"))


def test_saved_tables_never_outlive_their_numbers(project):
    project.run()
    project.run("c.yaml --lr 0.01")
    assert len(project.list_files("table.*")) == 3
    project.write("d.csv", format_plant_csv(1))
    project.run("c.yaml --seeds 1")
    assert not project.list_files("table.*")
    project.run()
    project.write("c.yaml", CONFIG + "momentum: 0.5\n")
    project.run("c.yaml --shard 1/2")
    assert not project.list_files("table.*")


def test_no_flipped_bit_in_a_plan_changes_the_table(project):
    project.run()
    project.write("d.csv", format_plant_csv(1))
    project.run()
    project.write("d.csv", format_plant_csv(0))
    project.run()
    expected = project.invoke("table").stdout
    for path in (project.list_files("plans/*.json")[-1], *project.list_files("objects/*.gz")):
        content = path.read_bytes()
        for index in (96, 97, 98, *range(0, 8 * len(content), len(content))):  # the first three are `format`
            flip_bit(path, index)
            result = project.invoke("table")
            assert result.stdout == expected and f"{path.name} is damaged" in result.stderr
            path.write_bytes(content)


@pytest.mark.parametrize("suffixes", [["json"], ["json", "copy"]])
def test_a_truncated_plan_revives_nothing_and_a_rerun_clears_its_warning(project, suffixes):
    project.run("c.yaml --set split_seed=1")
    project.write("d.csv", format_plant_csv(1))
    edited = project.run()
    for suffix in suffixes:
        project.list_files(f"plans/*.{suffix}")[-1].write_text('{"format": 2, "comm')
    assert project.list_cells() == edited
    assert "is damaged" in project.invoke("table").stderr
    assert project.run() == project.list_cells() == edited
    assert "damaged" not in project.invoke("table").stderr


def test_shards_store_their_cell_list_once(project):
    for index in (1, 2, 3):
        project.invoke(f"run c.yaml --lr 0.001:0.2:0.001 --seeds 1 --shard {index}/1000")
    assert len(project.list_files("objects/*.cells.gz")) == 1
    assert max(path.stat().st_size for path in project.list_files("plans/*")) < 1500


def test_a_shard_reads_only_its_own_cells_until_it_completes_the_plan(project):
    project.write("c.yaml", CONFIG.replace("seeds: 2", "seeds: 1") + "learning_rate: 0.1:0.6:0.1\n")
    read_counts = []
    for index in (1, 2, 3):
        assert not project.list_files("table.csv")
        with mock.patch("nnexp.execution.runner.read_cell", wraps=read_cell) as reader:
            project.invoke(f"run c.yaml --jobs 1 --shard {index}/3")
        read_counts.append(reader.call_count)
    assert read_counts == [2, 2, 2 + 6]
    assert len(pd.read_csv(*project.list_files("table.csv"))) == 6


@pytest.fixture
def format_1_project(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    return Project(tmp_path)


def test_a_cell_of_format_1_has_the_earlier_value_of_an_added_setting(format_1_project):
    format_1_project.run("traced.yaml --set methods=bp --set initializer=glorot")
    rows = format_1_project.read_rows("-e traced --where method=bp --all")
    assert sorted(row["initializer"] for row in rows) == ["glorot", "uniform"]


def test_new_runs_beside_format_1_show_no_row_twice(format_1_project):
    project = format_1_project
    old_cells = project.list_cells("-e classes")
    for path in project.list_files("plans/*"):  # from a clock that was ahead
        path.rename(path.with_name("09" + path.name[2:]))
    project.invoke("run classes.yaml --set methods=bp,rprop --jobs 1")
    rows = project.read_rows("-e classes")
    assert len({row["method"] for row in rows}) == len(rows)
    assert {"bp", "rprop"} <= {row["method"] for row in rows}
    assert set(old_cells) <= set(project.list_cells("-e classes --all"))
    project.write("plants.csv", format_plant_csv(1))
    project.invoke("run classes.yaml --set methods=bp --set split_seed=1 --jobs 1")
    assert [row["method"] for row in project.read_rows("-e classes")] == ["bp"]


@pytest.mark.parametrize(
    "old, new", [('"version": "1"', '"version": "3"'), ('"hash"', '"hasi"'), ("}]}", "")]
)
def test_a_damaged_plan_of_format_1_hides_no_run(format_1_project, old, new):
    expected = format_1_project.list_cells()
    (path,) = format_1_project.directory.glob("results/classes/plans/*")
    path.write_text(path.read_text().replace(old, new, 1))
    assert format_1_project.list_cells() == expected
    assert f"{path.name} is damaged" in format_1_project.invoke("table").stderr


def test_a_plan_of_a_newer_format_is_refused(project):
    project.run()
    for path in project.list_files("plans/*"):
        path.write_text(json.dumps({"format": 99}))
    with pytest.raises(nnexp.InputError, match="has format 99"):
        project.invoke("table")


def test_cells_that_differ_only_in_a_derived_default_are_both_current(tmp_path):
    for settings in ({}, {"bic_exponent": 1}):  # the default value, but giving it changes `selection`
        config = {"dataset": "xor", "methods": ["ssearp"], **settings}
        plan_runs([config], {}, RunOptions(tmp_path), pytest.fail, ErrorCollector()).record_plans("")
    assert [entry.superseded for entry in History(tmp_path / "experiment").entries.values()] == [False, False]
