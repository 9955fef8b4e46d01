"""Large simulated count files, written a block at a time."""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

_CELLS_PER_BLOCK = 2000
_PROGRAMS, _TYPES, _BATCHES, _TABLE = 60, 30, 8, 2**20
# Features, and the reads that give about 1,000 detected genes or 5,000 open peaks.
SHAPES = {"rna": (30_000, 1430), "atac": (150_000, 6300)}


def simulated_file(folder: Path, modality: str, n_cells: int, seed: int = 0) -> Path:
    """Each cell draws its reads from its own mixture of programs, which lies near that of its type. Kept once made."""
    path = folder / f"simulated_{modality}_{n_cells}_{seed}.h5ad"
    if path.exists():
        return path
    (n_features, depth), rng = SHAPES[modality], np.random.default_rng(seed)
    base = rng.lognormal(0, 1.7 if modality == "rna" else 1, n_features)
    tables = np.empty((_PROGRAMS, _TABLE), np.int32)
    for table in tables:
        profile = base * rng.lognormal(0, 2, n_features) ** (rng.random(n_features) < 0.08)
        table[:] = np.repeat(np.arange(n_features), rng.multinomial(_TABLE, profile / profile.sum()))
    centres = rng.dirichlet(np.full(_PROGRAMS, 0.08), _TYPES)
    types, batches = (
        rng.choice(_TYPES, n_cells, p=rng.dirichlet(np.full(_TYPES, 2))),
        rng.integers(_BATCHES, size=n_cells),
    )
    obs = pd.DataFrame({"cell_type": types, "batch": batches}, [f"cell{i}" for i in range(n_cells)])
    names = [f"gene{i}" if modality == "rna" else f"chr1:{1000 * i + 100}-{1000 * i + 600}" for i in range(n_features)]
    names[:13] = [f"MT-{i}" for i in range(13)] if modality == "rna" else names[:13]
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    anndata.AnnData(obs=obs.astype(str).astype("category"), var=pd.DataFrame(index=names)).write_h5ad(partial)
    with h5py.File(partial, "a") as file:
        for start in range(0, n_cells, _CELLS_PER_BLOCK):
            cells = slice(start, start + _CELLS_PER_BLOCK)
            mixtures = rng.gamma(10 * centres[types[cells]] + 0.01 + 0.5 * np.eye(_PROGRAMS)[batches[cells]])
            totals = (depth * rng.lognormal(-0.045, 0.3, len(mixtures))).astype(int)
            reads = rng.multinomial(totals, mixtures / mixtures.sum(axis=1, keepdims=True))
            programs = np.repeat(np.tile(np.arange(_PROGRAMS), len(reads)), reads.ravel())
            hits = tables[programs, rng.integers(_TABLE, size=len(programs))]
            keys = np.repeat(np.arange(len(reads), dtype=np.int32) * n_features, totals) + hits
            keys.sort()
            parts = (np.ones(len(keys), np.float32), keys % n_features, np.append(0, totals.cumsum()))
            block = sparse.csr_matrix(parts, (len(reads), n_features))
            block.sum_duplicates()
            if start:
                anndata.io.sparse_dataset(file["X"]).append(block)
            else:
                anndata.io.write_elem(file, "X", block, dataset_kwargs={"chunks": (2**18,)})
    return partial.replace(path)
