"""Gene sets and markers: those that ship with scsweep, or a user's."""

import lzma
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from scsweep.errors import UsageError, unknown
from scsweep.util import delimited

_SHIPPED = Path(__file__).parent / "genesets"
_GO_FILES = {"human": "go_bp_human.gmt.xz", "mouse": "go_bp_mouse_orthologs.gmt.xz"}
GO_NAMES = {"human": "GO Biological Process", "mouse": "GO Biological Process (human sets mapped to mouse orthologs)"}
_KNOWN_SHARE = 0.2
_MARKER_COLUMNS = {
    "cell_type": ("cell_type", "celltype", "type", "state", "cluster"),
    "gene": ("gene", "symbol", "marker", "gene_symbol"),
}


def _sets(lines: list[str]) -> dict[str, set[str]]:
    rows = ([field.strip(' "') for field in line.split("\t")] for line in lines)
    return {row[0]: set(filter(None, row[2:])) for row in rows if any(row[2:])}


def _in_upper_case(sets: dict[str, set[str]]) -> dict[str, set[str]]:
    return {name: set(map(str.upper, genes)) for name, genes in sets.items()}


def shipped_go(genes: Collection[str]) -> tuple[str | None, dict[str, set[str]]]:
    """The species whose spelling of symbols fits, if either does, and its sets."""
    found = {
        species: _sets(lzma.decompress((_SHIPPED / file).read_bytes()).decode().splitlines())
        for species, file in _GO_FILES.items()
    }
    matches = {species: len(set().union(*sets.values()).intersection(genes)) for species, sets in found.items()}
    species = max(matches, key=matches.__getitem__)
    if matches[species] < _KNOWN_SHARE * len(genes):
        return None, {}
    return species, _in_upper_case(found[species])


def read_gmt(path: Path, genes: Collection[str]) -> dict[str, set[str]]:
    sets = _in_upper_case(_sets([line for _, line in delimited.lines(path)]))
    if not sets:
        raise UsageError(f"{path.name} holds no gene set. Each line is a name, a description and genes, between tabs.")
    _require_match(path, set().union(*sets.values()), genes)
    return sets


def _require_match(path: Path, theirs: set[str], ours: Collection[str]) -> None:
    if not theirs.intersection(map(str.upper, ours)):
        raise UsageError(
            f"{path.name} names genes like '{min(theirs)}', and the dataset like '{min(ours)}'. Use the same kind."
        )


def shipped_markers(species: str, tissue: str | None) -> pd.DataFrame:
    """Of the broad types only: subtypes' markers mean something only within their parent."""
    table = pd.read_csv(_SHIPPED / "cell_type_markers.tsv.xz", sep="\t")
    table = table[table["species"].eq(species) & table["parent"].isna()]
    if tissue is not None and tissue.lower() not in set(table["tissue"]):
        raise UsageError(unknown(f"{species} tissue", tissue, table["tissue"].unique()))
    table = table[table["tissue"].eq(tissue.lower())] if tissue else table
    # Tissues repeat a type with other markers. The immune list is the most general.
    immune_first = table.sort_values("tissue", key=lambda names: names.ne("immune"), kind="stable")
    chosen_tissue = immune_first.groupby("cell_type")["tissue"].first()
    table = table[table["tissue"].eq(table["cell_type"].map(chosen_tissue))]
    shared_by = table.groupby(["cell_type", "group_weight", "direction"])["gene"].transform("size")
    return table.assign(weight=table["group_weight"] / shared_by, gene=table["gene"].str.upper())


def read_markers(path: Path, genes: Collection[str]) -> pd.DataFrame:
    from scsweep.cohort.cell_table import CellTable

    rows = CellTable.read(path).rows.rename(columns=lambda name: name.lower().replace(" ", "_").replace(".", "_"))
    table = pd.DataFrame({"direction": rows.get("direction", "+"), "weight": 1.0}, rows.index)
    for name, spellings in _MARKER_COLUMNS.items():
        if not (found := [column for column in spellings if column in rows]):
            raise UsageError(
                f"{path.name} has no '{name}' column. A marker table has a row for each cell_type and gene."
            )
        table[name] = rows[found[0]]
    if invalid := set(table["direction"]) - {"+", "-", ""}:
        raise UsageError(f"{path.name}: the direction '{min(invalid)}' is neither + nor -.")
    table = table.assign(gene=table["gene"].str.upper(), direction=table["direction"].replace("", "+"))
    _require_match(path, set(table["gene"]), genes)
    return table
