"""Each pipeline's output as a whole."""

import json

import pytest

from scsweep.checking import check_sources

pytestmark = pytest.mark.filterwarnings("ignore")


def test_layouts_rebuilt_from_public_reports(shared):
    folder = shared / "data/pipelines"
    wrong = {}
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        options = {
            flag[2:].replace("-", "_"): value for flag, value in zip(case["args"][::2], case["args"][1::2], strict=True)
        }
        if "cell_table" in options:
            options["cell_table"] = folder / options["cell_table"]
        (found,) = check_sources([str(folder / case["path"])], options, {})
        if found["error"]:
            wrong[name] = found["error"]
            continue
        labels = found["labels"] or {}
        found |= {"n_labels": labels.get("levels"), "labels_missing": labels.get("missing"), **found["filters"]}
        found["n_batches"] = (found["batches"] or {}).get("levels")
        want = dict(case["want"])
        if want.pop("total_counts_or", None) == found["total_counts"]:
            del want["total_counts"]
        if differing := {key: (found[key], value) for key, value in want.items() if found[key] != value}:
            wrong[name] = differing
    assert wrong == {}
