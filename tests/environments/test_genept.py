"""On random vectors, in a pickled dictionary like the published one."""

import pickle

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.genept import GENEPT_W
from tests.environments.rig import assert_ok, swept

pytestmark = pytest.mark.environments


def test_a_cell_is_the_weighted_mean_of_its_genes_vectors(human, mouse, worm, tmp_path):
    counts = anndata.read_h5ad(human).to_df().astype(float)
    genes = counts.columns[::2]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(genes), 12)), index=genes)
    # The authors' notebook flattens each vector, so any shape must do.
    shapes = (np.ndarray.tolist, np.asarray, np.atleast_2d)
    vectors = {gene: shapes[row % 3](table.loc[gene].to_numpy()) for row, gene in enumerate(genes)}
    (weights := tmp_path / "weights").mkdir()
    (weights / "GenePT_gene_embedding_ada_text.pickle").write_bytes(pickle.dumps(vectors))
    results, cells = swept(GENEPT_W, [human, mouse, worm], tmp_path / "out", weights=weights)
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched"] == len(genes) > cells.loc["mouse", "note.genes_matched"]
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    expression = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4)
    expected = expression @ table.reindex(counts.columns, fill_value=0) / counts.shape[1]
    z = results.embedding("human", "genept-w")
    np.testing.assert_allclose(z, expected.loc[z.index], atol=1e-6)
