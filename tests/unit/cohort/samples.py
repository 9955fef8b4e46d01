"""Small simulated samples, and ways of saving them."""

import io
import re
import shlex
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
from hypothesis import strategies as st
from scipy import sparse

from scsweep.cohort.load import load_datasets
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError

SYMBOLS = ["CD4", "RPL13", "SLC2A1", "MT-CO1", "TBCE", "TBCE", "ZNF2", "ACTB"]


def sample(seed=0, n=30):
    rng = np.random.default_rng(seed)
    barcodes = ["".join(np.random.default_rng(i).choice(list("ACGT"), 16)) + "-1" for i in range(n)]
    var = pd.DataFrame({"gene_ids": [f"ENSG{i:011}" for i in range(8)]}, SYMBOLS)
    return anndata.AnnData(sparse.csr_matrix(rng.poisson(2, (n, 8)).astype("f4")), pd.DataFrame(index=barcodes), var)


_FAMILIES = ("RPL", "SLC", "ZNF", "TMEM", "KRT")
GENES = [f"{_FAMILIES[number % 5]}{number + 1}" for number in range(200)]
BARCODES = ["".join(bases) + "-1" for bases in np.random.default_rng(0).choice(list("ACGT"), (1100, 16))]
WELLS = [f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)]


def cells(seed=0, n=30, depth=1.0):
    """Simulated cells. Every sample has the same barcodes, with the same expected counts under each."""
    fixed = np.random.default_rng(0)
    means = fixed.lognormal(0.3, 1.2, len(GENES)) * fixed.lognormal(0, 0.5, (n, 1)) * depth
    counts = np.random.default_rng([1, seed]).poisson(means)
    var = pd.DataFrame({"gene_ids": [f"ENSG{i:011}" for i in range(len(GENES))]}, GENES)
    return anndata.AnnData(sparse.csr_matrix(counts.astype("f4")), pd.DataFrame(index=BARCODES[:n]), var)


def wide_cells(names):
    """A table of simulated cells with more genes than any antibody panel, most of them undetected in each."""
    genes = [f"{_FAMILIES[number % 5]}{number + 1}" for number in range(600)]
    return pd.DataFrame(np.random.default_rng(0).poisson(0.4, (len(names), len(genes))), names, genes)


def named(data, names):
    return anndata.AnnData(data.X.copy(), pd.DataFrame(index=names), data.var.copy())


def with_counts(data, counts):
    return anndata.AnnData(sparse.csr_matrix(counts, dtype="f4"), data.obs, data.var)


def thinned(data, share=0.7):
    """Some of the same molecules."""
    kept = np.random.default_rng(2).binomial(data.X.toarray().astype(int), share)
    return with_counts(data, kept)


def with_droplets(data, n=15):
    matrix = sparse.vstack([data.X, sparse.eye(n, data.n_vars) * 2], "csr").astype("f4")
    return anndata.AnnData(matrix, pd.DataFrame(index=[*data.obs_names, *BARCODES[-n:]]), data.var)


def csv_of(data):
    """With the genes in rows."""
    return table_of(data).T.to_csv().encode()


def mtx_of(matrix):
    text = io.BytesIO()
    scipy.io.mmwrite(text, sparse.coo_matrix(matrix).astype(int), symmetry="general")
    return text.getvalue()


def lines_of(names):
    return "".join(f"{name}\n" for name in names).encode()


def h5_of(data):
    """As Cell Ranger 3 writes it."""
    content = io.BytesIO()
    texts = {"barcodes": data.obs_names, "features/name": data.var_names, "features/id": data.var["gene_ids"]}
    with h5py.File(content, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(data.X, name).astype(int)
        file["matrix/shape"] = data.shape[::-1]
        for name, values in texts.items():
            file[f"matrix/{name}"] = np.array(list(values), "S")
    return content.getvalue()


def loaded(source, **fields):
    """The one dataset of a source, and how it was read."""
    (item,) = load_datasets(datasets_in([source], Path(), fields), lambda *_: None)
    if item.problem:
        raise DatasetError(item.problem)
    return anndata.read_h5ad(item.dataset.path), item.facts


def advised_patterns(error):
    return [shlex.split(option)[0] for option in re.findall(r"--files ('[^']*'|\S+)", str(error))]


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


NUMBERS = np.random.default_rng(3).poisson(50, (200, 30))


def frame(rows, columns, scale=1):
    return pd.DataFrame(NUMBERS[: len(rows), : len(columns)] * scale, rows, columns).to_csv().encode()


SIDE_FILES = {
    "properties": frame(BARCODES[:30], ["nCount_RNA", "age", "day", "score"]),
    "coordinates": frame(BARCODES[:30], ["dim1", "dim2"], 0.37),
    "antibodies": frame(GENES[:25], BARCODES[:30]),
    "named antibodies": frame(["CD3", "CD45RA", "CD56", "CD4", "IgG1"], BARCODES[100:130]),
    "bulk": frame(GENES, [f"library{number}" for number in range(6)], 40),
    "statistics": frame(GENES, ["logFC", "p", "adjusted"], 0.013),
    "gene totals": frame(GENES, ["n"]),
    "normalised": np.log1p(table_of(cells(0)).T).to_csv().encode(),
    "receptors": lines_of(["barcode,chain,reads", *(f"{barcode},TRA,7" for barcode in BARCODES[:30])]),
    "notes": "Gr\u00fc\u00dfe".encode("latin-1"),
}
