"""`choose` picks candidates by the data, says so first, and ends with a line that works."""

import anndata
import numpy as np
import pytest
from typer.testing import CliRunner

import scsweep
from scsweep.cli.main import app
from scsweep.cohort.examples import simulate
from scsweep.methods.groups import BUILTIN
from scsweep.orchestrator.config import candidates
from scsweep.orchestrator.planning.duration import in_words
from scsweep.tasks.store.manifest import DatasetRecord

HERE = ["--workers", "0", "--no-tracking"]


def choose(*arguments):
    return CliRunner().invoke(app, ["choose", *map(str, arguments), *HERE])


def test_each_width_reaches_a_method():
    assert all("n_latent" in BUILTIN[method].parameters for method in candidates.WIDTHS)


@pytest.mark.parametrize(
    ("modality", "n_batches", "n_cells", "quick", "picked", "left_out"),
    [
        ("rna", 2, 5000, False, "pca harmony harmony-theta4 combat scvi-batch", "scanorama"),
        ("rna", 2, 5000, True, "pca harmony harmony-theta4 combat", "scanorama scvi-batch"),
        ("rna", 2, 500_000, False, "pca harmony harmony-theta4 scvi-batch", "combat scanorama"),
        ("rna", 1, 500, False, "pca pca-10 nmf", "scvi"),
        ("atac", 3, 5000, False, "lsi harmony harmony-theta4", "snapatac2"),
    ],
)
def test_candidates_follow_the_data(modality, n_batches, n_cells, quick, picked, left_out):
    record = DatasetRecord(path="", modality=modality, n_batches=n_batches, n_cells=n_cells)
    entries, reasons = candidates.pick_candidates([record], quick=quick)
    assert [entry.name or entry.method for entry in entries] == picked.split()
    assert list(reasons) == left_out.split()


def test_durations_are_round():
    assert list(map(in_words, (5, 70, 200, 1400, 9000 + 60))) == [
        "under a minute",
        *(f"about {time}" for time in ("a minute", "3 minutes", "25 minutes", "3 hours")),
    ]


def test_a_likely_batch_column_is_pointed_out_before_any_work(tmp_path):
    data = simulate("rna", 80, 0)
    data.obs = data.obs.assign(sample_id=["a", "b"] * 40, library_size=range(80), study="one")
    data.write_h5ad(tmp_path / "a.h5ad")
    dry_run = [tmp_path / "a.h5ad", "--out", tmp_path / "out", "--dry-run"]
    unnamed = choose(*dry_run).stdout
    assert "but 'sample_id' (2 values) may be its batches" in unnamed and "harmony" not in unnamed
    assert "may be its batches" not in choose(*dry_run, "--batch-key", "").stdout
    named = choose(*dry_run, "--batch-key", "sample_id", "--set", "pca.n_latent=12", "--also", "ica").stdout
    assert "may be its batches" not in named
    for words in ("(n_latent=12)", "(n_latent=30, theta=4)", "  ica ", "within batches", "That takes under a minute"):
        assert words in named
    assert not (tmp_path / "out").exists()


def test_the_last_line_loads_the_winner_beside_the_users_own(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    adata = anndata.read_h5ad(data / "a.h5ad")
    adata.obsm["X_pca"] = adata.obsm["X_harmony"] = np.zeros((80, 2))
    adata.write_h5ad("adata.h5ad")
    run = choose("adata.h5ad", "--out", "out", "--methods", "pca,harmony", "--no-controls", "--suites", "score")
    assert run.exit_code == 0, run.output
    *_, report, _, line = run.stdout.splitlines()
    assert report == f"The report: {(tmp_path / 'out/report/index.html').as_uri()}"
    assert (tmp_path / "out/report/index.html").is_file()

    (key,) = eval(line.strip(), {"scsweep": scsweep, "adata": adata})
    results = scsweep.load("out")
    leader = results.answer().at[0, "leader"]
    assert f"{leader} leads" in run.stdout
    np.testing.assert_array_equal(adata.obsm[key], results.embedding("adata", leader))
    assert adata.obsm[key].shape == (80, 30) and results.manifest.seeds == [0, 1, 2]
    assert results.manifest.datasets["adata"].recipe["features_by_batch"]
