"""Ordinary and careless research code, one run after another on one Ray worker."""

import numpy as np
import psutil
import pytest

import scsweep
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.orchestrator.driver import plan_sweep
from scsweep.orchestrator.planning.tasks import missing_tasks
from scsweep.orchestrator.ray_backend.connect import connected
from tests.helpers import cli, wait_for

METHODS = """
import ctypes, functools, multiprocessing, os, subprocess, sys, time, warnings
from pathlib import Path
import joblib, numpy as np, scsweep

HERE = Path(__file__).parent

@scsweep.method(seconds=1000)
def careless(data):
    import sklearn, sklearn.decomposition, torch
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    sklearn.set_config(transform_output="pandas")
    sklearn.decomposition.PCA = None
    np.mean = np.sqrt = None
    np.left_behind = os.environ["LEFT_BEHIND"] = "1"
    os.chdir("/")
    data.notes["server"] = os.getppid()
    return data.X

@scsweep.method(seconds=999)
def after_it(data):
    import torch
    from sklearn.decomposition import PCA
    assert torch.ones(1).dtype == torch.float32 and torch.is_grad_enabled()
    assert "LEFT_BEHIND" not in os.environ and not hasattr(np, "left_behind") and Path.cwd() == HERE
    data.notes["server"] = os.getppid()
    return PCA(2).fit_transform(data.X)[:, :2]

@scsweep.method(seconds=900)
def floods(data):
    print("first words")
    for _ in range(300):
        print("x" * 2**20)
    subprocess.run(["echo", "from a subprocess"], stdout=sys.stdout)
    os.write(sys.stdout.fileno(), b"last words")
    return data.X

@scsweep.method(seconds=899)
def large(data):
    return data.X + bool(b"x" * 800 * 2**20)

@scsweep.method(seconds=898)
def small(data):
    assert "torch" not in sys.modules
    return data.X

class Square:
    def __init__(self, x):
        self.value = x * x

@functools.cache
def square(x):
    return Square(x + int((HERE / "offset").read_text()))

def spawns(data):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        data.notes["squares"] = [result.value for result in pool.map(square, [2, 3])]
    return data.X

def forks(data):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        data.notes["squares"] = [result.value for result in pool.map(square, [2, 3])]
    return data.X

def uses_joblib(data):
    results = joblib.Parallel(2)(joblib.delayed(square)(x) for x in (2, 3))
    data.notes["squares"] = [result.value for result in results]
    return data.X

def notes(data):
    warnings.warn("did not converge")
    data.notes.update(solver="lbfgs", losses=np.array([1.5, 0.5]), steps=np.int64(3), odd={(1, 2): 3}, long="x" * 10**6)
    return data.X

def asks(data):
    input("Continue?")

def interrupts(data):
    raise KeyboardInterrupt

def segfaults(data):
    print("before the crash")
    ctypes.string_at(0)

def leave_a_daemon(name):
    daemon = subprocess.check_output("sleep 600 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True)
    (HERE / name).write_bytes(daemon)

@scsweep.method(resources={"time_limit": 2})
def hangs(data):
    print("before the hang")
    leave_a_daemon("hangs.pid")
    sum(range(10**14))

def leaves(data):
    leave_a_daemon("leaves.pid")
    return data.X

def kills_its_worker(data):
    if not (HERE / "killed.pid").exists():
        import psutil
        leave_a_daemon("killed.pid")
        scratch = os.environ["TMPDIR"]
        (HERE / "scratch").write_text(scratch)
        # The worker is the one process of this test's Ray that is running a job.
        raylet = psutil.Process(int(os.environ["RAY_RAYLET_PID"]))
        (worker,) = (child for child in raylet.children() if "run_on_cpus" in child.cmdline()[0])
        worker.kill()
        time.sleep(600)
    return data.X

escapes = scsweep.program("escapes", ["sh", "-c", 'setsid sleep 600 & echo $! > "$0/program.pid"; sleep 0.2', HERE])
"""
NAMES = "careless after_it floods large small spawns forks uses_joblib notes asks interrupts segfaults hangs leaves"
OPTIONS = {"out": "out", "suites": "held_out", "controls": False, "tracking": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("isolation")
    (folder / "mine.py").write_text(METHODS)
    (folder / "offset").write_text("0")
    with pytest.MonkeyPatch.context() as patch, connected(None, 1):
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def runs(folder, data):
    methods = [f"mine.py:{name}" for name in [*NAMES.split(), "escapes", "kills_its_worker"]]
    return scsweep.run(data / "a.h5ad", methods, workers=1, **OPTIONS).cells().set_index("method")


def test_a_careless_method_reaches_neither_the_next_one_nor_the_scores(runs):
    assert list(runs.loc[["careless", "after_it"], "status"]) == ["ok", "ok"], runs.at["after_it", "traceback"]
    assert runs.at["careless", "note.server"] == runs.at["after_it", "note.server"], "imports stayed warm"
    scores = scsweep.load("out").table().set_index(["method", "metric"])["value"]
    assert scores["careless"].equals(scores["small"])


@pytest.mark.parametrize("method", ["spawns", "forks", "uses_joblib"])
def test_worker_processes_find_top_level_helpers_and_their_reads_count(runs, folder, data, method):
    def n_missing():
        return len(missing_tasks(plan_sweep(build_sweep(data / "a.h5ad", methods=[f"mine.py:{method}"], **OPTIONS))))

    assert runs.at[method, "note.squares"] == [4, 9], runs.at[method, "traceback"]
    (folder / "offset").write_text("1")
    assert n_missing() == 3
    (folder / "offset").write_text("0")
    assert n_missing() == 0


def test_output_is_kept_within_bounds(runs):
    output = runs.at["floods", "output"]
    assert output.startswith("first words") and output.endswith("from a subprocess\nlast words")
    assert len(output) < 10_000 and "bytes left out" in output


def test_the_peak_memory_is_the_runs_own(runs):
    peaks = runs["peak_memory_mb"]
    assert peaks["large"] > 800 > max(peaks["small"], peaks["floods"])


def test_notes_of_any_kind_and_warnings_are_kept(runs):
    run = runs.loc["notes"]
    assert (run["note.solver"], run["note.losses"], run["note.steps"]) == ("lbfgs", [1.5, 0.5], 3)
    assert run["note.odd"] == "{(1, 2): 3}" and len(run["note.long"]) < 5000
    assert run["warnings"] == "UserWarning: did not converge"


def test_failures_keep_their_causes_and_output(runs):
    assert "asked for input ('Continue?')" in runs.at["asks", "reason"]
    assert runs.at["interrupts", "reason"] == "KeyboardInterrupt"
    assert "Segmentation fault" in runs.at["segfaults", "reason"]
    assert runs.at["segfaults", "output"].startswith("before the crash")
    causes = scsweep.load("out").attempts().groupby("method")["cause"].agg(list)
    assert causes[["asks", "interrupts", "hangs"]].tolist() == [["error"], ["error"], ["time"]]
    assert causes["segfaults"] == ["crash"] * 4 and causes["kills_its_worker"] == ["crash", "ok"]
    shown = cli("status", "out", "--tracebacks").stdout
    assert all(part in shown for part in ("before the crash", "before the hang", "in hangs", "did not converge"))


@pytest.mark.parametrize("name", ["hangs", "leaves", "killed", "program"])
def test_no_process_is_left_behind_even_in_a_session_of_its_own(runs, folder, name):
    pid = int((folder / f"{name}.pid").read_text())
    wait_for(lambda: not psutil.pid_exists(pid), 10)
    wait_for(lambda: not (folder / (folder / "scratch").read_text()).exists(), 10)


def test_a_notebooks_helper_can_be_spawned(folder, data):
    notebook = {"__name__": "__main__", "FACTOR": 3}
    exec(
        "def times(x):\n    return FACTOR * x\n"
        "def cell(data):\n    import multiprocessing\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n        return pool.apply(times, [data.X])\n"
        "def plain(data):\n    return data.X",
        notebook,
    )
    results = scsweep.run(data / "a.h5ad", [notebook["cell"], notebook["plain"]], **OPTIONS | {"out": "notebook"})
    assert np.array_equal(results.embedding("a", "cell"), 3 * results.embedding("a", "plain"))
