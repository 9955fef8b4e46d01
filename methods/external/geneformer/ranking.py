"""Geneformer's input: each cell's expressed genes as tokens, the highest against its corpus median first."""

import pickle
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scsweep_job import Job


class Tokeniser:
    def __init__(self, job: Job, tables: str) -> None:
        """`tables` is the path of the four tables among the weights, with {} for each one's name."""

        def read(table: str) -> dict[str, Any]:
            return pickle.loads((job.weights / tables.format(table)).read_bytes())

        self.job = job
        self.tokens = read("token_dictionary")
        self.medians = read("gene_median_dictionary")
        self.ids_by_symbol = read("gene_name_id_dict")
        genes = {gene: gene for gene in self.medians if gene in self.tokens}
        # V2's table also holds symbols and their synonyms, which must not be added to a gene's counts.
        mapping = {other: gene for other, gene in read("ensembl_mapping_dict").items() if str(other).startswith("ENSG")}
        self.gene_of_id = {other: gene for other, gene in (genes | mapping).items() if gene in genes}
        self.has_cls = "<cls>" in self.tokens

    def sequences(self, counts: Any, longest: int) -> Iterator[np.ndarray]:
        """V2's start with CLS and end with EOS."""
        totals = np.asarray(counts.X.sum(axis=1, dtype=np.float64)).ravel()
        summed, genes = self._by_gene(counts)
        tokens = np.array([self.tokens[gene] for gene in genes])
        medians = np.array([self.medians[gene] for gene in genes])
        start, end = ([self.tokens["<cls>"]], [self.tokens["<eos>"]]) if self.has_cls else ([], [])
        room = longest - len(start) - len(end)
        self.job.note(cells_cut_share=np.mean(summed.getnnz(axis=1) > room))
        for total, (first, last) in zip(totals, pairwise(summed.indptr), strict=True):
            expressed = summed.indices[first:last]
            # The authors' arithmetic and unstable sort, so that ties fall as theirs do.
            levels = summed.data[first:last] / total * 10_000 / medians[expressed]
            ranked = tokens[expressed[np.argsort(-levels)]]
            yield np.array([*start, *ranked[:room], *end], dtype=np.int64)

    def _by_gene(self, counts: Any) -> tuple[sparse.csr_matrix, pd.Index]:
        """Counts of the genes that have a token, summed over the ids that the authors map to one gene."""
        ids = counts.var["ensembl_id"].astype(str)
        # The authors go by the id alone, so a symbol serves only a gene without a human id.
        counts.var["symbol"] = ids.where(ids.str.match(r"ENSG\d"), counts.var["symbol"].astype(str))
        known = self.job.matched(counts, self.gene_of_id, self.ids_by_symbol)
        columns, genes = known.var_names.map(self.gene_of_id).factorize()
        to_genes = sparse.csr_matrix((np.ones(len(columns), np.float32), (np.arange(len(columns)), columns)))
        summed = sparse.csr_matrix(known.X @ to_genes)
        summed.sort_indices()
        return summed, genes
