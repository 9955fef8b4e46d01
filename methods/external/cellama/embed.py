"""Encode "Top genes are A, B, ..., and Z." for each cell."""

from itertools import pairwise
from typing import Any

import numpy as np
from scsweep_job import Job


def sentence(genes: np.ndarray) -> str:
    *first, last = genes if len(genes) else ["none"]
    return f"Top genes are {', '.join(first)}, and {last}." if first else f"Top genes are {last}."


def top_genes(counts: Any, symbols: np.ndarray, n_top: int) -> list[np.ndarray]:
    """By raw count. Ties go by name, so that the order of the file's genes plays no part."""
    by_name = np.argsort(np.argsort(symbols))
    tops = []
    for start, end in pairwise(counts.indptr):
        genes = counts.indices[start:end]
        order = np.lexsort((by_name[genes], -counts.data[start:end]))
        tops.append(symbols[genes[order[:n_top]]])
    return tops


def main() -> None:
    job = Job()
    counts = job.counts()
    symbols = counts.var["symbol"].astype(str)
    # The encoder reads any text, so a gene counts as matched unless its name is a bare id.
    named = ~symbols.str.fullmatch(r"\d*|nan|(ENS[A-Z]*G|FBgn|WBGene)\d+(\.\d+)?").to_numpy()
    if named.mean() < 0.1:
        job.fail(
            f"Only {named.sum():,} of {len(named):,} genes have symbols. Add a gene_symbols column to var.",
            unsuitable=True,
        )
    if job.settings["top_genes"] < 1:
        job.fail("top_genes must be at least 1.")
    job.note(genes_matched=named.sum(), genes_matched_share=named.mean())
    sentences = list(map(sentence, top_genes(counts.X, symbols.to_numpy(str), job.settings["top_genes"])))

    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(str(job.weights), device=job.start_torch())
    job.save(counts.obs_names, encoder.encode(sentences, show_progress_bar=False))


if __name__ == "__main__":
    main()
