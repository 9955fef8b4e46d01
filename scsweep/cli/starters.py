"""Ready-made sweeps: the demo, and the files that `scsweep init` writes."""

import csv
import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from scsweep.errors import UsageError
from scsweep.util.atomic import replacing

# Eight studies are the fewest on which one of five comparisons can be significant.
_SIMULATED = {"rna": 7, "atac": 8}
_SIMULATED_CELLS = 200

_DEMO_SWEEP = """\
# Real PBMCs and simulated sets, on a shortened schedule: a tour, not a benchmark.
datasets: cohort.csv
methods: [ccvgae, vae, cenvae, couvae, gat-vae, pca, lsi]
settings:
  epochs: 30
  lr: 0.001
"""

_STARTER_FILES = {
    "sweep.yaml": """\
# Run with: scsweep run sweep.yaml. Paths are relative to this file.
datasets: cohort.csv        # or a list of .h5ad files
methods: [ccvgae, vae, pca, lsi, "my_method.py:whitened_pcs"]
seeds: [42]
settings:                   # see: scsweep list settings
  epochs: 300
out: runs/first
""",
    "my_method.py": '''\
import scsweep


@scsweep.method(input="pcs")  # or "scaled", "lognorm", "counts"
def whitened_pcs(data, *, seed: int, n_latent: int = 10):
    """The leading components, each scaled to unit variance."""
    leading = data.X[:, :n_latent]
    return leading / leading.std(axis=0)
''',
}


def write_demo(out: Path) -> Path:
    """Write the demo's data under `out`, keeping what is there, and return its sweep file."""
    from scsweep.cohort.examples import bundled_pbmc, simulate
    from scsweep.tasks.store.files import Files
    from scsweep.tasks.store.manifest import MANIFEST
    from scsweep.tasks.store.owned import OwnedFiles

    folder = out / "demo-data"
    if (out / MANIFEST).exists() and not folder.exists():
        raise UsageError(f"{out} holds another sweep. Choose another --out for the demo.")
    builders: dict[str, Callable[[], Any]] = {"pbmc68k_reduced.h5ad": bundled_pbmc}
    lines = ["path,origin", "pbmc68k_reduced.h5ad,Zheng et al. 2017"]
    for modality, count in _SIMULATED.items():
        for seed in range(1, count + 1):
            name = f"simulated_{modality}_{seed}.h5ad"
            builders[name] = partial(simulate, modality, _SIMULATED_CELLS, seed=seed)
            lines.append(f"{name},simulated")
    table = "\n".join(lines) + "\n"
    OwnedFiles(Files(folder), "demo").write({"cohort.csv": table.encode(), "demo.yaml": _DEMO_SWEEP.encode()})
    for name, build in builders.items():
        _write_dataset(folder / name, build)
    return folder / "demo.yaml"


def _write_dataset(path: Path, build: Callable[[], Any]) -> None:
    if not os.path.lexists(path):
        with replacing(path) as unfinished:
            build().write_h5ad(unfinished, compression="gzip")


def write_starter(folder: Path) -> tuple[list[Path], int]:
    """Write a sweep file, a method and a table of the h5ad files under `folder`; also return their count."""
    found = sorted(path.relative_to(folder) for pattern in ("*.h5ad", "*/*.h5ad") for path in folder.glob(pattern))
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["path", "study"])
    # "./" keeps a spreadsheet from reading a file's name as a formula.
    writer.writerows([f"./{path.as_posix()}", ""] for path in found)
    texts = _STARTER_FILES | {"cohort.csv": table.getvalue()}
    files = {folder / name: text for name, text in texts.items()}
    if existing := [path for path in files if os.path.lexists(path)]:
        raise UsageError(f"{existing[0]} exists, and nothing was written. Give another folder: scsweep init DIR.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    return list(files), len(found)
