"""`run`, `list` and the Python interface."""

import errno
import io
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from conftest import COMMAND, ROOT, CliRunner
from store_helpers import InProcessRunner, create_project, format_plant_csv

import nnexp
from nnexp.errors import ErrorCollector
from nnexp.execution.runner import RunOptions
from nnexp.workflows.run import plan_runs


@pytest.fixture
def cli(tmp_path):
    return InProcessRunner(tmp_path)


def test_a_bundled_config_runs_from_any_directory_and_leaves_its_tables(tmp_path):
    cli = CliRunner(tmp_path)
    process = cli("run", "xor")
    assert process.stdout.splitlines()[2].split()[:7] == [
        "Method",
        "Learning",
        "rate",
        "Momentum",
        "Solved",
        "%",
        "Epochs",
    ]
    assert "35 (below all 100 runs)" in process.stdout
    assert "500 runs computed" in process.stderr
    assert cli("table").stdout == process.stdout
    for name, kind in (("table.md", "markdown"), ("table.tex", "latex"), ("table.csv", "csv")):
        assert (cli.directory / "results/xor" / name).read_text(encoding="utf-8") == cli(
            "table", "--format", kind
        ).stdout


def test_a_shell_loop_gives_the_table_of_one_sweep(cli):
    config = ROOT / "configs" / "xor.yaml"
    for rate in ("0.8", "0.2", "0.5"):
        for momentum in ("0.3", "0.9"):
            cli("run", config, "--lr", rate, "--momentum", momentum)
    assert not (cli.directory / "results/xor/table.md").exists()
    for jobs in (1, 3):
        swept = cli(
            "run", config, "--lr", "0.2,0.5,0.8", "--momentum", "0.3,0.9", "--jobs", jobs, "--out", jobs
        )
        assert swept.stdout == cli("table", "results/").stdout
        assert cli.read_runs(jobs) == cli.read_runs()
    assert len(cli.read_cells()) == 12


def test_only_missing_runs_are_computed(cli):
    assert "50 runs computed, 0 already" in cli("run", "xor", "--seeds", 10).stderr
    assert "100 runs: 50 stored, 50 to compute." in cli("run", "xor", "--seeds", 20, "--dry-run").stdout
    assert "50 runs computed, 50 already" in cli("run", "xor", "--seeds", 20).stderr
    fewer = cli("run", "xor", "--seeds", 5)
    assert "0 runs computed, 25 already" in fewer.stderr and "5 seeds" in fewer.stdout
    cli("run", "xor", "--seeds", 2, "--lr", "0.1:0.3:0.1")
    assert "0 runs computed" in cli("run", "xor", "--seeds", 2, "--lr", "0.3").stderr


def test_a_dry_run_shows_the_layers_and_writes_nothing(cli):
    output = cli("run", "glass", "--dry-run", "--set", "hidden=[4,3]").stdout
    assert "9-4-3-6" in output and "8 cells" in output and "160 runs" in output
    assert not list(cli.directory.iterdir())


def test_a_new_label_recomputes_nothing(cli):
    for label, computed in (("frist", 2), ("first", 0)):
        cli.write("c.yaml", f"dataset: xor\nseeds: 2\nmethods: [{{method: bp, label: {label}}}]")
        assert f"{computed} runs computed" in cli("run", "c.yaml").stderr
    assert {row["label"] for row in cli.read_runs()} == {"first"}


def test_the_api_returns_the_runs_table(cli):
    frame = nnexp.run("xor", "monk3", seeds=2, momentum=[0.1, 0.2], out=cli.directory / "results")
    loaded = nnexp.load_runs(cli.directory / "results", "xor")
    assert list(frame.query("experiment == 'xor'").error) == list(loaded.error)
    text = cli("table", "-e", "xor", "--runs", "--format", "csv").stdout
    written = pd.read_csv(io.StringIO(text), converters={"error": float})  # older pandas rounds them
    pd.testing.assert_frame_equal(
        written.drop(columns="label"), loaded.drop(columns="label"), check_dtype=False, check_exact=True
    )
    with pytest.raises(nnexp.InputError, match="Did you mean 'momentum'"):
        nnexp.run("xor", momentun=0.5, out=cli.directory)


def test_list_names_methods_settings_data_and_configs(cli):
    listed = cli("list").stdout
    assert all(word in listed for word in ("slope_bp", "hidden_slope", "parityN", "glass-partitions"))
    assert "reduction = sum; mean on a file" in cli("list", "bp").stdout


def list_imported_modules(cli, *arguments):
    lines = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_commands_import_only_what_they_use(cli):
    heavy = {"numba", "pandas", "matplotlib", "scipy.stats"}
    assert not list_imported_modules(cli, "--help") & {"numpy", "pydantic"}
    assert list_imported_modules(cli, "run", "xor", "monk3", "--seeds", 1) & heavy == {"numba"}
    assert not list_imported_modules(cli, "run", "xor", "monk3", "--seeds", 1) & heavy
    assert not list_imported_modules(cli, "table") & heavy


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_reading_a_table_starts_no_thread_that_prevents_forking(cli):
    create_project(cli.directory)
    options = ["--set", "max_epochs=1e8", "--set", "target_error=1e9"]  # a long estimate, and a short run
    modules = list_imported_modules(cli, "run", "c.yaml", "--jobs", 2, *options)
    assert "multiprocessing.popen_fork" in modules and "loky" not in modules


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress(cli):
    import pty
    import termios

    primary, secondary = pty.openpty()
    termios.tcsetwinsize(secondary, (24, 100))
    command = [*COMMAND, "run", "monk3", "--seeds", "2"]
    subprocess.run(command, cwd=cli.directory, stderr=secondary, stdout=subprocess.DEVNULL, check=True)
    assert "/8 runs [" in os.read(primary, 65536).decode(errors="replace")


def test_the_progress_bar_is_incomplete_until_the_last_run_is_stored(tmp_path, monkeypatch):
    options, config = RunOptions(tmp_path), {"dataset": "xor", "seeds": 2, "methods": ["bp"]}
    runner = plan_runs([config], {}, options, pytest.fail, ErrorCollector())
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    with runner._open_progress_bar() as on_progress:
        runner.computed_run_count = 1
        time.sleep(0.11)  # tqdm's interval between two updates
        on_progress(0.999)
    assert re.search(r" 99%.* 1/2 runs", terminal.getvalue())


def test_a_locked_table_does_not_stop_the_run(tmp_path, monkeypatch):
    def lock_table(function):
        def call_unless_locked(*paths, **options):
            if paths[-1].name == "table.csv":
                raise PermissionError(errno.EACCES, "Permission denied")
            return function(*paths, **options)

        return call_unless_locked

    project = create_project(tmp_path)
    project.run()
    project.write("d.csv", format_plant_csv(1))
    for name in ("replace", "unlink"):  # as on Windows while Excel has the file open
        monkeypatch.setattr(Path, name, lock_table(getattr(Path, name)))
    result = project.invoke("run c.yaml --jobs 1")
    assert result.stdout == project.invoke("table").stdout and "table.csv is not updated" in result.stderr
    assert len(project.list_files("table.*")) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs a POSIX shell and the C locale")
def test_closed_streams_and_an_ascii_locale_give_no_traceback(cli):
    cli.write("c.yaml", "dataset: xor\nseeds: 1\nmax_epochs: 2\nmethods: [{method: bp, label: möhre}]")
    cli("run", "c.yaml", "--jobs", 1)
    subprocess.run(f"{shlex.join(COMMAND)} status >&- 2>&- <&-", shell=True, cwd=cli.directory, check=True)
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "möhre" in cli("run", "c.yaml", env=ascii_locale).stdout
    cli.write("c.yaml", "name: möhre\ndataset: xor\nmethods: [bp]")
    assert "PYTHONUTF8" in cli("run", "c.yaml", env=ascii_locale, status=2).stderr


@pytest.mark.parametrize(
    "arguments, keywords, expected_message",
    [
        ("--jobs 0", {"jobs": 0}, "--jobs 0: give an integer"),
        ("--jobs 1.5", {"jobs": 1.5}, "--jobs 1.5: give an integer"),
        ("--shard 3/2", {"shard": (3, 2)}, "--shard 3/2: give I/N"),
        ("--shard 2", {"shard": 2}, "--shard 2: give I/N"),
        ("--out d.csv/x", {"out": "d.csv/x"}, "d.csv is a file"),
    ],
)
def test_the_command_and_the_api_check_options_alike(
    tmp_path, monkeypatch, arguments, keywords, expected_message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nnexp.InputError, match=expected_message):
        create_project(tmp_path).invoke(f"run xor {arguments}")
    with pytest.raises(nnexp.InputError, match=expected_message):
        nnexp.run("xor", **keywords)


def test_data_sets_keep_the_order_of_the_config_under_an_override(tmp_path):
    names = ["xor", "encoder4", "parity3"]
    runs = nnexp.run({"dataset": names, "methods": ["bp"], "seeds": 1}, out=tmp_path, jobs=1, max_epochs=2)
    assert list(runs.dataset) == list(nnexp.load_runs(tmp_path).dataset) == names
