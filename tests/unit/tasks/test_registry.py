"""Suites from outside, and the roles that they read."""

import anndata
import numpy as np
import pytest

import scsweep
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.orchestrator.driver import plan_sweep
from scsweep.tasks.score import registry
from scsweep.tasks.score.declaration import FromCounts, Metric, Suite
from scsweep.tasks.score.inputs import SuiteResult
from tests.helpers import cli, written


def total_counts(counts, settings):
    return float(counts.raw.matrix.sum())


def follows_time(inputs, settings):
    assert list(inputs.columns) == ["time"], "it is shown only what is in its key"
    time = inputs.columns["time"]
    r = np.corrcoef(time.levels.astype(float)[time.codes], inputs.embedding[:, 0])[0, 1]
    return SuiteResult({"time_r": abs(r), "total": inputs.from_counts})


def time_suite(compute=follows_time):
    metrics = (Metric("time_r", "higher", "Correlation of the first axis with time"), Metric("total", None, "Counts"))
    return Suite("time", 1, metrics, compute, roles=("time",), from_counts=FromCounts("total", total_counts))


@pytest.fixture
def timed(data, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    registry.register_suite(time_suite())
    file = anndata.read_h5ad(data / "a.h5ad")
    file.obs["time"] = np.arange(80) % 7
    file.obs["day"] = np.arange(80) // 9
    file.write_h5ad(tmp_path / "timed.h5ad")
    return file


def test_a_registered_suite_runs_and_its_sweep_describes_itself(timed, tmp_path):
    options = {"suites": "time", "controls": False, "workers": 0, "tracking": False}
    results = scsweep.run(
        {"path": tmp_path / "timed.h5ad", "time_key": "day"}, ["pca", "ica"], out=tmp_path / "out", **options
    )
    values = results.table().query("method == 'pca'").set_index("metric")["value"]
    expected = abs(np.corrcoef(timed.obs["day"], results.embedding("timed", "pca")["z0"])[0, 1])
    assert values.to_dict() == pytest.approx({"time_r": expected, "total": timed.X.sum()})
    timed.obsm["z"] = results.embedding("timed", "pca").to_numpy()
    timed.obs["time"] = timed.obs["day"]
    assert scsweep.score(timed, suites="time", controls=False)["z"].to_dict() == pytest.approx(values.to_dict())

    del registry._registered["time"]
    stored = scsweep.load(tmp_path / "out")
    assert list(stored.compare()["metric"]) == ["time_r", "total"]
    assert "Correlation of the first axis with time" in (stored.report().parent / "metrics.html").read_text()


def test_each_suite_is_keyed_on_the_columns_that_it_reads_and_an_outside_one_on_its_code(timed, tmp_path):
    def keys(**fields):
        source = {"path": tmp_path / "timed.h5ad", **fields}
        sweep = build_sweep(source, methods="pca", suites=["time", "labels", "paper"], out=str(tmp_path / "out"))
        run = plan_sweep(sweep).manifest.runs[0]
        return run.score_keys | {"embed": run.embed_key}

    def changed(**fields):
        return {name for name, key in keys(**fields).items() if key != before[name]}

    before = keys()
    assert changed(time_key="day") == {"time"}
    assert changed(label_key="") == {"labels", "score"}
    assert changed(donor_key="day") == {"score"}
    registry.register_suite(time_suite(lambda inputs, settings: None))
    assert changed() == {"time"}


def test_names_cannot_clash(timed):
    with pytest.raises(scsweep.UsageError, match="'labels' is a built-in suite"):
        registry.register_suite(Suite("labels", 1, (), follows_time))
    with pytest.raises(scsweep.UsageError, match="both have a metric 'ari'"):
        registry.register_suite(Suite("mine", 1, (Metric("ari", None, ""),), follows_time))


def test_an_installed_package_offers_a_suite(tmp_path, monkeypatch):
    declaration = (
        "from scsweep.tasks.score.declaration import *\nS = Suite('acme', 1, (Metric('acme_m', None, ''),), '')"
    )
    files = {
        "acme.py": declaration,
        "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1",
        "acme-1.dist-info/entry_points.txt": "[scsweep.suites]\nacme = acme:S",
    }
    written(tmp_path, {name: text.encode() for name, text in files.items()})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert "acme_m" in cli("list", "metrics").stdout
