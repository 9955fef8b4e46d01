"""Running a method that is a function: in a process of its own, or with ``--workers 0`` in the caller's."""

import builtins
import os
import signal
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from unittest import mock

import numpy as np

from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.tasks.embed.external.job import Allowance
from scsweep.tasks.embed.isolation.server import Ending
from scsweep.tasks.embed.isolation.warm_servers import server_for
from scsweep.tasks.embed.reads.journal import Journal
from scsweep.tasks.embed.stage import Embedded, call_method, method_input, part_for
from scsweep.tasks.embed.user_process import users_function
from scsweep.util.blocks import is_large, take_rows

from .interface import Failure, Outcome
from .measurement import attempted, peak_memory, with_output

if TYPE_CHECKING:
    from scsweep.tasks.prepare.stage import Prepared

_KEPT_WARNINGS = 10
_LONGEST_WARNING = 400


@dataclass(frozen=True)
class EmbedArguments:
    key: str
    method: PackedMethod
    seed: int
    batches: np.ndarray | None
    allowance: Allowance
    working_folder: Path = field(default_factory=Path.cwd)
    """The driver's."""


def run_in_this_process(arguments: EmbedArguments, prepared: Prepared) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="scsweep-") as scratch, peak_memory() as memory:
        outcome = _run(arguments, [prepared], Path(scratch), interactive=True)
    outcome.info.update(memory)
    return outcome


def run_isolated(arguments: EmbedArguments, prepared: Prepared) -> Outcome:
    method = arguments.method
    libraries = method.libraries | {"torch"} if arguments.allowance.gpu_share else method.libraries
    server = server_for(libraries, __name__)
    with tempfile.TemporaryDirectory(dir=server.scratch, prefix="", ignore_cleanup_errors=True) as scratch:
        given = (arguments, [part_for(prepared, method)], Path(scratch), dict(os.environ))
        called = server.call(_run_in_child, *given, time_limit=arguments.allowance.seconds)
    ending = called.ending
    outcome = called.result or Outcome({"seconds": ending.seconds}, failure=_why_no_result(arguments, ending))
    outcome.info.update(pid=called.pid, peak_memory_mb=ending.peak_memory_mb)
    return with_output(_on_disk_if_large(outcome), ending.output)


def _on_disk_if_large(outcome: Outcome) -> Outcome:
    """Ray copies what a job returns, so a large embedding is moved to a file first."""
    if outcome.value is None or not is_large(outcome.value.array.nbytes):
        return outcome
    array = outcome.value.array
    return replace(outcome, value=outcome.value._replace(array=take_rows(array, np.arange(len(array)))))


def _why_no_result(arguments: EmbedArguments, ending: Ending) -> Failure:
    if ending.overdue:
        advice = f"For longer: --set {arguments.method.name}.time_limit=SECONDS"
        return Failure("time", f"Stopped at the time limit of {arguments.allowance.seconds:g} s. {advice}")
    if ending.exit_code == -signal.SIGKILL:
        return Failure("crash", "The method's process was killed, which is what happens when memory runs out.")
    if ending.exit_code < 0:
        return Failure("crash", f"The method's process crashed: {signal.strsignal(-ending.exit_code)}.")
    return Failure("crash", f"The method's process exited with {ending.exit_code}, and gave no embedding.")


def _run_in_child(
    arguments: EmbedArguments, holder: list[Prepared], scratch: Path, variables: dict[str, str]
) -> Outcome:
    os.environ.update(variables)
    with suppress(OSError):  # Another node may not have it.
        os.chdir(arguments.working_folder)
    builtins.input = _refuse_input
    return _run(arguments, holder, scratch, interactive=False)


def _refuse_input(prompt: object = "") -> NoReturn:
    raise EOFError(
        f"The method asked for input ({str(prompt)!r}), but a sweep's runs have no terminal. "
        "Make it a setting, or debug with --workers 0."
    )


def _run(arguments: EmbedArguments, holder: list[Prepared], scratch: Path, *, interactive: bool) -> Outcome:
    """The prepared data is taken out of `holder`, so that it is freed once the method has its own copy."""
    method = arguments.method
    journal = Journal(method, scratch) if method.user_code else None

    def embed() -> Embedded:
        data = method_input(holder.pop(), arguments.batches, method)
        with ExitStack() as stack:
            if arguments.allowance.gpu_share:
                stack.enter_context(_held_to_share(arguments.allowance.gpu_share))
            elif interactive and "torch" in method.libraries:
                # This process may have started CUDA, after which no variable hides the card.
                stack.enter_context(mock.patch("torch.cuda.is_available", lambda: False))
            function = stack.enter_context(users_function(method, journal, scratch) if journal else method.unpacked())
            return call_method(function, data, method, arguments.seed, arguments.allowance.threads)

    with _noted_warnings() as noted:
        outcome = attempted(embed, interactive=interactive)
    if noted:
        outcome.info["warnings"] = noted
    if journal and not outcome.failure:
        outcome.info["reads"] = journal.reads()
    return outcome


@contextmanager
def _held_to_share(share: float) -> Iterator[None]:
    from torch import cuda

    if not cuda.is_available():
        yield
        return
    cuda.set_per_process_memory_fraction(share)
    try:
        yield
    finally:
        with suppress(RuntimeError):  # After a CUDA error, every call fails.
            cuda.set_per_process_memory_fraction(1.0)


@contextmanager
def _noted_warnings() -> Iterator[list[str]]:
    """The first few that are shown. Other output can crowd them out of what is kept."""
    noted: list[str] = []
    show = warnings.showwarning

    def note_and_show(message: Warning | str, category: type[Warning], *where: Any) -> None:
        text = f"{category.__name__}: {message}"[:_LONGEST_WARNING]
        is_about_an_api = issubclass(category, FutureWarning | DeprecationWarning)
        if not is_about_an_api and text not in noted and len(noted) < _KEPT_WARNINGS:
            noted.append(text)
        show(message, category, *where)

    with warnings.catch_warnings():
        warnings.showwarning = note_and_show  # type: ignore[assignment]
        yield noted
