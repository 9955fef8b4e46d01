"""A record for each dataset of a sweep: how it is read and its keys, or else its problem."""

from collections.abc import Iterator, Sequence

from scsweep.cohort.dataset import Dataset, by_modality, check_names
from scsweep.cohort.load import LoadedDataset
from scsweep.errors import DatasetError
from scsweep.orchestrator.config.resolve import Configuration
from scsweep.tasks.pipeline import describe_dataset, resolve_dataset
from scsweep.tasks.store import keys
from scsweep.tasks.store.manifest import DatasetRecord

from .file_index import FileIndex


def dataset_records(
    loaded: Sequence[LoadedDataset], files: FileIndex, configuration: Configuration
) -> dict[str, DatasetRecord]:
    found = []
    for item in loaded:
        for dataset, record in _records_or_problem(item, files, configuration):
            record.source = item.source
            record.notes = [*item.facts.get("notes", []), *record.notes]
            record.files_read = item.facts.get("files_read", [])
            record.files_not_read = item.facts.get("files_not_read", {})
            found.append((dataset, record))
    check_names([dataset for dataset, _ in found])
    return {dataset.id: record for dataset, record in found}


def _records_or_problem(
    item: LoadedDataset, files: FileIndex, configuration: Configuration
) -> list[tuple[Dataset, DatasetRecord]]:
    failed = describe_dataset(item.dataset)
    if item.problem:
        failed.path = item.source
        failed.problem = item.problem
        return [(item.dataset, failed)]
    try:
        return list(_records(item.dataset, files, configuration))
    except DatasetError as error:
        failed.sha256 = files.sha256(failed.path)
        failed.problem = str(error)
        return [(item.dataset, failed)]


def _records(
    dataset: Dataset, files: FileIndex, configuration: Configuration
) -> Iterator[tuple[Dataset, DatasetRecord]]:
    """One, or the two halves of a multiome."""
    outline = files.outline(str(dataset.path))
    parts, notes = by_modality(dataset, outline)
    embeddings = {method.obsm for method in configuration.methods.values()}
    for part in parts:
        record = resolve_dataset(part, outline, configuration.recipe, configuration.suites.values())
        record.notes = [*notes, *record.notes]
        record.sha256 = files.sha256(record.path)
        record.names_digest, record.column_digests, record.n_batches = files.cells(record)
        record.counts_digest, record.features_digest = files.counts(record)
        record.obsm_digests = {name: files.embedding(record.path, name) for name in record.obsm if name in embeddings}
        record.prepare_key = keys.prepare_key(record)
        record.cells_key = keys.cells_key(record)
        yield part, record
