"""Damaged, foreign, outdated and older files."""

import io
import json
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from conftest import format_csv, make_plant_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.recfunctions import drop_fields
from store_helpers import InProcessRunner, create_project

import nnexp
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.plugins.registry import BUILT_IN
from nnexp.store.batches import encode_batch, get_batch_path, read_cell
from nnexp.store.history import History
from nnexp.store.records import BatchHeader
from nnexp.store.results import read_results
from nnexp.store.selection import Selection
from nnexp.trainers.method import Fit, Fits


@pytest.fixture
def cli(tmp_path):
    return InProcessRunner(tmp_path)


def list_batch_paths(cli):
    return sorted(cli.directory.glob("results/*/runs/*/*.npz"))


def test_damaged_files_are_named_skipped_and_recomputed(cli):
    cli("run", "xor")
    expected_runs, (truncated, flipped, emptied, *_) = cli.read_runs(), list_batch_paths(cli)
    truncated.write_bytes(truncated.read_bytes()[:3000])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    emptied.write_bytes(b"")
    for foreign_path in (
        "results/.DS_Store",
        "results/xor/runs/notes.txt",
        truncated.with_name(".half.tmp"),
        "results/xor/plans/x.json",
    ):
        cli.write(foreign_path, "foreign content")
    warnings = cli("table").stderr
    assert all(
        f"{path.relative_to(cli.directory)} is damaged" in warnings for path in (truncated, flipped, emptied)
    )
    assert len(cli.read_runs()) == 200
    assert "300 runs computed" in cli("run", "xor").stderr
    assert cli.read_runs() == expected_runs and not cli("table").stderr


@pytest.fixture(scope="module")
def one_batch(tmp_path_factory):
    directory = tmp_path_factory.mktemp("batch")
    nnexp.run({"dataset": "xor", "seeds": 1, "max_epochs": 2, "methods": ["bp"]}, out=directory)
    (path,) = directory.glob("*/runs/*/*.npz")
    return path, path.read_bytes(), np.load(path)["weights"]


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_harmless(one_batch, index, bit_mask):
    path, content, weights = one_batch
    changed = bytearray(content)
    changed[-1 - index % len(content)] ^= bit_mask
    path.write_bytes(changed)
    batches, damaged = read_cell(path.parents[2], path.parent.name)
    assert damaged == [path] or (batches[0].load_arrays("weights")["weights"] == weights).all()


def test_a_newer_format_is_refused_by_name(cli):
    cli("run", "xor", "--seeds", 1)
    path = list_batch_paths(cli)[0]
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    header = json.loads(arrays["header"].tobytes()) | {"format": 99}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    for command in (["table"], ["run", "xor"]):
        assert f"{path.relative_to(cli.directory)} has format 99" in cli.run_expecting_input_error(*command)
    message = cli.run_expecting_input_error("predict", cli.write("m.json", '{"format": 99}'), "x.csv")
    assert "m.json has format 99" in message


def test_runs_on_changed_data_are_never_pooled(cli):
    cli.write("c.yaml", "dataset: {path: d.csv, target: kind}\nseeds: 2\nmethods: [linear]")
    for seed, computed in ((0, 2), (1, 2), (0, 0)):
        cli.write("d.csv", format_csv(make_plant_table(seed=seed)))
        process = cli("run", "c.yaml")
        assert f"{computed} runs computed" in process.stderr
        assert cli("table").stdout == process.stdout
    assert "excluded 1 cell" in cli("export", "-o", "m.json").stderr
    assert cli("table", "--all").stdout.count("(superseded)") == 1


def test_an_unfinished_cell_is_marked_and_not_compared(cli):
    cli("run", "xor", "--shard", "1/2")
    text = cli("table", "--format", "markdown").stdout
    assert " of 100" in text and "**" not in text and "percentile" not in text
    assert not any(row.get("speed_up") for row in cli.read_cells("results", "--stats"))


def read_stored_cells(directory):
    return read_results(directory, Selection(), pytest.fail)[0].cells


def list_key_paths(record, prefix=""):
    """Return the keys of `record`, with those of the nested records that the store defines."""
    return {
        path
        for key, value in record.items()
        for path in (
            list_key_paths(value, f"{prefix}{key}.")
            if key in ("cell", "data", "network", "rows") and isinstance(value, dict)
            else [prefix + key]
        )
    }


def test_stored_keys_are_those_of_format_3(tmp_path):
    project = create_project(tmp_path)
    project.run()
    header = json.loads(np.load(project.list_files("runs/*/*")[0])["header"].tobytes())
    expected_keys = """format fold seeds encoding baseline arrays cpu_seconds versions machine
        cell.id cell.method cell.version cell.settings cell.chosen cell.layers
        cell.data.name cell.data.source cell.data.hash cell.data.generated
        cell.data.regression cell.data.folds rows.train rows.validation rows.test
        network.sizes network.activation network.output network.shortcuts"""
    assert list_key_paths(header) - {"cell.added_settings"} == set(expected_keys.split())
    assert {"format": 3} | BatchHeader.from_json(header).to_json() == header
    assert header["machine"]["cpu"] and header["machine"]["vector_width"] in (
        "128 bits",
        "256 bits",
        "512 bits",
    )
    record = json.loads(project.list_files("plans/*.json")[0].read_bytes())
    assert " ".join(record) == "format command plans data code replaced inputs checksum"
    assert " ".join(record["plans"][0]) == "cells config seeds as_written"
    assert " ".join(record["data"][0]) == "source hash files reader"
    assert " ".join(record["data"][0]["files"][0]) == "path hash"


def test_evaluation_runs_are_missing_only_from_a_cell_that_has_some(tmp_path):
    project = create_project(tmp_path)
    project.run("c.yaml --lr 0.1,0.2")
    history = History(tmp_path / "results/c")
    (invocation,) = history.invocations
    batch = read_stored_cells(tmp_path / "results")[0].batches[0]
    header = replace(batch.header, seeds=range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + 2))
    get_batch_path(history.directory, header).write_bytes(
        encode_batch(header, batch.load_arrays(*header.array_names))
    )
    for count, latest, expected in (
        (5, False, (4, 3)),
        (1, False, (4, 0)),
        (1, True, (3, 0)),
        (0, True, (2, 0)),
    ):
        plan = replace(invocation.plans[0], evaluation_seed_count=count)
        history.append_invocation(replace(invocation, plans=(plan,)))
        cells = read_results(tmp_path / "results", Selection(latest=latest), pytest.fail)[0].cells
        assert [(len(cell), cell.missing_evaluation_run_count) for cell in cells] == [expected, (2, 0)]
        assert {(cell.evaluation_seed_count, cell.missing_run_count) for cell in cells} == {(count, 0)}
        assert project.read_status("--latest" if latest else "")[1:3] == [expected[0] + 2, expected[1]]


def test_a_metric_that_an_old_batch_lacks_is_empty_for_its_runs_only(tmp_path):
    project = create_project(tmp_path)
    project.run()
    project.run("c.yaml --seeds 4")
    expected = [row["test_accuracy"] for row in project.read_rows("--runs")]
    batch = read_stored_cells(tmp_path / "results")[0].batches[0]
    arrays = batch.load_arrays("weights", "curve_") | {"runs": drop_fields(batch.runs, "test_accuracy")}
    batch.path.write_bytes(encode_batch(replace(batch.header, cpu_seconds=None), arrays))
    assert [row["test_accuracy"] for row in project.read_rows("--runs")] == ["", "", *expected[2:]]
    (cell,), (row,) = read_stored_cells(tmp_path / "results"), project.read_rows()
    assert np.isnan(cell.runs["test_accuracy"]).tolist() == [True, True, False, False]
    assert row["diverged"] == "0" and cell.cpu_seconds is None
    assert row["test_accuracy"] == ""


def test_curves_belong_to_their_runs_across_overlapping_batches(tmp_path):
    config = {"dataset": "xor", "max_epochs": 7, "methods": ["bp"]}
    for name, seed_counts in (("parts", (3, 25)), ("complete", (22,))):
        for seed_count in seed_counts:
            nnexp.run(config, seeds=seed_count, out=tmp_path / name)
    shutil.copytree(tmp_path / "complete", tmp_path / "parts", dirs_exist_ok=True)
    (cell,) = read_stored_cells(tmp_path / "parts")
    cell = cell.filter_runs(cell.runs["seed"] % 2 == 1)
    curves = cell.load_curves("error")
    assert cell.runs["seed"][curves.run_indices].tolist() == list(range(1, 20, 2))
    assert curves.values[:, -1] == pytest.approx(cell.runs["error"][curves.run_indices], rel=1e-6)
    assert cell.load_curves("slopes") is None


def test_cpu_time_is_recorded_for_each_cell_and_stays_out_of_the_runs_table(tmp_path, monkeypatch):
    def fit_seeds(self, problem, seeds):
        deadline = time.thread_time() + self.hidden[0] / 100
        while time.thread_time() < deadline:
            pass
        return Fits.from_fits([Fit(np.zeros(self.network(problem.shape).size)) for _ in seeds])

    monkeypatch.setattr(BUILT_IN["ngarp"], "fit_seeds", fit_seeds)
    monkeypatch.setattr(BUILT_IN["ngarp"], "load_kernels", lambda self, shape: None)
    frame = nnexp.run(
        {"dataset": "xor", "seeds": 1, "hidden": [[2], [8]], "methods": ["ngarp"]}, out=tmp_path, jobs=1
    )
    assert not [name for name in frame if "cpu" in name]
    short, long = (cell.cpu_seconds for cell in read_stored_cells(tmp_path))
    assert 0.02 <= short < 0.08 <= long
