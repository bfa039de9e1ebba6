"""Random sequences of runs, edits, merges, damage and deletions, checked against a model of the store."""

import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from store_helpers import create_project, flip_bit, format_plant_csv

from nnexp.errors import InputError


class CellKey(NamedTuple):
    content: int
    split_seed: int
    learning_rate: float


contents, split_seeds, learning_rates = st.integers(0, 2), st.integers(0, 1), st.sampled_from([0.25, 0.75])
clock_offsets = st.sampled_from([0, 10**17, -(10**17)])


class ResultsDirectory(RuleBasedStateMachine):
    """The model: `table` shows the intact cells of the content that was read last, and nothing else."""

    @initialize()
    def create_directory(self):
        self.project = create_project(Path(tempfile.mkdtemp()))
        self.results = self.project.directory / "results"
        self.content = 0
        self.newest_contents = set()  # several after a merge
        self.is_intact = {}  # for each stored CellKey
        self.rows = {}  # for each CellKey, as first computed
        self.backup = None
        self.run_config(0, 0.25, 0)

    def teardown(self):
        if hasattr(self, "project"):
            shutil.rmtree(self.project.directory)

    def compute_cell(self, key, clock_offset, directory):
        with mock.patch("nnexp.store.call_log.time.time_ns", return_value=time.time_ns() + clock_offset):
            options = f"--set split_seed={key.split_seed} --lr {key.learning_rate} --out {directory}"
            self.project.invoke(f"run c.yaml --jobs 1 {options}")
        (row,) = self.project.read_rows(f"{directory} --latest")
        assert self.rows.setdefault(key, row) == row
        self.is_intact[key] = True

    def export_model(self, options=""):
        self.project.invoke(f"export -o model.json {options}")
        return json.loads((self.project.directory / "model.json").read_bytes())

    @rule(content=contents)
    def edit_or_revert_file(self, content):
        self.content = content
        self.project.write("d.csv", format_plant_csv(content))

    @rule(split_seed=split_seeds, learning_rate=learning_rates, clock_offset=clock_offsets)
    def run_config(self, split_seed, learning_rate, clock_offset):
        key = CellKey(self.content, split_seed, learning_rate)
        self.compute_cell(key, clock_offset, "results")
        self.newest_contents = {self.content}
        assert (
            self.export_model()["layers"] == self.export_model(f"--cell {self.rows[key]['cell']}")["layers"]
        )

    @rule(content=contents, split_seed=split_seeds, learning_rate=learning_rates, clock_offset=clock_offsets)
    def edit_file_and_run(self, content, split_seed, learning_rate, clock_offset):
        self.edit_or_revert_file(content)
        self.run_config(split_seed, learning_rate, clock_offset)

    @rule(key=st.builds(CellKey, contents, split_seeds, learning_rates), clock_offset=clock_offsets)
    def merge_independent_results(self, key, clock_offset):
        self.project.write("d.csv", format_plant_csv(key.content))
        self.compute_cell(key, clock_offset, "other")
        self.edit_or_revert_file(self.content)
        shutil.copytree(self.project.directory / "other", self.results, dirs_exist_ok=True)
        shutil.rmtree(self.project.directory / "other")
        self.newest_contents.add(key.content)

    @rule()
    def create_or_restore_backup(self):
        if self.backup is None:
            shutil.copytree(self.results, self.project.directory / "backup")
            self.backup = dict(self.is_intact)
        else:
            shutil.copytree(self.project.directory / "backup", self.results, dirs_exist_ok=True)
            self.is_intact |= self.backup

    @rule(pattern=st.sampled_from(["plans/*.json", "objects/*.gz"]), index=st.integers(0, 10**4))
    def damage_plan(self, pattern, index):
        if paths := self.project.list_files(pattern):
            flip_bit(paths[index % len(paths)], index)

    @precondition(lambda self: self.is_intact)
    @rule(index=st.integers(0, 11))
    def damage_batch(self, index):
        key = sorted(self.is_intact)[index % len(self.is_intact)]
        for path in self.project.list_files(f"runs/{self.rows[key]['cell']}/*.npz"):
            path.write_bytes(path.read_bytes()[:100])
        self.is_intact[key] = False

    @precondition(lambda self: any(self.is_intact.values()))
    @rule(index=st.integers(0, 11))
    def delete_cell(self, index):
        keys = sorted(key for key, is_intact in self.is_intact.items() if is_intact)
        key = keys[index % len(keys)]
        self.project.invoke(f"delete -e c --where cell={self.rows[key]['cell']} --yes")
        del self.is_intact[key]

    @precondition(lambda self: len(self.newest_contents) == 1)
    @rule()
    def delete_superseded_cells(self):
        self.project.invoke("delete -e c --superseded --yes")
        self.is_intact = {key: v for key, v in self.is_intact.items() if key.content in self.newest_contents}

    @invariant()
    def check_table_and_export(self):
        def list_expected_rows(content):
            keys = [key for key, is_intact in self.is_intact.items() if is_intact and key.content == content]
            return {self.rows[key]["cell"]: self.rows[key] for key in keys}

        possible_contents = {self.content} & self.newest_contents or self.newest_contents
        rows = {row["cell"]: row for row in self.project.read_rows()}
        assert rows in map(list_expected_rows, possible_contents)
        for cell_id in [row["cell"] for row in self.rows.values() if row["cell"] not in rows][-1:]:
            with pytest.raises(InputError):
                self.export_model(f"--cell {cell_id}")


TestResultsDirectory = ResultsDirectory.TestCase
TestResultsDirectory.settings = settings(
    max_examples=8, stateful_step_count=15, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
