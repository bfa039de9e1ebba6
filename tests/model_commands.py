"""Calls the commands on models in this process, which is faster than starting one for each."""

import csv
import io
import json
from contextlib import chdir

import pytest
from click.testing import CliRunner as InProcessRunner

import nnexp
from nnexp.cli import commands


def invoke(cli, *arguments):
    with chdir(cli.directory):
        result = InProcessRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def invoke_expecting_error(cli, *arguments):
    with pytest.raises(nnexp.InputError) as error:
        invoke(cli, *arguments)
    return str(error.value)


def read_rows(cli, *arguments):
    return list(csv.DictReader(io.StringIO(invoke(cli, *arguments).stdout)))


def read_runs(cli, experiment, method):
    rows = read_rows(cli, "table", "-e", experiment, "--runs", "--format", "csv")
    return [row for row in rows if row["method"] == method]


def read_json(cli, name="m.json"):
    return json.loads((cli.directory / name).read_bytes())


def run_config(cli, dataset, methods, seed_count=1, name="c"):
    cli.write(f"{name}.yaml", f"dataset: {{{dataset}}}\nseeds: {seed_count}\nmethods: [{methods}]")
    with chdir(cli.directory):
        nnexp.run(f"{name}.yaml", jobs=1, quiet=True)
