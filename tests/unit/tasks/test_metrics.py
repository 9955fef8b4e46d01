import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import scsweep
from benchmarks import plain
from scsweep.tasks.score.inputs import ScoreInput
from scsweep.tasks.score.pairwise import Pairwise
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.score.suites.paper import INTRINSIC, PAPER
from scsweep.tasks.score.suites.paper.intrinsic import intrinsic_metrics
from scsweep.tasks.score.suites.paper.projection import projection_metrics

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
NOISE = np.random.default_rng(0).normal(size=(120, 6))


def scored(z, **settings):
    scores, maps, *_ = score(ScoreInput(z), PAPER, Scoring(**settings))
    return scores.to_pandas().set_index("metric"), maps.to_pandas()


def assert_equals_the_plain_way(z):
    scores, maps = scored(z)
    clusters = plain.leiden(plain.neighbours(z))
    assert adjusted_rand_score(clusters, maps["cluster"]) == 1
    expected = plain.compactness(z.astype(float), clusters) | plain.intrinsic(z.astype(float))
    for name in ("umap", "tsne"):
        flat = maps[[f"{name}_1", f"{name}_2"]].to_numpy()
        expected |= {f"{name}_{key}": value for key, value in plain.projection(z, flat).items()}
    assert len(expected) == 20
    assert scores["value"].to_dict() == pytest.approx(expected, abs=1e-6)


def test_all_20_equal_scanpy_scipy_and_scikit_learn(pbmc):
    assert_equals_the_plain_way(pbmc.pcs[:, :10])


@pytest.mark.parametrize("name", ["kang_vae", "paul_pca"])
def test_expected_values(shared, name):
    expected = json.loads((shared / "expected/values.json").read_text())[name]
    table = np.loadtxt(shared / f"expected/{name}.csv", delimiter=",", skiprows=1)
    z, flat = table[:, :10], table[:, 10:]
    assert intrinsic_metrics(z) == pytest.approx(expected["intrinsic"], abs=1e-6)
    assert projection_metrics(Pairwise(z), Pairwise(flat)) == pytest.approx(expected["z_against_map"], abs=1e-6)
    assert_equals_the_plain_way(z)


@given(st.integers(0, 10**6), st.integers(12, 70), st.integers(2, 30))
def test_projection_scores_break_ties_by_index(seed, n, levels):
    z = np.random.default_rng(seed).integers(0, levels, (n, 4)).astype(float)
    expected = plain.projection(z, z[:, :2])
    assert projection_metrics(Pairwise(z), Pairwise(z[:, :2])) == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 10**6), st.integers(3, 20))
def test_spectrum_scores_equal_the_formulas(seed, d):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(60, d)) * rng.lognormal(size=d)
    assert intrinsic_metrics(z) == pytest.approx(plain.intrinsic(z), abs=1e-9)


def test_kmeans_is_a_setting():
    expected = plain.compactness(NOISE, KMeans(10, n_init=10, random_state=42).fit_predict(NOISE))
    assert scored(NOISE, clustering="kmeans")[0]["value"][list(expected)].to_dict() == pytest.approx(expected)


def test_leiden_stability_equals_five_scanpy_runs(pbmc):
    data = plain.neighbours(pbmc.pcs[:, :10])
    runs = [plain.leiden(data, seed) for seed in range(42, 47)]
    agreement = [adjusted_rand_score(a, b) for a, b in combinations(runs, 2)]
    assert min(agreement) < 1
    assert list(scsweep.score(pbmc.pcs[:, :10], suites=["stability"])) == pytest.approx(
        [np.median(agreement), min(agreement)]
    )


def test_every_method_is_scored_on_the_same_sample():
    first, second = (scored(z, max_cells=60)[1]["row"] for z in (NOISE, NOISE[:, ::-1] ** 3))
    assert first.nunique() == 60
    assert first.equals(second)


SPECTRUM = {metric.name for metric in INTRINSIC}
ALL = {metric.name for metric in PAPER.metrics}
ODD = {
    "constant": (np.ones((120, 6)), ALL),
    "too few cells": (NOISE[:5], ALL),
    "one dimension": (NOISE[:, :1], SPECTRUM),
    "two dimensions": (NOISE[:, :2], SPECTRUM),
    "rank one": (np.outer(NOISE[:, 0], np.arange(1, 7)), {"anisotropy", "intrinsic_overall"}),
    "rank three": (np.tile(NOISE[:, :3], 2).astype(np.float32), set()),
    "dead dimension": (np.pad(NOISE, ((0, 0), (0, 1))), set()),
    "every cell twice": (np.tile(NOISE[:60], (2, 1)), set()),
    "six points": (np.repeat(NOISE[:6], 20, axis=0), {"cal"}),
    "far blobs": (NOISE + 1e4 * np.repeat(NOISE[:6], 20, axis=0), set()),
    "one outlier": (np.vstack([NOISE, np.full(6, 1e4)]), set()),
    "wider than tall": (np.random.default_rng(0).normal(size=(40, 300)), set()),
    "huge": (NOISE * 1e200, set()),
    "tiny": (NOISE * 1e-200, set()),
}


@pytest.mark.parametrize("clustering", ["leiden", "kmeans"])
@pytest.mark.parametrize("name", ODD)
def test_odd_embeddings_give_a_value_or_a_reason(name, clustering):
    z, undefined = ODD[name]
    scores = scored(z, clustering=clustering)[0]
    skipped = scores["status"].eq("skipped")
    assert set(scores.index[skipped]) == undefined
    assert scores["reason"].notna().equals(skipped)
    assert np.isfinite(scores["value"]).equals(~skipped)


def test_zero_eigenvalues_are_left_out_of_two_scores():
    expected, padded = plain.intrinsic(NOISE), intrinsic_metrics(ODD["dead dimension"][0])
    for name in ("participation_ratio", "anisotropy"):
        assert padded[name] == pytest.approx(expected[name])


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**-15, 2.0**15, 2.0**600])
def test_units_change_neither_compactness_nor_tsne(scale):
    names = ["asw", "dav", "cal", "tsne_overall"]
    np.testing.assert_allclose(scsweep.score(NOISE * scale)[names], scsweep.score(NOISE)[names], rtol=0.03)
