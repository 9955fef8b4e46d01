import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import anndata
import numpy as np
import pandas as pd
import pytest

import scsweep
from scsweep.cli.listing import TOPICS, as_markdown
from scsweep.methods.groups import BUILTIN
from scsweep.tasks.score.registry import builtin_metrics
from tests.helpers import ROOT, SCSWEEP, cli


def test_help_imports_nothing_heavy():
    run = subprocess.run([sys.executable, "-X", "importtime", *SCSWEEP[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "ray", "mlflow", "torch", "pyarrow"}
    assert all(
        f"\n  {name} " in run.stdout
        for name in ["run", "status", "compare", "ui", "score", "list", "init", "demo", "check", "fetch", "report"]
    )


def test_list_shows_every_declaration():
    shown = {line.split()[0] for line in cli("list").stdout.splitlines() if line.strip()}
    assert {*BUILTIN, *builtin_metrics(), "epochs", "min_features", "clustering"} <= shown


@pytest.mark.parametrize("topic", TOPICS)
def test_the_docs_tables_are_those_of_list(topic):
    assert any(as_markdown(TOPICS[topic]()) in page.read_text() for page in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize(
    "arguments", ["run gone.h5ad --out o", "run x --set epochs", "status .", "compare .", "ui .", "score gone.h5ad"]
)
def test_bad_usage_exits_2_with_one_line(tmp_path, arguments):
    run = cli(*arguments.split(), cwd=tmp_path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert run.stderr.startswith("Error: ")
    assert not list(tmp_path.iterdir())


def on_a_terminal(arguments, folder):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen([*SCSWEEP, *arguments], cwd=folder, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # How a terminal says that the other end has closed.
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    return process.wait(), shown.decode()


def test_from_init_to_compare(tmp_path, data):
    (tmp_path / "=1+1 [red].h5ad").symlink_to(data / "a.h5ad")
    (tmp_path / "empty.h5ad").touch()
    assert cli("init", cwd=tmp_path).returncode == 0
    assert cli("init", cwd=tmp_path).returncode == 2
    assert "=1+1 [red]" in cli("run", "sweep.yaml", "--dry-run", cwd=tmp_path).stdout
    assert not (tmp_path / "runs").exists()

    code, shown = on_a_terminal(["run", "sweep.yaml", "--set", "epochs=1", "--no-controls"], tmp_path)
    assert code == 1
    assert all(part in shown for part in ("━", "4/4 done, 0 failed", " running", " left", "empty.h5ad is truncated"))
    out = tmp_path / "runs/first"
    assert json.loads(cli("status", out, "--json").stdout) == {"ok": 4, "failed": 5, "skipped": 1, "pending": 0}

    shown = cli("compare", out).stdout
    assert all(part in shown for part in ("ranked by agreement with labels", "whitened_pcs", "RNA: the answer"))
    shown = cli("compare", out, "--metrics", "asw").stdout
    assert all(part in shown for part in ("each method minus ccvgae", "only the score can be tested"))
    table = pd.read_csv(io.StringIO(cli("compare", out, "--reference", "pca", "--csv", "-").stdout))
    assert list(table["difference"]) == pytest.approx(list(scsweep.load(out).compare("pca")["difference"]), nan_ok=True)
    assert "Did you mean 'pca'" in cli("compare", out, "--reference", "pcaa").stderr


def test_score_reads_obsm_and_a_bad_entry_fails_alone(tmp_path, data):
    file = anndata.read_h5ad(data / "a.h5ad")
    z = np.random.default_rng(0).normal(size=(80, 4))
    file.obsm = {"X_good": z, "X_nan": z * np.nan}
    file.write_h5ad(tmp_path / "x.h5ad")
    run = cli("score", tmp_path / "x.h5ad", "--embeddings", "X_good,X_nan", "--csv", tmp_path / "scores.csv")
    assert run.returncode == 1
    assert "X_nan: 53 failed: The embedding has NaN" in run.stdout
    good = pd.read_csv(tmp_path / "scores.csv").query("embedding == 'X_good'")
    expected = scsweep.score(z, file.obs["cell_type"], file.obs["batch"]).dropna()
    assert good.set_index("metric")["value"][expected.index].to_dict() == pytest.approx(expected.to_dict())
    assert all(part in run.stdout for part in ("\nrank ", "held_out ", "asw †", "blobs"))
    assert "Choose from: X_good, X_nan" in cli("score", tmp_path / "x.h5ad", "--embeddings", "X_pca").stderr
