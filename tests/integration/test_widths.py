"""Every view of the ranking says how wide each method's embeddings are."""

import re

import numpy as np
import pytest

import scsweep
from scsweep.cli.render.ranking import show_comparison
from scsweep.cohort.examples import simulate


def by_size(data):
    return data.X[:, : len(data.X) // 10]


def broken(data):
    return np.zeros((len(data.X), 3))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("widths")
    for n_cells in (60, 70):
        simulate("rna", n_cells, n_cells).write_h5ad(folder / f"{n_cells}.h5ad")
    options = {"suites": ["score"], "controls": False, "workers": 0, "tracking": False}
    return scsweep.run(sorted(folder.glob("*.h5ad")), ["pca", by_size, broken], out=folder / "out", **options)


def test_rank(results):
    widths = results.rank().set_index("method")[["min_width", "width"]]
    assert widths.loc[["pca", "by_size"]].to_numpy().tolist() == [[10, 10], [6, 7]]
    assert widths.loc["broken"].isna().all()


def test_compare(results, capsys):
    show_comparison(results)
    shown = capsys.readouterr().out
    for line in (r"method +width ", r"pca +10 ", r"by_size +6–7 ", r"broken +- "):
        assert re.search(f"^ *{line}", shown, re.MULTILINE)


def test_the_report(results, tmp_path):
    results.report(tmp_path)
    (page,) = tmp_path.rglob("index.html")
    assert re.search(r">by_size</a></th>\s*<td>6–7</td>", page.read_text())
