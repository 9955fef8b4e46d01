"""Seurat 5's anchor-based integration, as scFoundry runs it."""

from scsweep.methods.contract import Method
from scsweep.methods.program import program


def _integration(kind: str, description: str, citation: str) -> Method:
    return program(
        f"seurat-{kind}",
        ["Rscript", "integrate.R", kind],
        conda="conda.txt",
        format="mtx",
        settings={"n_latent": 30, "n_genes": 2000},
        needs_batches=True,
        family="integration",
        description=description,
        citation=citation,
        resources=lambda cells, features: {"memory_gb": round(2 + cells / 4000)},
    )


SEURAT = (
    _integration("cca", "Seurat 5, with anchors from canonical correlation", "Stuart et al. 2019"),
    _integration("rpca", "Seurat 5, with anchors from reciprocal PCA", "Hao et al. 2021"),
)
