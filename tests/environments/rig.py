import os
import subprocess
import uuid
from dataclasses import replace
from pathlib import Path

import scsweep
from scsweep.tasks.embed.external.environments import build, variables_in
from scsweep.tasks.embed.external.weights import fetch


def in_environment(method, *command, **options):
    """Run a command in a method's own environment, as for writing a test checkpoint. Gives what it prints."""
    environment = method.function.environment
    build(environment, uuid.uuid4().hex)
    variables = variables_in(environment) | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    run = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def upstream_code(method):
    """The authors' unpackaged code: $SCSWEEP_TEST_CODE/METHOD where that is set, or else from its publisher."""
    if folder := os.environ.get("SCSWEEP_TEST_CODE"):
        return Path(folder) / method.name
    # The whole repository, for the scripts that the method itself does not read.
    published = method.function.assets["code"]
    return fetch(replace(published, files=["all"], urls={"all/": published.urls["./"]}), lambda *_: None) / "all"


def swept(method, files, out, **settings):
    """A real sweep of one method. Gives the results, and its grid cells by dataset."""
    given = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    options = {"suites": ["geometry"], "controls": False, "workers": 0, "tracking": False}
    results = scsweep.run(files, [method], out=out, settings=given, **options)
    return results, results.cells().set_index("dataset")


def assert_ok(cells, *datasets):
    for dataset in datasets:
        assert cells.loc[dataset, "status"] == "ok", (
            f"{cells.loc[dataset, 'reason']}\n{cells.loc[dataset, 'traceback']}"
        )
