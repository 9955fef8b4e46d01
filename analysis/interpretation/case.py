"""One dataset and one method, interpreted as in sections 2.12 and 2.13 of the paper."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from scsweep.analysis.stored import StoredSweep
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.errors import UsageError
from scsweep.tasks.prepare.kernels import detections, row_sums, submatrix
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import kept_cells, normalised
from scsweep.tasks.score.inputs import MISSING, encode_column
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.util.hashing import file_sha256

from . import gene_programs
from . import gene_sets as knowledge
from .states import infer_states


@dataclass(frozen=True)
class CaseStudy:
    """The tables of a case study. `scsweep interpret` also draws them."""

    title: str
    genes: pd.DataFrame
    """Each gene whose best |r| exceeds 0.25, under that latent."""
    enrichment: pd.DataFrame
    cells: pd.DataFrame
    """Each cell's cluster, group and state. The last two columns' names say whether they are inferred."""
    clusters: pd.DataFrame
    """The markers' verdict on each cluster; empty where there are labels."""
    gene_sets: str | None
    """What was tested for enrichment."""
    embedding: pd.DataFrame
    mapped: pd.DataFrame
    """The scored cells: ``row``, their UMAP, and the expression of each retained latent's top gene."""

    @property
    def latents(self) -> pd.DataFrame:
        """The retained latents, each with its top gene and its number of genes."""
        by_latent = self.genes.groupby("latent", sort=False)
        return by_latent.first().assign(n_genes=by_latent.size()).reset_index()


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
    z, maps, annotations = results.embedding(*names), results.maps(*names), results.annotations(names[0])
    expression, genes = _expression(record)
    r = gene_programs.correlations(z, expression, genes)
    assigned = gene_programs.assigned_genes(r)
    species, sets = knowledge.shipped_go(set(r.index)) if record.modality == "rna" else (None, {})
    source = species and knowledge.GO_NAMES[species]
    if gene_sets:
        source, sets = gene_sets.name, knowledge.read_gmt(gene_sets, set(genes))

    # The map's clusters are of the scored sample. The other cells take their nearest neighbour's.
    rows = maps["row"].to_numpy()
    clusters = KNeighborsClassifier(1).fit(z.to_numpy()[rows], maps["cluster"]).predict(z.to_numpy())
    cells, verdicts = pd.DataFrame({"cluster": clusters}, z.index), pd.DataFrame()
    stated = {
        name: annotations[name].where(found.codes != MISSING)
        for name in ("batch", "label")
        if (found := encode_column(annotations[name])) is not None
    }
    cells["batch" if "batch" in stated else "inferred_group"] = stated.get("batch", cells["cluster"].astype(str))
    if "label" in stated and not markers:
        cells["label"] = stated["label"]
    elif markers or species:
        table = (
            knowledge.read_markers(markers, set(genes)) if markers else knowledge.shipped_markers(str(species), tissue)
        )
        verdicts = infer_states(expression, genes, clusters, table)
        cells["inferred_state"] = cells["cluster"].map(verdicts.set_index("cluster")["inferred_state"])
    else:
        cells["inferred_state"] = "cluster " + cells["cluster"].astype(str)

    top = assigned.drop_duplicates("latent")["gene"]
    shown = pd.DataFrame(expression[rows][:, pd.Index(genes).get_indexer(top)].toarray(), maps.index, "gene " + top)
    title = f"{'A restricted dataset' if record.restricted else names[0]}, {names[1]}"
    found_sets = gene_programs.enrichment(assigned, list(r.index), sets)
    return CaseStudy(
        title, assigned, found_sets, cells, verdicts, source, z, maps.assign(**{c: shown[c].to_numpy() for c in shown})
    )


def _expression(record: DatasetRecord) -> tuple[sparse.csr_matrix, list[str]]:
    """`lognorm` of the kept cells and of all kept features, not only the selected ones; and their symbols."""
    from anndata.utils import make_index_unique

    path, recipe, modality = Path(record.path), Recipe(**record.recipe), str(record.modality)
    if not path.is_file() or file_sha256(path) != record.sha256:
        raise UsageError(f"A case study needs the counts, and {path} has gone or changed. Run the sweep again here.")
    raw = read_counts(path, modality, record.layer)
    cells, symbols = kept_cells(raw, modality, recipe), pd.Index(raw.feature_table()["symbol"])
    kept = (detected := detections(raw.matrix, cells)) >= recipe.min_cells
    counts = submatrix(raw.matrix, cells, np.flatnonzero(kept))
    del raw  # Gigabytes, for an atlas.
    depth = row_sums(counts, kept[kept], binary=modality == "atac")
    lognorm = normalised(counts, depth, modality, recipe, len(cells) / detected[kept])
    return lognorm, list(make_index_unique(symbols[kept]))
