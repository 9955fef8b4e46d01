import os
import subprocess
import uuid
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
    return fetch(method.function.assets["code"], lambda *_: None)


def swept(method, files, out, **settings):
    """A real sweep of one method. Gives the results, and its runs by dataset."""
    given = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    results = scsweep.run(files, [method], out=out, settings=given, suites=["geometry"], controls=False)
    return results, results.cells().set_index("dataset")


def assert_ok(cells, *datasets):
    for dataset in datasets:
        assert cells.loc[dataset, "status"] == "ok", (
            f"{cells.loc[dataset, 'reason']}\n{cells.loc[dataset, 'traceback']}"
        )
