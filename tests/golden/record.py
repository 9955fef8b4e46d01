"""The record of each stage's version and output. Renew it with ``python -m tests.golden.record``."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.golden.outputs import stages

RECORD = Path(__file__).with_name("record.json")
# Another processor rounds float32 sums in another order.
TOLERANCE = 5e-4


def differences(recorded, output):
    """The names of the parts that differ. Text is compared exactly."""

    def same(one, other):
        if isinstance(one, list) and isinstance(other, list):
            return np.allclose(one, other, rtol=TOLERANCE, atol=TOLERANCE)
        return one == other

    return sorted(name for name in recorded.keys() & output.keys() if not same(recorded[name], output[name]))


def renewed(record, current):
    """Raises `SystemExit` where an output has changed and its version has not been raised."""
    result = {}
    for stage, entry in current.items():
        old = record.get(stage)
        if old and entry["version"] <= old["version"]:
            if changed := differences(old["output"], entry["output"]):
                sys.exit(f"{stage} is still {entry['version']}, but these changed: {', '.join(changed)}. Raise it.")
            # The old numbers stay, so that small changes cannot add up unseen.
            entry = entry | {"output": {name: old["output"].get(name, new) for name, new in entry["output"].items()}}
        result[stage] = entry
    return result


def main():
    current = {}
    for stage, (version, compute) in stages().items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder
            current[stage] = {"version": version, "output": compute(Path(folder))}
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    RECORD.write_text(json.dumps(renewed(record, current), indent=1) + "\n")


if __name__ == "__main__":
    main()
