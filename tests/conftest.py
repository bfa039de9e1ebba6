import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from nnexp.config.experiments import read_experiments
from nnexp.config.sweeps import parse_overrides
from nnexp.errors import ErrorCollector
from nnexp.plugins.registry import load_registry

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "nnexp"]


class CliRunner:
    """The real command, in a temporary working directory."""

    def __init__(self, directory):
        self.directory = directory

    def __call__(self, *arguments, status=0, **options):
        process = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=self.directory,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            **options,
        )
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stderr
        return process

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )

    def run_expecting_input_error(self, *arguments):
        process = self(*arguments, status=2)
        assert not process.stdout
        return process.stderr

    def read_csv_output(self, *arguments):
        return list(csv.DictReader(io.StringIO(self(*arguments).stdout)))

    def read_runs(self, directory="results", *arguments):
        return self.read_csv_output("table", directory, "--runs", "--format", "csv", *arguments)

    def read_cells(self, directory="results", *arguments):
        return self.read_csv_output("table", directory, "--format", "csv", *arguments)

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name


@pytest.fixture
def cli(tmp_path):
    return CliRunner(tmp_path)


def make_plant_table(rows=120, seed=0):
    """Return a synthetic table of text: an ID, numbers, a category, missing values, a class and a mass."""
    generator = np.random.default_rng(seed)
    table = [["id", "height", "width", "soil", "noise", "kind", "mass"]]
    for number in range(rows):
        kind = number % 3
        height, width = (
            3 + 2 * kind + generator.normal(0, 0.6),
            5 - 2 * (kind == 1) + generator.normal(0, 0.6),
        )
        soil = ["clay", "sand", "loess"][kind if generator.random() < 0.7 else generator.integers(3)]
        mass = 100 + 20 * height + 30 * np.tanh(width - 4) + generator.normal(0, 2)
        row = [
            number + 1,
            f"{height:.2f}",
            "" if number % 17 == 5 else f"{width:.2f}",
            soil,
            f"{generator.normal():.2f}",
        ]
        table.append([*map(str, row), ["fern", "moss", "möhre"][kind], f"{mass:.1f}"])
    return table


def format_csv(table, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(table)
    return text.getvalue()


def read_experiment(directory, content, *assignments, plugins=()):
    """Read the config `content` with `--set` `assignments`, in this process and without training."""

    (directory / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    errors = ErrorCollector()
    overrides = parse_overrides([("--set", text) for text in assignments], errors)
    return read_experiments([directory / "c.yaml"], overrides, load_registry(plugins), errors)[0]


def read_cells(directory, content, *assignments, plugins=()):
    return read_experiment(directory, content, *assignments, plugins=plugins).cells
