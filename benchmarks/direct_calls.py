"""Methods as a user of each package would call them, from raw counts. It imports nothing of scsweep.

python direct_calls.py METHOD COUNTS.h5ad OUT.npy SEED EPOCHS
"""

import sys

import anndata
import numpy as np


def _log_normalised(cells: anndata.AnnData) -> anndata.AnnData:
    import scanpy as sc

    sc.pp.filter_genes(cells, min_cells=3)
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    return cells


def _variable_genes(cells: anndata.AnnData) -> anndata.AnnData:
    """Log-normalised in double precision, with the layer ``counts``."""
    import scanpy as sc

    cells.layers["counts"] = cells.X.copy()
    cells.X = cells.X.astype(np.float64)
    cells = _log_normalised(cells)
    n_genes = min(2000, int(0.8 * cells.n_vars))
    sc.pp.highly_variable_genes(cells, flavor="seurat_v3", n_top_genes=n_genes, use="layers.counts", subset=True)
    return cells


def combat(cells: anndata.AnnData, seed: int, epochs: int) -> np.ndarray:
    import scanpy as sc

    cells = _variable_genes(cells)
    sc.pp.combat(cells)
    cells.X = cells.X.copy()  # It is left read-only.
    sc.pp.scale(cells, max_value=10)
    sc.pp.pca(cells, svd_solver="full")
    return cells.obsm["X_pca"][:, :10]


def scanorama(cells: anndata.AnnData, seed: int, epochs: int) -> np.ndarray:
    import scanorama
    import scanpy as sc

    cells = _log_normalised(cells)
    sc.pp.highly_variable_genes(cells, flavor="seurat", n_top_genes=2000, batch="obs.batch", subset=True)
    batches = [cells[cells.obs["batch"] == name].copy() for name in sorted(set(cells.obs["batch"]))]
    scanorama.integrate_scanpy(batches, seed=seed)
    return anndata.concat(batches)[cells.obs_names].obsm["X_scanorama"]


def sysvi(cells: anndata.AnnData, seed: int, epochs: int) -> np.ndarray:
    import scvi

    cells = _variable_genes(cells)
    scvi.settings.seed = seed
    scvi.external.SysVI.setup_anndata(cells, batch_key="batch")
    model = scvi.external.SysVI(cells)
    model.train(max_epochs=epochs, accelerator="cpu")
    return model.get_latent_representation()


def drvi(cells: anndata.AnnData, seed: int, epochs: int) -> np.ndarray:
    import scvi

    cells = _variable_genes(cells)
    scvi.settings.seed = seed
    scvi.external.DRVI.setup_anndata(cells, layer="counts", batch_key="batch")
    model = scvi.external.DRVI(cells)
    model.train(max_epochs=epochs, accelerator="cpu")
    return model.get_latent_representation()


def snapatac2(cells: anndata.AnnData, seed: int, epochs: int) -> np.ndarray:
    import snapatac2

    snapatac2.pp.select_features(cells)
    snapatac2.tl.spectral(cells, random_state=seed)
    return cells.obsm["X_spectral"]


CALLS = {call.__name__: call for call in (combat, scanorama, sysvi, drvi, snapatac2)}

if __name__ == "__main__":
    name, source, target, seed, epochs = sys.argv[1:]
    np.save(target, CALLS[name](anndata.read_h5ad(source), int(seed), int(epochs)))
