"""How well clustering an embedding recovers the labels."""

import random
from types import SimpleNamespace

import igraph
import numpy as np
from scipy import sparse

from scsweep.tasks.score.declaration import Values
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.neighbours import Neighbours

_RESOLUTIONS = [step / 10 for step in range(1, 31)]
_IF_TOO_FEW = [3.5, 4.0, 4.5, 5.0, 5.5, 6.0]


def scan_leiden(neighbours: Neighbours, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The clusters nearest in number to the labels (ties: higher NMI, lower resolution), and their resolution."""
    edges = sparse.triu(fuzzy_graph(*neighbours.first(14))).tocoo()
    # scanpy lists each edge twice. Once at twice the weight gives the same clusters sooner.
    graph = igraph.Graph(len(labels), zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    weights, wanted = (2 * edges.data).tolist(), labels.max() + 1
    runs: dict[float, np.ndarray] = {}
    try:
        for resolution in _RESOLUTIONS + _IF_TOO_FEW:
            if resolution in _IF_TOO_FEW and any(run.max() + 1 >= wanted for run in runs.values()):
                break
            igraph.set_random_number_generator(_scanpy_stream())
            found = graph.community_leiden("modularity", weights, resolution, n_iterations=2)
            runs[resolution] = np.array(found.membership)
    finally:
        igraph.set_random_number_generator(random)

    def merit(resolution: float) -> tuple[int, float]:
        clusters = runs[resolution]
        # Rounded, so that the numbering of equal clusterings cannot decide.
        return -abs(clusters.max() + 1 - wanted), round(_information(_crossed(labels, clusters))["nmi"], 12)

    best = max(runs, key=merit)
    return runs[best], best


def _scanpy_stream() -> SimpleNamespace:
    """The numbers that `scanpy.tl.leiden` draws at seed 0, from Python's quicker copy of NumPy's generator."""
    key = np.random.RandomState(0).get_state(legacy=False)["state"]["key"]
    stream = random.Random()
    stream.setstate((3, (*key.tolist(), len(key)), None))
    bits = stream.getrandbits
    return SimpleNamespace(
        getrandbits=lambda k: (bits(32) << 31 | bits(32) >> 1) & (1 << k) - 1,
        random=stream.random,
        randint=stream.randint,
        gauss=stream.gauss,
    )


def cluster_agreement(labels: np.ndarray, clusters: np.ndarray) -> Values:
    table = _crossed(labels, clusters)
    both, same_label, same_cluster, every = (
        float((counts * (counts - 1) / 2).sum()) for counts in (table.data, *_margins(table), np.array(len(labels)))
    )
    chance = same_label * same_cluster / every
    identical = both == same_label == same_cluster
    return {
        "ari": 1.0 if identical else (both - chance) / ((same_label + same_cluster) / 2 - chance),
        **_information(table),
        "fmi": both / np.sqrt(same_label * same_cluster) if both else 0.0,
    }


def _crossed(labels: np.ndarray, clusters: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (labels, clusters)))


def _margins(table: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return table.sum(axis=1), table.sum(axis=0)


def _information(table: sparse.csr_array) -> dict[str, float]:
    shares = (counts[counts > 0] / counts.sum() for counts in (table.data, *_margins(table)))
    joint, label, cluster = (float(-share @ np.log(share)) for share in shares)
    mutual = max(0.0, label + cluster - joint)
    return {"nmi": 2 * mutual / (label + cluster), "hom": mutual / label, "com": mutual / cluster if cluster else 1.0}
