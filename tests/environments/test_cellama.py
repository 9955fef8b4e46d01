"""On the published weights."""

import json

import anndata
import numpy as np
import pytest
import scanpy as sc

from scsweep.methods.external.cellama import CELLAMA
from scsweep.tasks.embed.external.weights import cached_at
from tests.environments.rig import assert_ok, in_environment, swept
from tests.helpers import cli

pytestmark = pytest.mark.environments
ENCODE = """
import json, sys
from sentence_transformers import SentenceTransformer
print(json.dumps(SentenceTransformer(sys.argv[1]).encode(sys.argv[2]).tolist()))
"""


def variable_counts(data, n_genes):
    """As the authors' pancreas notebook prepares its cells."""
    sc.pp.normalize_total(data)
    sc.pp.log1p(data)
    sc.pp.highly_variable_genes(data, n_top_genes=n_genes)
    return data[:, data.var["highly_variable"]]


@pytest.mark.parametrize("settings", [{}, {"n_genes": 0}], ids=["variable", "all"])
def test_a_cell_is_the_encoding_of_its_top_genes(settings, human, tmp_path):
    fetched = cli("weights", "cellama", "--accept-licence")
    assert fetched.returncode == 0 and "Apache-2.0" in fetched.stdout, fetched.stderr
    results, cells = swept(CELLAMA, [human], tmp_path / "out", **settings)
    assert_ok(cells, "human")
    z = results.embedding("human", "cellama")
    data = anndata.read_h5ad(human)[z.index].copy()
    data.X = data.X.astype(np.float32)
    cell = (data if settings else variable_counts(data, 1500))[7].to_df().iloc[0]
    top = sorted(cell.index, key=lambda gene: (-cell[gene], gene))[:30]
    text = f"Top genes are {', '.join(top[:29])}, and {top[29]}."
    weights = cached_at(CELLAMA.function.assets["weights"])
    expected = json.loads(in_environment(CELLAMA, "python", "-c", ENCODE, weights, text))
    np.testing.assert_allclose(z.iloc[7], expected, atol=1e-5)
