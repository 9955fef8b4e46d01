"""What the names of features say about them."""

import pandas as pd
import pytest

from scsweep.cohort import features
from tests.unit.cohort.samples import GENES

PROTEINS = ["CD4", "CD3", "CD45RA", "CD19", "CD56", "PD-1", "CCR7", "IgG1"]
MANY_GENES = [*GENES, *(f"FAM{number}" for number in range(400))]


def kinds(names):
    return list(features.modality_of_each(pd.DataFrame(index=names)))


@pytest.mark.parametrize(
    "name",
    [
        *("CD3_TotalSeqB.1", "TotalSeq_CD4", "AB_CD8", "CD19.AB", "MA0004.1_Arnt"),
        *("Unassigned_NoFeatures", "bad_struct", "no_match", "total_reads", "Total UMIs"),
    ],
)
def test_rows_that_are_not_genes(name):
    assert kinds([*GENES, name]) == ["rna"] * 200 + [""]


@pytest.mark.parametrize("names", [["PEAK1", "PEAK3", "CD4"], ["PIGG", "Tcra", "Tcrb", "CD3", "CD8"], ["AC004.1.12"]])
def test_genes_that_are_named_like_something_else(names):
    assert set(kinds(names)) == {"rna"}


@pytest.mark.parametrize("genes", [[], GENES[:20], GENES, MANY_GENES])
def test_a_panel_of_plainly_named_antibodies_alone_or_after_the_genes(genes):
    assert kinds([*genes, *PROTEINS]) == ["rna"] * len(genes) + [""] * len(PROTEINS)


def test_a_few_proteins_names_among_the_genes_drop_none():
    assert set(kinds([*MANY_GENES[:300], "CD3", "CD8", "CD45", *MANY_GENES[300:]])) == {"rna"}


@pytest.mark.parametrize(
    "form", ["X1.{0}000.{0}500", "NC_000001.11.{0}000.{0}500", "chr1_{0}000.{0}500", "Interval_{}", "pbmc_peak_{}a"]
)
def test_peaks_as_r_and_peak_callers_name_them(form):
    assert set(kinds([form.format(number) for number in range(1, 9)])) == {"atac"}


def test_the_worms_genes_are_known():
    assert features.look_like_genes(["unc-54", "nhr-49", "lin-4", "Y74C9A.2"])
