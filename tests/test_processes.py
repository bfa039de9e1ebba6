"""Real processes: parallel jobs, kills, a full disk and a cluster all end with the runs of a plain call."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest
from conftest import COMMAND, ROOT
from store_helpers import InProcessRunner, Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's signals and limits")

# About two seconds of work, in many tasks.
CONFIG = """name: sweep
dataset: parity4
seeds: 1000
hidden: 4
max_epochs: 2000
learning_rate: [0.5, 1, 2, 4]
methods: [bp, slope_bp]
"""

CRASHING_PLUGIN = """
import os, time
import numpy as np
import nnexp

class Crash(nnexp.NetworkMethod):
    name = "crash"
    mode: int = 0

    def fit(self, problem, seed):
        if self.mode == 1:
            os._exit(1)
        if self.mode == 3:
            open("sleeping", "w").close()
            time.sleep(60)
        return nnexp.Fit(np.zeros(self.network(problem.shape).size))
"""

# It has no main guard, and fails if anything forks.
THREADED_SCRIPT = """
import multiprocessing, os
from concurrent.futures import ThreadPoolExecutor
import nnexp

def run_experiment(index):
    config = {"dataset": "xor", "seeds": 300, "learning_rate": [0.5, 2], "methods": ["bp"]}
    return nnexp.run(config, name=f"e{index}", jobs=2).epochs.tolist()

print("started")
os.register_at_fork(before=lambda: os._exit(3))
with ThreadPoolExecutor(4) as executor:
    results = list(executor.map(run_experiment, range(8)))
    assert all(epochs == results[0] for epochs in results)
    config, worker_ids = {"dataset": "xor", "seeds": 1, "methods": ["crash"]}, []
    for name in ("first", "second"):  # the second call starts no worker
        nnexp.run(config, name=name, plugins="crash.py", jobs=1)
        worker_ids.append([child.pid for child in multiprocessing.active_children()])
    assert worker_ids[0] == worker_ids[1] != []
    try:
        nnexp.run(config, mode=[0, 1], plugins="crash.py", jobs=1)
    except nnexp.RunsFailed as error:
        assert "mode 1: its worker process died" in str(error)
        print(len(nnexp.load_runs("results", "experiment")))
"""

# Each run marks its process, and lasts while the file `hold` exists.
WAITING_PLUGIN = """
import os, time
import numpy as np
import nnexp

class Wait(nnexp.NetworkMethod):
    name = "wait"

    def fit(self, problem, seed):
        open(f"{os.getpid()}.started", "w").close()
        deadline = time.monotonic() + 60
        while os.path.exists("hold"):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return nnexp.Fit(np.zeros(self.network(problem.shape).size))
"""

# The command line on a system that cannot fork.
WITHOUT_FORK = "from nnexp import cli; from nnexp.execution import pools; pools.CAN_FORK = False; cli.main()"


@pytest.fixture(scope="module")
def reference_runs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plain"))
    project.write("c.yaml", CONFIG)
    project.invoke("run c.yaml --jobs 1")
    return read_runs(project)


def read_runs(cli, directory="results"):
    """Read in this process, which saves starting an interpreter."""
    return Project(cli.directory).read_rows(f"{directory} --runs")


def filter_seeds(runs, seed_count):
    return [run for run in runs if int(run["seed"]) < seed_count]


@pytest.fixture
def sweep(cli):
    cli.write("c.yaml", CONFIG)
    return cli


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def count_batches(cli):
    return len(list(cli.directory.glob("results/*/runs/*/*.npz")))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_eight_jobs_share_a_directory_while_table_reads_it(sweep, reference_runs):
    parts = [
        ["--lr", "0.5"],
        ["--lr", "0.5"],
        ["--lr", "1,2"],
        *(["--shard", f"{n}/4"] for n in (1, 2, 3, 4)),
    ]
    parts = [["--seeds", 77], *([*part, "--seeds", 200] for part in parts)]
    project = Project(sweep.directory)
    jobs = [sweep.start("run", "c.yaml", "--jobs", 1, *part) for part in parts]
    wait_until(lambda: count_batches(sweep))
    while any(job.poll() is None for job in jobs):
        assert "damaged" not in project.invoke("table").stderr
        time.sleep(0.1)
    assert [job.returncode for job in jobs] == [0] * 8
    assert "0 runs computed" in project.invoke("run c.yaml --seeds 200").stderr
    assert read_runs(sweep) == filter_seeds(reference_runs, 200)


def test_repeated_kills_lose_nothing_and_leave_no_worker(sweep, reference_runs):
    generator, kill_count = random.Random(0), 0
    for attempt in range(4):
        before, job = count_batches(sweep), sweep.start("run", "c.yaml", "--jobs", 2)
        if attempt:  # the first one dies while it starts
            wait_until(lambda: count_batches(sweep) > before or job.poll() is not None)  # noqa: B023
        time.sleep(generator.uniform(0, 0.05 if attempt else 0.5))
        if job.poll() is None:
            workers = psutil.Process(job.pid).children(recursive=True)
            job.kill()
            kill_count += job.wait() == -signal.SIGKILL
            wait_until(lambda: all(map(has_exited, workers)), 10)  # noqa: B023
    assert kill_count >= 2
    Project(sweep.directory).invoke("run c.yaml --jobs 1")
    assert read_runs(sweep) == reference_runs


def test_a_killed_worker_is_replaced(sweep, reference_runs):
    job = sweep.start("run", "c.yaml", "--jobs", 2)
    wait_until(psutil.Process(job.pid).children)[0].kill()
    assert job.wait(120) == 0
    assert read_runs(sweep) == reference_runs


def test_ctrl_c_stops_inside_the_kernel_and_keeps_what_is_finished(cli):
    cli.write("c.yaml", "dataset: xor\nseeds: 8\ntarget_error: 0\nmax_epochs: [10, 2e9]\nmethods: [bp]")
    job = cli.start(
        "run",
        "c.yaml",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: count_batches(cli))
    workers = psutil.Process(job.pid).children()
    os.killpg(job.pid, signal.SIGINT)
    message = job.communicate(timeout=20)[1]
    assert job.returncode == 130
    assert "runs are stored. Repeat the command" in message and "Traceback" not in message
    wait_until(lambda: all(map(has_exited, workers)), 10)
    assert len(read_runs(cli)) == 8


def test_after_a_failed_write_the_same_command_completes(sweep, reference_runs):
    import resource

    process = sweep(
        "run",
        "c.yaml",
        "--seeds",
        200,
        "--jobs",
        1,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert "cannot write to results" in process.stderr
    assert not list(sweep.directory.glob("**/*.tmp"))
    Project(sweep.directory).invoke("run c.yaml --seeds 200 --jobs 1")
    assert read_runs(sweep) == filter_seeds(reference_runs, 200)


def test_directories_merge_by_copying(sweep, reference_runs):
    project = Project(sweep.directory)
    project.invoke("run c.yaml --seeds 25 --jobs 1")
    for part in (1, 2):
        project.invoke(f"run c.yaml --seeds 100 --shard {part}/2 --out {part} --jobs 1")
        shutil.copytree(sweep.directory / str(part), sweep.directory / "results", dirs_exist_ok=True)
    assert read_runs(sweep) == filter_seeds(reference_runs, 100)


def test_a_threaded_script_never_forks_and_needs_no_main_guard(cli):
    cli.write("crash.py", CRASHING_PLUGIN)
    command = [sys.executable, "-W", "error::DeprecationWarning", cli.write("script.py", THREADED_SCRIPT)]
    process = subprocess.run(command, cwd=cli.directory, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout.split()) == (0, ["started", "1"]), process.stderr
    assert "Warning" not in process.stderr


@pytest.mark.parametrize("command", [COMMAND, [sys.executable, "-c", WITHOUT_FORK]], ids=["fork", "spawn"])
def test_a_plugins_runs_overlap_in_workers_that_end_with_their_parent(cli, command):
    cli.write("c.yaml", "dataset: xor\nseeds: 8\nmethods: [wait]")
    command = [*command, "run", "c.yaml", "--jobs", "2", "--plugin", cli.write("p.py", WAITING_PLUGIN)]
    cli.write("hold", "")
    job = subprocess.Popen(command, cwd=cli.directory)
    try:
        wait_until(lambda: len(list(cli.directory.glob("*.started"))) == 2, 50)
        workers = [psutil.Process(int(path.stem)) for path in cli.directory.glob("*.started")]
    finally:
        job.kill()
        job.wait()
    wait_until(lambda: all(map(has_exited, workers)), 10)
    (cli.directory / "hold").unlink()
    process = subprocess.run(command, cwd=cli.directory, capture_output=True, text=True, check=True)
    assert process.stderr.strip() == "8 runs computed, 0 already stored, in results."


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_dask_cluster_that_loses_workers_and_its_scheduler(sweep, reference_runs, tmp_path_factory):
    from distributed import Client

    address, worker_directory = (
        f"tcp://127.0.0.1:{(port := find_free_port())}",
        tmp_path_factory.mktemp("workers"),
    )
    with ExitStack() as stack:

        def start_dask(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *local],
                cwd=worker_directory,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start_dask("scheduler", "--port", str(port))
        workers = [
            start_dask("worker", address, "--nthreads", "1", option) for option in ("--no-nanny", "--nanny")
        ]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        job = sweep.start("run", "c.yaml", "--scheduler", address)
        wait_until(lambda: count_batches(sweep) or job.poll() is not None)
        workers[0].kill()
        assert job.poll() is None
        assert job.wait(120) == 0, job.stderr.read()
        assert read_runs(sweep) == reference_runs

        sweep.write("q.yaml", "dataset: [xor, monk1]\nseeds: 2\nmax_epochs: 50\nmethods: [quickprop, ngarp]")
        run = ["run", "q.yaml", "--plugin", ROOT / "docs" / "quickprop.py"]
        sweep(*run, "--out", "there", "--scheduler", address)
        InProcessRunner(sweep.directory)(*run, "--out", "here", "--jobs", 1)
        assert read_runs(sweep, "there") == read_runs(sweep, "here")

        sweep.write("crash.py", CRASHING_PLUGIN)
        sweep.write("crash.yaml", "dataset: xor\nseeds: 1\nmethods: [{method: crash, mode: [0, 1, 2]}]")
        run = ["run", "crash.yaml", "--plugin", "crash.py", "--scheduler", address, "--out", "crashed"]
        failures = sweep(*run, status=1).stderr.partition("These cells failed")[2].splitlines()[1:]
        assert failures == [
            "crash: crash on xor, mode 1: its worker process died, perhaps for lack of memory"
        ]
        assert [row["mode"] for row in read_runs(sweep, "crashed")] == ["0", "2"]

        job = sweep.start(*run, "--set", "mode=3")
        stack.callback(job.kill)
        wait_until((worker_directory / "sleeping").exists)
        scheduler.kill()
        message = job.communicate(timeout=60)[1]
        assert job.returncode == 1 and "lost the connection to the scheduler" in message
        assert "Traceback" not in message
    assert not list(worker_directory.glob("**/*.npz"))
