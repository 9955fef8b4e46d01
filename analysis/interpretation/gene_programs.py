"""Which genes follow each dimension of an embedding, and which processes those genes serve."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import false_discovery_control, hypergeom

from scsweep.tasks.prepare.kernels import moments

_CELLS_PER_BLOCK = 4096
THRESHOLD = 0.25
TOP_GENES = 100
_SMALLEST_TERM = 5
ENRICHMENT_COLUMNS = [
    "latent",
    "direction",
    "term",
    "overlap",
    "term_size",
    "n_genes",
    "n_tested",
    "p_value",
    "p_adjusted",
    "genes",
]


def correlations(z: pd.DataFrame, expression: sparse.csr_matrix, genes: Sequence[str]) -> pd.DataFrame:
    """Pearson's r, genes × latents, for the genes that vary. A constant latent has 0."""
    n = len(z)
    centred = (z - z.mean()).to_numpy(np.float64)
    _, mean, variance = moments(expression)
    squares = (n - 1) * variance
    norms = np.linalg.norm(centred, axis=0)
    # In blocks, since the product would otherwise copy the whole matrix as float64.
    products = np.zeros((len(genes), z.shape[1]))
    for start in range(0, n, _CELLS_PER_BLOCK):
        block = slice(start, start + _CELLS_PER_BLOCK)
        products += expression[block].T @ centred[block]
    varies = squares > 1e-9 * (squares + n * mean**2)
    r = products[varies] / np.sqrt(squares[varies, None]) / np.where(norms > 0, norms, 1)
    return pd.DataFrame(r, pd.Index(genes, name="gene")[varies], z.columns)


def assigned_genes(r: pd.DataFrame) -> pd.DataFrame:
    """Each gene above the threshold, under its one best latent, strongest first. A latent with none is not retained."""
    best = r.abs().to_numpy().argmax(axis=1)
    table = pd.DataFrame({"latent": r.columns[best], "gene": r.index, "r": r.to_numpy()[np.arange(len(r)), best]})
    table = table.iloc[np.lexsort((-table["r"].abs(), best))]
    return table[table["r"].abs() > THRESHOLD].reset_index(drop=True)


def enrichment(assigned: pd.DataFrame, tested: Sequence[str], gene_sets: Mapping[str, set[str]]) -> pd.DataFrame:
    """The genes that rise and those that fall along a latent are tested and corrected apart. Sets are in upper case."""
    background = set(pd.Index(tested).str.upper())
    terms = {name: genes & background for name, genes in gene_sets.items()}
    terms = {name: genes for name, genes in terms.items() if len(genes) >= _SMALLEST_TERM}
    if not terms or assigned.empty:
        return pd.DataFrame(columns=ENRICHMENT_COLUMNS)
    tables = []
    for (latent, rising), program in assigned.groupby([assigned["latent"], assigned["r"] > 0], sort=False):
        table = _test_terms(program["gene"].head(TOP_GENES), terms, len(background))
        tables.append(table.assign(latent=latent, direction="up" if rising else "down"))
    return pd.concat(tables, ignore_index=True)[ENRICHMENT_COLUMNS]


def _test_terms(genes: Iterable[str], terms: Mapping[str, set[str]], n_tested: int) -> pd.DataFrame:
    """Hypergeometric tests of the terms that hold any of the genes, best first, corrected over all the terms."""
    spellings = {gene.upper(): gene for gene in genes}
    shared = [members.intersection(spellings) for members in terms.values()]
    overlap = np.array([len(found) for found in shared])
    sizes = np.array([len(members) for members in terms.values()])
    overlapping = overlap > 0
    p_values = np.ones(len(terms))
    p_values[overlapping] = hypergeom.sf(overlap[overlapping] - 1, n_tested, sizes[overlapping], len(spellings))
    table = pd.DataFrame(
        {
            "term": list(terms),
            "overlap": overlap,
            "term_size": sizes,
            "n_genes": len(spellings),
            "n_tested": n_tested,
            "p_value": p_values,
            "p_adjusted": false_discovery_control(p_values),
            "genes": [" ".join(sorted(spellings[gene] for gene in found)) for found in shared],
        }
    )
    return table[overlapping].sort_values("p_value", kind="stable")
