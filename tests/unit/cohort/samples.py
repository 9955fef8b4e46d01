"""Small simulated samples, and ways of saving them."""

import anndata
import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy import sparse

SYMBOLS = ["CD4", "RPL13", "SLC2A1", "MT-CO1", "TBCE", "TBCE", "ZNF2", "ACTB"]


def sample(seed=0, n=30):
    rng = np.random.default_rng(seed)
    barcodes = ["".join(np.random.default_rng(i).choice(list("ACGT"), 16)) + "-1" for i in range(n)]
    var = pd.DataFrame({"gene_ids": [f"ENSG{i:011}" for i in range(8)]}, SYMBOLS)
    return anndata.AnnData(sparse.csr_matrix(rng.poisson(2, (n, 8)).astype("f4")), pd.DataFrame(index=barcodes), var)


def table_of(data):
    return pd.DataFrame(data.X.toarray().astype(int), data.obs_names, data.var_names)


def same(ours, theirs):
    return ours.shape == theirs.shape and (sparse.csr_matrix(ours) != sparse.csr_matrix(theirs)).nnz == 0


WAYS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t| "),
        "quoting": st.sampled_from([0, 1, 2]),
        "corner": st.sampled_from([False, None, "ID"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
        **dict.fromkeys(("mark", "title", "blanks", "transposed"), st.booleans()),
    }
)


def saved(frame, path, way):
    text = frame.to_csv(sep=way["separator"], quoting=way["quoting"], index_label=way["corner"])
    rows, gap = text.splitlines(), way["separator"] * frame.shape[1]
    if way["blanks"]:
        rows = ["", *rows[:3], gap, *rows[3:], gap]
    title = [f'"My study, day 3"{gap}'] * way["title"]
    path.write_bytes(("\ufeff" * way["mark"] + way["newline"].join(title + rows)).encode())
    return path
