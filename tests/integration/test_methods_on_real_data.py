"""Every built-in function keeps real cell types together, and those that integrate mix real batches."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from scsweep.cohort.readers.h5ad import read_cells, read_counts
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.groups import BUILTIN
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare
from tests.unit.methods.test_contract import REAL, run

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", REAL)
def test_real_cell_types_stay_together_better_than_shuffled(name, pbmc, data, request):
    prepared, path = pbmc, data / "pbmc.h5ad"
    if "rna" not in BUILTIN[name].modalities:
        path = request.getfixturevalue("shared") / "data/atac/corces_leukemia_6types.h5ad"
        prepared = prepare(read_counts(path, "atac"), "atac", Recipe(min_features=50).for_modality("atac"))
    labels = read_cells(path, label="cell_type")["label"].iloc[prepared.cells].to_numpy(str)
    epochs = 25 if name == "peakvi" else 15  # It learns slowest.
    narrow = {"n_latent": 4} if name == "drvi" else {}  # It has a decoder for each dimension.
    z = run(name, prepared, epochs=epochs, lr=3e-3, subgraph_size=256, **narrow)
    real, shuffled = (
        cross_val_score(KNeighborsClassifier(), x, labels).mean() for x in (z, np.random.default_rng(0).permutation(z))
    )
    assert real > shuffled + 0.15


@pytest.mark.parametrize("name", ["harmony", "scvi-batch"])
def test_integration_mixes_real_batches(name, shared):
    path = shared / "data/rna/pancreas_celseq_indrop.h5ad"
    prepared = prepare(read_counts(path, "rna"), "rna", Recipe(n_features=500).for_modality("rna"))
    batches = np.unique(read_cells(path, batch="batch")["batch"].iloc[prepared.cells], return_inverse=True)[1]
    method = pack(BUILTIN[name], resolve_settings(BUILTIN[name], {"epochs": 10}))

    def share_from_other_batch(z):
        neighbours = NearestNeighbors(n_neighbors=15).fit(z).kneighbors(return_distance=False)
        return np.mean(batches[neighbours] != batches[:, None])

    mixed = share_from_other_batch(embed(prepared, batches, method, 0).array)
    assert mixed > 2 * share_from_other_batch(prepared.pcs[:, :10])
