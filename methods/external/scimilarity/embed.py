"""Align to the model's genes, then normalise, then encode."""

from typing import Any

import numpy as np
from scsweep_job import Job

CELLS_AT_ONCE = 2000


def encode(model: Any, counts: Any) -> np.ndarray:
    from scimilarity import align_dataset, lognorm_counts

    # The job has judged the overlap. Padding may sort the genes, so they are put back in the model's order.
    aligned = align_dataset(counts, model.gene_order, gene_overlap_threshold=1)[:, model.gene_order].copy()
    aligned.layers["counts"] = aligned.X
    return model.get_embeddings(lognorm_counts(aligned).X)


def main() -> None:
    job = Job()
    device = job.start_torch()

    from scimilarity import CellEmbedding

    model = CellEmbedding(str(job.weights), use_gpu=device == "cuda")
    counts = job.matched(job.counts(), model.gene_order)
    starts = range(0, counts.n_obs, CELLS_AT_ONCE)
    job.save(counts.obs_names, np.vstack([encode(model, counts[at : at + CELLS_AT_ONCE].copy()) for at in starts]))


if __name__ == "__main__":
    main()
