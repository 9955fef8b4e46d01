"""On random vectors, in a pickled dictionary like the published one."""

import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from scsweep.methods.external.genept import GENEPT_W
from scsweep.orchestrator.config.presets import PRESETS
from tests.environments.rig import assert_ok, swept

pytestmark = pytest.mark.environments
SCFOUNDRYS = PRESETS["scfoundry"].settings["genept-w"]


def written_vectors(folder, vectors):
    folder.mkdir()
    (folder / "GenePT_gene_embedding_ada_text.pickle").write_bytes(pickle.dumps(vectors))
    return folder


def test_a_cell_is_the_weighted_mean_of_its_genes_vectors(human, mouse, worm, tmp_path):
    counts = anndata.read_h5ad(human).to_df().astype(float)
    genes = counts.columns[::2]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(genes), 12)), index=genes)
    # The authors' notebook flattens each vector, so any shape must do.
    shapes = (np.ndarray.tolist, np.asarray, np.atleast_2d)
    vectors = {gene: shapes[row % 3](table.loc[gene].to_numpy()) for row, gene in enumerate(genes)}
    weights = written_vectors(tmp_path / "weights", vectors)
    results, cells = swept(GENEPT_W, [human, mouse, worm], tmp_path / "out", weights=weights, **SCFOUNDRYS)
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched"] == len(genes) > cells.loc["mouse", "note.genes_matched"]
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    expression = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4)
    expected = expression @ table.reindex(counts.columns, fill_value=0) / counts.shape[1]
    z = results.embedding("human", "genept-w")
    np.testing.assert_allclose(z, expected.loc[z.index], atol=1e-6)


def test_distances_are_the_authors_cosines_when_the_vectors_share_a_direction(mouse, tmp_path):
    counts = anndata.read_h5ad(mouse).to_df().astype(float)
    table = 2 + np.random.default_rng(0).normal(size=(counts.shape[1], 64))
    weights = written_vectors(tmp_path / "weights", dict(zip(counts.columns, table, strict=True)))
    results, _ = swept(GENEPT_W, [mouse], tmp_path / "out", weights=weights)
    z = results.embedding("mouse", "genept-w")
    counts = counts.loc[z.index]
    authors = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4) @ table / counts.shape[1]
    cosines = pdist(authors, "cosine")
    np.testing.assert_allclose(pdist(z, "sqeuclidean") / 2, cosines, rtol=1e-2)
    assert np.corrcoef(pdist(authors), cosines)[0, 1] < 0.5, "unscaled rows would have passed too"


def test_hgncs_table_leads_from_old_symbols_to_the_ids_that_the_file_gives(human, tmp_path):
    """The vocabulary is the file's own ids, and the copy has symbols alone, as Ensembl named them at the time."""
    data = anndata.read_h5ad(human)
    named = data[:, ~data.var_names.str.match(r"ENSG|A[A-Z]\d{6}|RP\d+-|CT[A-D]-")]
    vectors = np.random.default_rng(0).normal(size=(named.n_vars, 32))
    weights = written_vectors(tmp_path / "weights", dict(zip(named.var["gene_ids"], vectors, strict=True)))
    anndata.AnnData(data.X, data.obs, data.var[[]]).write_h5ad(symbols := tmp_path / "symbols.h5ad")
    results, cells = swept(GENEPT_W, [human, symbols], tmp_path / "out", weights=weights)
    assert_ok(cells, "human", "symbols")
    assert cells.loc["symbols", "note.genes_matched"] > 0.97 * named.n_vars
    by_id, by_symbol = (results.embedding(name, "genept-w") for name in ("human", "symbols"))
    assert (by_id * by_symbol).sum(axis=1).min() > 0.95
    _, cells = swept(GENEPT_W, [symbols], tmp_path / "without", weights=weights, hgnc=False)
    assert "vocabulary" in cells.loc["symbols", "reason"]
