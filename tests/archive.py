"""A local server that stands for every publisher, with their faults."""

import gzip
import hashlib
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scsweep.cohort.examples import simulate
from scsweep.util import download
from tests.helpers import triplet

URL = "https://example.org/x.bin"
CONTENT = bytes(range(256)) * 2000
CHALLENGE = b"<!doctype html><html><title>Checking your browser - reCAPTCHA</title></html>"
_GEO = "https://www.ncbi.nlm.nih.gov/geo/"
_GEO_FILES = "ftp.ncbi.nlm.nih.gov/geo"
_NO_RECORD = b"<html>Could not find a public or private accession</html>"


def geo_record(accession):
    """The one form of request that NCBI answers for scripts."""
    return f"{_GEO}query/acc.cgi?targ=self&acc={accession}&form=text&view=brief"


def geo_family(series):
    return f"https://{_GEO_FILES}/series/{series[:-3]}nnn/{series}/soft/{series}_family.soft.gz"


def publish(server, accession, files, series=None, **fields):
    """A GEO series, or a sample of `series`, with its supplementary files. Publish a series after its samples."""
    kind, folder = ("Series", "series") if accession.startswith("GSE") else ("Sample", "samples")
    place = f"{_GEO_FILES}/{folder}/{accession[:-3]}nnn/{accession}/suppl"
    pairs = [*fields.items(), *(("supplementary_file_1", f"ftp://{place}/{name}") for name in files)]
    pairs += [("series_id", series)] if series else [("sample_id", one) for one in server.samples[accession]]
    lines = [f"^{kind.upper()} = {accession}", *(f"!{kind}_{name} = {value}" for name, value in pairs), ""]
    server.files[geo_record(accession)] = "\r\n".join(lines).encode()
    server.files |= {f"https://{place}/{name}": content for name, content in files.items()}
    if series:
        server.samples[series].append(accession)
    else:
        records = [server.files[geo_record(one)] for one in (accession, *server.samples[accession])]
        server.files[geo_family(accession)] = gzip.compress(b"".join(records))


def publish_simulated_series(archive):
    """A series of two simulated samples that share a features file, beside files that hold no counts."""
    for seed, accession in enumerate(["GSM2001", "GSM2002"]):
        files = triplet(simulate("rna", 60, seed), f"{accession}_s_")
        genes = files.pop(f"{accession}_s_features.tsv.gz")
        publish(archive, accession, files | {f"{accession}_fragments.tsv.gz": b"huge"}, "GSE1001")
    publish(
        archive,
        "GSE1001",
        {"GSE1001_RAW.tar": b"huge", "GSE1001_features.tsv.gz": genes, "GSE1001_tpm.csv.gz": b"huge"},
    )
    archive.files[geo_record("GSE1002")] = (
        b'<html>Accession "GSE1002" is currently private and is scheduled to be released'
    )


class Archive(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        url = f"https:/{self.path}"
        server.asked.append((url, self.headers["Range"]))
        content = server.files.get(url)
        if content is None and url.startswith(_GEO):
            content = _NO_RECORD if re.fullmatch(re.escape(geo_record("X")).replace("X", r"\w+"), url) else CHALLENGE
        fault = 404 if content is None else None
        if server.faults[url]:
            fault = server.faults[url].pop(0)
        if isinstance(fault, int):
            self.send_response(fault)
            self.send_header("Retry-After", "1" if fault == 429 else "0")
            return self.end_headers()
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == tag else 0
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(content) - start)
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(content[start : start + 70_000] if fault == "cut" else content[start:])

    def log_message(self, *_):
        pass


@contextmanager
def mirrored(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Archive) as server:
        server.files = {URL: CONTENT}
        server.faults = defaultdict(list)
        server.samples = defaultdict(list)
        server.asked = []
        server.pauses = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SCSWEEP_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(
            download, "time", type("Clock", (), {"sleep": server.pauses.append, "monotonic": lambda: 0})
        )
        monkeypatch.setattr(download, "_turns", {})
        yield server
        server.shutdown()
