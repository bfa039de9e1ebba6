"""Runs the commands in this process, for tests that need many of them."""

import contextlib
import csv
import io
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import click.testing
from conftest import CliRunner, format_csv, make_plant_table

from nnexp.cli import _run_command, commands
from nnexp.errors import InputError
from nnexp.execution.runner import ExperimentRunner

CONFIG = "dataset: {path: d.csv, target: kind}\nseeds: 2\nhidden: 2\nmax_epochs: 3\nmethods: [bp]\n"


def format_plant_csv(seed):
    """Without missing values, so that the data has the same hash in every version."""
    return format_csv([row for row in make_plant_table(45, seed) if all(row)])


class InProcessRunner(CliRunner):
    """Like `CliRunner`, with the same messages and exit status, but it starts no interpreter."""

    def __call__(self, *arguments, status=0, **options):
        if options:  # they configure a subprocess
            return super().__call__(*arguments, status=status, **options)
        with (
            contextlib.chdir(self.directory),
            mock.patch.object(sys, "argv", ["nnexp", *map(str, arguments)]),
            click.testing.CliRunner().isolation() as streams,
        ):
            actual_status = _run_command()
            stdout, stderr = (stream.getvalue().decode() for stream in streams[:2])
        assert actual_status == status, stderr
        return subprocess.CompletedProcess(arguments, actual_status, stdout, stderr)


@dataclass
class Project:
    directory: Path

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def invoke(self, command, input_text=None):
        """Return click's result for `command`. Raises InputError where the real command exits with 2."""
        with contextlib.chdir(self.directory):
            result = click.testing.CliRunner().invoke(
                commands, command, input=input_text, catch_exceptions=False
            )
        assert result.exit_code == 0, result.stderr
        return result

    def run(self, arguments="c.yaml"):
        """Return the IDs of the cells that the call planned."""
        self.last_messages = self.invoke(f"run {arguments} --jobs 1").stderr
        directory = arguments.partition("--out ")[2].partition(" ")[0] or "results"
        return self.list_cells(f"{directory} --latest")

    def run_and_delete(self, run_arguments, delete_arguments):
        """Run with a batch for each seed, and invoke `delete` after the first batch is stored."""
        store_outcome, pending_commands = (
            ExperimentRunner._store_outcome,
            [f"delete {delete_arguments} --yes"],
        )

        def store_and_delete(*arguments):
            store_outcome(*arguments)
            if pending_commands:
                self.invoke(pending_commands.pop())

        with (
            mock.patch.object(ExperimentRunner, "_store_outcome", store_and_delete),
            mock.patch("nnexp.execution.tasks.MAX_TASK_WEIGHT_COUNT", 1),
        ):
            return self.invoke(f"run {run_arguments} --jobs 1")

    def read_rows(self, arguments=""):
        try:
            return list(csv.DictReader(io.StringIO(self.invoke(f"table {arguments} --format csv").stdout)))
        except InputError as error:
            if "no finished runs" not in str(error):
                raise
            return []

    def list_cells(self, arguments=""):
        return sorted(row["cell"] for row in self.read_rows(arguments))

    def read_status(self, arguments=""):
        """Return the counts of cells, runs, missing runs and superseded runs of the experiment `c`."""
        lines = self.invoke(f"status {arguments}").stdout.splitlines()
        (line,) = [line for line in lines if line.startswith("c ")]
        return list(map(int, line.split()[1:5]))

    def list_files(self, pattern):
        return sorted(self.directory.glob(f"results/*/{pattern}"))


def create_project(directory):
    project = Project(directory)
    project.write("c.yaml", CONFIG)
    project.write("d.csv", format_plant_csv(0))
    return project


def flip_bit(path, index):
    content = bytearray(path.read_bytes())
    content[index // 8 % len(content)] ^= 1 << index % 8
    path.write_bytes(content)
