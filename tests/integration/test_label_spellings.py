"""Scores do not depend on how a label is spelt."""

import numpy as np
import pandas as pd

import scsweep


def test_a_trailing_space_changes_no_score(caplog):
    labels = np.repeat(["Mono", "NK"], 40).astype(object)
    z = np.random.default_rng(0).normal(size=(80, 3)) + 3 * (labels == "NK")[:, None]
    untidy = labels + np.tile(["", "", " ", ""], 20)
    clean, unified = (scsweep.score(z, labels=given, suites=["labels"]) for given in (labels, untidy))
    pd.testing.assert_frame_equal(pd.DataFrame(clean), pd.DataFrame(unified))
    assert "taken as one level" in caplog.text
