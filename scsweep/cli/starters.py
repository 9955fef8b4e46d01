"""Ready-made sweeps: the demo, and the files that `scsweep init` writes."""

import os
from pathlib import Path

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
    sets: dict[str, tuple[str, int] | None] = {"pbmc68k_reduced": None}
    sets |= {f"simulated_{kind}_{i}": (kind, i) for kind, n in _SIMULATED.items() for i in range(1, n + 1)}
    rows = (f"{name}.h5ad,{'simulated' if recipe else 'Zheng et al. 2017'}\n" for name, recipe in sets.items())
    texts = {"cohort.csv": "path,origin\n" + "".join(rows), "demo.yaml": _DEMO_SWEEP}
    OwnedFiles(Files(folder), "demo").write({name: text.encode() for name, text in texts.items()})
    for name, recipe in sets.items():
        if not os.path.lexists(folder / f"{name}.h5ad"):
            data = simulate(recipe[0], _SIMULATED_CELLS, seed=recipe[1]) if recipe else bundled_pbmc()
            with replacing(folder / f"{name}.h5ad") as partial:
                data.write_h5ad(partial, compression="gzip")
    return folder / "demo.yaml"


def write_starter(folder: Path) -> tuple[list[Path], int]:
    """Write a sweep file, a method and a table of the h5ad files under `folder`; also return their count."""
    import csv
    import io

    found = sorted(path.relative_to(folder) for pattern in ("*.h5ad", "*/*.h5ad") for path in folder.glob(pattern))
    table = io.StringIO()
    # "./" keeps a spreadsheet from reading a file's name as a formula.
    csv.writer(table, lineterminator="\n").writerows([("path", "study"), *((f"./{p.as_posix()}", "") for p in found)])
    files = {folder / name: text for name, text in (_STARTER_FILES | {"cohort.csv": table.getvalue()}).items()}
    if taken := [path for path in files if os.path.lexists(path)]:
        raise UsageError(f"{taken[0]} exists, and nothing was written. Give another folder: scsweep init DIR.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    return list(files), len(found)
