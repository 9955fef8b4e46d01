"""The programs that the README and the manual of 0.2.0 show, on small data and a short schedule."""

import shutil
import sys

import anndata
import pytest

import scsweep
from tests.helpers import cli

SWEEP_FILE = f"""
datasets: cohort.csv
methods:
  - ablation
  - pca
  - my_method.py:whitened_pcs
  - {{name: in-python, command: {sys.executable} embed.py}}
  - {{method: ccvgae-gin, name: gin-snn, settings: {{graph: snn}}}}
  - {{method: ccvgae, grid: {{w_kl: [0.1, 10]}}}}
seeds: [0]
settings: {{epochs: 1, vae.lr: 0.001}}
grid: {{cenvae.n_hidden: [64, 256]}}
suites: [labels, paper, stability]
controls: false
out: runs/sensitivity
"""
PROGRAM = """
from scsweep_job import Job

job = Job()
counts = job.counts()
job.save(counts.obs_names, counts.X[:, :20].toarray())
"""
RANK_COLUMNS = """basis datasets scope role uses_batches mean_rank best worst ci_low ci_high p_first p_value p_holm
winner reference paper_rank held_out n_left_out"""


@pytest.fixture
def project(tmp_path, data, monkeypatch):
    for name in ("a.h5ad", "b.h5ad"):
        shutil.copy(data / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_python_api(project):
    @scsweep.method(input="pcs")
    def mine(data, *, seed: int, n_latent: int = 5):
        return data.X[:, :n_latent]

    @scsweep.method(input="lognorm", modalities={"rna"})
    def svd(data, *, seed: int, n_latent: int = 10):
        from sklearn.decomposition import TruncatedSVD

        return TruncatedSVD(n_latent, random_state=seed).fit_transform(data.X)

    scsweep.run(["a.h5ad", "b.h5ad"], methods=["pca", mine, svd], out="runs/mine", controls=False)
    results = scsweep.load("runs/mine")
    assert results.status() == {"ok": 6, "failed": 0, "skipped": 0, "pending": 0}
    for by in (None, "labels", "held_out", "paper"):
        assert set(results.rank("mine", by)) >= set(RANK_COLUMNS.split())
    assert list(results.compare("pca", ["asw"])["method"]) == ["mine", "svd"]
    for table in ("table", "cells", "dataset_ranks", "datasets", "methods", "coverage", "stability"):
        assert len(getattr(results, table)())
    assert results.attempts().empty and results.controls().empty
    assert results.metrics["dav"] == "lower"
    z = results.embedding("a", "mine", 42)
    assert z.index.equals(results.maps("a", "mine", 42).index)

    cells = results.annotations("a")
    stored = results.table().query("dataset == 'a' and method == 'mine'").set_index("metric")["value"]
    assert scsweep.score(z, cells["label"], cells["batch"])["ari"] == stored["ari"]
    adata = anndata.read_h5ad("a.h5ad")
    adata.obsm["X_mine"] = z.to_numpy()
    scores = scsweep.score(adata, "cell_type", "batch", embeddings=["X_mine"])
    assert list(scores.index[:2]) == ["rank", "paper_rank"]
    assert scores.loc["held_out", "X_mine"] == pytest.approx(stored["held_out"])


def test_the_sweep_file_and_the_commands(project):
    (project / "cohort.csv").write_text("id,path\na,a.h5ad\n")
    (project / "sweep.yaml").write_text(SWEEP_FILE)
    (project / "my_method.py").write_text("def whitened_pcs(data):\n    return data.X / data.X.std(axis=0)\n")
    (project / "embed.py").write_text(PROGRAM)
    commands = [
        "run sweep.yaml",
        "status runs/sensitivity --json --tracebacks --attempts",
        "compare runs/sensitivity --reference vae --rank-by labels --metrics all --csv paired.csv",
        "stability runs/sensitivity --csv stability.csv",
    ]
    for command in commands:
        run = cli(*command.split())
        assert run.returncode == 0, run.stdout + run.stderr
    results = scsweep.load("runs/sensitivity")
    assert results.status()["ok"] == len(results.methods())
    assert {"gin-snn", "in-python", "whitened_pcs", "ccvgae(w_kl=0.1)"} <= set(results.methods().index)
