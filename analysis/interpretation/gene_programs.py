"""Which genes follow each dimension of an embedding, and which processes those genes serve."""

from collections.abc import Mapping, Sequence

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
    n, centred = len(z), (z - z.mean()).to_numpy(np.float64)
    _, mean, variance = moments(expression)
    squares, norms = (n - 1) * variance, np.linalg.norm(centred, axis=0)
    # In blocks, since the product would otherwise copy the whole matrix as float64.
    products = np.zeros((len(genes), z.shape[1]))
    for start in range(0, n, _CELLS_PER_BLOCK):
        products += expression[start : start + _CELLS_PER_BLOCK].T @ centred[start : start + _CELLS_PER_BLOCK]
    varies = squares > 1e-9 * (squares + n * mean**2)
    r = products[varies] / np.sqrt(squares[varies, None]) / np.where(norms > 0, norms, 1)
    return pd.DataFrame(r, pd.Index(genes, name="gene")[varies], z.columns)


def assigned_genes(r: pd.DataFrame) -> pd.DataFrame:
    """Each gene above the threshold, under its one best latent, strongest first. A latent with none is not retained."""
    best = r.abs().to_numpy().argmax(axis=1)
    table = pd.DataFrame({"latent": r.columns[best], "gene": r.index, "r": r.to_numpy()[np.arange(len(r)), best]})
    return (
        table.iloc[np.lexsort((-table["r"].abs(), best))].loc[lambda t: t["r"].abs() > THRESHOLD].reset_index(drop=True)
    )


def enrichment(assigned: pd.DataFrame, tested: Sequence[str], gene_sets: Mapping[str, set[str]]) -> pd.DataFrame:
    """A latent's two ends are different programs, so each is tested and corrected alone. Sets are in upper case."""
    background = pd.Index(tested).str.upper().unique()
    known = set(background)
    terms = {name: own for name, genes in gene_sets.items() if len(own := genes & known) >= _SMALLEST_TERM}
    sizes, tables = np.array(list(map(len, terms.values()))), []
    for (latent, rising), genes in (
        assigned.groupby([assigned["latent"], assigned["r"] > 0], sort=False) if terms else ()
    ):
        top = {gene.upper(): gene for gene in genes["gene"][:TOP_GENES]}
        shared = [own.intersection(top) for own in terms.values()]
        overlap = np.array(list(map(len, shared)))
        p = np.ones(len(terms))
        p[overlap > 0] = hypergeom.sf(overlap[overlap > 0] - 1, len(background), sizes[overlap > 0], len(top))
        names = [" ".join(sorted(map(top.__getitem__, own))) for own in shared]
        columns = (
            latent,
            "up" if rising else "down",
            list(terms),
            overlap,
            sizes,
            len(top),
            len(background),
            p,
            false_discovery_control(p),
            names,
        )
        tables.append(
            pd.DataFrame(dict(zip(ENRICHMENT_COLUMNS, columns, strict=True)))
            .query("overlap > 0")
            .sort_values("p_value", kind="stable")
        )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=ENRICHMENT_COLUMNS)
