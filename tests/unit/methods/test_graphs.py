import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from scsweep.methods.graphs import neighbour_search
from scsweep.methods.graphs.cell_graph import cell_graph, graph_notes, knn_graph

ALTERNATIVES = ["cosine", "snn", "mutual", "gaussian"]
POINTS = np.random.default_rng(0).normal(size=(300, 8))
OFF_DIAGONAL = ~np.eye(300, dtype=bool)


def ranks(metric="euclidean"):
    return cdist(POINTS, POINTS, metric).argsort(axis=1).argsort(axis=1)


def dense(kind):
    graph = cell_graph(kind, POINTS, 15).toarray()
    return graph, (graph > 0) & OFF_DIAGONAL, graph == 0


def test_default_is_the_union_of_neighbours_with_self_loops():
    assert np.array_equal(dense("knn")[0], np.minimum(ranks(), ranks().T) <= 15)


@pytest.mark.parametrize(
    ("kind", "metric", "join"), [("cosine", "cosine", np.minimum), ("mutual", "euclidean", np.maximum)]
)
def test_cosine_and_mutual_are_their_knn_graphs_at_a_tuned_k(kind, metric, join):
    graph, kept, dropped = dense(kind)
    needed_k = join(ranks(metric), ranks(metric).T)
    assert needed_k[kept].max() <= needed_k[dropped].min()
    assert set(np.unique(graph)) == {0, 1}


def test_snn_weights_are_jaccard_overlaps():
    graph, kept, _ = dense("snn")
    member = (ranks() <= 18).astype(int)
    common = member @ member.T
    np.testing.assert_allclose(graph[kept], (common / (38 - common))[kept], rtol=1e-6)
    assert graph[kept].min() >= np.float32(1 / 15)
    assert (member | member.T)[kept].all()


def test_gaussian_is_a_locally_scaled_kernel_above_a_cut():
    graph, kept, dropped = dense("gaussian")
    distances = cdist(POINTS, POINTS)
    bandwidth = np.sort(distances)[:, 15]
    kernel = np.exp(-(distances**2) / np.outer(bandwidth, bandwidth))
    np.testing.assert_allclose(graph[kept], kernel[kept], rtol=1e-5)
    assert kernel[kept].min() >= kernel[dropped & (np.minimum(ranks(), ranks().T) <= 45)].max()


@pytest.mark.parametrize("kind", ALTERNATIVES)
def test_on_real_cells_degrees_match_and_edges_differ(pbmc, kind):
    graph, default = cell_graph(kind, pbmc.pcs, 15), knn_graph(pbmc.pcs, 15)
    assert graph_notes(graph)["graph_mean_degree"] == graph_notes(default)["graph_mean_degree"]
    assert (graph.sign() != default).nnz > 0.1 * default.nnz


@given(
    st.integers(0, 10**6), st.sampled_from(ALTERNATIVES), st.integers(50, 120), st.integers(1, 70), st.integers(0, 30)
)
def test_any_size_and_duplicate_cells_give_a_sound_graph(seed, kind, n, k, duplicates):
    points = np.random.default_rng(seed).normal(size=(n, 5))
    points[:duplicates] = points[0]
    graph = cell_graph(kind, points, k)
    assert (graph != graph.T).nnz == 0
    assert (graph.diagonal() == 1).all()
    assert ((graph.data > 0) & (graph.data <= 1)).all()
    assert graph.nnz == pytest.approx(knn_graph(points, k).nnz, rel=0.1)


def test_notes_count_isolated_cells():
    graph = cell_graph("mutual", POINTS, 1)
    isolated = (graph.toarray().sum(axis=1) == 1).mean()
    assert graph_notes(graph)["graph_isolated_share"] == isolated > 0


@pytest.mark.parametrize("kind", ["noise", "clusters and outliers", "duplicates"])
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_approximate_search_finds_nearly_all_neighbours(kind, monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(5000, 20))
    if kind == "clusters and outliers":
        points += 8 * rng.normal(size=(25, 20))[rng.integers(25, size=5000)]
        points[:40] *= 5
    elif kind == "duplicates":
        points[:3000] = points[0]
    exact, _ = neighbour_search.nearest_neighbours(points, 15)
    monkeypatch.setattr(neighbour_search, "EXACT_UP_TO", 4999)
    monkeypatch.setattr(neighbour_search, "_POINTS_PER_LIST", 20)
    monkeypatch.setattr(neighbour_search, "_PROBES_PER_PASS", 5000)
    distances, indices = neighbour_search.nearest_neighbours(points, 15)
    true = np.linalg.norm(points[indices] - points[:, None], axis=2)
    np.testing.assert_allclose(distances, true, atol=0.02)
    assert (true <= exact[:, -1:] + 1e-6).mean() > 0.96
    assert (np.diff(np.sort(np.column_stack([np.arange(5000), indices]))) > 0).all()
    graph = knn_graph(points, 15)
    assert (graph != graph.T).nnz == 0 and set(graph.data) == {1}
