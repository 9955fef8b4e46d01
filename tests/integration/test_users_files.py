"""Every command leaves a user's files alone, or refuses by name."""

import json
import shutil
import tarfile

import anndata
import pandas as pd
import pytest
from typer.testing import CliRunner

import scsweep
from scsweep.cli.main import app
from tests.helpers import ROOT, free_port, written

MINE = b"mine,too\n1,2\n"
QUICK = ["--methods", "pca", "--suites", "held_out", "--no-controls", "--workers", "0", "--no-tracking"]
SWEEP_NAMES = [
    *("sweep.json", "results.parquet", "statistics/ranks.csv", "statistics", "files.json", "resources.json"),
    *(".views", ".driver.lock", ".scsweep-sweep-files.json"),
]


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refuses(folder, name, *arguments):
    """With a user's file of that name, the command changes nothing in the folder."""
    if (folder / name).is_dir():
        shutil.rmtree(folder / name)
    before = files_in(written(folder, {name: MINE}))
    code, output = command(*arguments)
    assert code == 2
    assert name in output
    assert before.items() <= files_in(folder).items()


@pytest.fixture(scope="module")
def finished(tmp_path_factory, data):
    """A sweep with a report and a case study."""
    folder = tmp_path_factory.mktemp("finished")
    shutil.copy(data / "a.h5ad", folder)
    results = scsweep.run(
        folder / "a.h5ad", "pca", out=folder / "sweep", suites="paper", controls=False, workers=0, tracking=False
    )
    results.report()
    assert command("interpret", folder / "sweep", "--dataset", "a", "--method", "pca", "--out", folder / "case")[0] == 0
    return folder


@pytest.fixture
def sweep(finished, tmp_path):
    return shutil.copytree(finished / "sweep", tmp_path / "sweep")


@pytest.mark.parametrize("name", [*SWEEP_NAMES, "shards", "mlflow.db", "mlflow.db.backup", "mlflow-artifacts"])
def test_run_refuses_a_users_folder_that_has_one_of_its_names(tmp_path, data, name):
    assert_refuses(tmp_path, name, "run", data / "a.h5ad", "--out", tmp_path, *QUICK)


@pytest.mark.parametrize("name", SWEEP_NAMES)
def test_run_refuses_when_a_file_of_its_sweep_was_changed(sweep, data, name):
    assert_refuses(sweep, name, "run", data / "a.h5ad", "--out", sweep, *QUICK)


def test_a_users_shards_do_not_pass_for_a_sweep(tmp_path, data):
    written(tmp_path, {"shards/scores/part-0.arrow": MINE})
    assert_refuses(tmp_path, "results.parquet", "run", data / "a.h5ad", "--out", tmp_path, *QUICK)


def test_run_leaves_other_files_in_folders_of_its_own_names(tmp_path, data):
    names = (".partial/draft", ".scsweep-partial/draft", "statistics/mine.csv", "report/index.html", "set-aside/x")
    mine = dict.fromkeys(names, MINE)
    for seed in "01":
        assert command("run", data / "a.h5ad", "--out", written(tmp_path, mine), "--seeds", seed, *QUICK)[0] == 0
        assert mine.items() <= files_in(tmp_path).items()


def test_a_sweep_resumes_after_its_manifest_or_a_table_is_deleted(sweep, data):
    for name in ("sweep.json", "results.parquet", ".scsweep-sweep-files.json"):
        (sweep / name).unlink()
    assert command("run", data / "a.h5ad", "--out", sweep, *QUICK)[0] == 0
    assert "held_out" in set(pd.read_parquet(sweep / "results.parquet")["suite"])


def test_report_keeps_a_users_files_and_refuses_to_replace_an_edited_page(sweep):
    report = sweep / "report"
    mine = {f"{name}/mine.png": MINE for name in ("figures", "tables", "static", "maps", "datasets", "methods")}
    written(report, mine)
    assert command("report", sweep)[0] == 0
    assert mine.items() <= files_in(report).items()
    assert_refuses(report, "static/atlas.css", "report", sweep)


def test_report_refuses_a_folder_filled_with_a_users_files_of_its_names(finished, tmp_path):
    names = [name for name in files_in(finished / "sweep/report") if not name.startswith(".")]
    mine = dict.fromkeys(names, MINE)
    code, output = command("report", finished / "sweep", "--out", written(tmp_path, mine))
    assert code == 2
    assert f"and {len(names) - 5} more" in output
    assert files_in(tmp_path) == mine


def test_another_grid_removes_the_report_but_for_what_a_user_changed(sweep, finished):
    same = ["run", finished / "a.h5ad", "--out", sweep, *QUICK, "--suites", "paper"]
    (sweep / "results.parquet").unlink()
    assert command(*same)[0] == 0
    assert (sweep / "report/index.html").exists()
    mine = {"figures/mine.png": MINE, "tables/ranks.csv": MINE}
    written(sweep / "report", mine)
    code, output = command("run", finished / "a.h5ad", "--out", sweep, *QUICK)
    assert code == 0
    assert "stay and are outdated: tables/ranks.csv" in output
    assert {name for name in files_in(sweep / "report") if not name.startswith(".")} == mine.keys()


@pytest.mark.parametrize("name", ["cells.csv", "figure.png"])
def test_interpret_refuses_a_users_file(finished, tmp_path, name):
    assert_refuses(
        tmp_path, name, "interpret", finished / "sweep", "--dataset", "a", "--method", "pca", "--out", tmp_path
    )


def test_interpret_replaces_its_own_files_and_leaves_a_name_that_it_does_not_need(finished, tmp_path):
    out = shutil.copytree(finished / "case", tmp_path / "case")
    assert not (out / "clusters.csv").exists()
    written(out, {"clusters.csv": MINE})
    assert command("interpret", finished / "sweep", "--dataset", "a", "--method", "pca", "--out", out)[0] == 0
    assert (out / "clusters.csv").read_bytes() == MINE


@pytest.mark.parametrize("name", ["demo-data/cohort.csv", "demo-data/demo.yaml"])
def test_demo_refuses_a_users_file(tmp_path, name):
    assert_refuses(tmp_path / "demo-data", name.partition("/")[2], "demo", "--out", tmp_path, "--workers", 0)


@pytest.mark.parametrize("name", ["sweep.yaml", "my_method.py", "cohort.csv"])
def test_init_refuses_a_users_file(tmp_path, name):
    assert_refuses(tmp_path, name, "init", tmp_path)


def test_ui_refuses_a_users_file_under_the_name_of_its_lock(sweep):
    assert_refuses(sweep, ".mlflow.lock", "ui", sweep, "--port", free_port())


@pytest.mark.parametrize(
    "name", ["sweep/sweep.json", "sweep/statistics/ranks.csv", "sweep/report/tables/ranks.csv", "a.h5ad"]
)
@pytest.mark.parametrize("through_a_link", [False, True])
def test_csv_refuses_a_file_of_the_sweep_or_its_data(finished, tmp_path, name, through_a_link):
    before = files_in(finished)
    (tmp_path / "link.csv").symlink_to(finished / name)
    target = tmp_path / "link.csv" if through_a_link else finished / name
    for action in ("compare", "stability"):
        code, output = command(action, finished / "sweep", "--csv", target)
        assert (code, "belongs to the sweep or its data" in output) == (2, True)
    assert files_in(finished) == before


def test_csv_overwrites_any_other_file_but_a_cohort_table(finished, tmp_path):
    written(tmp_path, {"old.csv": MINE, "cohort.csv": b"id,Path\na,a.h5ad\n"})
    assert command("stability", finished / "sweep", "--csv", tmp_path / "old.csv")[0] == 0
    assert set(pd.read_csv(tmp_path / "old.csv")["method"]) == {"pca"}
    assert "is a cohort table" in command("stability", finished / "sweep", "--csv", tmp_path / "cohort.csv")[1]


def test_score_refuses_to_write_its_csv_over_its_file(finished, tmp_path):
    file, cells = tmp_path / "a.h5ad", anndata.read_h5ad(finished / "a.h5ad")
    cells.obsm["X_mine"] = cells.X[:, :5].toarray()
    cells.write_h5ad(file)
    before = file.read_bytes()
    assert "belongs to the sweep or its data" in command("score", file, "--suites", "held_out", "--csv", file)[1]
    assert file.read_bytes() == before


def test_a_folder_of_0_2_0_reports_and_resumes_and_loses_no_file(tmp_path, data):
    with tarfile.open(ROOT / "tests/stored/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "sweep"
    old_report = {
        "catalogue.json": json.dumps({"generator": "scsweep 0.2.0"}).encode(),
        "index.html": b"edited by a user",
        "datasets/gone-0a1b2c.html": b"of an earlier grid",
    }
    written(folder / "report", old_report | {"figures/mine.png": MINE})
    written(folder, {"statistics/ranks.csv": b"annotated by a user"})
    assert command("report", folder)[0] == 0
    assert not (folder / "report/datasets/gone-0a1b2c.html").exists()
    assert command("run", data / "a.h5ad", "--out", folder, *QUICK)[0] == 0
    assert {*old_report.values(), b"annotated by a user"} <= set(files_in(folder / "set-aside").values())
    assert files_in(folder / "report") == {"figures/mine.png": MINE}
