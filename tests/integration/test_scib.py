"""The scIB table beside scib-metrics' `Benchmarker`, on the same embeddings."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scib_metrics
from scib_metrics.benchmark import Benchmarker
from scib_metrics.utils import KMeans, _diffusion_nn
from sklearn.metrics import adjusted_rand_score

import scsweep
from scsweep.tasks.score.suites.scib.kmeans import kmeans_clusters
from tests.outside_metrics import exact_neighbours

KEYS = {"label_key": "cell_type", "batch_key": "batch"}


@pytest.fixture(scope="module")
def cells():
    """Simulated: three types in three batches, of which one type lacks one. Labels sort as their sizes fall."""
    rng = np.random.default_rng(0)
    types = np.repeat([0, 1, 2], 110)
    batches = np.where(types == 2, rng.integers(2, size=330), rng.integers(3, size=330))
    clean = 2 * np.eye(6)[types] + rng.normal(size=(330, 6))
    obs = pd.DataFrame({"cell_type": types, "batch": batches}, dtype=str).rename(index=str)
    shifts = np.eye(6)[3 + batches]
    obsm = {"before": clean + 4 * shifts, "$after$": clean + 0.7 * shifts}
    return anndata.AnnData(np.zeros((330, 1)), obs, obsm={name: z.astype(np.float32) for name, z in obsm.items()})


@pytest.fixture(scope="module")
def scores(cells):
    return scsweep.score(cells, suites="scib", unintegrated="before", **KEYS)


def test_every_column_equals_the_benchmarkers(cells, scores, monkeypatch):
    """Both get exact neighbours. In `before`, k-means has many optima, so it must start from the same cells."""
    eigen = _diffusion_nn._compute_eigen

    def rounded_eigen(*arguments, **options):
        """Where an eigenvalue of 1 comes out as 0.99999994, its kBET gives that component a weight of 10⁷."""
        values, vectors = eigen(*arguments, **options)
        return np.where(abs(values - 1) < 2e-7, 1, values), vectors

    monkeypatch.setattr(_diffusion_nn, "_compute_eigen", rounded_eigen)
    monkeypatch.setattr(scib_metrics.nearest_neighbors, "pynndescent", exact_neighbours)
    monkeypatch.setattr("gc.collect", lambda: None)  # It calls this before every metric.
    benchmarker = Benchmarker(
        cells.copy(),
        embedding_obsm_keys=list(cells.obsm),
        pre_integrated_embedding_obsm_key="before",
        progress_bar=False,
        **KEYS,
    )
    benchmarker.prepare(exact_neighbours)
    benchmarker.benchmark()
    theirs = benchmarker.get_results().drop("Metric Type").astype(float).sort_values("Total", ascending=False)
    ours = scsweep.scib_table(scores)
    pd.testing.assert_frame_equal(ours, theirs, atol=0.02, check_names=False)
    exact = ours.columns.drop(["KBET", "Batch correction", "Total"])
    pd.testing.assert_frame_equal(ours[exact], theirs[exact], atol=1e-4, check_names=False)
    assert 0.5 < ours.at["$after$", "PCR comparison"] < 1


def test_kmeans_finds_scib_metrics_clusters_where_only_the_start_decides():
    """Above 1,625 cells, the first centre takes a second round of draws."""
    points = np.random.default_rng(0).random((1700, 2))
    assert adjusted_rand_score(kmeans_clusters(points, 8), KMeans(8).fit(points).labels_) > 0.99


def test_the_figure_shows_every_value(scores):
    table = scsweep.scib_table(scores, controls=True)
    figure = scsweep.plot_scib_table(scores, controls=True)
    texts = {(text.get_position()[1], text.get_text()) for text in figure.axes[0].texts}
    for row, (name, values) in enumerate(table.iterrows()):
        assert {(row, name), *((row, f"{value:z.2f}") for value in values.dropna())} <= texts
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_an_aggregate_is_not_made_of_fewer_metrics(cells):
    options = {"label_key": cells.obs["cell_type"], "batch_key": cells.obs["batch"], "controls": False}
    scores = scsweep.score({"z": cells.obsm["before"]}, suites="scib", **options)
    assert "unintegrated" in scores.attrs["reasons"]["z"]["pcr_comparison"]
    missing = scsweep.scib_table(scores).loc["z"].isna()
    assert list(missing.index[missing]) == ["PCR comparison", "Batch correction", "Total"]
    with pytest.raises(scsweep.UsageError, match="suites=\\['scib'\\]"):
        scsweep.scib_table(scores.drop("kmeans_ari"))
