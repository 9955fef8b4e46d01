"""Building a pinned environment, once on each node."""

import json
import os
import platform
import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from scsweep.errors import ProgramError
from scsweep.methods.program import Environment
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.hashing import digest

from .process import run_logged

BUILD_SECONDS = 3600
NO_CONDA = "conda-forge packages need micromamba, mamba or conda on the PATH: see https://mamba.readthedocs.io."
# Each would let the user's own packages in among the pinned ones.
_LEAKS = (
    *("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_USER"),
    *("R_HOME", "R_LIBS", "R_LIBS_SITE"),
    "PYTHONDONTWRITEBYTECODE",  # And this would compile them again for every grid cell.
)
_SEALED = {"PYTHONNOUSERSITE": "1", **dict.fromkeys(("R_LIBS_USER", "R_PROFILE_USER", "R_ENVIRON_USER"), os.devnull)}


def environment_digest(environment: Environment) -> str:
    python = None if environment.conda else sys.version_info[:2]
    return digest(vars(environment), python)[:16]


def conda_tool() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _prefix(environment: Environment) -> Path:
    return cache_folder() / "environments" / f"{environment_digest(environment)}-{platform.machine()}"


def is_built(environment: Environment) -> bool:
    prefix = _prefix(environment)
    # A venv's python is a link, which an upgrade of the system breaks.
    return (prefix / "versions.json").exists() and (bool(environment.conda) or (prefix / "bin/python").exists())


def variables_in(environment: Environment) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    if not environment:
        return variables
    path = os.pathsep.join([str(_prefix(environment) / "bin"), variables.get("PATH", os.defpath)])
    return {name: value for name, value in variables.items() if name not in _LEAKS} | _SEALED | {"PATH": path}


def build(environment: Environment, launch_id: str) -> dict[str, str]:
    """Gives the versions of all that it holds. A failed build is not tried again in the same run."""
    prefix = _prefix(environment)
    versions, log, failure = prefix / "versions.json", prefix.with_suffix(".log"), prefix.with_suffix(".failed")
    make_in_cache(prefix.parent)
    with FileLock(prefix.with_suffix(".lock")):
        if not is_built(environment):
            if failure.exists() and (failed := json.loads(failure.read_text()))["run"] == launch_id:
                raise ProgramError(failed["reason"], failed["log"])
            shutil.rmtree(prefix, ignore_errors=True)
            log.write_text("")
            try:
                for step in _steps(environment, prefix):
                    run_logged(step, prefix.parent, variables_in(environment), log, BUILD_SECONDS)
            except ProgramError as error:
                shutil.rmtree(prefix, ignore_errors=True)
                reason = f"Its environment failed to build: {error}"
                failure.write_text(json.dumps({"run": launch_id, "reason": reason, "log": error.log}))
                raise ProgramError(reason, error.log) from None
            unfinished = versions.with_suffix(".partial")
            unfinished.write_text(json.dumps(_versions(prefix)))
            unfinished.replace(versions)
        return json.loads(versions.read_text())


def _steps(environment: Environment, prefix: Path) -> list[list[str]]:
    create = [sys.executable, "-m", "venv", str(prefix)]
    if environment.conda:
        if (tool := conda_tool()) is None:
            raise ProgramError(NO_CONDA)
        packages = [*environment.conda, *["pip"] * bool(environment.pip or environment.pip_no_deps)]
        create = [
            tool,
            "create",
            "--yes",
            "--prefix",
            str(prefix),
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
        ]
    # Most modules are never imported, and compiling them all is most of an install.
    install = [str(prefix / "bin/python"), "-m", "pip", "install", "--no-input", "--no-compile"]
    install += ["--disable-pip-version-check"]
    return [
        create,
        *[[*install, *environment.pip]] * bool(environment.pip),
        *[[*install, "--no-deps", *environment.pip_no_deps]] * bool(environment.pip_no_deps),
    ]


def _versions(prefix: Path) -> dict[str, str]:
    conda = [json.loads(record.read_bytes()) for record in prefix.glob("conda-meta/*.json")]
    pip = distributions(path=list(map(str, prefix.glob("lib/python*/site-packages"))))
    return dict(sorted([*((p["name"], p["version"]) for p in conda), *((p.name, p.version) for p in pip if p.name)]))
