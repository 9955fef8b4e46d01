"""Multiply log-normalised expression by the genes' vectors."""

import pickle

import numpy as np
from scsweep_job import Job


def main() -> None:
    job = Job()
    with (job.weights / "GenePT_gene_embedding_ada_text.pickle").open("rb") as file:
        vectors = pickle.load(file)
    counts = job.counts()
    known = job.matched(counts, vectors)
    table = np.array([np.ravel(vectors[gene]) for gene in known.var_names], dtype=np.float32)
    # Genes without a vector still count, both in a cell's total and in the mean's divisor.
    totals = np.asarray(counts.X.sum(axis=1, dtype=np.float64)).ravel()
    expression = known.X.astype(np.float32)
    expression.data *= np.repeat(1e4 / np.maximum(totals, 1), np.diff(expression.indptr))
    z = expression.log1p() @ table / counts.n_vars
    # The vectors share a direction, so a row's length follows the cell's depth. The authors compare by cosine.
    if job.settings["unit_length"]:
        lengths = np.linalg.norm(z, axis=1, keepdims=True)
        z /= np.where(lengths > 0, lengths, 1)
    job.save(counts.obs_names, z)


if __name__ == "__main__":
    main()
