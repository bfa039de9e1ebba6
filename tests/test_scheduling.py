"""How runs are divided into shards and tasks."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import format_csv, make_plant_table, read_cells
from hypothesis import given
from hypothesis import strategies as st

from nnexp.execution import tasks, worker
from nnexp.execution.provenance import build_cell_info
from nnexp.trainers.fitting import FitResult
from nnexp.trainers.method import CostEstimate
from nnexp.version import __version__


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(1, 40))
def test_shards_cover_every_run_once(sizes, shard_count):
    ranges = [tasks.SeedRange(None, cell, 0, range(size)) for cell, size in enumerate(sizes)]
    shards = [list_runs(tasks.select_shard(ranges, index + 1, shard_count)) for index in range(shard_count)]
    assert sorted(run for shard in shards for run in shard) == list_runs(ranges)
    assert np.ptp(list(map(len, shards))) <= max(1, sum(sizes) // (8 * shard_count))


def list_runs(ranges):
    return [(each.cell, each.fold, seed) for each in ranges for seed in each.seeds]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), max_size=5), st.integers(0, 10))
def test_the_missing_seeds_are_those_that_no_file_holds(stored, first_seed):
    ranges = [range(start, start + size) for start, size in stored]
    missing_ranges = tasks.find_missing_ranges(tasks.SeedRange(None, None, 0, range(first_seed, 25)), ranges)
    expected = [seed for seed in range(first_seed, 25) if not any(seed in seeds for seeds in ranges)]
    assert [seed for missing_range in missing_ranges for seed in missing_range.seeds] == expected


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cells")
    (directory / "d.csv").write_text(format_csv(make_plant_table()), encoding="utf-8")
    config = "dataset: {path: d.csv, target: kind, folds: 2}\nlearning_rate: 0.01:0.32:0.01\nmethods: [bp]"
    return read_cells(directory, config)


def create_partitioner(cells, cost, seed_count, worker_count, patch):
    patch.setattr(tasks.SeedRange, "cost", cost)
    ranges = [tasks.SeedRange(None, cell, fold, range(seed_count)) for cell in cells for fold in (0, 1)]
    return tasks.TaskPartitioner(ranges, worker_count), ranges


@given(st.floats(1e-5, 3), st.sampled_from([1, 8, 16]), st.integers(1, 40), st.integers(1, 5))
def test_tasks_cover_every_run_once(cells, seconds, lane_count, seed_count, worker_count):
    with pytest.MonkeyPatch.context() as patch:
        cost = CostEstimate(seconds, lane_count)
        partitioner, ranges = create_partitioner(cells[:4], cost, seed_count, worker_count, patch)
        all_tasks = list(partitioner.iterate_tasks())
    runs = [run for task in all_tasks for run in list_runs(task)]
    assert len(runs) == len(set(runs)) and set(runs) == set(list_runs(ranges))
    assert all(len({each.fold for each in task}) == 1 for task in all_tasks)


def test_many_cells_with_few_seeds_share_tasks_and_are_not_split(cells, monkeypatch):
    partitioner, _ = create_partitioner(cells, CostEstimate(0.009, 8), 10, 1, monkeypatch)
    assert [[len(each.seeds) for each in task] for task in partitioner.iterate_tasks()] == [[10] * 16] * 4


def test_slow_runs_fill_all_lanes(cells, monkeypatch):
    partitioner, _ = create_partitioner(cells, CostEstimate(1.0, 8), 10, 1, monkeypatch)
    assert set(map(tasks.count_runs, partitioner.iterate_tasks())) == {8}


def test_tasks_grow_when_runs_end_early(cells, monkeypatch):
    partitioner, ranges = create_partitioner(cells, CostEstimate(0.07, 8), 10, 1, monkeypatch)
    iterator = partitioner.iterate_tasks()
    assert tasks.count_runs(next(iterator)) == 20
    partitioner.record_duration(ranges[0], 0.0)
    assert tasks.count_runs(next(iterator)) == 170


@pytest.mark.parametrize("nnexp_version, method_version", [("0", None), (__version__, "0")])
def test_a_worker_with_another_version_refuses_its_task(cells, nnexp_version, method_version):
    info = replace(build_cell_info(cells[0]), version=method_version or cells[0].version)
    request = worker.TaskRequest(nnexp_version, (), cells[0].dataset, "", 0, [(info, range(1))], 0)
    (outcome,) = worker.execute_task(request)
    assert "not 0. Install the same everywhere" in outcome.message


def test_a_plugins_first_tasks_measure_its_cost(cells, monkeypatch):
    monkeypatch.setattr(tasks, "list_sources", lambda method: ("plugin",))
    for measured_seconds, expected_count in ((0.5, 3), (0.001, 166)):
        partitioner, ranges = create_partitioner(cells[:1], CostEstimate(0.001), 1000, 4, monkeypatch)
        iterator = partitioner.iterate_tasks()
        assert [tasks.count_runs(next(iterator)) for _ in range(8)] == [1] * 8
        partitioner.record_duration(ranges[0].with_seeds(range(1)), measured_seconds)
        assert tasks.count_runs(next(iterator)) == pytest.approx(expected_count, abs=1)


def test_a_count_past_the_range_of_int32_is_stored_exactly():
    result = FitResult(None, np.zeros((1, 1)), {"epochs": np.array([3 * 10**9])}, {}, [])
    assert worker._build_arrays(result)["runs"]["epochs"].tolist() == [3 * 10**9]


@pytest.mark.filterwarnings("error")
def test_a_curve_past_the_range_of_float32_is_stored_as_infinite_without_a_warning():
    result = FitResult(None, np.zeros((1, 1)), {"epochs": np.ones(1)}, {"error": np.array([[2, 1e200]])}, [])
    assert worker._build_arrays(result)["curve_error"].tolist() == [[2, np.inf]]
