"""The fork server: a process that imports libraries once, and then forks a child for each call and supervises it.

It runs no user's code and holds no data, so that every child starts in the same state. It ends, with all that is below
it, when its client's socket closes. That happens even if the client is killed.
"""

import faulthandler
import gc
import json
import os
import pickle
import pkgutil
import select
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from . import process_tree
from .output import BoundedOutput

_POLL_SECONDS = 0.05
_POLL_SECONDS_WHILE_EXITING = 0.002
_MEMORY_SAMPLE_SECONDS = 0.5
_SHOW_STACK = signal.SIGUSR2
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Ending(NamedTuple):
    exit_code: int
    """Negative for a signal."""
    overdue: bool
    output: str
    peak_memory_mb: float
    seconds: float


def main() -> None:
    """The first argument is JSON: the socket's number, the folder to remove at the end, and the steps to warm up."""
    options = json.loads(sys.argv[1])
    # Ray kills a worker's children and its process group, which would leave nobody to clean up.
    if os.getsid(0) != os.getpid():
        if os.fork():
            os._exit(0)
        os.setsid()
    for step, *arguments in options["warm_up"]:
        pkgutil.resolve_name(step)(*arguments)
    if options["warm_up"] and not _can_fork():
        options["warm_up"].pop()
        os.execv(sys.executable, [*sys.orig_argv[:-1], json.dumps(options)])
    gc.freeze()  # A child's collections then leave the shared pages alone.
    process_tree.adopt_orphans()
    try:
        with suppress(ConnectionError):
            _serve(socket.socket(fileno=options["socket"]))
    finally:
        shutil.rmtree(options["scratch"], ignore_errors=True)
    os._exit(0)


def _can_fork() -> bool:
    """A child has none of its parent's threads, and cannot use CUDA once its parent has started it."""
    open_files = map(os.path.realpath, Path("/proc/self/fd").glob("*"))
    return threading.active_count() == 1 and "/dev/nvidia-uvm" not in open_files


def _serve(control: socket.socket) -> None:
    while True:
        time_limit, descriptors, _, _ = socket.recv_fds(control, 64, 1)
        if not descriptors:
            return
        output_reader, output_writer = os.pipe()
        child = os.fork()
        if not child:
            control.close()
            os.close(output_reader)
            _run_call(descriptors[0], output_writer)
        os.close(descriptors[0])
        os.close(output_writer)
        ending = _supervise(child, output_reader, control, float(time_limit))
        os.close(output_reader)
        control.sendall(pickle.dumps(tuple(ending)))


def _run_call(call_socket: int, output: int) -> NoReturn:
    """In the child: read a call from the socket, and write back what it returns."""
    exit_code = 1
    try:
        os.setsid()
        process_tree.end_with_parent()
        os.dup2(output, sys.stdout.fileno())
        os.dup2(output, sys.stderr.fileno())
        os.close(output)
        faulthandler.enable()
        faulthandler.register(_SHOW_STACK)
        os.set_inheritable(call_socket, False)
        stream = socket.socket(fileno=call_socket).makefile("rwb")
        pid = os.getpid()
        _send(stream, pid)
        function, arguments = pickle.load(stream)
        result = function(*arguments)
        if os.getpid() == pid:  # The function may have forked.
            _send(stream, result)
        gc.collect()
        exit_code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)


def _send(stream: Any, value: Any) -> None:
    pickle.dump(value, stream, protocol=5)
    stream.flush()


def _supervise(child: int, output_pipe: int, control: socket.socket, time_limit: float) -> Ending:
    began = time.monotonic()
    output = BoundedOutput()
    watched: list[Any] = [control, output_pipe]
    next_sample = began + _MEMORY_SAMPLE_SECONDS
    sampled_peak = 0
    overdue = False
    while True:
        ended, status, usage = os.wait4(child, os.WNOHANG)
        if ended:
            break
        timeout = _POLL_SECONDS if output_pipe in watched else _POLL_SECONDS_WHILE_EXITING
        ready, _, _ = select.select(watched, [], [], timeout)
        if output_pipe in ready and not _read_into(output, output_pipe):
            watched.remove(output_pipe)
        if control in ready:  # The client has gone.
            os.kill(child, signal.SIGKILL)
        elif not overdue and time.monotonic() - began > time_limit:
            overdue = True
            _stop(child)
        if time.monotonic() > next_sample:
            sampled_peak = max(sampled_peak, process_tree.memory_of_descendants())
            next_sample = time.monotonic() + _MEMORY_SAMPLE_SECONDS
    seconds = time.monotonic() - began
    process_tree.end_descendants(child)
    while select.select([output_pipe], [], [], 0)[0] and _read_into(output, output_pipe):
        pass
    peak = max(sampled_peak, usage.ru_maxrss * _MAXRSS_BYTES)
    return Ending(os.waitstatus_to_exitcode(status), overdue, output.text(), peak / 2**20, seconds)


def _read_into(output: BoundedOutput, pipe: int) -> bool:
    """False at the pipe's end."""
    chunk = os.read(pipe, 2**16)
    output.add(chunk)
    return bool(chunk)


def _stop(child: int) -> None:
    """Its output then ends with where it was."""
    os.kill(child, _SHOW_STACK)
    time.sleep(0.2)
    os.kill(child, signal.SIGKILL)
