"""What the names of features and cells say about them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

PEAK = r"^(\S+?)[:_\s-](\d+)[-_:\s](\d{2,})$"
"""A contig of any name, a start and an end."""
_DOTTED_PEAK = r"^(\S+?)[._](\d+)\.(\d{3,})$"  # As R rewrites column names.
_NUMBERED_PEAK = r"(?i)(?:^|[_.])(?:peak|interval|region)[_-]?\d+[a-z]?$"
_SHORTEST_PEAK = 10
_FEWEST_NUMBERED_PEAKS = 4  # PEAK1 and PEAK3 are genes.
_GENE_ID = r"(?:^|_)(?:ENS[A-Z]*G\d{6,}|FBgn\d{6,}|WBGene\d{6,}|AT[1-5]G\d{5})"
_GENE_FAMILY = re.compile(
    r"(?i)^(RP[LS]|MRP[LS]|SLC|ZNF|ZFP|TMEM|CD|IL|CCL|CXCL|COL|RAB|ATP|LINC|FAM|EIF|NDUF[ABS]|KRT|S100A|Gm|gene_?)\d+[a-z]{0,2}\d{0,2}$"
    r"|^(unc|nhr|clec|lin|let|col|rpl|rps|srh|fbxa)-\d+$"
    r"|^(MT-|HLA-)[a-z]+\d?[a-z]?$|\d(Rik)$|^C\d+(orf)\d+$"
)
_WELL = r"(?:^|[_.-])([A-P](?:0?[1-9]|1\d|2[0-4]))$"
_CELL_NAME = rf"[ACGT]{{8,}}|(?i:cell[_.-]?\d)|^(?:GSM|[SE]RR)\d{{5,}}|{_WELL}"
BARCODE = r"[ACGT]{8,}(?:[_+-][ACGT]{6,})*"
_FEATURE_TYPES = {"Gene Expression": "rna", "Peaks": "atac"}
_OTHER_TYPES = (
    "Antibody Capture",
    "CRISPR Guide Capture",
    "Multiplexing Capture",
    "Antigen Capture",
    "Protein Expression",
    "Motifs",
)
_NOT_GENES = {
    "antibodies or tags": (
        # adt-1 and adt-2 are genes of the worm.
        r"(?i)TotalSeq|^(?:ADT|HTO|CITE|anti|hashtag)[_.-](?!\d$)|[_.-](?:ADT|HTO|PROT)$"
        r"|^(?:HTO|hashtag|CMO|SampleTag)[\s_.-]?\d|[|.]pAbO$|\(Ab\)$|isotype|-[ACGT]{15}$|^AB[_.]|^CD\w+[_.-]AB$"
    ),
    "motifs": r"(?:^|_)MA\d{4}\.\d",  # JASPAR's ids.
    "spike-ins": r"(?i)(?:^|_)ERCC[-._]\d{5}",
    "control probes": (
        r"(?i)^(?:NegPrb|Negative|NegControl[a-z]*|SystemControl|FalseCode|Blank|(?:Unassigned|Deprecated)Codeword)"
        r"[_.-]?\d|^(?:NegControlProbe|Intergenic_Region)[_-]"
    ),
    # STAR's, HTSeq's, featureCounts' and CITE-seq-Count's, and a spreadsheet's.
    "summary rows": (
        r"(?i)^(?:N[_.-](?:unmapped|multimapping|noFeature|ambiguous)|X?__\w+|no_feature|ambiguous|too_low_aQual"
        r"|not_aligned|alignment_not_unique|unmapped|Unassigned_[a-z_]+|bad_struct|no_match"
        r"|(?:grand |sub)?total(?:[ _.](?:counts|reads|umis?))?|sum)$"
    ),
}
# Names that antibody panels use, and that are no gene's symbol in humans or mice.
_PROTEIN_NAME = (
    r"(?i)^(?:CD(?:3|8|11[abc]|16|20|25|31|45|45R[AO]|56|57|62L|64|103|117|123|127|137|161|183|185|196|197|278|279)"
    r"|HLA[._-]?(?:DR|ABC)|PD[._-]?L?1|TIM[._-]?3|Ig[DM]|(?!PIGG).*IgG\d?[ab]?|TCR(?:ab|gd))(?:$|[\s_.-])"
)
LARGEST_PANEL = 500
"""Antibody panels and tables of cell properties have fewer features than this."""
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
    "features",
}
_ID_COLUMNS = {"gene_ids", "gene_id", "ensembl_id", "ensembl_ids", "ensembl", "accession", "feature_id", "id"}
# The 13 protein-coding genes of each mitochondrial genome, for files that have no symbols.
_HUMAN_MT = (198888, 198763, 198804, 198712, 228253, 198899, 198938, 198840, 212907, 198886, 198786, 198695, 198727)
_MOUSE_MT = (64341, 64345, 64351, 64354, 64356, 64357, 64358, 64360, 65947, 64363, 64367, 64368, 64370)
MITOCHONDRIAL_IDS = {*(f"ENSG{n:011}" for n in _HUMAN_MT), *(f"ENSMUSG{n:011}" for n in _MOUSE_MT)}
# RefSeq's names and the worm's, which have no "MT-".
_BARE_MITOCHONDRIAL = (
    r"(?i)^(?:ND[1-6]|ND4L|COX?(?:[1-3]|I{1,3})|ATP[68]|CYTB|nduo-[1-6]|ndfl-4|ctc-[1-3]|ctb-1|atp-6)$"
)
_SPECIES_OF_ID = {"ENSG": "human", "ENSMUSG": "mouse", "ENSRNOG": "rat"}
_SPECIES_OF_SYMBOL = {r"(?i)\d{7}[A-Z]\d\dRik$": "mouse", r"^(?:RGD\d{7}|AABR\d{8})": "rat"}

type Names = Sequence[str] | pd.Index | pd.Series


def _matching(names: Names, pattern: str) -> np.ndarray:
    search = re.compile(pattern).search
    return np.array([search(str(name)) is not None for name in names], dtype=bool)


def _share(names: Names, pattern: str) -> float:
    return _matching(names, pattern).sum() / max(len(names), 1)


def peak_coordinates(name: str) -> tuple[str, int, int] | None:
    found = re.match(PEAK, name) or re.match(_DOTTED_PEAK, name)
    if found and int(found[3]) - int(found[2]) >= _SHORTEST_PEAK:
        return found[1], int(found[2]), int(found[3])
    return None


def _named_like_peaks(names: Names) -> np.ndarray:
    placed = np.array([peak_coordinates(str(name)) is not None for name in names], dtype=bool)
    numbered = _matching(names, _NUMBERED_PEAK)
    return placed | numbered if numbered.sum() >= min(_FEWEST_NUMBERED_PEAKS, len(names)) else placed


def share_of_gene_ids(names: Names) -> float:
    return _share(names, _GENE_ID)


def are_gene_ids(names: Names) -> bool:
    return share_of_gene_ids(names) > 0.5


def look_like_genes(names: Names) -> bool:
    """Ids for the most part, or genes of several well-known families."""
    if are_gene_ids(names):
        return True
    found = [match.group(match.lastindex or 0).lower() for name in names if (match := _GENE_FAMILY.search(str(name)))]
    return len(set(found)) >= 3 or sum(family.startswith("gene") for family in found) > len(names) / 2


def look_like_features(names: Names) -> bool:
    if look_like_barcodes(names):
        return False
    # Cells are also named like peaks, by plate, row and column, but with small numbers.
    peaks = _named_like_peaks(names) & _matching(names, r"(?i)^(?:chr|peak)|\d{3}\D\d{4,}$")
    return peaks.sum() > len(names) / 2 or look_like_genes(names)


def look_like_cells(names: Names) -> bool:
    return _share(names, _CELL_NAME) > 0.5


def look_like_barcodes(names: Names) -> bool:
    return _share(names, BARCODE) > 0.5


def count_wells(names: Names) -> int:
    """How many different wells of a plate the names end in."""
    return _as_text(names).str.extract(_WELL, expand=False).nunique()


def odd_among_barcodes(names: Names) -> np.ndarray:
    """A mask of the few names that are not like a cell's, where nearly all hold barcodes."""
    odd = ~_matching(names, rf"{_CELL_NAME}|[ACGTN]{{6}}")
    return odd if odd.sum() <= min(20, 0.2 * len(names)) else np.zeros(len(names), bool)


def are_feature_types(column: pd.Series) -> bool:
    return bool(column.isin([*_FEATURE_TYPES, *_OTHER_TYPES]).any())


def _stated_types(var: pd.DataFrame) -> np.ndarray | None:
    for column in ("feature_types", "feature_type", "Type"):
        if column in var and are_feature_types(var[column]):
            return np.array([_FEATURE_TYPES.get(str(kind), "") for kind in var[column]])
    return None


def _guessed_types(names: pd.Index) -> np.ndarray:
    peaks = _named_like_peaks(names)
    if peaks.mean() < 0.05:  # A few genes are named like peaks.
        return np.full(len(names), "rna")
    if peaks.mean() > 0.95 and not look_like_genes(names[~peaks]):
        return np.full(len(names), "atac")
    return np.where(peaks, "atac", "rna")


def _antibody_panel(var: pd.DataFrame) -> np.ndarray:
    """A mask of a panel that only its proteins' names show. It is all of the features, or follows the genes."""
    panel = np.zeros(len(var), bool)
    names = symbols(var)
    proteins = _matching(names, _PROTEIN_NAME)
    if proteins.sum() < 3:
        return panel
    first = int(proteins.argmax())
    while first > 0 and re.match(r"CD\d", names[first - 1]):  # Proteins that are named like their genes.
        first -= 1
    if not look_like_genes(names[:first]) and len(var) < LARGEST_PANEL and gene_ids(var) is None:
        first = 0
    size = len(var) - first
    if size < LARGEST_PANEL and proteins.sum() >= 0.1 * size and gene_ids(var.iloc[first:]) is None:
        panel[first:] = True
    return panel


def _not_genes(var: pd.DataFrame) -> dict[str, np.ndarray]:
    """A mask for each kind of row that is neither a gene nor a peak."""
    names = _names(var)
    return {kind: np.any([_matching(own, pattern) for own in names], axis=0) for kind, pattern in _NOT_GENES.items()}


def modality_of_each(var: pd.DataFrame) -> np.ndarray:
    """'rna', 'atac' or '' (antibodies, guides, spike-ins, control probes, summary rows) for each feature."""
    kinds = _stated_types(var)
    if kinds is None:
        kinds = np.where(_antibody_panel(var), "", _guessed_types(var.index))
    return np.where(np.any(list(_not_genes(var).values()), axis=0), "", kinds)


def note_on_other_features(var: pd.DataFrame, kinds: np.ndarray) -> list[str]:
    """Which features are left out. `kinds` is what `modality_of_each` gives."""
    others = var[kinds == ""]
    if len(others.index) == 0:
        return []
    examples = ", ".join(map(str, others.index[:3]))
    found = " and ".join(kind for kind, mask in _not_genes(others).items() if mask.any())
    return [f"left out {len(others)} {found or 'features'} that are neither genes nor peaks, such as {examples}"]


def of_modality(var: pd.DataFrame, modality: str) -> np.ndarray:
    """A mask. Where all features look alike, the stated modality outranks a guess from their names."""
    kinds = modality_of_each(var)
    return kinds == modality if (kinds == modality).any() else kinds != ""


def are_numbers(names: Names) -> bool:
    return _share(names, r"^\d+$") > 0.95


def modalities(var: pd.DataFrame, kinds: np.ndarray | None = None) -> list[str]:
    """Empty where the names are bare numbers, which name neither genes nor peaks."""
    if are_numbers(var.index) and not _columns(var, _SYMBOL_COLUMNS) and _stated_types(var) is None:
        return []
    return sorted({str(kind) for kind in (modality_of_each(var) if kinds is None else kinds)} - {""})


def modality_is_evident(var: pd.DataFrame) -> bool:
    """Otherwise any names that are not peaks' are merely taken for genes."""
    return _stated_types(var) is not None or any(look_like_features(names) for names in _names(var))


def species(var: pd.DataFrame) -> str | None:
    """From the prefix of the gene ids, or from symbols that only one species has."""
    if (ids := gene_ids(var)) is not None:
        prefixes = pd.Series(ids).str.extract(r"(ENS[A-Z]*G|FBgn|WBGene|AT(?=\dG))")[0].value_counts(normalize=True)
        return " and ".join(sorted(_SPECIES_OF_ID.get(prefix, prefix) for prefix in prefixes.index[prefixes > 0.1]))
    names = symbols(var)
    return next((name for pattern, name in _SPECIES_OF_SYMBOL.items() if _matching(names, pattern).sum() >= 20), None)


def _columns(var: pd.DataFrame, known: set[str]) -> list[str]:
    return [column for column in var if re.sub(r"[\s.-]", "_", str(column).lower()) in known]


def _as_text(names: Names) -> pd.Series:
    """pandas 3 would keep a missing name missing."""
    return pd.Series([str(name) for name in names], dtype=object)


def _names(var: pd.DataFrame) -> list[pd.Series]:
    return [_as_text(names) for names in (var.index, *(var[column] for column in _columns(var, _SYMBOL_COLUMNS)))]


def gene_ids(var: pd.DataFrame) -> pd.Index | None:
    """Without Ensembl's version or a symbol after them. None unless they tell the genes apart."""
    for values in [*(var[column] for column in _columns(var, _ID_COLUMNS)), var.index]:
        ids = pd.Index(_as_text(values)).str.replace(r"^(ENS[A-Z]*G\d+)[._|](?!.*PAR_Y).+$", r"\1", regex=True)
        if are_gene_ids(ids) and ids.nunique() > 0.9 * len(ids):
            return ids
    return None


def symbols(var: pd.DataFrame) -> pd.Index:
    """The best names that the file has: symbols, or else the index."""
    named = [names for names in _names(var) if _share(names, _GENE_ID + r"|^\d+$") < 0.9]
    return pd.Index((named or _names(var))[-1])


def share_with_symbols(var: pd.DataFrame) -> float:
    return 1 - _share(symbols(var), _GENE_ID + r"|^(?:\d*|nan)$")


def mitochondrial(var: pd.DataFrame) -> np.ndarray:
    found = []
    for names in _names(var):
        # Cell Ranger prefixes names with the genome when there are several.
        found.append(_matching(names, r"(?i)(?:^|_)mt[-.:_]|^(?:GRC|hg|mm)\w+-+mt-"))
        # COX1 and COX2 alone may be the old names of PTGS1 and PTGS2.
        if (bare := _matching(names, _BARE_MITOCHONDRIAL)).sum() >= 4:
            found.append(bare)
    for column in _columns(var, {"chr", "chrom", "chromosome", "seqnames"}):
        found.append(_matching(var[column], r"(?i)^(?:chrM|chrMT|MT)(?:;|$)"))
    if (ids := gene_ids(var)) is not None:
        found.append(ids.isin(MITOCHONDRIAL_IDS))
    return np.any(found, axis=0)


def ribosomal_or_added(var: pd.DataFrame) -> np.ndarray:
    """Ribosomal genes, spike-ins, and what the file flags as technical."""
    found = [_matching(names, r"(?i)(?:^|_)(?:ercc[-.]|rp[ls])") for names in _names(var)]
    found += [var[flag].to_numpy() for flag in ("mt", "ercc") if flag in var and var[flag].dtype == bool]
    return np.any(found, axis=0)
