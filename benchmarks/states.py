"""How well cell states inferred from markers agree with a blood dataset's own labels, which are hidden for this.

python -m benchmarks.states OUT_DIR METHOD COUNTS.h5ad:LABEL_COLUMN ...
"""

import sys
from pathlib import Path

import pandas as pd

import scsweep
from scsweep.cohort.readers.h5ad import read_obs

if __name__ == "__main__":
    out, method, *sources = sys.argv[1:]
    columns = {Path(path): column for path, _, column in (source.rpartition(":") for source in sources)}
    results = scsweep.run(list(columns), [method], out=out, label_key="", suites="paper", controls=False)
    for path, column in columns.items():
        states = results.interpret(path.stem, method).cells["inferred_state"]
        shares = pd.crosstab(read_obs(path).loc[states.index, column], states, normalize="index")
        for label, row in shares.iterrows():
            print(
                f"{path.stem}, {label}: "
                + ", ".join(f"{state} {share:.0%}" for state, share in row.nlargest(3).items())
            )
