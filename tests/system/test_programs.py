"""Programs in real sweeps. The one environment that is built holds a package written here."""

import sys
import zipfile
from pathlib import Path

import anndata
import numpy as np
import psutil
import pytest

import scsweep
from scsweep.orchestrator.ray_backend.connect import connected
from scsweep.tasks.store.shards import Store
from tests.helpers import cli, shards, wait_for

# With nothing but the standard library and the pinned package.
TOTALS = """
import csv, importlib.util, json, os, pathlib, pinned
assert not importlib.util.find_spec("numpy"), "the driver's packages leak in"
job = json.load(open("job.json"))
cells = list(csv.DictReader(open("cells.csv")))
assert list(cells[0]) == ["cell"], "it was shown batches or labels"
factor = float((pathlib.Path(job["settings"]["weights"]) / "factor").read_text())
size, *entries = [list(map(int, line.split())) for line in open("counts.mtx") if line[0] != "%"]
totals = [0] * size[1]
for _, cell, count in entries:
    totals[cell - 1] += count
rows = [[cell["cell"], total * factor, job["seed"] + pinned.VALUE] for cell, total in zip(cells, totals)]
csv.writer(open("embedding.csv", "w")).writerows(rows[::-1])
json.dump({"pid": os.getpid(), "genes": size[0], "solver": "sums"}, open("notes.json", "w"))
"""
MATCHING = """
from scsweep_job import Job
job = Job()
known = job.matched(job.counts(), [f"GENE{i}" for i in range(job.settings["first"], job.settings["first"] + 300)])
job.save(known.obs_names, known[:, :3].X.toarray())
"""
SHELL = {
    "exits": "echo early words; echo 'Error: no luck' >&2; echo halted; exit 3",
    "lacks": "echo early words; tail -n +3 cells.csv | sed 's/$/,1/' > embedding.csv",
    "hangs": 'echo early words; sleep 600 & echo $! > "$0/sleeper"; wait',
    "killed-once": 'mkdir "$0/once" && kill -9 $$; tail -n +2 cells.csv | awk \'{print $1 "," NR}\' > embedding.csv',
    "skips": "echo not for this > skipped.txt",
    "kills-its-worker": 'mkdir "$0/twice" || exit 1; sleep 600 & echo $! $PWD > "$0/orphan"; kill -9 $PPID; wait',
}


def write_wheel(folder):
    with zipfile.ZipFile(folder / "pinned-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pinned.py", "VALUE = 100")
        wheel.writestr("pinned-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pinned\nVersion: 1.0\n")
        wheel.writestr("pinned-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("pinned-1.0.dist-info/RECORD", "")


@pytest.fixture(scope="module")
def swept(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "weights").mkdir()
    for name, text in {"totals.py": TOTALS, "matching.py": MATCHING, "weights/factor": "0.5"}.items():
        (folder / name).write_text(text)
    write_wheel(folder)
    own = {"command": "python totals.py", "format": "mtx", "weights": "weights", "folder": folder}
    matching = scsweep.program("matching", [sys.executable, "matching.py"], settings={"first": 0}, folder=folder)
    methods = [
        scsweep.program("totals", pip=["pinned==1.0"], **own),
        scsweep.program("unbuildable", pip=["pinned==2.0"], **own),
        scsweep.program("absent", "no-such-command"),
        {"method": matching, "grid": {"first": [0, 983]}},
        *(
            {"name": name, "command": ["sh", "-c", script, str(folder)], "format": "mtx"}
            for name, script in SHELL.items()
        ),
    ]
    options = {"out": folder / "out", "suites": ["geometry"], "controls": False, "seeds": [0, 1]}
    settings = {"hangs.time_limit": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", str(folder))
        with connected(None, 2):
            results = scsweep.run(data / "a.h5ad", methods, settings=settings, **options)
            yield folder, results, results.cells().set_index(["method", "seed"])


def test_a_program_gets_all_counts_in_its_environment_and_its_rows_are_matched_by_name(swept, data):
    folder, results, cells = swept
    assert cells.loc["totals", "status"].tolist() == ["ok", "ok"], cells.loc["totals", "traceback"].tolist()
    counts = anndata.read_h5ad(data / "a.h5ad").to_df()
    for seed in (0, 1):
        z = results.embedding("a", "totals", seed)
        assert np.array_equal(z, np.column_stack([counts.loc[z.index].sum(axis=1) / 2, np.full(80, 100 + seed)]))
    assert cells.loc["totals", "note.pid"].nunique() == 2 and (cells.loc["totals", "note.genes"] == 1000).all()
    assert set(cells.loc["totals", "note.solver"]) == {"sums"}
    store = Store(folder / "out")
    libraries = [store.read("embeddings", path.stem).info["libraries"] for path in shards(folder / "out", "embeddings")]
    assert sum(versions.get("pinned") == "1.0" for versions in libraries) == 2
    assert results.methods().loc["totals", "settings"]["weights"].startswith("sha256:")


def test_the_matched_share_is_recorded(swept, data):
    _, results, cells = swept
    assert cells.loc[("matching(first=0)", 0), "note.genes_matched_share"] == 0.3
    assert np.array_equal(
        results.embedding("a", "matching(first=0)"), anndata.read_h5ad(data / "a.h5ad").X[:, :3].toarray()
    )


@pytest.mark.parametrize(
    ("method", "reason", "logged"),
    [
        ("unbuildable", "Its environment failed to build: python exited with 1: ERROR: No matching", "pinned==2.0"),
        ("exits", "sh exited with 3: Error: no luck", "early words"),
        ("lacks", "embedding.csv lacks 1 of the 80 cells, such as 'cell0'", "early words"),
        ("hangs", "Stopped at the time limit of 1 s. For longer: --set hangs.time_limit=", "early words"),
        ("matching(first=983)", "Only 17 of 1,000 genes are in the model's vocabulary of 300", "Only 17"),
        ("absent", "no-such-command cannot be started", ""),
    ],
)
def test_a_failure_is_its_own_cells_alone_and_keeps_the_log(swept, method, reason, logged):
    for cell in swept[2].loc[method].fillna({"traceback": ""}).itertuples():
        assert cell.status == "failed" and cell.reason.startswith(reason) and logged in cell.traceback


def test_skips_retries_and_status(swept):
    folder, results, cells = swept
    assert cells.loc["skips", "reason"].tolist() == ["not for this"] * 2
    assert results.attempts().query("method == 'killed-once'")["cause"].tolist() == ["crash", "ok"]
    assert results.status() == {"ok": 6, "failed": 14, "skipped": 2, "pending": 0}
    assert "early words" in cli("status", folder / "out", "--tracebacks").stdout


def test_nothing_outlives_a_time_limit_or_a_killed_worker(swept):
    def running(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    orphan, job = (swept[0] / "orphan").read_text().split()
    wait_for(lambda: not (running(orphan) or running((swept[0] / "sleeper").read_text()) or Path(job).exists()), 10)
