"""A local server that stands for every publisher, with their faults."""

import hashlib
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scsweep.util import download

URL, CONTENT = "https://example.org/x.bin", bytes(range(256)) * 2000


class Archive(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, f"https:/{self.path}"
        server.asked.append((url, self.headers["Range"]))
        content = server.files.get(url)
        fault = server.faults[url].pop(0) if server.faults[url] else None if content is not None else 404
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
        server.files, server.faults, server.asked, server.pauses = {URL: CONTENT}, defaultdict(list), [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SCSWEEP_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(
            download, "time", type("Clock", (), {"sleep": server.pauses.append, "monotonic": lambda: 0})
        )
        monkeypatch.setattr(download, "_turns", {})
        yield server
        server.shutdown()
