"""A sweep stored in any released format must open, whole. Never regenerate these folders."""

from pathlib import Path

import numpy as np
import pandas as pd

import scsweep

FORMAT_1 = Path(__file__).parents[2] / "stored/0.1.0"


def test_format_1():
    """One simulated dataset, with pca (ok), lsi (skipped) and a method whose output is constant."""
    results = scsweep.load(FORMAT_1)
    assert results.status() == {"ok": 1, "failed": 1, "skipped": 1, "pending": 0}
    written = pd.read_parquet(FORMAT_1 / "results.parquet")
    pd.testing.assert_frame_equal(results.table()[written.columns].convert_dtypes(), written.convert_dtypes())
    z = results.embedding("simulated", "pca")
    value = written.query("method == 'pca' and metric == 'trajectory_directionality'")["value"].item()
    np.testing.assert_allclose(z.var().iloc[0] / z.var().sum(), value, rtol=1e-5)
    assert results.maps("simulated", "pca").shape == (50, 6)
    assert results.annotations("simulated")["label"].str.startswith("type").all()
    assert list(results.rank()["method"]) == ["pca", "flat"]
    assert results.cells()["reason"].str.contains("constant").sum() == 1
