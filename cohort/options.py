"""The options that say how a dataset is read.

Each is declared here alone. It is a column of a cohort table, a field of a sweep file, a keyword of `scsweep.run`,
and an option of `scsweep run` and `scsweep check`. This module imports nothing heavy, since `--help` reads it.
"""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_type_hints


class Help(NamedTuple):
    text: str
    metavar: str


class ReadingOptions:
    """For a ``*_key``, None takes the role's usual column if the file has it, and an empty string means none."""

    label_key: Annotated[str | None, Help("Cell column with labels; '' for none. Default: cell_type.", "COLUMN")] = None
    batch_key: Annotated[str | None, Help("Cell column with batches; '' for none. Default: batch.", "COLUMN")] = None
    donor_key: Annotated[str | None, Help("Cell column with donors; '' for none. Default: donor.", "COLUMN")] = None
    keep_key: Annotated[str | None, Help("Cell column with a condition that must be preserved.", "COLUMN")] = None
    modality: Annotated[Literal["rna", "atac"] | None, Help("Default: read from the feature names.", "rna|atac")] = None
    cell_table: Annotated[Path | None, Help("A table of labels and batches, by cell name.", "FILE")] = None
    layer: Annotated[str | None, Help("The layer that holds the counts.", "NAME")] = None
    files: Annotated[str | None, Help("Which matrices of a folder or accession to read.", "PATTERN")] = None
    orientation: Annotated[
        Literal["genes-in-rows", "cells-in-rows"] | None, Help("Of a count table.", "genes-in-rows|cells-in-rows")
    ] = None
    round_counts: Annotated[bool, Help("Round a quantifier's fractional estimates.", "")] = False


READING_OPTIONS: dict[str, Help] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(ReadingOptions, include_extras=True).items()
}
