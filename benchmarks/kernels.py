"""Time each stage with a hand-written routine, and with a library call in its place: CPU seconds on one thread.

python -m benchmarks.kernels [prepare] [score] [embed] [graph]

A routine stays if, on some input, its stage is 1.5 times as slow with the best library call, or if no library call
gives its result. All inputs are simulated.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

import scsweep
from benchmarks import library_calls as library
from benchmarks.simulated import simulated_file
from benchmarks.timing import pin_this_process
from scsweep.cohort.counts import Counts
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.methods.builtin.vgae import negative_binomial
from scsweep.methods.builtin.vgae.kernels import adjacency, edges
from scsweep.methods.contract import Data
from scsweep.methods.groups import BUILTIN
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import Prepared, prepare

Stage = Callable[[], Any]
Replacements = Mapping[str, Any]
"""By the dotted name of what each one replaces."""

PREPARE = "scsweep.tasks.prepare"
SCORE = "scsweep.tasks.score"
VGAE = "scsweep.methods.builtin.vgae"
REPEAT_BELOW_SECONDS = 1.5


def cpu_seconds(stage: Stage) -> float:
    """A quick stage gets the best of three."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < REPEAT_BELOW_SECONDS:
        start = time.process_time()
        stage()
        times.append(time.process_time() - start)
    return min(times)


def compare(title: str, stage: Stage, warm_up: Stage, alternatives: Mapping[str, Replacements]) -> None:
    """`warm_up` is the same stage on a tiny input, which pays for imports and compilation."""
    warm_up()
    ours = cpu_seconds(stage)
    for name, replacements in alternatives.items():
        with ExitStack() as patches:
            for target, replacement in replacements.items():
                patches.enter_context(patch(target, replacement))
            warm_up()
            theirs = cpu_seconds(stage)
        print(f"{title:34} {name:36} {ours:6.2f} s {theirs:6.2f} s {theirs / ours:5.2f}×", flush=True)


def simulated_counts(modality: str, n_cells: int) -> Counts:
    with tempfile.TemporaryDirectory() as scratch:
        return read_counts(simulated_file(Path(scratch), modality, n_cells), modality)


def simulated_embedding(n_cells: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    points, labels = make_blobs(n_cells, width, centers=12, cluster_std=3, random_state=0)
    return points.astype(np.float32), labels


def preparing(modality: str, n_cells: int) -> Callable[[], Prepared]:
    return partial(prepare, simulated_counts(modality, n_cells), modality, Recipe().for_modality(modality))


def scoring(suite: str, n_cells: int, width: int) -> Stage:
    points, labels = simulated_embedding(n_cells, width)
    return partial(scsweep.score, points, labels, suites=[suite])


def embedding(method: str, data: Data, epochs: int) -> Stage:
    return partial(BUILTIN[method], data, seed=0, epochs=epochs, device="cpu")


def time_preparing() -> None:
    users_of_moments = ("stage", "kernels", "components", "variable_features")
    alternatives: dict[str, Replacements] = {
        "Lanczos / ARPACK": {f"{PREPARE}.stage.components": library.arpack_components},
        "Lanczos / PROPACK": {f"{PREPARE}.stage.components": library.propack_components},
        "SIMD Gram product / scipy": {f"{PREPARE}.components._gram_product": library.gram_product},
        "column moments / scikit-learn": {f"{PREPARE}.{name}.moments": library.moments for name in users_of_moments},
    }
    warm_up = preparing("rna", 1000)
    dense = {"Lanczos / dense Gram, LAPACK": {f"{PREPARE}.stage.components": library.lapack_components}}
    for modality, n_cells in (("rna", 3000), ("rna", 60_000), ("atac", 1000)):
        compare(f"prepare {n_cells:,} {modality} cells", preparing(modality, n_cells), warm_up, dense | alternatives)
    # Here the dense Gram matrix would take minutes.
    compare("prepare 15,000 atac cells", preparing("atac", 15_000), warm_up, alternatives)


def _instead_of_property(name: str, function: Callable[[Any], np.ndarray]) -> Replacements:
    replacement = cached_property(function)
    replacement.__set_name__(object, name)
    return {f"{SCORE}.pairwise.Pairwise.{name}": replacement}


def time_scoring() -> None:
    order = _instead_of_property("order", library.neighbour_order)
    pair_ranks = _instead_of_property("pair_ranks", library.pair_ranks)
    paper: dict[str, Replacements] = {
        "pair and neighbour ranks / scipy": {**order, **pair_ranks},
        "UMAP layout / umap-learn": {f"{SCORE}.suites.paper.metrics.umap_map": library.umap_map},
        "t-SNE gradient / openTSNE": {f"{SCORE}.suites.paper.tsne_map.exact_gradient": "bh"},
    }
    labels = {"silhouette / scikit-learn": {f"{SCORE}.suites.labels.metrics.label_silhouette": silhouette_score}}
    searchers = ("sampling", "suites.geometry.metrics")
    geometry = {"exact neighbours / scikit-learn": {f"{SCORE}.{name}.nearest": library.nearest for name in searchers}}
    for suite, alternatives, shapes in (
        ("paper", paper, [(500, 10), (3000, 10)]),
        ("labels", labels, [(1000, 10), (20_000, 10)]),
        ("geometry", geometry, [(1000, 10), (10_000, 10), (10_000, 512)]),
    ):
        for n_cells, width in shapes:
            title = f"{suite} suite, {n_cells:,} × {width}"
            compare(title, scoring(suite, n_cells, width), scoring(suite, 100, width), alternatives)


def time_embedding() -> None:
    """On a shortened schedule. A step takes 512 cells, so its time hardly depends on the dataset's size."""
    activation = {"activation / torch": {f"{VGAE}.activation.Activation.forward": library.activation}}
    graph_loops = {
        "graph loops / PyTorch Geometric": {
            f"{VGAE}.layers.GraphLayer.forward": library.gat_layer,
            f"{VGAE}.sparse_graph.SparseGraph.adjacency_error": library.adjacency_error,
        }
    }
    likelihood = {"negative binomial / torch": {f"{VGAE}.model.negative_binomial": library.dense_negative_binomial}}
    users_of_exp = (edges.softmax, adjacency.adjacency_error, negative_binomial._logits_to_means)
    exp = {
        "SIMD exp / NumPy": {
            f"{loop.__module__}.{loop.__name__}": library.with_numpy_exp(loop) for loop in users_of_exp
        }
    }
    prepared = preparing("rna", 3000)()
    for method, epochs, alternatives in (
        ("vae", 30, activation),
        ("ccvgae", 15, {**activation, **graph_loops, **exp}),
        ("ccvgae-genes", 4, {**likelihood, **exp}),
    ):
        data = prepared.data(BUILTIN[method].input)
        title = f"{method}, {epochs} epochs"
        compare(title, embedding(method, data, epochs), embedding(method, data, epochs=1), alternatives)


def time_large_graph() -> None:
    """On the whole schedule, since the search is paid once however long the training is."""

    def cells(n: int) -> Data:
        points, _ = simulated_embedding(n, width=50)
        return Data(points, points, "rna", features=np.array([]))

    search = {"scsweep.methods.graphs.cell_graph.nearest_neighbours": library.exact_search}
    compare(
        "ccvgae, 100,000 cells",
        embedding("ccvgae", cells(100_000), epochs=300),
        embedding("ccvgae", cells(1000), epochs=1),
        {"approximate neighbours / scikit-learn": search},
    )


PARTS = {"prepare": time_preparing, "score": time_scoring, "embed": time_embedding, "graph": time_large_graph}

if __name__ == "__main__":
    pin_this_process()
    print(f"{'stage':34} {'routine / library':36} {'routine':>8} {'library':>8} {'ratio':>6}")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
