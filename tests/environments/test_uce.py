"""On a random network of two layers, against UCE's own command. That command takes about 7 GB of memory."""

import anndata
import numpy as np
import pytest

from scsweep.methods.external.uce import UCE
from tests.environments.rig import as_given, assert_ok, in_environment, swept

pytestmark = pytest.mark.environments
WRITE_MODEL = """
import pickle, sys, anndata, numpy as np, pandas as pd, torch
from pathlib import Path
from uce.data_proc.gene_embeddings import MODEL_TO_SPECIES_TO_GENE_EMBEDDING_PATH as PATHS
from uce.model import TransformerModel
torch.manual_seed(0)
rng = np.random.default_rng(0)
human, mouse = (rng.permutation(anndata.read_h5ad(file).var_names)[:3000].tolist() for file in sys.argv[1:])
Path("model_files/protein_embeddings").mkdir(parents=True)
offsets, places = {}, []
for species, file in PATHS["ESM2"].items():
    genes = {"human": human, "mouse": mouse[:2000]}.get(species, ["OTHER"])
    torch.save(dict.fromkeys(genes, torch.zeros(1)), file)
    offsets[species] = 4 + len(places)
    places += [(gene.upper(), rng.choice([*"12345X"]), rng.integers(10**8), species) for gene in genes]
Path("model_files/species_offsets.pkl").write_bytes(pickle.dumps(offsets))
places = pd.DataFrame(places, columns=["gene_symbol", "chromosome", "start", "species"])
places.sample(frac=1, random_state=0).to_csv("model_files/species_chrom.csv", index=False)
# UCE's command insists on 3 GB of tokens. Windows onto one vector all differ, and take no room.
tokens = torch.randn(145469 + 5120).as_strided((145469, 5120), (1, 1))
model = TransformerModel(token_dim=5120, d_model=1280, nhead=20, d_hid=16, nlayers=2, output_dim=24)
model.pe_embedding = torch.nn.Embedding.from_pretrained(tokens)
torch.save(model.state_dict(), "model_files/33l_8ep_1024t_1280.torch")
torch.save(tokens, "model_files/all_tokens.torch")
"""
# 42 is a sweep's first seed.
SEEDED_COMMAND = "import numpy; from uce.eval_single_anndata import main; numpy.random.seed(42); main()"
SAMPLE_SIZE = 16


@pytest.fixture(scope="module")
def weights(human, mouse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uce")
    in_environment(UCE, "python", "-c", WRITE_MODEL, human, mouse, cwd=folder)
    return folder / "model_files"


def by_own_command(weights, file, cells, species):
    """On the cells that the sweep kept, since each draws from the same stream."""
    anndata.read_h5ad(file)[cells].write_h5ad(file := weights.parent / file.name)
    options = {"adata_path": file, "species": species, "model_loc": weights / "33l_8ep_1024t_1280.torch", "filter": ""}
    options |= {"nlayers": 2, "d_hid": 16, "output_dim": 24, "sample_size": SAMPLE_SIZE}
    words = [f"--{name}={value}" for name, value in options.items()]
    in_environment(UCE, "python", "-c", SEEDED_COMMAND, *words, cwd=weights.parent)
    return anndata.read_h5ad(weights.parent / f"{file.stem}_uce_adata.h5ad").obsm["X_uce"]


def test_it_gives_what_the_authors_command_gives(weights, human, mouse, worm, tmp_path):
    results, cells = swept(UCE, [human, mouse, worm], tmp_path, weights=weights, sample_size=SAMPLE_SIZE, hgnc=False)
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched"] == 3000
    assert cells.loc["worm", "status"] == "failed" and "uce.species=NAME" in cells.loc["worm", "reason"]
    for species, file in {"human": human, "mouse": mouse}.items():
        assert cells.loc[species, "note.species"] == species
        z = as_given(results.embedding(species, "uce"))
        np.testing.assert_allclose(z, by_own_command(weights, file, z.index, species), atol=1e-5)


def test_a_named_species_is_used_whatever_the_file(weights, mouse, tmp_path):
    _, cells = swept(UCE, [mouse], tmp_path, weights=weights, sample_size=SAMPLE_SIZE, species="human")
    assert_ok(cells, "mouse")
    assert cells.loc["mouse", "note.species"] == "human" and cells.loc["mouse", "note.genes_matched"] > 1000
