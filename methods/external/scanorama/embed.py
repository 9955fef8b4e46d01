"""Normalise, take logarithms and keep variable genes, as Scanorama's author advises, and then integrate."""

import numpy as np
import scanorama
import scanpy as sc
from scipy import sparse
from scsweep_job import Job


def main() -> None:
    job = Job()
    for name in ("n_latent", "n_genes"):
        if job.settings[name] < 1:
            job.fail(f"{name} must be at least 1.")
    cells = job.counts()
    sc.pp.filter_genes(cells, min_cells=3)
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(
        cells, flavor="seurat", n_top_genes=job.settings["n_genes"], batch="obs.batch", subset=True
    )

    batches = list(cells.obs.groupby("batch", observed=True).indices.values())
    embeddings, _genes = scanorama.integrate(
        [sparse.csr_matrix(cells.X[rows]) for rows in batches],
        [list(cells.var_names)] * len(batches),
        dimred=job.settings["n_latent"],
        seed=job.seed,
    )
    job.save(cells.obs_names[np.concatenate(batches)], np.vstack(embeddings))


if __name__ == "__main__":
    main()
