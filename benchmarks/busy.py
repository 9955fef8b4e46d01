"""How busy a mixed sweep keeps two cores: its tasks' own seconds over twice its wall time.

python -m benchmarks.busy COHORT.csv OUT_DIR [METHODS]

OUT_DIR must be new. The wall time includes starting Python and Ray, and writing the tables and MLflow.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import SCSWEEP, timed
from scsweep.tasks.store.shards import Store

WORKERS = 2

if __name__ == "__main__":
    cohort, out, *methods = sys.argv[1:]
    Path(out).mkdir(parents=True)
    command = [*SCSWEEP, "run", cohort, "--out", out, "--workers", str(WORKERS), *(f"--methods={m}" for m in methods)]
    wall, store = timed(lambda: subprocess.run(command, check=True)), Store(out)
    infos = {
        kind: [store.require(kind, key).info for key in store.keys(kind)] for kind in ("cells", "embeddings", "scores")
    }
    seconds = {kind: sum(info.get("score", info)["seconds"] for info in own) for kind, own in infos.items()}
    print(f"{wall:.0f} s; in tasks " + ", ".join(f"{kind} {total:.0f} s" for kind, total in seconds.items()))
    print(f"{sum(seconds.values()) / (WORKERS * wall):.1%} busy")
