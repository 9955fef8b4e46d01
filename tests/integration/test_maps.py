import numpy as np
import openTSNE
import pytest
import umap
from openTSNE.tsne import kl_divergence_bh
from sklearn.datasets import make_blobs

from benchmarks import plain
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.pairwise import Pairwise
from scsweep.tasks.score.suites.paper.opentsne_compat import exact_gradient
from scsweep.tasks.score.suites.paper.projection import projection_metrics
from scsweep.tasks.score.suites.paper.tsne_map import tsne_map
from scsweep.tasks.score.suites.paper.umap_map import umap_map

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
SEEDS = range(10)


def quality(geometry, maps):
    scores = [projection_metrics(geometry, Pairwise(flat)) for flat in maps]
    return np.array([[score[name] for name in ("distance_correlation", "q_local", "q_global")] for score in scores])


def assert_scores_alike(geometry, our_maps, their_maps):
    ours, theirs = quality(geometry, our_maps), quality(geometry, their_maps)
    standard_error = np.sqrt((ours.var(axis=0, ddof=1) + theirs.var(axis=0, ddof=1)) / len(SEEDS))
    np.testing.assert_array_less(abs(ours.mean(axis=0) - theirs.mean(axis=0)), 3 * standard_error + 0.002)


def test_fuzzy_graph_equals_scanpy(pbmc):
    z = pbmc.pcs[:, :10]
    assert abs(fuzzy_graph(*Pairwise(z).neighbours(14)) - plain.neighbours(z).obsp["connectivities"]).max() < 1e-4


@pytest.mark.parametrize("islands", [None, 3, 7])
def test_umap_maps_score_as_umap_learns_do(pbmc, islands):
    z = make_blobs(350, 10, centers=islands, random_state=0)[0] / 8 if islands else pbmc.pcs[:, :10]
    geometry = Pairwise(z)
    ours = (umap_map(geometry.points, fuzzy_graph(*geometry.neighbours(14)), 0.5, seed) for seed in SEEDS)
    assert_scores_alike(geometry, ours, (umap.UMAP(min_dist=0.5, random_state=s).fit_transform(z) for s in SEEDS))


def test_tsne_gradient_equals_opentsne_without_approximation(pbmc):
    affinities = openTSNE.affinity.PerplexityBasedNN(pbmc.pcs, method="exact").P
    flat = pbmc.pcs[:, :2].astype(float)
    expected = kl_divergence_bh(flat, affinities, dof=1, bh_params={"theta": 0})[1]
    np.testing.assert_allclose(exact_gradient(flat, affinities)[1], expected, atol=1e-4 * abs(expected).max())


def test_tsne_maps_score_as_opentsnes_do(pbmc):
    geometry = Pairwise(pbmc.pcs[:, :10])
    ours = quality(geometry, (tsne_map(geometry, 30, seed) for seed in range(3)))
    # At its default theta of 0.5, openTSNE's own approximation costs it about 0.02 of q_local.
    nearly_exact = (openTSNE.TSNE(theta=0.2, random_state=seed).fit(geometry.points) for seed in range(3))
    np.testing.assert_allclose(ours.mean(axis=0), quality(geometry, nearly_exact).mean(axis=0), atol=0.025)
