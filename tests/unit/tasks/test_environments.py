"""Where an environment's Python comes from. The interpreters and conda are shell scripts that stand in for them."""

import sys

import pytest

import scsweep
from scsweep.errors import UsageError
from scsweep.methods.program import Environment
from scsweep.tasks.embed.external.environments import build, environment_digest
from scsweep.tasks.embed.external.interpreters import OWN_PYTHON, find_python
from tests.helpers import configured


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second:{tmp_path}/third")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def put(name, script):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)

    return put


def test_the_key_holds_the_stated_python_or_else_the_hosts():
    unstated, own, other = (environment_digest(Environment(pip=("a==1",), python=v)) for v in ("", OWN_PYTHON, "3.9"))
    assert unstated == own != other


def test_commands_that_fail_or_have_another_version_are_passed_over(on_path):
    on_path("first/python3.9", "exit 127")
    on_path("second/python3.9", "echo 3.8 /wrong")
    on_path("third/python3.9", "echo 3.9 /a folder/python")
    assert find_python("3.9") == "/a folder/python"
    assert find_python(OWN_PYTHON) == sys.executable


def test_conda_forge_gives_a_python_that_the_path_lacks(on_path, tmp_path):
    on_path("first/micromamba", f'/bin/mkdir "$4"; echo "$@" > {tmp_path}/asked')
    build(Environment(python="3.9"), "launch")
    assert (tmp_path / "asked").read_text().endswith("-c conda-forge python=3.9\n")


def test_without_that_python_a_sweep_stops_before_any_work(on_path):
    with pytest.raises((UsageError, scsweep.UsageError), match=r"'p' cannot be set up: It needs Python 3\.9"):
        configured([scsweep.program("p", "python -V", python="3.9")])
