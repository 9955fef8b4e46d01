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


def variable_genes(counts: Any, n_genes: int) -> np.ndarray:
    """A mask, by the steps of the authors' notebooks. 0 keeps every gene."""
    if not 0 < n_genes < counts.n_vars:
        return np.ones(counts.n_vars, dtype=bool)
    import scanpy as sc

    logged = counts.copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    sc.pp.highly_variable_genes(logged, n_top_genes=n_genes, flavor="seurat")
    return logged.var["highly_variable"].to_numpy()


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
    n_top = job.at_least("top_genes", 1)
    job.note(genes_matched=named.sum(), genes_matched_share=named.mean())
    kept = variable_genes(counts, job.at_least("n_genes", 0))
    tops = top_genes(counts.X[:, kept], symbols.to_numpy(str)[kept], n_top)
    job.note(short_sentences_share=np.mean([len(genes) < n_top for genes in tops]))
    sentences = list(map(sentence, tops))

    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(str(job.weights), device=job.start_torch())
    job.save(counts.obs_names, encoder.encode(sentences, show_progress_bar=False))


if __name__ == "__main__":
    main()
