"""What a user's words name: files, folders, accessions, addresses, cohort tables or named cohorts."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from scsweep.errors import UsageError

from .cohort_table import check_field_names, is_cohort_table, read_cohort
from .dataset import Dataset, check_cohort, dataset_from
from .remote.collections import NAMED, named_cohort


def datasets_in(sources: Iterable[Any], folder: Path, shared: Mapping[str, Any], where: str = "") -> list[Dataset]:
    """Paths are taken from `folder`. `shared` holds fields for all, which outrank each one's own."""
    listed = list(sources)
    alone = len(listed) == 1
    datasets = [dataset for source in listed for dataset in _datasets(source, folder, shared, where, alone=alone)]
    check_cohort(datasets)
    return datasets


def _datasets(source: Any, folder: Path, shared: Mapping[str, Any], where: str, *, alone: bool) -> list[Dataset]:
    if isinstance(source, Mapping):
        check_field_names(source, f"{where}datasets")
        return [dataset_from({**source, **shared}, folder, f"{where}datasets")]
    if not isinstance(source, str | Path):
        raise UsageError(f"{where}A dataset must be a path or an AnnData, not {type(source).__name__}.")
    path = folder / Path(source).expanduser()
    # A folder called "paper" is more often a manuscript or the place of its data, and "./paper" names it.
    if isinstance(source, str) and source.lower() in NAMED:
        listed = named_cohort(source.lower())
    elif is_cohort_table(path, alone=alone):
        listed = read_cohort(path)
    else:
        return [dataset_from({"path": source, **shared}, folder, str(source))]
    return [dataset_from(d.model_dump(exclude_none=True) | dict(shared), Path(), str(source)) for d in listed]
