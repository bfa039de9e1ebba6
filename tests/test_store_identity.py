"""A name is no evidence of identity: links, users' files, concurrent deletion, and stored paths."""

import gzip
import os
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from store_helpers import CONFIG, InProcessRunner, create_project, format_plant_csv

import nnexp

requires_links = pytest.mark.skipif(sys.platform == "win32", reason="creating a link needs a privilege")


@pytest.fixture
def project(tmp_path):
    return create_project(tmp_path / "project")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@requires_links
def test_delete_takes_a_link_by_its_own_name_and_lists_the_path(project):
    project.run("c.yaml --out archive")
    project.run()
    archive = project.directory / "archive/c"
    (project.directory / "results/c_2025").symlink_to("../archive/c")
    archived_files = read_files(archive)
    assert str(project.directory.resolve() / "results/c") in project.invoke("delete -e c --yes").stdout
    assert read_files(archive) == archived_files and not (project.directory / "results/c").exists()
    assert [row["experiment"] for row in project.read_rows()] == ["c_2025"]


@requires_links
def test_a_link_to_an_experiment_or_a_cell_duplicates_and_loses_nothing(project):
    (cell_id,) = project.run()
    (project.directory / "results/alias").symlink_to("c")
    assert [row["experiment"] for row in project.read_rows()] == ["c"]
    cell_directory = project.directory / "results/c/runs" / cell_id
    cell_directory.symlink_to(cell_directory.rename(project.directory / "shared"))
    project.invoke("delete -e c --yes")
    assert len(read_files(project.directory / "shared")) == 1


@pytest.mark.parametrize("name", ["table.csv", "table.md", "table.tex"])
@pytest.mark.parametrize("is_edited_table", [False, True])
def test_a_users_table_is_neither_replaced_nor_deleted(project, name, is_edited_table):
    path = project.directory / "c" / name
    if is_edited_table:
        project.invoke("run c.yaml --out . --jobs 1")
    content = path.read_text(encoding="utf-8") + "mine\n" if is_edited_table else "mine\n"
    project.write(path, content)
    project.write("d.csv", format_plant_csv(1))
    assert f"{name} is not updated" in project.invoke("run c.yaml --out . --jobs 1").stderr
    assert len(list(project.directory.glob("c/table.*"))) == 3
    project.invoke("delete . -e c --where method=bp --yes")
    project.invoke("delete . -e c --yes")
    assert read_files(path.parent) == {path: content.replace("\n", os.linesep).encode()}


@pytest.mark.parametrize("command", ["predict m.json d.csv", "table elsewhere"])
def test_no_output_replaces_a_stored_file(project, command):
    project.run()
    project.run("c.yaml --out elsewhere")
    project.invoke("export -o m.json")
    for path, content in read_files(project.directory / "results/c").items():
        if not path.name.startswith("table."):
            with pytest.raises(nnexp.InputError, match="would overwrite stored results"):
                project.invoke(f"{command} -o {path.relative_to(project.directory).as_posix()}")
            assert path.read_bytes() == content


def test_an_unrelated_file_of_the_same_name_supersedes_nothing(project):
    cells = []
    for seed, month in enumerate(("jan", "feb")):
        project.write(f"{month}/d.csv", format_plant_csv(seed))
        cells += project.run(f"c.yaml --set path={month}/d.csv")
        (project.directory / month / "d.csv").rename(project.directory / month / "d.csv.bak")
    assert "Nothing to delete" in project.invoke("delete --superseded --yes").stderr
    assert project.list_cells() == sorted(cells)


@requires_links
@pytest.mark.parametrize("link, path", [("current.csv", "current.csv"), ("current", "current/d.csv")])
def test_pointing_a_link_at_other_data_is_an_edit(project, link, path):
    def point_link(version):
        project.write(f"v{version}/d.csv", format_plant_csv(version))
        (project.directory / link).unlink(missing_ok=True)
        (project.directory / link).symlink_to(f"v{version}/d.csv" if link == path else f"v{version}")

    point_link(1)
    project.run(f"c.yaml --set path={path}")
    point_link(2)
    assert f"{Path(path)} has changed" in project.invoke("status").stdout
    with pytest.raises(nnexp.InputError, match="has changed"):
        project.invoke("export --refit -o m.json")
    assert project.run(f"c.yaml --set path={path}") == project.list_cells()


@requires_links
def test_an_edit_supersedes_the_cells_that_used_a_link_to_the_file(project):
    (project.directory / "alias.csv").symlink_to("d.csv")
    project.run("c.yaml --set path=alias.csv --set split_seed=1")
    project.write("d.csv", format_plant_csv(1))
    assert project.run() == project.list_cells()


@pytest.mark.parametrize("selection", ["-e c", "-e c --where method=bp"])
def test_seeds_that_are_deleted_during_a_run_count_as_missing(project, selection):
    project.run_and_delete("c.yaml", selection)
    assert project.read_status() == [1, 1, 1, 0]
    assert "1 of 2" in project.invoke("table").stdout and not project.list_files("table.*")
    project.write("d.csv", format_plant_csv(1))
    assert project.run("c.yaml --set split_seed=1") == project.list_cells()


@pytest.mark.parametrize("working_directory", ["project", "my notes"])
def test_results_and_models_hold_no_absolute_path(project, tmp_path, monkeypatch, working_directory):
    directory, plugin = project.directory, ROOT / "docs" / "quickprop.py"
    config = CONFIG.replace("d.csv", str(directory / "d.csv")).replace("[bp]", "[quickprop]")
    project.write("c.yaml", f"# Was {tmp_path / 'old.csv'}\n{config}")
    (tmp_path / working_directory).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / working_directory)
    cli, out = InProcessRunner(Path.cwd()), tmp_path / "shared"
    cli("run", directory / "c.yaml", f"--out={out}", "--plugin", plugin, "--jobs", 1)
    cli("run", "xor", "--seeds", 1, "--out", out, "--jobs", 1)
    cli("delete", out, "-e", "xor", "--where", "method=bp", "--yes")
    dataset = {"path": directory / "d.csv", "test": str(directory / "d.csv"), "target": "kind"}
    nnexp.run(
        {"dataset": dataset, "seeds": 1, "max_epochs": 2, "methods": ["bp"]}, out=out, plugins=plugin, jobs=1
    )
    cli("export", out, "-e", "c", "--refit", "--plugin", plugin, "-o", out / "m.json")
    for path, content in read_files(out).items():
        text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode(errors="replace")
        assert not [each for each in (tmp_path, ROOT) if each.as_posix() in text.replace("\\\\", "/")], path
    assert "would overwrite" in cli("table", out, "-o", directory / "d.csv", status=2).stderr
