"""What Ray and MLflow do on the network, inside namespaces that the tests make."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import cli, free_port, isolated

TWO_SWEEPS = """
import os, sys
import ray, scsweep

def at_home(data):
    assert os.environ["HOME"] == HOME
    return data.X

HOME, before = os.environ["HOME"], dict(os.environ)
for out in "ab":
    assert scsweep.run(sys.argv[1], [at_home], out=out, controls=False).status()["ok"] == 1
assert not ray.is_initialized() and os.environ["HOME"] == HOME and "RAY_AUTH_TOKEN_PATH" not in os.environ
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_run_stays_on_loopback_and_out_of_the_users_home(tmp_path, data):
    """Even where Ray was imported first, and without the variables that mute MLflow under tests."""
    home, log = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmmsg", "-o", log]
    command = isolated([*trace, sys.executable, "-c", TWO_SWEEPS, data / "a.h5ad"])
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "b/mlflow.db").exists()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', log.read_text()))
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses), addresses
    assert "htons(53)" not in log.read_text()
    assert all("matplotlib" in path.parts for path in home.rglob("*") if path.is_file())


def test_a_dead_address_is_a_message(tmp_path, data):
    run = cli("run", data / "a.h5ad", "--methods", "pca", "--out", tmp_path, "--address", f"127.0.0.1:{free_port()}")
    assert run.returncode == 2
    assert "Cannot join Ray at '127.0.0.1:" in run.stderr
