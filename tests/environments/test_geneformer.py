"""On a small random network with the real V1 tables, against the authors' tokeniser. LangCell's repository has both.

No V2 table is at hand, so V2's are V1's with its two special tokens added.
"""

import json
import pickle
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scsweep.methods.external.geneformer import GENEFORMER, GENEFORMER_V1
from scsweep.methods.external.langcell import LANGCELL
from scsweep.util.hashing import file_sha256
from tests.environments.rig import assert_ok, in_environment, swept, upstream_code

pytestmark = pytest.mark.environments
TABLES = ("token_dictionary", "gene_median_dictionary", "gene_name_id_dict")
AUTHORS_TOKENS = """
import json, pathlib, sys, anndata, loompy, numpy as np
sys.path.insert(0, sys.argv[1] + "/geneformer_001/geneformer")
from tokenizer import TranscriptomeTokenizer
data = anndata.read_h5ad(sys.argv[2])
counts = data.to_df().to_numpy(float)
loompy.create("cells.loom", counts.T, {"ensembl_id": data.var["gene_ids"].to_numpy(str)}, {"n_counts": counts.sum(1)})
tokeniser = TranscriptomeTokenizer()
print(json.dumps([cell.tolist() for cell in tokeniser.tokenize_file("cells.loom")[0]]))
"""
OUR_TOKENS = """
import json, sys
from ranking import Tokeniser
from scsweep_job import Job
job = Job()
print(json.dumps([cell.tolist() for cell in Tokeniser(job, sys.argv[1]).sequences(job.counts(), int(sys.argv[2]))]))
"""
# It also embeds the given tokens as the authors' extractor does: the whole network, and its second-to-last state.
WRITE = """
import json, sys, numpy as np, torch
from transformers import BertConfig, BertForMaskedLM
folder, n_tokens, length, *lacking = sys.argv[1:]
torch.manual_seed(0)
model = BertForMaskedLM(BertConfig(vocab_size=int(n_tokens), hidden_size=16, intermediate_size=32, num_hidden_layers=3,
    num_attention_heads=1, hidden_act="relu", max_position_embeddings=int(length), initializer_range=0.5)).eval()
model.save_pretrained(folder, state_dict={k: v for k, v in model.state_dict().items() if k not in lacking})
cells = json.load(sys.stdin)
with torch.no_grad():
    states = [model(torch.tensor([cell]), output_hidden_states=True).hidden_states[2][0] for cell in cells]
np.savez("expected.npz", mean=[state.mean(0) for state in states], cls=[state[0] for state in states])
"""


def write_tables(method, weights, mapping=None):
    """Gives the tokens."""
    pattern = method.function.command[-1]
    (weights / pattern).parent.mkdir(parents=True)
    for table in TABLES:
        source = upstream_code(LANGCELL) / f"geneformer_001/geneformer/{table}.pkl"
        shutil.copy(source, weights / pattern.format(table))
    (weights / pattern.format("ensembl_mapping_dict")).write_bytes(pickle.dumps(mapping or {}))
    tokens = pd.read_pickle(token_file := weights / pattern.format("token_dictionary"))
    if method is not GENEFORMER_V1:
        tokens |= {"<cls>": len(tokens), "<eos>": len(tokens) + 1}
        token_file.write_bytes(pickle.dumps(tokens))
    return tokens


def authors_tokens(file, folder):
    printed = in_environment(LANGCELL, "python", "-B", "-c", AUTHORS_TOKENS, upstream_code(LANGCELL), file, cwd=folder)
    return json.loads(printed.splitlines()[-1])


def our_tokens(method, data, weights, length):
    var = pd.DataFrame({"symbol": data.var_names, "ensembl_id": data.var["gene_ids"].astype(str)}, data.var_names)
    anndata.AnnData(data.X.astype(np.float32), var=var).write_h5ad(weights / "counts.h5ad")
    job = {"seed": 0, "settings": {"weights": str(weights), "hgnc": True}, "threads": 1, "gpu_share": 0}
    (weights / "job.json").write_text(json.dumps(job))
    script = method.function.files["ranking.py"]
    for file in (script, script.parents[1] / "scsweep_job.py"):
        shutil.copy(file, weights)
    pattern = method.function.command[-1]
    return json.loads(in_environment(method, "python", "-c", OUR_TOKENS, pattern, length, cwd=weights))


@pytest.mark.parametrize("name", ["cellbench_3lines_2protocols", "zheng_pbmc_facs"])
def test_the_tokens_of_real_cells_are_the_authors(name, shared, tmp_path):
    data = anndata.read_h5ad(shared / f"data/rna/{name}.h5ad")[:300].copy()
    data.write_h5ad(tmp_path / "cells.h5ad")
    write_tables(GENEFORMER_V1, tmp_path)
    published = GENEFORMER_V1.function.assets["weights"].sha256
    for path in map(GENEFORMER_V1.function.command[-1].format, TABLES):
        assert file_sha256(tmp_path / path) == published[path]
    expected = [cell[:2048] for cell in authors_tokens(tmp_path / "cells.h5ad", tmp_path)]
    assert our_tokens(GENEFORMER_V1, data, tmp_path, 2048) == expected


def test_ids_that_map_to_one_gene_are_summed_and_symbols_are_not(tmp_path):
    gapdh, actb, old_id = "ENSG00000111640", "ENSG00000075624", "ENSG99999999999"
    tokens = write_tables(GENEFORMER, tmp_path, {old_id: gapdh, "SYNONYM": actb})
    medians = pd.read_pickle(tmp_path / GENEFORMER.function.command[-1].format("gene_median_dictionary"))
    counts = np.round([[600 * medians[gapdh], 1000 * medians[actb], 600 * medians[gapdh], 1000 * medians[actb]]])
    var = pd.DataFrame({"gene_ids": [gapdh, actb, old_id, ""]}, ["GAPDH", "ACTB", "OLD", "SYNONYM"])
    (cell,) = our_tokens(GENEFORMER, anndata.AnnData(sparse.csr_matrix(counts), var=var), tmp_path, 4096)
    assert cell == [tokens[name] for name in ("<cls>", gapdh, actb, "<eos>")]


@pytest.mark.parametrize(("method", "pooling"), [(GENEFORMER_V1, "mean"), (GENEFORMER, "cls")], ids=["V1", "V2"])
def test_a_cell_is_the_pooled_state_of_the_second_to_last_layer(method, pooling, human, mouse, worm, tmp_path):
    # Few enough genes that some cells are cut and others padded.
    data = anndata.read_h5ad(human)[:, ::4].copy()
    data.write_h5ad(narrow := tmp_path / "narrow.h5ad")
    tokens = write_tables(method, tmp_path)
    ranked = authors_tokens(narrow, tmp_path)
    length = int(np.median([len(cell) for cell in ranked]))
    if pooling == "cls":
        ranked = [[tokens["<cls>"], *cell[: length - 2], tokens["<eos>"]] for cell in ranked]
    given = json.dumps([cell[:length] for cell in ranked[:12]])
    model = method.function.command[-2]
    in_environment(method, "python", "-c", WRITE, model, len(tokens), length, input=given, cwd=tmp_path)
    results, cells = swept(method, [narrow, mouse, worm], tmp_path / "out", weights=tmp_path)
    assert_ok(cells, "narrow", "mouse")
    assert 0.4 < cells.loc["narrow", "note.cells_cut_share"] < 0.6 and cells.loc["mouse", "note.genes_matched"] > 10_000
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    z = results.embedding("narrow", method.name).loc[data.obs_names[:12]]
    np.testing.assert_allclose(z, np.load(tmp_path / "expected.npz")[pooling], atol=1e-4)
    assert z.std().mean() > 1e-3


def test_a_missing_parameter_is_an_error(mouse, tmp_path):
    sizes = (len(write_tables(GENEFORMER_V1, tmp_path)), 8)
    lacking = "bert.encoder.layer.0.output.dense.weight"
    in_environment(GENEFORMER_V1, "python", "-c", WRITE, "Geneformer-V1-10M", *sizes, lacking, input="[]", cwd=tmp_path)
    _, cells = swept(GENEFORMER_V1, [mouse], tmp_path / "out", weights=tmp_path)
    assert "such as encoder.layer.0.output.dense.weight" in cells.loc["mouse", "reason"]
