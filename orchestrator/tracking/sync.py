"""The process that copies results to MLflow: python -m scsweep.orchestrator.tracking.sync SWEEP FOLDER."""

import os
import queue
import select
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

from scsweep.analysis.redaction import Redaction
from scsweep.tasks.store.lock import file_lock
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.shards import Store

from .layout import LOCK
from .local_store import clean_local_store
from .messages import FINISH, URI_VARIABLE, WITHDRAW_ONLY, Reporter
from .mirror import Mirror

_LOWEST_PRIORITY = 19
_CHECK_DRIVER_SECONDS = 1


class DriverInput:
    """Reads the driver's lines in a thread, and ends this process when the driver has gone."""

    def __init__(self) -> None:
        self._ended_runs: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._finishing = False
        threading.Thread(target=self._read, args=(os.getppid(),), daemon=True).start()

    def next_run(self) -> int | None:
        """Waits for a run to end. None once the sweep has."""
        index = self._ended_runs.get()
        return None if self._finishing else index

    def _read(self, driver: int) -> None:
        unread = b""
        while os.getppid() == driver:
            readable, _, _ = select.select([sys.stdin], [], [], _CHECK_DRIVER_SECONDS)
            if not readable:
                continue
            received = os.read(sys.stdin.fileno(), 2**16)
            if not received:
                break
            *lines, unread = (unread + received).split(b"\n")
            for line in lines:
                self._finishing = line.decode() == FINISH
                self._ended_runs.put(None if self._finishing else int(line))
        os._exit(1)


def follow(mirror: Mirror, driver: DriverInput) -> None:
    """Copy runs as they end, on the CPU time that the sweep leaves."""
    os.setpriority(os.PRIO_PROCESS, 0, _LOWEST_PRIORITY)
    while (index := driver.next_run()) is not None:
        mirror.copy_run(index)


def main(reporter: Reporter) -> None:
    store = Store(sys.argv[1])
    folder = Path(sys.argv[2])
    driver = DriverInput()
    # The process of a killed driver may need a moment to notice.
    with file_lock(folder / LOCK):
        if WITHDRAW_ONLY in sys.argv[3:]:
            return clean_local_store(folder, Redaction(Manifest.load(store)), reporter)
        mirror = Mirror(store, os.environ[URI_VARIABLE], folder, reporter)
        # A priority cannot be raised again, but on Linux it is a thread's own. So the part that the user
        # waits for keeps the usual priority.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(follow, mirror, driver).result()
        mirror.finish()


if __name__ == "__main__":
    to_driver = Reporter(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            main(to_driver)
    except Exception as error:
        to_driver.problem(f"{type(error).__name__}: {' '.join(str(error).split())}")
        sys.exit(1)
