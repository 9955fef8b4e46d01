"""Files that this machine's R writes now, so that a new release of Seurat or Bioconductor is noticed."""

import os
import shutil
import subprocess

import pytest

from tests.unit.cohort.test_r_objects import FOLDER, assert_as_r_reports

pytestmark = [pytest.mark.environments, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(("kind", "package"), [("seurat", "Seurat"), ("sce", "SingleCellExperiment")])
def test_counts_columns_and_reductions_are_those_that_r_reports(tmp_path, kind, package):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", f"library({package})"]).returncode:
        pytest.skip(f"needs Rscript on the PATH, with {package}")
    subprocess.run(["Rscript", FOLDER / "write.R", tmp_path, kind], check=True, env=os.environ | {"LANG": "C.UTF-8"})
    reports = list(tmp_path.glob("*.csv"))
    assert len(reports) == 2
    for report in reports:
        assert_as_r_reports(report.with_suffix(".rds"))
