"""The launch files, and sweeps on real clusters inside namespaces."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML

from tests.helpers import ROOT, isolated

CLUSTERS = ROOT / "clusters"


def play(scenario, data, folder):
    # Into a file, since a daemon would keep a pipe open.
    with (folder / "log").open("w") as log:
        command = isolated([sys.executable, "-m", f"tests.system.clusters.{scenario}", data, folder])
        code = subprocess.run(
            command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=600
        ).returncode
    assert code == 0, (folder / "log").read_text()[-6000:]
    return (folder / "log").read_text()


@pytest.mark.parametrize("name", ["aws", "gcp", "onprem"])
def test_launcher_files_pass_rays_schema_and_expose_nothing(name):
    config = prepare_config(YAML(typ="safe").load(CLUSTERS / f"{name}.yaml"))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert all("install.sh" in command for command in config["head_setup_commands"] + config["worker_setup_commands"])
    assert name != "onprem" or "ray stop" not in str(config)


def test_the_rayjob_has_a_token_and_keeps_its_results_on_a_volume():
    job = YAML(typ="safe").load(CLUSTERS / "rayjob.yaml")["spec"]
    cluster = job["rayClusterSpec"]
    (mount,) = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    assert f"--out {mount['mountPath']}/" in job["entrypoint"]
    assert (cluster["authOptions"]["mode"], cluster["headGroupSpec"]["serviceType"]) == ("token", "ClusterIP")
    assert f"\nray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


@pytest.mark.parametrize("name", ["install.sh", "slurm.sbatch"])
def test_scripts_parse(name):
    assert subprocess.run(["bash", "-n", CLUSTERS / name]).returncode == 0


@pytest.mark.skipif(not (Path("/usr/sbin/sshd").exists() and shutil.which("rsync")), reason="needs sshd and rsync")
def test_ray_submit_and_ray_job_submit_are_interrupted_and_resumed(data, tmp_path):
    assert "Ray deletes a job's working folder" in play("launcher", data, tmp_path)


def test_gpu_shares_cold_starts_memory_kills_and_lost_nodes(data, tmp_path):
    assert "with 1 CPU, 1 GB, 0.5 GPU: OutOfMemoryError" in play("many_nodes", data, tmp_path)


def test_a_sweep_to_s3_is_interrupted_and_resumed(data, tmp_path):
    assert "Traceback" not in play("object_store", data, tmp_path)
