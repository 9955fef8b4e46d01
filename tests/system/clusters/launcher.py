"""`ray up`, `ray submit` and `ray job submit`, with onprem.yaml and an sshd of this namespace."""

import os
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

from tests.helpers import ROOT, wait_for
from tests.system.clusters.rig import HOST, RAY, enter, gated_sweep, interrupt_and_resume, ray_variables

data, scratch = enter()
head = scratch / "head"
head.mkdir()
(head / ".bashrc").write_text(f"export PATH={os.environ['PATH']}\n")
for key in ("host_key", "user_key"):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
variables = " ".join(f"{name}={value}" for name, value in ray_variables(head).items())
(scratch / "sshd_config").write_text(
    f"ListenAddress {HOST}\nHostKey {scratch}/host_key\nAuthorizedKeysFile {scratch}/user_key.pub\n"
    f"StrictModes no\nPasswordAuthentication no\nPidFile none\nSetEnv {variables}\n"
)
Path("/run/sshd").mkdir()
subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", scratch / "sshd_config"])
wait_for(lambda: socket.socket().connect_ex((HOST, 22)) == 0)

# The shipped start commands, on this host and with the environment that is installed already.
config = YAML(typ="safe").load(ROOT / "clusters/onprem.yaml")
config["provider"] |= {"head_ip": HOST, "worker_ips": []}
config |= {
    "auth": {"ssh_user": "root", "ssh_private_key": f"{scratch}/user_key"},
    "file_mounts": {},
    "setup_commands": [],
}
YAML().dump(config, scratch / "cluster.yaml")
subprocess.run([RAY, "up", "-y", "--no-config-cache", "--disable-usage-stats", "cluster.yaml"], check=True)

listening = {c.laddr.ip for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN and c.laddr.port == 8265}
assert listening == {"127.0.0.1"}
with pytest.raises(urllib.error.HTTPError, match="401"):
    urllib.request.urlopen("http://127.0.0.1:8265/api/jobs/")


def drop_connection(_):
    for process in psutil.process_iter(["name"]):  # Only this namespace's are visible.
        if process.info["name"] == "ssh":
            process.kill()


submit = [RAY, "submit", "--no-config-cache", "cluster.yaml", ROOT / "clusters/submit.py", "--"]
out = scratch / "by-submit"
interrupt_and_resume(out, lambda: subprocess.Popen([*submit, *gated_sweep(data, scratch, out)]), drop_connection)

(scratch / "project").mkdir()
names, dashboard, out = iter(["first", "second", "third"]), ["--address", "http://127.0.0.1:8265"], scratch / "by-job"


def job(*arguments):
    options = [*dashboard, "--submission-id", next(names), "--working-dir", "project"]
    return subprocess.Popen([RAY, "job", "submit", *options, "--", "scsweep", "run", *arguments])


interrupt_and_resume(
    out,
    lambda: job(*gated_sweep(data, scratch, out)),
    lambda _: subprocess.run([RAY, "job", "stop", *dashboard, "first"], check=True),
)
assert job(data / "a.h5ad", "--out", "would-be-deleted").wait() == 1
