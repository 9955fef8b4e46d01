"""One dataset and one method, interpreted as in sections 2.12 and 2.13 of the paper."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from scsweep.analysis.stored import StoredSweep
from scsweep.cohort.readers.content import counts_digests
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.errors import UsageError
from scsweep.tasks.prepare.filters import kept_cells
from scsweep.tasks.prepare.kernels import detections, row_sums, submatrix
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import normalised
from scsweep.tasks.score.inputs import MISSING, encode_column
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.util.hashing import file_sha256

from . import gene_programs
from . import gene_sets as knowledge
from .case_study import CaseStudy
from .states import infer_states


def study(
    results: StoredSweep,
    record: DatasetRecord,
    names: tuple[str, str, int | None],
    gene_sets: Path | None,
    markers: Path | None,
    tissue: str | None,
) -> CaseStudy:
    """`names` are the dataset, the method and the seed."""
    for path in filter(None, (gene_sets, markers)):
        if not path.is_file():
            raise UsageError(f"File not found: {path}. Correct the path.")
    dataset, method, _seed = names
    z = results.embedding(*names)
    maps = results.maps(*names)
    annotations = results.annotations(dataset)
    expression, genes = _expression(record)

    r = gene_programs.correlations(z, expression, genes)
    assigned = gene_programs.assigned_genes(r)
    species, sets = knowledge.shipped_go(set(r.index)) if record.modality == "rna" else (None, {})
    source = knowledge.GO_NAMES[species] if species else None
    if gene_sets:
        source = gene_sets.name
        sets = knowledge.read_gmt(gene_sets, set(genes))

    clusters = _clusters_of_all_cells(z, maps)
    cells = pd.DataFrame({"cluster": clusters}, z.index)
    batches = _stated(annotations, "batch")
    if batches is not None:
        cells["batch"] = batches
    else:
        cells["inferred_group"] = cells["cluster"].astype(str)

    labels = _stated(annotations, "label")
    verdicts = pd.DataFrame()
    if labels is not None and not markers:
        cells["label"] = labels
    elif markers or species:
        if markers:
            marker_table = knowledge.read_markers(markers, set(genes))
        else:
            marker_table = knowledge.shipped_markers(str(species), tissue)
        verdicts = infer_states(expression, genes, clusters, marker_table)
        cells["inferred_state"] = cells["cluster"].map(verdicts.set_index("cluster")["inferred_state"])
    else:
        cells["inferred_state"] = "cluster " + cells["cluster"].astype(str)

    shown_name = "A restricted dataset" if record.restricted else dataset
    return CaseStudy(
        title=f"{shown_name}, {method}",
        genes=assigned,
        enrichment=gene_programs.enrichment(assigned, list(r.index), sets),
        cells=cells,
        clusters=verdicts,
        gene_sets=source,
        embedding=z,
        mapped=_with_top_genes(maps, assigned, expression, genes),
    )


def _clusters_of_all_cells(z: pd.DataFrame, maps: pd.DataFrame) -> np.ndarray:
    """Only the scored sample was clustered. Each other cell takes the cluster of its nearest scored cell."""
    points = z.to_numpy()
    classifier = KNeighborsClassifier(n_neighbors=1).fit(points[maps["row"].to_numpy()], maps["cluster"])
    return classifier.predict(points)


def _stated(annotations: pd.DataFrame, role: str) -> pd.Series | None:
    """That column with its placeholders, such as "unknown", made missing. None if nothing else is left."""
    column = encode_column(annotations[role])
    return None if column is None else annotations[role].where(column.codes != MISSING)


def _with_top_genes(
    maps: pd.DataFrame, assigned: pd.DataFrame, expression: sparse.csr_matrix, genes: list[str]
) -> pd.DataFrame:
    top_genes = assigned.drop_duplicates("latent")["gene"]
    values = expression[maps["row"].to_numpy()][:, pd.Index(genes).get_indexer(top_genes)].toarray()
    return maps.assign(**{f"gene {gene}": column for gene, column in zip(top_genes, values.T, strict=True)})


def _has_its_counts(path: Path, record: DatasetRecord) -> bool:
    if not record.counts_digest:  # A sweep from before 0.3.0.
        return file_sha256(path) == record.sha256
    return counts_digests(path, str(record.modality), record.layer) == (record.counts_digest, record.features_digest)


def _expression(record: DatasetRecord) -> tuple[sparse.csr_matrix, list[str]]:
    """`lognorm` of the kept cells and of all kept features, not only the selected ones; and their symbols."""
    from anndata.utils import make_index_unique

    path = Path(record.path)
    recipe = Recipe(**record.recipe)
    modality = str(record.modality)
    if not path.is_file() or not _has_its_counts(path, record):
        raise UsageError(f"A case study needs the counts, and {path} has gone or changed. Run the sweep again here.")
    raw = read_counts(path, modality, record.layer)
    symbols = pd.Index(raw.feature_table()["symbol"])
    cells = kept_cells(raw, modality, recipe)
    detected = detections(raw.matrix, cells)
    kept = detected >= recipe.min_cells
    counts = submatrix(raw.matrix, cells, np.flatnonzero(kept))
    del raw  # Gigabytes, for an atlas.
    depth = row_sums(counts, np.ones(counts.shape[1], bool), binary=modality == "atac")
    lognorm = normalised(counts, depth, modality, recipe, len(cells) / detected[kept])
    return lognorm, list(make_index_unique(symbols[kept]))
