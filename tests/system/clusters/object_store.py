"""A sweep to an S3-compatible server: killed, kept from a second driver, resumed elsewhere, and repaired."""

import json
import logging
import os
import subprocess
import sys

import boto3
import pandas as pd
from moto.server import ThreadedMotoServer

import scsweep
from tests.helpers import wait_for
from tests.mlflow_runs import runs_in
from tests.system.clusters.rig import enter, gated_sweep

data, scratch = enter()
logging.getLogger("werkzeug").setLevel(logging.ERROR)
ThreadedMotoServer("127.0.0.1", 9000, verbose=False).start()
os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:9000", AWS_DEFAULT_REGION="us-east-1")
os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
s3, uri = boto3.client("s3"), "s3://results/first"
QUICK_LEASE = "from scsweep.tasks.store import lock; lock.RENEWAL_SECONDS = 1; from scsweep.cli.main import app; app()"


def start(machine, *arguments):
    """Each machine has a cache of its own."""
    arguments = arguments or ["run", *gated_sweep(data, scratch, scratch / "s3")[:-1], uri]
    environment = os.environ | {"XDG_CACHE_HOME": str(scratch / machine)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-c", QUICK_LEASE, *arguments], env=environment, **pipes)


def stored(prefix=""):
    found = s3.list_objects_v2(Bucket="results", Prefix=f"first/shards/{prefix}").get("Contents", [])
    return {item["Key"]: item["ETag"] for item in found}


assert "bucket of s3://results/first does not exist" in start("one").communicate()[0]
s3.create_bucket(Bucket="results")
first = start("one")
wait_for(lambda: len(stored("scores")) == 2 or first.poll() is not None)
assert "Another scsweep is writing to s3://results/first" in start("two").communicate()[0]
first.kill()
assert json.loads(start("two", "status", uri, "--json").communicate()[0])["pending"] == 2

kept = stored()
damaged = min(stored("embeddings"))
s3.put_object(Bucket="results", Key=damaged, Body=b"cut short")
(scratch / "s3.gate").touch()
second = start("two")
shown = second.communicate()[0]
assert second.returncode == 0, shown
assert "3 runs to do, 1 stored" in shown
assert {key: etag for key, etag in kept.items() if "embeddings" in key and key != damaged}.items() <= stored().items()

results = scsweep.load(uri)
assert results.status()["ok"] == 4
assert results.embedding("a", "gated", 1).iloc[:, 0].equals(results.embedding("a", "gated", 0).iloc[:, 1])
s3.download_file("results", "first/results.parquet", "results.parquet")
assert pd.read_parquet("results.parquet")["value"].equals(results.table()["value"])
assert len(runs_in(next(scratch.glob("two/**/mlflow.db")).parent)[1]) == 4
assert not s3.list_objects_v2(Bucket="results", Prefix="first/.driver").get("Contents")
