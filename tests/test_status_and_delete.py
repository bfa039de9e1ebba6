"""Selecting, inspecting and deleting stored results, and what `-o` may write."""

import shutil
import stat
import subprocess
import sys

import pytest
from conftest import COMMAND, ROOT
from store_helpers import Project, create_project, format_plant_csv

from nnexp.errors import InputError
from nnexp.store.results import read_results
from nnexp.store.selection import Selection

SWEEP = """dataset: xor
seeds: 3
max_epochs: 3
methods:
  - {method: bp, learning_rate: [0.001, 0.5], hidden: [[2], [3, 2]]}
  - {method: slope_bp, label: "Steep, fast", learning_rate: 0.5, hidden: 2}
"""


@pytest.fixture
def project(tmp_path):
    return create_project(tmp_path)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    project = create_project(tmp_path_factory.mktemp("sweep"))
    project.write("s.yaml", SWEEP)
    project.run("s.yaml c.yaml")
    project.run("c.yaml --set split_seed=4")
    project.run("c.yaml --set name=third")
    return project


@pytest.mark.parametrize(
    "options, expected_count",
    [
        ("", 8),
        ("-e s -e c", 7),
        ("-e s -e s", 5),
        ("--where method=BP -e s", 4),
        ("--where learning-rate=1e-3", 2),
        ("-e s --where learning_rate=0.001,0.5 --where hidden=2", 3),
        ("--where hidden=[3,2]", 2),
        ("-e s --where method=bp --where method=slope_bp", 5),
        ("--where 'label=Steep, fast'", 1),
        ("--where dataset=d", 3),
        ("--where split_seed=4", 1),
        ("--where split_seed=0", 2),
        ("--latest", 7),
    ],
)
def test_options_select_cells(sweep, options, expected_count):
    assert len(sweep.read_rows(options)) == expected_count


@pytest.mark.parametrize(
    "options, expected_message",
    [
        ("--where momentun=1", "Did you mean 'momentum'"),
        ("-e s --where learning_rate=7", "values of learning_rate are: 0.001, 0.5"),
        ("--where method", "give KEY=VALUE"),
        ("--where method={", "no selected cell matches"),
        ("-e s -e thrid", "Did you mean 'third'"),
    ],
)
def test_a_selection_without_a_match_names_its_cause(sweep, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        sweep.invoke(f"table {options}")


def test_fewer_trials_and_seeds_show_only_with_latest(project):
    project.run("c.yaml --set trials=3 --set evaluation_seeds=0")
    project.run("c.yaml --set trials=2 --set evaluation_seeds=0 --seeds 1")
    assert "0 runs computed" in project.last_messages
    for latest, expected in ((False, {(0, 2), (1, 2), (2, 2)}), (True, {(0, 1), (1, 1)})):
        (results,) = read_results(project.directory / "results", Selection(latest=latest), pytest.fail)
        assert {(cell.info.trial, len(cell)) for cell in results.cells} == expected


def test_status_counts_and_delete_removes(project):
    project.run("c.yaml --seeds 5")
    project.write("d.csv", format_plant_csv(1))
    assert "d.csv has changed" in project.invoke("status").stdout
    project.run("c.yaml --lr 0.1,0.2 --seeds 4")
    project.invoke("run c.yaml --lr 0.3,0.4 --seeds 1 --shard 1/2")
    assert project.read_status() == [4, 9, 1, 5]
    for answer in ("n\n", ""):
        with pytest.raises(InputError, match="Nothing was deleted"):
            project.invoke("delete -e c", answer)
    with pytest.raises(InputError, match="-e NAME"):
        project.invoke("delete --yes")
    assert project.read_status() == [4, 9, 1, 5]
    assert "(superseded)" in project.invoke("delete -e c --superseded", "y\n").stdout
    assert project.read_status() == [4, 9, 1, 0]
    assert "learning_rate=0.2" in project.invoke("delete -e c --where learning_rate=0.2,0.4 --yes").stdout
    assert project.read_status() == [2, 5, 0, 0]
    assert not project.invoke("table").stderr
    project.run("c.yaml --lr 0.2")
    assert project.read_status() == [3, 7, 0, 0]


def test_status_notices_an_edit_in_a_copy_of_the_project(project, tmp_path_factory):
    project.run()
    copy = Project(shutil.copytree(project.directory, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True))
    assert "has changed" not in copy.invoke("status").stdout
    copy.write("d.csv", format_plant_csv(1))
    assert "d.csv has changed" in copy.invoke("status").stdout


def test_delete_removes_saved_tables_and_keeps_other_files(project):
    project.run("c.yaml --set name=other")
    project.run()
    project.invoke("delete -e c --where method=bp --yes")
    assert not list(project.directory.glob("results/c/table.*"))
    project.write("results/c/notes.txt", "mine")
    project.write("results/c/plans/mine.txt", "mine")
    assert "notes.txt" in project.invoke("delete -e c --yes").stderr
    assert {path.name for path in project.directory.glob("results/c/**/*")} == {
        "notes.txt",
        "plans",
        "mine.txt",
    }
    assert len(project.list_cells()) == 1


@pytest.mark.parametrize("options", ["", "--where method=bp"])
def test_delete_removes_nothing_that_it_did_not_list(project, monkeypatch, options):
    (cell_id,) = project.run()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="changed after they were listed"):
        patch.setattr("click.confirm", lambda *_, **__: bool(project.run("c.yaml --seeds 3")))
        project.invoke(f"delete -e c {options}")
    assert project.read_status() == [1, 3, 0, 0]
    project.write(f"results/c/runs/{cell_id}/notes.txt", "mine")
    project.invoke(f"delete -e c {options} --yes")
    assert [path.name for path in project.list_files("runs/*/*")] == ["notes.txt"]
    assert "Nothing to delete" in project.invoke("delete -e c --where method=bp --yes").stderr


def test_plugin_source_is_stored_and_never_executed(cli):
    source = (ROOT / "docs" / "quickprop.py").read_text(encoding="utf-8") + 'open("executed", "w").close()\n'
    cli.write("c.yaml", "dataset: xor\nseeds: 1\nmax_epochs: 3\nmethods: [quickprop]")
    cli("run", "c.yaml", "--plugin", cli.write("q.py", source), "--jobs", 1)
    (cli.directory / "executed").unlink()
    project = Project(cli.directory)
    for command in ("table", "status", "export -o m.json"):
        project.invoke(command)
    assert read_results(cli.directory / "results", Selection(), pytest.fail)[0].plugins == [source]
    assert not (cli.directory / "executed").exists()
    with pytest.raises(InputError, match="would overwrite the input"):
        project.invoke("table -o q.py")


@pytest.mark.parametrize("command", ["table -e other", "table results/other", "report -e other"])
@pytest.mark.parametrize("name", ["d.csv", "c.yaml", "link.csv", "results/../d.csv", "plan"])
def test_no_output_replaces_an_input_of_any_experiment(project, command, name):
    project.write("other.yaml", SWEEP)
    project.run("c.yaml other.yaml")
    (project.directory / "link.csv").symlink_to("d.csv")
    path = project.list_files("plans/*.json")[0] if name == "plan" else project.directory / name
    content = path.read_bytes()
    with pytest.raises(InputError, match="would overwrite"):
        project.invoke(f"{command} -o {path}")
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["plants.csv", "classes.yaml"])
def test_no_output_replaces_an_input_of_format_1(tmp_path, name):
    shutil.copytree(ROOT / "tests" / "format1" / "all_methods", tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match="would overwrite"):
        Project(tmp_path).invoke(f"table -o {name}")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and /dev/stdout")
def test_output_keeps_permissions_and_a_redirected_log(project):
    project.run()
    expected, path = project.invoke("table").stdout, project.directory / "out.txt"
    path.write_text("old")
    path.chmod(0o640)
    project.invoke("table -o out.txt")
    assert (path.read_text(encoding="utf-8"), stat.S_IMODE(path.stat().st_mode)) == (expected, 0o640)
    with path.open("ab") as log:
        subprocess.run(
            [*COMMAND, "table", "-o", "/dev/stdout"], cwd=project.directory, stdout=log, check=True
        )
        project.invoke(f"table -o /dev/fd/{log.fileno()}")
    assert path.read_text(encoding="utf-8") == expected * 3
