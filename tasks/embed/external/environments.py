"""Building a pinned environment, once on each node."""

import json
import os
import platform
import shutil
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from scsweep.errors import ProgramError
from scsweep.methods.program import Environment
from scsweep.tasks.embed.isolation.client import ForkServer
from scsweep.util.atomic import replacing
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.hashing import digest

from .interpreters import OWN_PYTHON, find_python
from .process import run_command

BUILD_SECONDS = 3600
_GET_CONDA = "micromamba, mamba or conda on the PATH: see https://mamba.readthedocs.io."
# Each would let the user's own packages in among the pinned ones.
_LEAKS = (
    *("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_USER"),
    *("R_HOME", "R_LIBS", "R_LIBS_SITE"),
    "PYTHONDONTWRITEBYTECODE",  # And this would compile them again for every run.
)
_SEALED = {"PYTHONNOUSERSITE": "1", **dict.fromkeys(("R_LIBS_USER", "R_PROFILE_USER", "R_ENVIRON_USER"), os.devnull)}


def environment_digest(environment: Environment) -> str:
    return digest(vars(environment) | {"python": _python_of(environment)})[:16]


def _python_of(environment: Environment) -> str:
    return environment.python or ("" if environment.conda else OWN_PYTHON)


def check_buildable(environment: Environment) -> None:
    """Raises `ProgramError` if this node has neither the environment nor the tools to start it with."""
    if environment and not is_built(environment):
        _create(environment, _prefix(environment))


def _conda_tool() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _prefix(environment: Environment) -> Path:
    return cache_folder() / "environments" / f"{environment_digest(environment)}-{platform.machine()}"


def is_built(environment: Environment) -> bool:
    prefix = _prefix(environment)
    # A venv's python is a link, which an upgrade of the system breaks.
    return (prefix / "versions.json").exists() and (bool(environment.conda) or (prefix / "bin/python").exists())


def has_tool(environment: Environment, name: str) -> bool:
    return bool(environment) and (_prefix(environment) / "bin" / name).exists()


def variables_in(environment: Environment) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    if not environment:
        return variables
    path = os.pathsep.join([str(_prefix(environment) / "bin"), variables.get("PATH", os.defpath)])
    return {name: value for name, value in variables.items() if name not in _LEAKS} | _SEALED | {"PATH": path}


def build(environment: Environment, launch_id: str) -> dict[str, str]:
    """Gives the versions of all that it holds. A failed build is not tried again in the same launch."""
    prefix = _prefix(environment)
    make_in_cache(prefix.parent)
    with FileLock(prefix.with_suffix(".lock")):
        if not is_built(environment):
            _build_once(environment, prefix, launch_id)
        return json.loads((prefix / "versions.json").read_text())


def _build_once(environment: Environment, prefix: Path, launch_id: str) -> None:
    failure_file = prefix.with_suffix(".failed")
    if failure_file.exists():
        failure = json.loads(failure_file.read_text())
        if failure["run"] == launch_id:
            raise ProgramError(failure["reason"], failure["log"])
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        with ForkServer() as server:
            for command in _commands(environment, prefix):
                run_command(server, command, prefix.parent, variables_in(environment), BUILD_SECONDS)
    except ProgramError as error:
        shutil.rmtree(prefix, ignore_errors=True)
        reason = f"Its environment failed to build: {error}"
        failure_file.write_text(json.dumps({"run": launch_id, "reason": reason, "log": error.log}))
        raise ProgramError(reason, error.log) from None
    with replacing(prefix / "versions.json") as partial:
        partial.write_text(json.dumps(_versions(prefix)))


def _commands(environment: Environment, prefix: Path) -> list[list[str]]:
    commands = [_create(environment, prefix)]
    # Most modules are never imported, and compiling them all is most of an install.
    options = ["--no-input", "--no-compile", "--disable-pip-version-check"]
    install = [str(prefix / "bin/python"), "-m", "pip", "install", *options]
    if environment.pip:
        commands.append([*install, *environment.pip])
    if environment.pip_no_deps:
        commands.append([*install, "--no-deps", *environment.pip_no_deps])
    return commands


def _create(environment: Environment, prefix: Path) -> list[str]:
    """The command that makes the environment, with all but pip's packages."""
    version = _python_of(environment)
    if not environment.conda and (python := find_python(version)):
        return [python, "-m", "venv", str(prefix)]
    tool = _conda_tool()
    if tool is None and environment.conda:
        raise ProgramError(f"conda-forge packages need {_GET_CONDA}")
    if tool is None:
        raise ProgramError(
            f"It needs Python {version}, and the PATH has no python{version} that can make a venv. Install one. "
            f"Or, for scsweep to take it from conda-forge, put {_GET_CONDA}"
        )
    packages = list(environment.conda)
    if version:
        packages.append(f"python={version}")
    if environment.pip or environment.pip_no_deps:
        packages.append("pip")
    return [tool, "create", "--yes", "--prefix", str(prefix), "--override-channels", "-c", "conda-forge", *packages]


def _versions(prefix: Path) -> dict[str, str]:
    conda_records = [json.loads(file.read_bytes()) for file in prefix.glob("conda-meta/*.json")]
    versions = {record["name"]: record["version"] for record in conda_records}
    site_packages = [str(folder) for folder in prefix.glob("lib/python*/site-packages")]
    versions |= {found.name: found.version for found in distributions(path=site_packages) if found.name}
    return dict(sorted(versions.items()))
