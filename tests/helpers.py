import gzip
import io
import shutil
import socket
import subprocess
import sys
import tarfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import anndata
import psutil
import pytest
import scipy.io

from scsweep.cohort.load import load_datasets
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError
from scsweep.orchestrator.config.resolve import configure
from scsweep.orchestrator.config.sweep_file import MethodEntry, Sweep

ROOT = Path(__file__).parents[1]
SCSWEEP = [sys.executable, "-P", "-m", "scsweep"]


def cli(*arguments, **options):
    return subprocess.run([*SCSWEEP, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def run_ok(command, **options):
    run = subprocess.run(command, capture_output=True, text=True, timeout=600, **{"cwd": ROOT} | options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run


def configured(methods=None, settings=None, controls=False, **fields):
    entries = methods and [MethodEntry(**m) if isinstance(m, dict) else MethodEntry(method=m) for m in methods]
    return configure(Sweep(datasets=[], methods=entries, settings=settings or {}, controls=controls, **fields))


def read(source, **fields):
    """What a sweep would get from a source: {id: AnnData}. A problem is raised."""
    found = load_datasets(datasets_in([source], Path(), fields), lambda *_: None)
    for item in found:
        if item.problem:
            raise DatasetError(item.problem)
    return {item.dataset.id: anndata.read_h5ad(item.dataset.path) for item in found}


def read_one(source, **fields):
    (data,) = read(source, **fields).values()
    return data


def triplet(data, prefix="", suffix=".gz", features="features.tsv", columns=3):
    """An AnnData as the three files of a 10x folder: {name: bytes}."""
    matrix, ids = io.BytesIO(), data.var.get("gene_ids", data.var_names)
    scipy.io.mmwrite(matrix, data.X.T.astype(int))
    rows = zip(ids, data.var_names, data.var.get("feature_types", ["Gene Expression"] * data.n_vars), strict=True)
    listed = "".join("\t".join(row[1:2] if columns == 1 else row[:columns]) + "\n" for row in rows)
    files = {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": "\n".join(data.obs_names).encode(),
        features: listed.encode(),
    }
    return {prefix + name + suffix: gzip.compress(content) if suffix else content for name, content in files.items()}


def tar_of(files, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def shards(folder, kind="*"):
    """Each shard's identity on disk, which changes if it is written again."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob(f"shards/{kind}/*.arrow")}


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """An MLflow server that the test starts, ended with all its processes."""

    def healthy():
        assert server.poll() is None, "the server exited"
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200

    server = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        wait_for(healthy)
        yield server
    finally:
        for process in [server, *server.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def isolated(command):
    """`command` in network and process namespaces of its own, with a routable address that leads nowhere."""
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs iproute2 and the right to make namespaces")
    network = (
        "ip link set lo up && ip link add near type veth peer name far && ip addr add 192.0.2.1/24 dev near && "
        'ip link set near up && ip link set far up && ip route add default dev near && "$@"; exit $?'
    )
    return [*unshare, "sh", "-c", network, "sh", *map(str, command)]
