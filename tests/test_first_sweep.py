"""One real sweep on Ray, through the commands that the README starts with."""

import pandas as pd

import scsweep
from tests.helpers import cli, triplet, written
from tests.mlflow_runs import runs_in


def test_check_run_compare_and_report(tmp_path, data):
    import anndata

    folder = written(tmp_path / "tenx", triplet(anndata.read_h5ad(data / "a.h5ad")))
    sources = [data / "pbmc.h5ad", folder]
    assert "RNA, 80 cells × 1,000 features" in cli("check", *sources).stdout

    out = tmp_path / "first"
    run = cli("run", *sources, "--methods", "ccvgae,pca,harmony", "--set", "epochs=2", "--out", out)
    assert run.returncode == 0, run.stderr
    assert "MLflow is not up to date" not in run.stderr
    results = scsweep.load(out)
    assert results.status() == {"ok": 14, "failed": 0, "skipped": 2, "pending": 0}
    (answer,) = results.answer().itertuples()
    assert answer.leader == "pca"
    assert run.stdout.endswith(f"{answer.text}\n")
    assert cli("compare", out).stdout.endswith(f"{answer.text}\n")

    stored = pd.read_parquet(out / "results.parquet").query("dataset == 'pbmc' and method == 'pca'")
    tracked = runs_in(out)[1]["pbmc / pca / seed 42"].data.metrics
    assert stored.set_index("metric")["value"].dropna().to_dict().items() <= tracked.items()
    assert cli("report", out).returncode == 0
    assert "pca leads with a score of" in (out / "report/index.html").read_text()
