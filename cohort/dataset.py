"""One entry of a cohort."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator

from scsweep.errors import DatasetError, UsageError
from scsweep.util.urls import public_name
from scsweep.util.validation import validating

from .file_names import stem
from .options import ReadingOptions

UNSET_KEY = "auto"
"""In a cohort table's column of keys: use the usual cell column, if the file has it."""
_REMOTE = re.compile(
    r"(?i)(?:https?|ftp|s3)://.+|GS[EM]\d+|PRJ[EDN][A-Z]\d+|[SED]R[PRXS]\d{5,}"
    r"|(?:cellxgene:)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


class Dataset(ReadingOptions, BaseModel):
    """Where a count matrix is and how to read it. Further fields are kept as metadata."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    path: Path | str | None
    """A local path; an accession or URL, as text; or None for a restricted record without a file."""
    study: str | None = None
    min_features: NonNegativeInt | None = None
    sha256: str | None = Field(default=None, pattern="^[0-9a-fA-F]{64}$")
    restricted: bool = False
    exclude: str | None = None
    """Why it is left out of tests and ranks."""

    def for_modality(self, modality: str) -> Dataset:
        """One half of a multiome."""
        return self.model_copy(update={"id": f"{self.id}_{modality}", "modality": modality})

    @field_validator("exclude", mode="before")
    @classmethod
    def _no_means_none(cls, value: Any) -> Any:
        if str(value).lower() in ("no", "false", "0", "n"):
            return None
        return "excluded" if value is True else value

    @field_validator("study")
    @classmethod
    def _one_spelling(cls, value: str | None) -> str | None:
        """A no-break space, or an accent as macOS stores it, would make two studies of one."""
        return value and " ".join(unicodedata.normalize("NFC", value).split())

    @field_validator("min_features", mode="before")
    @classmethod
    def _any_notation(cls, value: Any) -> Any:
        with suppress(ValueError):
            return float(value) if isinstance(value, str) else value
        return value

    @field_validator("modality", mode="before")
    @classmethod
    def _usual_spellings(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return value.lower().removeprefix("sc").removeprefix("sn").removesuffix("seq").strip("-_ ")


def is_key_field(name: str) -> bool:
    """Whether the field names a cell column, as `label_key` does."""
    return name.endswith("_key") and name in Dataset.model_fields


def dataset_from(fields: dict[str, Any], folder: Path, where: str) -> Dataset:
    """A checked entry, its path taken from `folder`. `where` names it in messages."""
    source = str(fields.get("path") or fields.get("url") or fields.get("accession") or "")
    if not source and str(fields.get("restricted")).lower() not in ("true", "yes", "1"):
        raise UsageError(f"{where}: 'path' is missing. Give the dataset's file, folder, accession or URL.")
    path, name = _path_and_name(source, folder)
    given: dict[str, Any] = {}
    for field, value in fields.items():
        if is_key_field(field):
            # A column that is present but blank means "none", unlike one that is absent.
            if value != UNSET_KEY:
                given[field] = "" if value is None else value
        # An address may hold a token, and metadata is stored with the results.
        elif field != "url" and value not in (None, ""):
            given[field] = value
    if "cell_table" in given:
        given["cell_table"] = _local(str(given["cell_table"]), folder)
    with validating(f"{where}: "):
        return Dataset.model_validate({"id": stem(name), **given, "path": path})


def _path_and_name(source: str, folder: Path) -> tuple[Path | str | None, str]:
    if not source:
        return None, ""
    if not _REMOTE.fullmatch(source):
        return _local(source, folder), _local(source, folder).name
    if "://" in source:
        return source, Path(unquote(urlsplit(source).path)).name
    # A local folder may be named after its accession.
    if (local := _local(source, folder)).exists():
        return local, local.name
    return source, source.rpartition(":")[2]


def _local(name: str, folder: Path) -> Path:
    return Path(os.path.abspath(folder / Path(name.replace("\\", "/")).expanduser()))  # noqa: PTH100


def check_cohort(datasets: Sequence[Dataset]) -> None:
    if not datasets:
        raise UsageError("No datasets given. Name files, accessions, a cohort table or a sweep file.")
    paths = (path for dataset in datasets for path in (dataset.path, dataset.cell_table) if isinstance(path, Path))
    if missing := [str(path) for path in paths if not path.exists()]:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise UsageError(f"File not found: {', '.join(missing[:5])}{more}. Correct the path.")
    check_names(datasets)


def check_names(datasets: Sequence[Dataset]) -> None:
    name, count = Counter(dataset.id for dataset in datasets).most_common(1)[0]
    if count > 1:
        paths = ", ".join(public_name(str(dataset.path)) for dataset in datasets if dataset.id == name)
        raise UsageError(f"{count} datasets are named '{name}': {paths}. Give each an id in a cohort table.")


def only_modality(file: str, modalities: Sequence[str]) -> str:
    if len(modalities) != 1:
        cause = "holds both genes and peaks" if modalities else "has numbers for feature names"
        raise DatasetError(f"{file} {cause}. Say which it is, rna or atac, with --modality or in a cohort table.")
    return modalities[0]


def by_modality(dataset: Dataset, outline: dict[str, Any]) -> tuple[list[Dataset], list[str]]:
    """The dataset with its modality settled, or the two of a multiome; and notes on the file."""
    found = outline["modalities"]
    stated = dataset.modality
    notes = list(outline.get("notes", ()))
    if stated is None and len(found) > 1:
        return [dataset.for_modality(modality) for modality in found], notes
    if stated in found or (stated and not outline["evident"]):
        return [dataset], notes
    modality = only_modality(dataset.id, found)
    if stated:
        notes.append(f"it is listed as {stated.upper()}, but its features are {modality.upper()}")
    return [dataset.model_copy(update={"modality": modality})], notes
