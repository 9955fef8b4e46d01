"""Whether the integration methods and snapatac2 equal their packages, and whether they mix real batches.

python -m benchmarks.integration agreement DATA DIR [--epochs 2] [METHOD ...]
python -m benchmarks.integration mixing DATA DIR [--cells N] [METHOD ...]

DATA holds rna/NAME.h5ad and atac/NAME.h5ad. Finished runs are kept in DIR.
"""

import argparse
import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import scsweep
from benchmarks import direct_calls
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.methods.groups import BUILTIN
from scsweep.methods.program import Program
from scsweep.tasks.embed.external.environments import variables_in
from scsweep.tasks.embed.order import shuffled_rows

PANCREAS = "pancreas_celseq_indrop"
DATASETS = {
    "rna": (PANCREAS, "cellbench_3lines_2protocols", "hochgerner_dentate"),
    "atac": ("buenrostro_bm0828", "preissl_forebrain", "corces_leukemia_6types"),
}
MIXING_METRICS = ["label_biology", "label_mixing", "knn_accuracy", "nmi", "cilisi", "kbet"]
_SEED = 1
_IN_THIS_PROCESS = {"seeds": [_SEED], "controls": False, "workers": 0, "tracking": False}


def sampled(path: Path, n_cells: int, folder: Path) -> Path:
    """A file of that many of its cells, drawn at random."""
    target = folder / f"{path.stem}_{n_cells}.h5ad"
    if not target.exists():
        cells = anndata.read_h5ad(path)
        folder.mkdir(parents=True, exist_ok=True)
        cells[np.sort(np.random.default_rng(0).choice(cells.n_obs, n_cells, replace=False))].write_h5ad(target)
    return target


def difference_from_package(name: str, path: Path, folder: Path, epochs: int) -> float:
    """The largest difference between a sweep's embedding and the package's, in standard deviations of the latter."""
    method = BUILTIN[name]
    settings = {"min_features": 50} | ({"epochs": epochs, "device": "cpu"} if "epochs" in method.parameters else {})
    results = scsweep.run(path, [name], out=folder, settings=settings, suites=["held_out"], **_IN_THIS_PROCESS)
    ours = results.embedding(path.stem, name)
    cells = _as_methods_get_them(path, min(method.modalities), ours.index)
    ours = ours.loc[cells.obs_names].to_numpy()

    if isinstance(method.function, Program):
        source, target = folder / "direct.h5ad", folder / "direct.npy"
        cells.write_h5ad(source)
        command = ["python", "-P", direct_calls.__file__, name, source, target, _SEED, epochs]
        subprocess.run(list(map(str, command)), env=variables_in(method.function.environment), check=True)
        theirs = np.load(target)
    else:
        theirs = direct_calls.CALLS[name](cells, _SEED, epochs)
    # A component's sign is arbitrary.
    signs = np.sign((ours * theirs).sum(axis=0))
    return float(np.abs(ours - theirs * signs).max() / theirs.std())


def _as_methods_get_them(path: Path, modality: str, kept: pd.Index) -> anndata.AnnData:
    """Seeded methods repeat only if the cells, and the batches, are in the same order."""
    file = anndata.read_h5ad(path)[kept, read_counts(path, modality).features]
    cells = anndata.AnnData(file.X.astype(np.float32), file.obs[[]], file.var[[]])
    if "batch" in file.obs:
        cells.obs["batch"] = pd.Categorical([f"batch{code}" for code in file.obs["batch"].factorize()[0]])
    return cells[shuffled_rows(cells.n_obs)].copy()


def mixing(methods: list[str], path: Path, folder: Path, **settings: object) -> pd.DataFrame:
    """Methods × metrics, with `pca` as the first."""
    suites = ["score", "labels"]
    results = scsweep.run(path, ["pca", *methods], out=folder, settings=settings, suites=suites, **_IN_THIS_PROCESS)
    values = results.table().pivot(index="method", columns="metric", values="value")[MIXING_METRICS]
    return results.rank().set_index("method")[["width"]].join(values).loc[list(results.manifest.methods)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("check", choices=["agreement", "mixing"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--cells", type=int)
    parser.add_argument("--epochs", type=int, default=2)
    given = parser.parse_intermixed_args()
    if given.check == "mixing":
        path = given.data / f"rna/{PANCREAS}.h5ad"
        path = sampled(path, given.cells, given.folder) if given.cells else path
        print(mixing(given.methods or ["integration-all"], path, given.folder / path.stem).round(3).to_string())
    else:
        differences = {}
        for name in given.methods or direct_calls.CALLS:
            (modality,) = BUILTIN[name].modalities
            for dataset in DATASETS[modality]:
                path = given.data / f"{modality}/{dataset}.h5ad"
                folder = given.folder / f"{name}_{dataset}"
                differences[name, dataset] = difference_from_package(name, path, folder, given.epochs)
        print(pd.Series(differences).to_string(float_format="{:.1e}".format))
