"""Time each command, and its API call in a process that has imported nothing else, on a finished sweep.

python -m benchmarks.commands SWEEP_DIR FILE.h5ad [METHOD]

FILE is a dataset of that sweep. `score` is timed on a copy that also holds METHOD's embedding, ccvgae's by default.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import anndata
import h5py

import scsweep
from benchmarks.timing import SCSWEEP, timed


def seconds(command: list[object]) -> str:
    return f"{timed(partial(subprocess.run, list(map(str, command)), check=True, stdout=subprocess.DEVNULL)):6.1f} s"


if __name__ == "__main__":
    sweep, file, method = sys.argv[1], Path(sys.argv[2]), [*sys.argv[3:], "ccvgae"][0]
    with tempfile.TemporaryDirectory(dir=sweep) as scratch:
        scored = shutil.copy(file, scratch)
        with h5py.File(scored, "a") as copy:
            z = scsweep.load(sweep).embedding(file.stem, method).reindex(anndata.io.read_elem(copy["obs"]).index)
            anndata.io.write_elem(copy, "obsm", {"X_z": z.fillna(0).to_numpy()})
        opened = f"scsweep.load({sweep!r})"
        calls = [
            (["--help"], "scsweep.run"),
            (["check", file], None),
            (["status", sweep], f"{opened}.status()"),
            (["compare", sweep], f"r = {opened}; r.rank(); r.compare()"),
            (["score", scored], f"import anndata; scsweep.score(anndata.read_h5ad({scored!r}))"),
            (["report", sweep, "--out", f"{scratch}/a"], f"{opened}.report({scratch + '/b'!r})"),
            (
                ["interpret", sweep, "--dataset", file.stem, "--method", method, "--out", f"{scratch}/c"],
                f"{opened}.interpret({file.stem!r}, {method!r})",
            ),
        ]
        for words, code in calls:
            from_python = f"  API {seconds([sys.executable, '-Pc', f'import scsweep; {code}'])}" if code else ""
            print(f"{words[0]:10} command {seconds([*SCSWEEP, *words])}{from_python}", flush=True)
