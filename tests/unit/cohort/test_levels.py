"""Levels whose spellings differ by accident."""

import numpy as np
import pandas as pd

from scsweep.checking import check_sources
from scsweep.cohort.levels import unify_spellings
from tests.unit.cohort.samples import cells


def test_spellings_of_one_level_become_the_most_frequent():
    spelt = [
        "t cell",
        "T cell",
        "T cell",
        "T\u00a0cell ",
        "B\u00e9ta",
        "Be\u0301ta",
        "T cells",
        " ",
        "NA",
        None,
        np.nan,
    ]
    values, notes = unify_spellings(spelt)
    assert list(values) == ["T cell"] * 4 + ["B\u00e9ta"] * 2 + ["T cells"] + [None] * 4
    assert len(notes) == 2


def test_a_spreadsheets_failed_lookup_is_missing():
    assert list(unify_spellings(["T cell", "#N/A", "#REF!", "#1"])[0]) == ["T cell", None, None, "#1"]


def test_short_codes_keep_their_case():
    values, notes = unify_spellings(["AA", "Aa", "aa", "aa ", "aa"])
    assert list(values) == ["AA", "Aa", "aa", "aa", "aa"]
    assert "kept apart" in notes[-1]


def test_check_counts_the_levels_once_and_says_so(tmp_path):
    data = cells()
    data.obs["cell_type"] = ["Mono", "mono ", "NK"] * 10
    data.write_h5ad(tmp_path / "x.h5ad")
    pd.DataFrame({"batch": ["Day 1", "day 1", "Day 2"] * 10}, data.obs_names).to_csv(tmp_path / "t.csv")
    (found,) = check_sources([str(tmp_path / "x.h5ad")], {"cell_table": tmp_path / "t.csv"}, {})
    assert (found["labels"]["levels"], found["batches"]["levels"]) == (2, 2)
    assert [note.split(",")[0] for note in found["notes"] if "one level" in note] == ["in 'cell_type'", "in 'batch'"]
