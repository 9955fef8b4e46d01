"""What `Results.interpret` gives."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class CaseStudy:
    """The tables of a case study. `scsweep interpret` also draws them."""

    title: str
    genes: pd.DataFrame
    """Each gene whose best |r| exceeds 0.25, under that latent."""
    enrichment: pd.DataFrame
    cells: pd.DataFrame
    """Each cell's cluster, group and state. The last two columns' names say whether they are inferred."""
    clusters: pd.DataFrame
    """The markers' verdict on each cluster; empty where there are labels."""
    gene_sets: str | None
    """What was tested for enrichment."""
    embedding: pd.DataFrame
    mapped: pd.DataFrame
    """The scored cells: ``row``, their UMAP, and the expression of each retained latent's top gene."""

    @property
    def latents(self) -> pd.DataFrame:
        """The retained latents, each with its top gene and its number of genes."""
        by_latent = self.genes.groupby("latent", sort=False)
        return by_latent.first().assign(n_genes=by_latent.size()).reset_index()
