from tests.helpers import ROOT

FOLDERS = ("scsweep", "orchestrator", "analysis", "tasks", "methods", "cohort")


def test_no_folder_has_over_15_source_files():
    packages = [file.parent for folder in FOLDERS for file in (ROOT / folder).rglob("__init__.py")]
    assert len(packages) > len(FOLDERS)
    assert [package for package in packages if len(list(package.glob("*.py"))) > 15] == []
