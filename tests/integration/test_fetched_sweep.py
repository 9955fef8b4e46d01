"""A sweep whose datasets come from a local imitation of GEO."""

from pathlib import Path

import scsweep
from scsweep.cohort.examples import simulate
from tests.archive import publish_simulated_series
from tests.helpers import cli


def test_a_sweep_names_accessions_and_a_cell_table(archive, tmp_path):
    publish_simulated_series(archive)
    labels = simulate("rna", 60, 0).obs.rename(columns={"cell_type": "Cell Type"}).assign(note="")
    labels.to_csv(tmp_path / "cells.csv", sep=";")
    sources = [
        {"path": "GSM2001", "modality": "atac", "cell_table": tmp_path / "cells.csv"},
        {"path": "GSE1001", "exclude": "a pilot"},
        "GSE1002",
        {"id": "restricted_1", "restricted": "yes"},
    ]

    def sweep():
        return scsweep.run(
            sources, ["pca"], out=tmp_path / "out", controls=False, workers=0, suites=["labels", "held_out"]
        )

    assert "GSE1001 would be fetched" in cli("run", "GSE1001", "--out", tmp_path / "out", "--dry-run").stdout
    assert not archive.asked
    results = sweep()
    assert results.cells().set_index("dataset")["status"].to_dict() == {
        **{"GSM2001": "ok", "GSE1001": "ok"},
        **{"GSE1002": "failed", "restricted_1": "failed"},
    }
    assert list(results.rank()["datasets"]) == ["GSM2001"]
    assert list(results.annotations("GSM2001")["label"]) == list(labels["Cell Type"])

    def keys(results):
        return results.table().query("dataset == 'GSM2001' and metric == 'ari'")[["embed_key", "score_key"]].iloc[0]

    labels.assign(note="edited").to_csv(tmp_path / "cells.csv")
    assert keys(sweep()).equals(keys(results))
    labels.assign(**{"Cell Type": ["a", "b"] * 30}).to_csv(tmp_path / "cells.csv")
    assert list(keys(sweep()) == keys(results)) == [True, False]
    assert Path(results.datasets().loc["GSM2001", "source"]).name == "GSM2001"
    files = results.files().query("dataset == 'GSE1001'").set_index("file")
    assert files["read"].sum() == 5
    assert "lists reads, not counts" in files.loc["GSM2001_fragments.tsv.gz", "reason"]
