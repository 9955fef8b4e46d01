"""Sweeps on real Ray, through the Python API."""

import os
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import scsweep
from scsweep.cohort.examples import simulate
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.orchestrator.driver import plan_sweep
from scsweep.orchestrator.planning.tasks import missing_tasks
from scsweep.tasks.store.shards import Store
from tests.helpers import cli, shards

pytestmark = pytest.mark.usefixtures("warm_ray")
MINE = "def mine(data, *, seed):\n    return data.X[:, :4] + data.batches[:, None]\n"


def request_in(folder):
    return {
        "data": [folder / "a.h5ad", folder / "peaks.h5ad"],
        "methods": ["pca", "vae", f"{folder}/mine.py:mine"],
        "settings": {"epochs": 1},
        "out": str(folder / "out"),
        "controls": False,
        "tracking": False,
    }


@pytest.fixture(scope="module")
def finished(tmp_path_factory, data, warm_ray):
    folder = shutil.copytree(data, tmp_path_factory.mktemp("sweep") / "original")
    (folder / "mine.py").write_text(MINE)
    scsweep.run(**request_in(folder))
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def to_do(folder, **changes):
    tasks = missing_tasks(plan_sweep(build_sweep(**request_in(folder) | changes)))
    return {
        stage: sorted(f"{t.run.dataset}/{t.run.method}" for t in tasks if t.stage == stage)
        for stage in ("embed", "score")
    }


def both(*runs):
    return {"embed": list(runs), "score": list(runs)}


def test_results_hold_what_scoring_the_embedding_gives(finished):
    results = scsweep.load(finished / "out")
    assert results.status() == {"ok": 5, "failed": 0, "skipped": 1, "pending": 0}
    table = pd.read_parquet(finished / "out/results.parquet")
    assert list(table.columns[:7]) == ["dataset", "method", "seed", "metric", "value", "status", "reason"]
    assert len(table) == 6 * (7 + 13 + 1 + 20 + 12)
    assert set(table.query("dataset == 'peaks' and method == 'pca'")["reason"]) == {"pca does not apply to ATAC data"}
    z = results.embedding("a", "vae")
    assert list(z.index) == list(results.maps("a", "vae").index) == [f"cell{i}" for i in range(80)]
    file = anndata.read_h5ad(finished / "a.h5ad")
    file.obsm["z"] = z
    stored = table.query("dataset == 'a' and method == 'vae'").set_index("metric")["value"]
    assert stored.equals(scsweep.score(file, controls=False)["z"][stored.index])
    assert set(stored.index[stored.isna()]) == {"condition_kept", "rnx"}
    assert results.annotations("a")["label"].to_dict() == file.obs["cell_type"].to_dict()


def test_comparisons_keep_modalities_apart(finished):
    results = scsweep.load(finished / "out")
    values = results.table().query("metric == 'asw'").set_index(["dataset", "method"])["value"]
    paired = results.compare("vae", ["asw"]).set_index(["modality", "method"])["difference"]
    assert paired.to_dict() == {
        (modality, method): values[dataset, method] - values[dataset, "vae"]
        for modality, dataset, method in [("rna", "a", "pca"), ("rna", "a", "mine"), ("atac", "peaks", "mine")]
    }
    assert results.rank().groupby("modality")["mean_rank"].sum().to_dict() == pytest.approx({"rna": 6, "atac": 3})


def test_a_moved_and_finished_sweep_computes_nothing(copy):
    before = shards(copy / "out")
    assert scsweep.run(**request_in(copy)).status()["ok"] == 5
    assert shards(copy / "out") == before


def test_each_change_recomputes_just_what_depends_on_it(copy):
    everything = ["a/mine", "a/pca", "a/vae", "peaks/mine", "peaks/vae"]
    assert to_do(copy) == both()
    assert to_do(copy, label_key="") == {"embed": [], "score": everything}
    assert to_do(copy, label_key="", suites=["paper"]) == both()
    assert to_do(copy, settings={"epochs": 2}) == both("a/vae", "peaks/vae")
    assert to_do(copy, settings={"epochs": 1, "resolution": 2}) == {"embed": [], "score": everything}
    assert to_do(copy, settings={"epochs": 1, "max_mito": 0.5}) == both(*everything[:3])
    assert to_do(copy, batch_key="") == {"embed": ["a/mine", "peaks/mine"], "score": everything}
    assert to_do(copy, seeds=[42, 1]) == both(*everything)
    (copy / "mine.py").write_text(MINE.replace(":4", ":5"))
    assert to_do(copy) == both("a/mine", "peaks/mine")


def test_a_file_changed_under_the_same_size_and_time_is_recomputed(copy):
    before = scsweep.run(**request_in(copy)).embedding("a", "pca")
    stat, data = (copy / "a.h5ad").stat(), anndata.read_h5ad(copy / "a.h5ad")
    data.X.data[::3] += 1
    data.write_h5ad(copy / "a.h5ad")
    os.utime(copy / "a.h5ad", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert (copy / "a.h5ad").stat().st_size == stat.st_size
    assert to_do(copy) == both("a/mine", "a/pca", "a/vae")
    assert not np.allclose(before, scsweep.run(**request_in(copy)).embedding("a", "pca"))


def test_damaged_shards_are_recomputed(copy, finished):
    for kind in ("cells", "embeddings", "scores", "maps"):
        path = min(shards(copy / "out", kind))
        path.write_bytes(path.read_bytes()[:-20])
    pd.testing.assert_frame_equal(scsweep.run(**request_in(copy)).table(), scsweep.load(finished / "out").table())
    assert to_do(copy) == both()


def test_identical_datasets_run_once_and_count_as_one_study(tmp_path, data):
    twins = [
        {"id": "one", "path": data / "a.h5ad"},
        {"id": "two", "path": data / "a.h5ad", "label_key": "batch", "batch_key": ""},
    ]
    results = scsweep.run(twins, ["pca"], out=tmp_path, controls=False)
    assert (results.status()["ok"], len(shards(tmp_path, "embeddings"))) == (2, 1)
    assert set(results.annotations("two")["label"]) == {"x", "y"}
    assert list(results.rank().loc[0, ["n_datasets", "n_studies"]]) == [2, 1]


def test_failures_stay_with_their_own_runs_and_are_tried_again(tmp_path, data):
    flag, crashed = str(tmp_path / "mended"), str(tmp_path / "crashed")

    def raises(data):
        if not os.path.exists(flag):  # noqa: PTH110
            print("about to fail")
            raise RuntimeError("not [today]")
        return data.X

    def not_finite(data):
        return data.X * np.nan

    def exits(data):
        raise SystemExit(3)

    def crashes(data):
        os.kill(os.getpid(), 9)

    def crashes_once(data):
        if not os.path.exists(crashed):  # noqa: PTH110
            os.mkdir(crashed)  # noqa: PTH102
            os.kill(os.getpid(), 9)
        return data.X

    (tmp_path / "cut.h5ad").write_bytes((data / "a.h5ad").read_bytes()[:50_000])
    logged = simulate("rna", 60, 0)
    logged.X = logged.X.log1p()
    logged.write_h5ad(tmp_path / "logged.h5ad")
    files, out = [data / "a.h5ad", tmp_path / "cut.h5ad", tmp_path / "logged.h5ad"], tmp_path / "out"

    results = scsweep.run(files, ["pca", raises, not_finite, exits, crashes, crashes_once], out=out, controls=False)
    assert results.status() == {"ok": 2, "failed": 16, "skipped": 0, "pending": 0}
    cells = results.cells().set_index(["dataset", "method"])
    assert cells.loc["cut", "reason"].str.contains("cut.h5ad is truncated").all()
    assert cells.loc["logged", "reason"].str.contains("no raw counts: X has fractional").all()
    reasons = cells.loc["a", "reason"]
    assert (reasons["raises"], reasons["exits"]) == ("RuntimeError: not [today]", "SystemExit: 3")
    attempts = [Store(out).read("failures", path.stem).info["attempt"] for path in shards(out, "failures")]
    assert sorted(attempts) == [1] * 5 + [2, 3, 4], "only lost workers are tried again"
    assert "NaN" in reasons["not_finite"]
    assert "Gave up after attempt 4" in reasons["crashes"]
    shown = cli("status", out, "--tracebacks").stdout
    assert all(part in shown for part in ("not [today]", 'raise RuntimeError("not', "about to fail"))
    assert results.table().query("status == 'failed'")["value"].isna().all()
    assert results.rank().set_index("method").loc["raises", "score"] == 0
    with pytest.raises(scsweep.UsageError, match="is failed: RuntimeError"):
        results.embedding("a", "raises")

    (tmp_path / "mended").touch()
    assert scsweep.run(files[0], ["pca", raises], out=out, controls=False).status() == {
        "ok": 2,
        "failed": 0,
        "skipped": 0,
        "pending": 0,
    }
    with pytest.raises(scsweep.UsageError, match=r"No dataset is usable:\n  cut: .*\n  logged: "):
        scsweep.run(files[1:], ["pca"], out=out)


def test_seeds_and_stability_come_without_training_again(copy):
    before = shards(copy / "out", "embeddings")
    results = scsweep.run(**request_in(copy) | {"methods": ["vae"], "seeds": [42, 1], "suites": ["paper", "stability"]})
    assert before.items() <= shards(copy / "out", "embeddings").items()
    values = results.table().query("dataset == 'a' and metric == 'asw'")["value"]
    row = results.stability().set_index(["dataset", "metric"]).loc["a", "asw"]
    assert (row["n_seeds"], row["sd"]) == (2, pytest.approx(np.std(values, ddof=1)))
    assert f"{row['sd']:.3f}" in cli("stability", copy / "out").stdout
    assert set(results.rank()["n_metrics"]) == {18}
    assert results.cells()["note.final_loss"].gt(0).all()


def test_the_verdict_on_labelled_and_unlabelled_data(tmp_path, data):
    @scsweep.method(input="all_counts")
    def everything(data):
        assert data.X.shape[1] == len(data.features) in (765, 1000)
        return data.pcs[:, :3]

    files = [{"path": data / "pbmc.h5ad"}, {"path": data / "a.h5ad"}, {"path": data / "b.h5ad", "label_key": ""}]
    files.append(files[-1] | {"id": "one_batch", "batch_key": ""})
    results = scsweep.run(files, ["pca", "ica", "harmony", everything], out=tmp_path)
    assert results.status() == {"ok": 34, "failed": 0, "skipped": 2, "pending": 0}
    assert set(results.cells()["reason"].dropna()) == {"harmony needs two batches"}
    ranks = results.rank()
    assert ranks.groupby(["basis", "scope"], sort=False)["datasets"].first().to_dict() == {
        ("labels", "all"): "a, pbmc",
        ("labels", "with harmony"): "a",
        ("held_out", "all"): "b, one_batch",
        ("held_out", "with harmony"): "b",
    }
    for _, table in ranks.groupby(["basis", "scope"]):
        by_role = table.groupby("role")["score"]
        assert by_role.max()["control"] < by_role.min()["ranked"]
    assert set(ranks.query("saw_held_out")["method"]) == {"everything"}
    assert set(ranks.query("uses_batches")["method"]) == {"harmony"}
    assert results.controls().set_index(["metric", "control"]).loc[("asw", "control-blobs"), "beats_median"]
    assert results.cells().set_index(["dataset", "method"]).loc[("pbmc", "pca"), "labels.n_scored"] == 693
    shown = cli("compare", tmp_path, "--all", "--metrics", "asw").stdout
    assert all(part in shown for part in ("asw †", "harmony *", "on held-out features", "everything (may have seen"))

    before = shards(tmp_path)
    alone = scsweep.run(files, ["pca", "ica", "harmony", everything], out=tmp_path, controls=False).rank()
    pd.testing.assert_frame_equal(alone, ranks.query("role != 'control'").reset_index(drop=True))
    assert shards(tmp_path) == before
    assert "2 dataset(s) without labels are ranked apart" in results.report().read_text()


def test_stored_embeddings_compete_and_follow_their_cells(tmp_path, data):
    file = anndata.read_h5ad(data / "pbmc.h5ad")
    z = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 3)), file.obs_names, list("xyz"))
    z[file.X.getnnz(axis=1) < 200] = np.nan  # The filters drop these cells.
    file.obsm = {"X_array": z.to_numpy(), "X_frame": z, "X_short": z}
    file.write_h5ad(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "x.h5ad", "a") as stored:
        anndata.io.write_elem(stored["obsm"], "X_frame", z[::-1])
        anndata.io.write_elem(stored["obsm"], "X_short", z[:600])

    methods = ["obsm:X_array", "obsm:X_frame", "obsm:X_short"]
    results = scsweep.run([tmp_path / "x.h5ad", data / "a.h5ad"], methods, out=tmp_path / "out", controls=False)
    assert results.status() == {"ok": 2, "failed": 1, "skipped": 3, "pending": 0}
    for method in methods[:2]:
        embedding = results.embedding("x", method)
        assert len(embedding) < 700
        assert np.array_equal(embedding, z.loc[embedding.index])


def test_installed_and_notebook_methods_reach_workers_that_lack_them(tmp_path, data, monkeypatch):
    site = tmp_path / "site"
    for name, text in {
        "acme/__init__.py": "",
        "acme/core.py": "WIDTH = 3",
        "acme/plugin.py": "def fit(data):\n    from .core import WIDTH\n    return data.X[:, :WIDTH]",
        "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1",
        "acme-1.dist-info/RECORD": "acme/__init__.py,,",
        "acme-1.dist-info/entry_points.txt": "[scsweep.methods]\nacme-pcs = acme.plugin:fit",
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)  # In this process only: Ray is running already.
    assert "acme-pcs" in cli("list", "methods", env=os.environ | {"PYTHONPATH": str(site)}).stdout

    notebook = {"__name__": "__main__"}
    exec("def cell(data):\n    return data.X[:, :WIDTH]", notebook)
    for width in (4, 5):
        notebook["WIDTH"] = width
        results = scsweep.run(data / "a.h5ad", ["acme-pcs", notebook["cell"]], out=tmp_path / "out")
        assert [results.embedding("a", name).shape[1] for name in ("acme-pcs", "cell")] == [3, width]


def test_tasks_get_one_thread_no_gpu_and_no_second_driver(tmp_path, data):
    def environment(data):
        import numba
        import threadpoolctl
        import torch

        threads = {torch.get_num_threads(), numba.get_num_threads()}
        assert threads | {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
        assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
        return data.X

    with FileLock(tmp_path / ".driver.lock"), pytest.raises(scsweep.UsageError, match="Another scsweep is writing"):
        scsweep.run(data / "a.h5ad", ["pca"], out=tmp_path)
    assert scsweep.run(data / "a.h5ad", [environment], out=tmp_path, controls=False).status()["ok"] == 1
