"""What each stage with a hand-raised version gives for fixed, simulated input."""

import json
import sys
from dataclasses import replace
from functools import partial

import anndata
import numpy as np
import scipy.io
import scipy.sparse

import scsweep
from scsweep.cohort.load import READER_VERSION, load_datasets
from scsweep.cohort.readers.h5ad import read_cells, read_counts
from scsweep.cohort.sources import datasets_in
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.embed.external.job import Allowance, embed_by_program
from scsweep.tasks.embed.external.program_bundle import CONTRACT_VERSION, pack_program
from scsweep.tasks.embed.stage import method_input
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare
from scsweep.tasks.score.registry import BUILTIN_SUITES
from scsweep.tasks.store.keys import PREPARE_VERSION
from scsweep.util.hashing import digest
from tests.helpers import triplet, written

N_CELLS = 150
# An iterated layout turns a difference in the last bit into another map.
CHAOTIC = ("umap_", "tsne_")
# A program that keeps what it was given, and returns an embedding.
COPIES_ITS_FOLDER = """
import shutil, sys
shutil.copytree(".", sys.argv[1], dirs_exist_ok=True)
open("embedding.csv", "w").writelines(f"cell{row},{row}\\n" for row in range(int(sys.argv[2])))
"""


def stages():
    """By name, each one's version and a function from a scratch folder to its output."""
    return {
        "READER_VERSION": (READER_VERSION, _read),
        "PREPARE_VERSION": (PREPARE_VERSION, _prepare),
        "CONTRACT_VERSION": (CONTRACT_VERSION, _exchange),
        **{f"suite {suite.name}": (suite.version, partial(_score, suite)) for suite in BUILTIN_SUITES},
    }


def simulated(modality="rna"):
    """From `RandomState`, whose draws NumPy never changes."""
    rng = np.random.RandomState(0)
    types = np.arange(N_CELLS) % 3
    batches = np.arange(N_CELLS) % 2
    n_features = 1500
    markers = rng.normal(0, 1, (3, n_features)) * (rng.rand(3, n_features) < 0.3)
    rates = np.exp(rng.normal(-0.5, 1, n_features) + markers[types] + rng.normal(0, 0.2, (2, n_features))[batches])
    file = anndata.AnnData(scipy.sparse.csr_matrix(rng.poisson(rates * rng.uniform(0.7, 1.4, (N_CELLS, 1)))))
    file.obs_names = [f"cell{row}" for row in range(N_CELLS)]
    genes = ["MT-CO1", *(f"GENE{column}" for column in range(1, n_features))]
    file.var_names = genes if modality == "rna" else [f"chr1:{column}000-{column}500" for column in range(1, 1501)]
    file.obs["cell_type"] = [f"type{code}" for code in types]
    file.obs["batch"] = [f"batch{code}" for code in batches]
    file.obs["donor"] = [f"donor{row % 4}" for row in range(N_CELLS)]
    file.obsm["z"] = rng.normal(0, 1, (N_CELLS, 6)) + 3 * np.eye(6)[types] + 0.5 * batches[:, None]
    return file


def exact(*arrays):
    return digest([np.asarray(array).tolist() for array in arrays])


def weighted_sums(matrix):
    """A few numbers that move if any entry, row or column does."""
    dense = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
    weights = np.random.RandomState(1).normal(size=(3, dense.size))
    return (weights @ dense.ravel().astype(float) / np.sqrt(dense.size)).tolist()


def _read(folder):
    file = simulated()[:60, :300].copy()
    file.write_h5ad(folder / "plain.h5ad")
    written(folder / "tenx", triplet(file))
    written(folder / "samples", triplet(file[:30], "one_") | triplet(file[30:, 10:], "two_"))
    file.to_df().T.to_csv(folder / "table.csv")
    output = {}
    for name in ("plain.h5ad", "tenx", "samples", "table.csv"):
        (loaded,) = load_datasets(datasets_in([folder / name], folder, {"modality": "rna"}), lambda *_: None)
        assert loaded.problem is None, loaded.problem
        path = loaded.dataset.path
        counts = read_counts(path, "rna")
        columns = {role: role for role in ("cell_type", "batch") if role in anndata.read_h5ad(path).obs}
        output[f"{name} counts"] = exact(counts.matrix.toarray())
        output[f"{name} features"] = exact(counts.feature_table().reset_index(), counts.mitochondrial)
        output[f"{name} cells"] = exact(read_cells(path, **columns).astype(str))
    return output


def _prepared(folder, modality, **recipe):
    simulated(modality).write_h5ad(folder / "counts.h5ad")
    raw = read_counts(folder / "counts.h5ad", modality)
    return replace(prepare(raw, modality, Recipe(n_features=300, n_pcs=8, **recipe).for_modality(modality)), raw=raw)


def _prepare(folder):
    output = {}
    for modality, selection in [("rna", "seurat_v3"), ("rna", "seurat"), ("atac", "seurat_v3")]:
        prepared = _prepared(folder, modality, selection=selection, min_features=100)
        name = f"{modality} {selection}"
        for form in ("counts", "lognorm", "scaled", "all_counts", "pcs"):
            method = pack(scsweep.method(_identity, input=form), {})
            data = method_input(prepared, np.arange(len(prepared.cells)) % 3 - 1, method)
            output[f"{name} {form}"] = weighted_sums(data.X)
        output[f"{name} rest"] = exact(prepared.cells, data.features, data.depth, data.batches)
        output[f"{name} graph"] = exact(data.graph.toarray())
    return output


def _identity(data):
    return data.X


def _exchange(folder):
    prepared = _prepared(folder, "rna")
    n_cells = len(prepared.cells)
    output = {}
    for form in ("h5ad", "mtx"):
        kept = folder / form
        command = [sys.executable, "-c", COPIES_ITS_FOLDER, kept, n_cells]
        method = pack_program(scsweep.program("p", command, format=form, uses_batches=True), {"k": 1})
        run = embed_by_program(prepared, np.arange(n_cells) % 2, method, 7, Allowance(1, 0, 60, "launch"))
        output[f"{form} files"] = " ".join(sorted(path.name for path in kept.iterdir()))
        output[f"{form} job"] = digest(json.loads((kept / "job.json").read_text()))
        output[f"{form} order"] = exact(run.embedded.array)
    given = anndata.read_h5ad(folder / "h5ad/counts.h5ad")
    output["h5ad counts"] = exact(given.X.toarray(), str(given.X.dtype), given.obs.to_csv(), given.var.to_csv())
    output["mtx counts"] = exact(scipy.io.mmread(folder / "mtx/counts.mtx").toarray())
    output["mtx tables"] = digest([(folder / "mtx" / name).read_text() for name in ("cells.csv", "features.csv")])
    return output


def _score(suite, folder):
    settings = {"n_features": 300, "n_pcs": 8}
    scores = scsweep.score(simulated(), suites=[suite.name], keep_key="batch", controls=False, settings=settings)["z"]
    names = [metric.name for metric in suite.metrics if not metric.name.startswith(CHAOTIC)]
    return {name: "undefined" if np.isnan(scores[name]) else [float(scores[name])] for name in names}
