"""What the names of features and cells say about them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

PEAK = r"^([\w.]+?)[:_-](\d{2,})[-_:.](\d{2,})$"
_PEAK_NAME = r"(?i)^(?:peak[_-]?\d+|[\w.]+[:_-]\d{2,}[-_:]\d{2,}|chr\w+\.\d{2,}\.\d{2,})$"
_GENE_ID = r"(?:^|_)(?:ENS[A-Z]*G\d{6,}|FBgn\d{6,}|WBGene\d{6,}|AT[1-5]G\d{5})"
_GENE_FAMILY = re.compile(
    r"(?i)^(RP[LS]|MRP[LS]|SLC|ZNF|ZFP|TMEM|CD|IL|CCL|CXCL|COL|RAB|ATP|LINC|FAM|EIF|NDUF[ABS]|KRT|S100A|Gm|gene_?)\d+[a-z]{0,2}\d{0,2}$"
    r"|^(MT-|HLA-)[a-z]+\d?[a-z]?$|\d(Rik)$|^C\d+(orf)\d+$"
)
_CELL_NAME = r"[ACGT]{8,}|(?i:cell[_.-]?\d)|^(?:GSM|[SE]RR)\d{5,}"
_FEATURE_TYPES = {"Gene Expression": "rna", "Peaks": "atac"}
_SYMBOL_COLUMNS = {
    "gene_symbols",
    "gene_symbol",
    "symbol",
    "feature_name",
    "gene_name",
    "gene_names",
    "gene",
    "gene_short_name",
    "genesymbol",
    "hgnc_symbol",
    "name",
}
_ID_COLUMNS = {"gene_ids", "gene_id", "ensembl_id", "ensembl_ids", "ensembl", "accession", "feature_id", "id"}
# The 13 protein-coding genes of each mitochondrial genome, for files that have no symbols.
_HUMAN_MT = (198888, 198763, 198804, 198712, 228253, 198899, 198938, 198840, 212907, 198886, 198786, 198695, 198727)
_MOUSE_MT = (64341, 64345, 64351, 64354, 64356, 64357, 64358, 64360, 65947, 64363, 64367, 64368, 64370)
MITOCHONDRIAL_IDS = {*(f"ENSG{n:011}" for n in _HUMAN_MT), *(f"ENSMUSG{n:011}" for n in _MOUSE_MT)}


def _share(names: Sequence[str] | pd.Index, pattern: str) -> float:
    return sum(map(bool, map(re.compile(pattern).search, map(str, names)))) / max(len(names), 1)


def look_like_features(names: Sequence[str] | pd.Index) -> bool:
    """Ids or peaks for the most part, or genes of several well-known families."""
    if _share(names, _GENE_ID) > 0.5 or _share(names, _PEAK_NAME) > 0.5:
        return True
    found = [match.group(match.lastindex or 0).lower() for name in names if (match := _GENE_FAMILY.search(str(name)))]
    return len(set(found)) >= 3 or sum(family.startswith("gene") for family in found) > len(names) / 2


def look_like_cells(names: Sequence[str]) -> bool:
    return _share(names, _CELL_NAME) > 0.5


def _stated_types(var: pd.DataFrame) -> np.ndarray | None:
    for column in ("feature_types", "feature_type"):
        if column in var and var[column].isin([*_FEATURE_TYPES, "Antibody Capture"]).any():
            return var[column].astype(str).map(_FEATURE_TYPES).fillna("").to_numpy()
    return None


def modality_of_each(var: pd.DataFrame) -> np.ndarray:
    """'rna', 'atac' or '' (antibodies, guides) for each feature."""
    if (stated := _stated_types(var)) is not None:
        return stated
    peaks = np.asarray(var.index.astype(str).str.match(_PEAK_NAME))
    # A few genes are named like peaks, and a few peaks lie on oddly named contigs.
    if not 0.05 < peaks.mean() < 0.95:
        peaks = np.full(len(var), peaks.mean() > 0.5)
    antibodies = var.index.astype(str).str.contains(r"(?i)[_-]TotalSeq[ABC]$|^(?:ADT|HTO)[_-]")
    return np.where(antibodies, "", np.where(peaks, "atac", "rna"))


def of_modality(var: pd.DataFrame, modality: str) -> np.ndarray:
    """A mask. Where all features look alike, the stated modality outranks a guess from their names."""
    kinds = modality_of_each(var)
    return kinds == modality if (kinds == modality).any() else kinds != ""


def modalities(var: pd.DataFrame) -> list[str]:
    """Empty where the names are bare numbers, which name neither genes nor peaks."""
    unnamed = _share(var.index, r"^\d+$") > 0.95 and not _columns(var, _SYMBOL_COLUMNS) and _stated_types(var) is None
    return [] if unnamed else sorted({str(kind) for kind in modality_of_each(var)} - {""})


def modality_is_evident(var: pd.DataFrame) -> bool:
    """Otherwise any names that are not peaks' are merely taken for genes."""
    return _stated_types(var) is not None or any(look_like_features(list(names)) for names in _names(var))


def _columns(var: pd.DataFrame, known: set[str]) -> list[str]:
    return [column for column in var if re.sub(r"[\s.-]", "_", str(column).lower()) in known]


def _names(var: pd.DataFrame) -> list[pd.Series]:
    return [var.index.to_series().astype(str), *(var[column].astype(str) for column in _columns(var, _SYMBOL_COLUMNS))]


def gene_ids(var: pd.DataFrame) -> pd.Index | None:
    """Without Ensembl's version suffix. None unless they tell the genes apart."""
    for values in [*(var[column] for column in _columns(var, _ID_COLUMNS)), var.index]:
        ids = pd.Index(values).astype(str).str.replace(r"^(ENS[A-Z]*G\d+)\.\d+$", r"\1", regex=True)
        if _share(ids, _GENE_ID) > 0.5 and ids.nunique() > 0.9 * len(ids):
            return ids
    return None


def symbols(var: pd.DataFrame) -> pd.Index:
    """The best names that the file has: symbols, or else the index."""
    named = [names for names in _names(var) if _share(list(names), _GENE_ID + r"|^\d+$") < 0.9]
    return pd.Index((named or _names(var))[-1])


def share_with_symbols(var: pd.DataFrame) -> float:
    return 1 - _share(symbols(var), _GENE_ID + r"|^(?:\d*|nan)$")


def mitochondrial(var: pd.DataFrame) -> np.ndarray:
    # Cell Ranger prefixes names with the genome when there are several.
    found = [names.str.contains(r"(?i)(?:^|_)mt[-.:]").to_numpy() for names in _names(var)]
    ids = gene_ids(var)
    return np.any(found if ids is None else [*found, ids.isin(MITOCHONDRIAL_IDS)], axis=0)


def ribosomal_or_added(var: pd.DataFrame) -> np.ndarray:
    """Ribosomal genes, spike-ins, and what the file flags as technical."""
    found = [names.str.contains(r"(?i)(?:^|_)(?:ercc[-.]|rp[ls])") for names in _names(var)]
    found += [var[flag] for flag in ("mt", "ercc") if flag in var and var[flag].dtype == bool]
    return np.any(found, axis=0)
