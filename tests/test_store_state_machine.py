"""Random sequences of runs, edits, links, merges, damage and deletions, checked against a model."""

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
from store_helpers import CONFIG, create_project, flip_bit, format_plant_csv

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
        self.user_files = {}  # path: content
        self.run_config(0, 0.25, 0)

    def teardown(self):
        if hasattr(self, "project"):
            shutil.rmtree(self.project.directory)

    def compute_cell(self, key, clock_offset, directory):
        with mock.patch(
            "nnexp.store.invocation_log.time.time_ns", return_value=time.time_ns() + clock_offset
        ):
            config = CONFIG.replace("kind}", f"kind, split_seed: {key.split_seed}}}")
            self.project.write("k.yaml", f"{config}name: c\nlearning_rate: {key.learning_rate}\n")
            self.project.invoke(f"run k.yaml --jobs 1 --out {directory}")
        (row,) = self.project.read_rows(f"{directory} -e c --latest")
        assert self.rows.setdefault(key, row) == row
        self.is_intact[key] = True

    def copy_results(self, source, target):
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("link", "table.*"), dirs_exist_ok=True)

    def export_model(self, options=""):
        self.project.invoke(f"export -e c -o model.json {options}")
        return json.loads((self.project.directory / "model.json").read_bytes())

    def replace_data_file(self, content, is_link=False):
        (self.project.directory / "d.csv").unlink()
        self.project.write(f"v{content}.csv" if is_link else "d.csv", format_plant_csv(content))
        if is_link:
            (self.project.directory / "d.csv").symlink_to(f"v{content}.csv")

    @rule(content=contents, is_link=st.booleans())
    def edit_or_revert_file(self, content, is_link=False):
        self.content = content
        self.replace_data_file(content, is_link)

    @rule(name=st.sampled_from(["table.csv", "table.md", "runs/notes.txt", "plans/a.json"]))
    def add_user_file_and_save_tables(self, name):
        self.project.write(f"results/c/{name}", "mine")
        self.user_files[self.results / "c" / name] = b"mine"
        self.run_config(0, 0.25, 0)

    @precondition(lambda self: not (self.results / "link").exists())
    @rule()
    def link_an_archived_experiment_of_the_same_name(self):
        self.project.run("c.yaml --set name=c --out archive")
        archive = self.project.directory / "archive/c"
        (self.results / "link").symlink_to(archive)
        self.user_files |= {path: path.read_bytes() for path in archive.glob("**/*.*")}

    @rule(split_seed=split_seeds, deletes_experiment=st.booleans())
    def delete_during_a_run(self, split_seed, deletes_experiment):
        selection = "-e c" if deletes_experiment else "-e c --where learning_rate=0.5"
        self.project.run_and_delete(f"c.yaml --set split_seed={split_seed} --lr 0.5", selection)
        assert self.project.read_status("-e c --where learning_rate=0.5")[:3] == [1, 1, 1]
        self.project.invoke("delete -e c --where learning_rate=0.5 --yes")
        self.newest_contents = {self.content}
        if deletes_experiment:
            self.is_intact = {}
        shutil.rmtree(self.project.directory / "backup", ignore_errors=True)
        self.backup = None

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
        self.replace_data_file(key.content)
        self.compute_cell(key, clock_offset, "other")
        self.edit_or_revert_file(self.content)
        self.copy_results(self.project.directory / "other", self.results)
        shutil.rmtree(self.project.directory / "other")
        self.newest_contents.add(key.content)

    @rule()
    def create_or_restore_backup(self):
        if self.backup is None:
            self.copy_results(self.results, self.project.directory / "backup")
            self.backup = dict(self.is_intact)
        else:
            self.copy_results(self.project.directory / "backup", self.results)
            self.is_intact |= self.backup

    @rule(pattern=st.sampled_from(["plans/0*.json", "objects/*.gz"]), index=st.integers(0, 10**4))
    def damage_plan(self, pattern, index):
        if paths := sorted(self.results.glob(f"c/{pattern}")):
            flip_bit(paths[index % len(paths)], index)

    @precondition(lambda self: self.is_intact)
    @rule(index=st.integers(0, 11))
    def damage_batch(self, index):
        key = sorted(self.is_intact)[index % len(self.is_intact)]
        for path in self.results.glob(f"c/runs/{self.rows[key]['cell']}/*.npz"):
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

        assert {path: path.read_bytes() for path in self.user_files} == self.user_files
        possible_contents = {self.content} & self.newest_contents or self.newest_contents
        if "d.csv has changed" in self.project.invoke("status -e c").stdout:  # it asks for a rerun
            assert self.newest_contents != {self.content}
            possible_contents = self.newest_contents - {self.content}
        rows = {row["cell"]: row for row in self.project.read_rows("-e c")}
        assert rows in map(list_expected_rows, possible_contents)
        for cell_id in [row["cell"] for row in self.rows.values() if row["cell"] not in rows][-1:]:
            with pytest.raises(InputError):
                self.export_model(f"--cell {cell_id}")


TestResultsDirectory = ResultsDirectory.TestCase
TestResultsDirectory.settings = settings(
    max_examples=8, stateful_step_count=15, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
