"""A resumed sweep equals a fresh one, whatever has changed, and computes nothing where nothing has."""

import os
import random
import shutil
import sys
from contextlib import contextmanager

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

import scsweep
from scsweep.cohort.examples import simulate
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.orchestrator.driver import plan_sweep
from scsweep.orchestrator.planning import file_index
from scsweep.orchestrator.planning.tasks import missing_tasks
from scsweep.tasks.embed.reads import record
from scsweep.tasks.store import keys
from scsweep.tasks.store.shards import Store
from tests.code_forms import FORMS, write_form
from tests.helpers import cli, shards, written
from tests.integration.test_tracking import runs_in

QUICK = {"suites": "held_out", "controls": False, "tracking": False}
HEADER = "import glob, importlib, os, pathlib, runpy, subprocess, sys\nimport h5py, numpy, pyarrow.parquet\n"


def write_text(name, template="<K>", mode=0o644):
    def write(folder, k, monkeypatch):
        written(folder, {name: template.replace("<K>", str(k)).encode()})
        (folder / name).chmod(mode)

    return write


def write_hdf5(folder, k, monkeypatch):
    with h5py.File(folder / "k.h5", "w") as file:
        file["k"] = k


def write_parquet(folder, k, monkeypatch):
    pd.DataFrame({"k": range(k)}).to_parquet(folder / "k.parquet")


def write_link(folder, k, monkeypatch):
    written(folder, {f"target{k}": str(k).encode()})
    (folder / "link").unlink(missing_ok=True)
    (folder / "link").symlink_to(f"target{k}")


def write_many(folder, k, monkeypatch):
    shutil.rmtree(folder / "many", ignore_errors=True)
    written(folder, {f"many/{index}": b"" for index in range(k)})


def write_flag(folder, k, monkeypatch):
    (folder / "flag").unlink(missing_ok=True)
    if k == 6:
        (folder / "flag").touch()


# How a method gets K at run time, and how K is changed. Names are computed, so that only watching finds them.
READS = {
    "open": ("int(open('k' + os.extsep + 'txt').read())", write_text("k.txt")),
    "library": ("int(numpy.loadtxt(f'k{os.extsep}txt'))", write_text("k.txt")),
    "beside a module": ("importlib.import_module('beside').get()", write_text("table")),
    "hdf5": ("int(h5py.File(f'k{os.extsep}h5')['k'][()])", write_hdf5),
    "parquet": ("len(pyarrow.parquet.read_table(f'k{os.extsep}parquet'))", write_parquet),
    "named in the code": ("int(subprocess.check_output('sh', input=b'cat ' + 'k.txt'.encode()))", write_text("k.txt")),
    "link": ("int(pathlib.Path('link').read_text())", write_link),
    "listing": ("len(glob.glob('many/*'))", write_many),
    "existence": ("5 + os.path.exists('flag')", write_flag),
    "variable": ("int(os.getenv('MY_K'))", lambda folder, k, monkeypatch: monkeypatch.setenv("MY_K", str(k))),
    "computed import": ("importlib.import_module('late').K", write_text("late.py", "K = <K>")),
    "path insert": ("sys.path.insert(0, 'extra') or __import__('hidden').K", write_text("extra/hidden.py", "K = <K>")),
    "run path": ("runpy.run_path(f'late{os.extsep}py')['K']", write_text("late.py", "K = <K>")),
    "command's file": ("int(subprocess.check_output(['cat', 'k']))", write_text("k")),
    "tool": ("int(subprocess.check_output('mytool'))", write_text("bin/mytool", "#!/bin/sh\necho <K>", 0o755)),
}
BESIDE = b"import pathlib\ndef get():\n    return int(pathlib.Path(__file__).with_name('table').read_text())"


def write_method(folder, expression):
    source = f"{HEADER}def mine(data):\n    return data.X[:, : {expression}]\n"
    written(folder, {"mine.py": source.encode(), "beside.py": BESIDE})


def sweep(methods=("mine.py:mine",), data="a.h5ad", out="out", **options):
    return scsweep.run(data, methods, out=out, workers=0, **QUICK | options)


def width(results, method="mine"):
    assert results.status()["failed"] == 0, results.cells()["traceback"].tolist()
    return results.embedding("a", method).shape[1]


def to_do(methods=("mine.py:mine",), in_process=True, **options):
    plan = plan_sweep(build_sweep("a.h5ad", methods=methods, out="out", **QUICK | options), in_process=in_process)
    return sorted((task.stage, task.run.method) for task in missing_tasks(plan) if task.stage != "prepare")


def enter(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    return folder


@pytest.fixture
def project(tmp_path, data, monkeypatch):
    return enter(written(tmp_path / "project", {"a.h5ad": (data / "a.h5ad").read_bytes()}), monkeypatch)


@pytest.mark.parametrize("way", READS)
def test_what_a_run_read_is_checked_here_and_in_a_copy(project, monkeypatch, way):
    expression, write = READS[way]
    write_method(project, expression)
    write(project, 5, monkeypatch)
    first = sweep()
    assert width(first) == 5
    assert to_do() == []

    copy = enter(shutil.copytree(project, project.with_name("copy"), symlinks=True), monkeypatch)
    assert to_do() == []
    write(copy, 6, monkeypatch)
    second = sweep()
    assert width(second) == 6
    assert not second.table()["value"].equals(first.table()["value"])
    write(copy, 5, monkeypatch)
    assert to_do() == [], "the first result is still there"


def test_mlflow_shows_the_scores_of_a_run_that_was_computed_again(project):
    write_method(project, READS["open"][0])
    for k in (2, 9):
        (project / "k.txt").write_text(str(k))
        value = sweep(tracking=True).table().set_index("metric").at["held_out", "value"]
        (run,) = runs_in(project / "out")[1].values()
        assert run.data.metrics["held_out"] == value


def test_a_skip_that_depends_on_a_file_is_checked_too(project):
    body = "    if os.path.exists('flag'): return data.X\n    raise scsweep.NotApplicable"
    (project / "mine.py").write_text(f"import os, scsweep\ndef mine(data):\n{body}")
    assert sweep().status()["skipped"] == 1
    (project / "flag").touch()
    assert sweep().status()["ok"] == 1


HOUSEKEEPING = """
import os, subprocess, tempfile, warnings
from pathlib import Path
import numpy as np

def mine(data):
    import jinja2, matplotlib.figure
    from sklearn.datasets import load_iris
    load_iris(), Path(__file__).parent
    matplotlib.figure.Figure().savefig("plot.png")
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", data.X)
        x = np.load(f"{folder}/x.npy")
    with open("log.txt", "a") as log:
        print(os.getpid(), os.environ["HOME"], file=log)
    if not Path("cache.npy").exists():
        np.save("cache.npy", x)
    subprocess.run(["sh", "-c", "true"], env=dict(os.environ) | os.environ.copy())
    warnings.warn("shown with its line of source")
    return np.load("cache.npy")
"""


@pytest.mark.filterwarnings("default")
def test_libraries_files_temporary_files_and_a_runs_own_output_are_no_inputs(project):
    (project / "mine.py").write_text(HOUSEKEEPING)
    assert width(sweep()) == 50
    store = Store(project / "out")
    (reads,) = (store.read("reads", key).info for key in store.keys("reads"))
    assert [reads[kind] for kind in ("paths", "variables", "tools", "libraries")] == [[], {}, {}, {}]


def test_a_file_that_is_gone_is_a_change_but_another_machines_folder_is_not(project, tmp_path, monkeypatch, capsys):
    weights = written(tmp_path / "mounted/weights", {"k": b"5"})
    write_method(project, f"int(open({str(weights / 'k')!r}).read())")
    sweep()
    shutil.rmtree(tmp_path / "mounted")
    assert to_do() == [("embed", "mine"), ("score", "mine")]
    monkeypatch.setattr(record.platform, "node", lambda: "laptop")
    assert to_do() == []
    assert width(sweep()) == 5
    assert "cannot check what they read" in capsys.readouterr().err


def test_a_run_whose_record_is_lost_is_computed_again(project):
    write_method(project, "3")
    sweep()
    shutil.rmtree(project / "out/shards/reads")
    assert to_do() == [("embed", "mine"), ("score", "mine")]


@pytest.mark.parametrize("command", ["mytool", "sh -c 'mytool | cat'", "sh run.sh"])
def test_a_programs_tool_on_the_path_is_checked(project, monkeypatch, command):
    script = "#!/bin/sh\ntail -n +2 cells.csv | awk '{print $1 \",\" NR * <K>}' > embedding.csv"
    (project / "run.sh").write_text("mytool")
    program = scsweep.program("mine", command, format="mtx", folder=project)
    for k in (5, 6):
        write_text("bin/mytool", script, 0o755)(project, k, monkeypatch)
        assert sweep([program]).embedding("a", "mine")["z0"].min() == k
        assert to_do([program], in_process=False) == []


def test_a_users_cached_numba_code_follows_its_callee(project):
    outer = "import numba\nfrom inner import k\n@numba.njit(cache=True)\ndef get():\n    return k()"
    written(project, {"outer.py": outer.encode()})
    (project / "mine.py").write_text("def mine(data):\n    import outer\n    return data.X[:, : outer.get()]")
    for k in (5, 6):
        (project / "inner.py").write_text(f"import numba\n@numba.njit\ndef k():\n    return {k}")
        assert width(sweep()) == k


def test_versions_of_the_reader_and_of_libraries_are_in_the_keys(project, monkeypatch):
    sweep(["pca"], suites=["held_out", "stability"])
    release = keys.release

    def upgraded(library):
        monkeypatch.setattr(keys, "release", lambda name: release(name) + "1" * (name == library))
        return to_do(["pca"], suites=["held_out", "stability"])

    assert upgraded("openTSNE") == []
    assert upgraded("igraph") == [("score", "pca")]
    assert upgraded("scikit-misc") == [("embed", "pca"), ("score", "pca")]
    monkeypatch.setattr(keys, "READER_VERSION", keys.READER_VERSION + 1)
    assert upgraded(None) == [("embed", "pca"), ("score", "pca")]


def test_a_result_from_a_shared_process_is_not_taken_for_an_isolated_one(project):
    write_method(project, "3")
    sweep(["pca"])
    assert to_do(["pca"], in_process=False) == []
    methods = ["pca", "ica", "mine.py:mine"]
    sweep(methods)
    assert to_do(methods) == []
    assert {method for _, method in to_do(methods, in_process=False)} == {"ica", "mine"}


def test_in_this_process_a_methods_settings_are_undone(project):
    import numpy as np
    import sklearn
    import torch

    def state():
        torch_state = torch.get_default_dtype(), torch.is_grad_enabled()
        return os.getcwd(), dict(os.environ), list(sys.path), np.geterr(), sklearn.get_config(), torch_state  # noqa: PTH109

    def careless(data):
        os.chdir("/")
        os.environ["LEFT_BEHIND"] = "1"
        sys.path.append("left behind")
        np.seterr(all="raise")
        sklearn.set_config(transform_output="pandas")
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        raise ValueError

    before = state()
    assert sweep([careless, "pca"]).status() == {"ok": 1, "failed": 1, "skipped": 0, "pending": 0}
    assert state() == before


def test_a_bad_cell_table_fails_only_its_own_row(project):
    (project / "bad.csv").write_text("cell,cell_type\nsecret1,x\nsecret2,y\n")
    rows = [{"id": "good", "path": "a.h5ad"}, {"id": "bad", "path": "a.h5ad", "cell_table": "bad.csv"}]
    runs = sweep(["pca"], rows).cells().set_index("dataset")
    assert runs["status"].to_dict() == {"bad": "failed", "good": "ok"}


@pytest.mark.parametrize("batches", [None, "the only one"])
def test_a_dry_run_knows_that_harmony_needs_two_batches(project, batches):
    file = simulate("rna", 60, 0)
    if batches:
        file.obs["batch"] = batches
    file.write_h5ad("one.h5ad")
    options = "--methods harmony,pca --no-controls --out out --dry-run"
    assert "1 of 2 runs are to do" in cli("run", "one.h5ad", *options.split()).stdout


def test_the_libraries_of_a_run_include_the_methods_own(project):
    sweep(["harmony"])
    (path,) = shards(project / "out", "embeddings")
    assert {"harmonypy", "numpy"} <= Store(project / "out").read("embeddings", path.stem).info["libraries"].keys()


def resaved(file):
    file.layers["counts"] = file.X.tocsc().astype("float64")
    file.X = np.log1p(file.X.toarray())
    file.var["highly_variable"] = True
    file.obs["leiden"] = "0"
    file.obs = file.obs.rename(columns={"batch": "Batch"})
    file.obsm["X_umap"] = np.zeros((80, 2))


def relabelled(file):
    file.obs["cell_type"] = file.obs["cell_type"].to_numpy()[::-1]


def rebatched(file):
    file.obs["batch"] = sorted(file.obs["batch"])


def renamed(file):
    file.obs_names = [f"other{i}" for i in range(80)]


def moved(file):
    file.obsm["X_old"][0, 0] += 1


def recounted(file):
    file.X.data[0] += 1


EDITED = ["harmony", "obsm:X_old", "pca"]


@pytest.mark.parametrize(
    ("edit", "retrained", "rescored"),
    [
        (resaved, [], []),
        (renamed, [], []),
        (relabelled, [], EDITED),
        (rebatched, ["harmony"], EDITED),
        (moved, ["obsm:X_old"], ["obsm:X_old"]),
        (recounted, EDITED, EDITED),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_edit_recomputes_only_what_read_it(project, edit, retrained, rescored):
    file = anndata.read_h5ad("a.h5ad")
    file.obsm["X_old"] = np.random.default_rng(0).normal(size=(80, 3))
    file.write_h5ad("a.h5ad")
    sweep(EDITED, suites="score")
    edit(file)
    file.write_h5ad("a.h5ad", compression="gzip")
    assert to_do(EDITED, suites="score") == [*(("embed", m) for m in retrained), *(("score", m) for m in rescored)]


def test_genes_that_were_chosen_within_batches_follow_the_batch_column(project):
    options = {"methods": ["pca"], "settings": {"features_by_batch": True}}
    sweep(**options)
    file = anndata.read_h5ad("a.h5ad")
    rebatched(file)
    file.write_h5ad("a.h5ad")
    assert to_do(**options) == [("embed", "pca"), ("score", "pca")]


def test_an_unchanged_file_is_not_opened_on_resuming(project, monkeypatch):
    file = anndata.read_h5ad("a.h5ad")
    file.obsm["X_old"] = np.random.default_rng(0).normal(size=(80, 3))
    file.write_h5ad("a.h5ad")
    sweep(EDITED)
    monkeypatch.setattr(h5py, "File", None)
    monkeypatch.setattr(file_index, "file_sha256", None)
    assert sweep(EDITED).status()["ok"] == 3


class Project:
    """A sweep whose inputs change one at a time."""

    def __init__(self, folder, rng, monkeypatch):
        self.folder = folder
        self.rng = rng
        self.monkeypatch = monkeypatch
        self.row = {"id": "a", "path": "linked.h5ad", "cell_table": "cells.csv", "batch_key": "lane"}
        self.twin = {"id": "twin", "path": "twin.h5ad"}
        self.settings = {}
        self.way = rng.choice(list(READS))
        self.changes = [self.link_target, self.file, self.table, self.column, self.setting, self.code_form, self.read]
        self.changes += [self.labels, self.stored_embedding, self.cell_order, self.gene_names, self.by_batch]
        write_method(folder, READS[self.way][0])
        for change in self.changes:
            change()

    def link_target(self):
        seed = self.rng.randrange(10**6)
        file = simulate("rna", 120, seed)
        file.obsm["X_old"] = np.random.default_rng(0).normal(size=(120, 3))
        file.write_h5ad(f"{seed}.h5ad")
        (self.folder / "linked.h5ad").unlink(missing_ok=True)
        (self.folder / "linked.h5ad").symlink_to(f"{seed}.h5ad")

    @contextmanager
    def edited(self):
        file = anndata.read_h5ad("linked.h5ad")
        yield file
        file.write_h5ad("linked.h5ad")

    def file(self):
        with self.edited() as file:
            file.X.data[:: self.rng.randint(2, 5)] += 1

    def labels(self):
        with self.edited() as file:
            file.obs["cell_type"] = self.rng.choices("pq", k=120)

    def stored_embedding(self):
        with self.edited() as file:
            file.obsm["X_old"][self.rng.randrange(120)] = self.rng.random()

    def cell_order(self):
        """Only the names move, so the cell table gives the rows other batches."""
        with self.edited() as file:
            file.obs_names = self.rng.sample(list(file.obs_names), 120)

    def gene_names(self):
        """Mitochondrial genes decide which cells pass, and spike-ins are no genes."""
        names = [f"gene{i}" for i in range(1000)]
        for i in self.rng.sample(range(1000), 160):
            names[i] = f"MT-{i}" if i % 10 else f"ERCC-{i:05}"
        with self.edited() as file:
            file.var_names = names

    def by_batch(self):
        self.settings["features_by_batch"] = not self.settings.get("features_by_batch")

    def write_twin(self):
        """The same counts in another file, with other cell names, columns and embedding."""
        file = anndata.read_h5ad("linked.h5ad")
        file.obs_names = [f"twin{i}" for i in range(120)]
        file.obs["batch"] = ["x"] * 60 + ["y"] * 60
        file.obsm["X_old"] = -file.obsm["X_old"]
        file.write_h5ad("twin.h5ad")
        return file

    def table(self):
        columns = {name: self.rng.sample("xy" * 60, 120) for name in ("lane", "day")}
        pd.DataFrame(columns, pd.Index([f"cell{i}" for i in range(120)], name="cell")).to_csv("cells.csv")

    def column(self):
        self.row["batch_key"] = {"lane": "day", "day": "lane"}[self.row["batch_key"]]

    def setting(self):
        name = self.rng.choice(["n_pcs", "pca.n_latent", "scoring_seed"])
        self.settings[name] = self.rng.randint(15, 20) if name == "n_pcs" else self.rng.randint(5, 15)

    def code_form(self):
        extra = "\ndef formed(data):\n    return data.X[:, : mine(None)] + data.batches[:, None]"
        write_form(self.folder / "forms", self.rng.choice(list(FORMS)), self.rng.randint(2, 9), extra)

    def read(self):
        READS[self.way][1](self.folder, self.rng.randint(4, 7), self.monkeypatch)

    def results(self, out):
        methods = ["pca", "mine.py:mine", "forms/mine.py:formed", "obsm:X_old"]
        twin = self.write_twin()
        results = sweep(methods, [self.row, self.twin], out, settings=self.settings)
        assert results.status()["ok"] == 8, results.cells()["reason"].tolist()
        stored = results.embedding("twin", "obsm:X_old")
        np.testing.assert_array_equal(stored, twin[stored.index].obsm["X_old"])
        tables = [results.embedding(name, m) for name in ("a", "twin") for m in ("pca", "mine", "formed", "obsm:X_old")]
        return [*tables, results.annotations("a"), results.table().drop(columns=["embed_key", "score_key"])]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCSWEEP_TEST_SEEDS", 1))))
def test_after_any_one_change_a_resumed_sweep_equals_a_fresh_one(project, monkeypatch, seed):
    rng = random.Random(seed)
    changing = Project(project, rng, monkeypatch)
    changing.results("out")
    for step, change in enumerate(rng.sample(changing.changes, len(changing.changes))):
        change()
        for resumed, fresh in zip(changing.results("out"), changing.results(f"fresh{step}"), strict=True):
            pd.testing.assert_frame_equal(resumed, fresh, check_exact=True, obj=change.__name__)
    before = shards(project / "out")
    changing.results("out")
    assert shards(project / "out") == before
