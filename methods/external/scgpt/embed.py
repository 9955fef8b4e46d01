"""Embed each cell with `scgpt.tasks.embed_data`."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import scanpy as sc
from anndata import AnnData
from pretrained import PAD, known_counts, load_whole_encoder, start
from scgpt.tasks import cell_emb
from scsweep_job import Job

CELLS_AT_ONCE = 8192
"""scGPT makes a dense matrix of all that it is given."""


def dense(counts: Any) -> AnnData:
    """Raw counts, since scGPT bins each cell's values by rank, which scaling and logarithms leave alone."""
    # scGPT cannot bin a cell with no known gene. Such a cell gets one padding token, which attention ignores.
    values = np.zeros((counts.n_obs, counts.n_vars + 1), dtype=np.float32)
    values[:, :-1] = counts.X.toarray()
    values[:, -1] = ~values.any(axis=1)
    return AnnData(values, var={"gene": [*counts.var_names, PAD]})


def variable_genes(job: Job, counts: Any) -> Any:
    """Chosen before the vocabulary is met, as in the authors' zero-shot tutorial. 0 keeps every gene."""
    n_genes = job.at_least("n_genes", 0)
    if not 0 < n_genes < counts.n_vars:
        return counts
    try:
        sc.pp.highly_variable_genes(counts, n_top_genes=n_genes, flavor="seurat_v3")
    except ValueError as error:
        job.fail(f"No variable genes can be chosen in this file ({error}). Set n_genes to 0.", unsuitable=True)
    return counts[:, counts.var["highly_variable"]]


def main() -> None:
    job = Job()
    max_length = job.at_least("max_length", 2)
    counts = known_counts(job, variable_genes(job, job.counts()))
    # Of a cell that has more genes than fit beside CLS, scGPT draws some at random.
    job.note(cells_cut_share=np.mean(counts.X.getnnz(axis=1) >= max_length))
    cell_emb.load_pretrained = lambda model, saved, **_: load_whole_encoder(job, model, saved)
    # It would start a loader for each core, each with its own random draws, so that the result varied by machine.
    cell_emb.os = SimpleNamespace(sched_getaffinity=lambda _: ())
    options = {"max_length": max_length, "device": start(job), "use_fast_transformer": False}
    parts = [
        cell_emb.embed_data(
            dense(counts[first : first + CELLS_AT_ONCE]), job.weights, "gene", return_new_adata=True, **options
        ).X
        for first in range(0, counts.n_obs, CELLS_AT_ONCE)
    ]
    job.save(counts.obs_names, np.concatenate(parts))


if __name__ == "__main__":
    main()
