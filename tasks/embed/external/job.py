"""The embed stage of a program: one cold run of its command, in a folder of its own."""

import json
import os
import platform
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scsweep.errors import EmbeddingError, NotApplicable, ProgramError
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.tasks.embed.isolation.client import ForkServer
from scsweep.tasks.embed.isolation.server import Ending
from scsweep.tasks.embed.order import in_file_order, shuffled_rows
from scsweep.tasks.embed.reads.record import Reads
from scsweep.tasks.embed.reads.tools import tools_in
from scsweep.tasks.embed.stage import Embedded, batches_shown
from scsweep.tasks.embed.validation import varying_embedding
from scsweep.util.cache import cache_folder, make_in_cache

from .environments import build, has_tool, variables_in
from .exchange import read_embedding, read_notes, write_counts
from .process import run_command
from .program_bundle import PackedProgram, is_inside_folder

if TYPE_CHECKING:
    from scsweep.tasks.prepare.stage import Prepared

# Weights are fetched beforehand, so a model's libraries have no cause to call their makers.
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "WANDB_MODE": "disabled"}
_LONGEST_REASON = 1000


@dataclass(frozen=True)
class Allowance:
    threads: int
    gpu_share: float
    seconds: float
    """For the method alone, without building its environment or starting its process."""
    launch_id: str


class ProgramRun(NamedTuple):
    """An embedding, and what the worker cannot see of the process that made it."""

    embedded: Embedded
    libraries: dict[str, str]
    device: str
    setup_seconds: float
    ending: Ending


def embed_by_program(
    prepared: Prepared, batches: np.ndarray | None, method: PackedMethod, seed: int, allowed: Allowance
) -> ProgramRun:
    program: PackedProgram = method.program
    batches = batches_shown(method, batches)
    began = time.monotonic()
    libraries, asset_folders = _set_up(program, allowed.launch_id)
    setup_seconds = time.monotonic() - began
    job = {
        "seed": seed,
        "settings": program.settings | asset_folders,
        "modality": prepared.modality,
        "threads": allowed.threads,
        "gpu_share": allowed.gpu_share,
    }
    # Not the temporary folder, which is often small or held in memory.
    with ForkServer(scratch_in=make_in_cache(cache_folder() / "jobs")) as server:
        folder = server.scratch
        (folder / "job.json").write_text(json.dumps(job))
        _write_data(folder, program, prepared, batches)
        ending = _run(server, method, allowed)
        embedded = _collect(folder, ending.output, len(prepared.cells), used_batches=batches is not None)
        return ProgramRun(embedded, libraries, _text_of(folder / "device.txt") or "cpu", setup_seconds, ending)


def program_reads(program: PackedProgram) -> Reads:
    """The tools that it takes from the node's PATH, and not from its own environment or files."""
    declared = program.declared
    scripts = [content.decode(errors="replace") for name, content in program.sent.items() if name.endswith(".sh")]
    command = ["sh", *declared.command] if declared.command[0].endswith(".sh") else declared.command
    tools = tools_in(command, " ".join(scripts))
    from_path = [tool for tool in tools if tool not in declared.files and not has_tool(declared.environment, tool)]
    return Reads(host=platform.node(), tools=dict.fromkeys(from_path))


def _set_up(program: PackedProgram, launch_id: str) -> tuple[dict[str, str], dict[str, str]]:
    """Gives the versions in its environment, and the folder of each of its assets."""
    environment = program.declared.environment
    try:
        libraries = build(environment, launch_id) if environment else {}
        return libraries, {name: str(asset.on_this_node()) for name, asset in program.assets.items()}
    except ProgramError as error:
        error.unmeasured = True
        raise


def _write_data(folder: Path, program: PackedProgram, prepared: Prepared, batches: np.ndarray | None) -> None:
    assert prepared.raw is not None
    rows = shuffled_rows(len(prepared.cells))
    shuffled_batches = None if batches is None else batches[rows]
    features = prepared.raw.feature_table()
    write_counts(folder, program.declared.format, prepared.all_counts(rows), features, shuffled_batches)


def _run(server: ForkServer, method: PackedMethod, allowed: Allowance) -> Ending:
    folder = server.scratch
    command = _lay_out(method.program, folder)
    variables = variables_in(method.program.declared.environment) | _OFFLINE | {"PYTHONUNBUFFERED": "1"}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), variables.get("PYTHONPATH")]))
    if not allowed.gpu_share:
        variables["CUDA_VISIBLE_DEVICES"] = ""
    try:
        return run_command(server, command, folder, variables, allowed.seconds)
    except ProgramError as error:
        _raise_stated_failure(folder, error.log)
        if error.overdue:
            error.args = (f"{error} For longer: --set {method.name}.time_limit=SECONDS",)
        raise


def _lay_out(program: PackedProgram, folder: Path) -> list[str]:
    """Write the program's files, and give its command."""
    for name, content in program.sent.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o700)
    paths = {name: str(asset.on_this_node() / Path(name).name) for name, asset in program.in_place.items()}
    for name in filter(is_inside_folder, paths):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(paths[name])
    first, *rest = (paths.get(word, word) for word in program.declared.command)
    return [str(folder / first) if first in program.sent else first, *rest]


def _collect(folder: Path, output: str, n_cells: int, *, used_batches: bool) -> Embedded:
    _raise_stated_failure(folder, output)
    if (folder / "skipped.txt").exists():
        raise NotApplicable(_text_of(folder / "skipped.txt"))
    try:
        embedding = in_file_order(varying_embedding(read_embedding(folder, n_cells), n_cells))
        return Embedded(embedding, read_notes(folder), used_batches)
    except EmbeddingError as error:
        raise ProgramError(str(error), output) from None


def _raise_stated_failure(folder: Path, output: str) -> None:
    if (folder / "failed.txt").exists():
        reason = _text_of(folder / "failed.txt") or "It wrote failed.txt."
        raise ProgramError(reason, output, unmeasured=(folder / "unsuitable.txt").exists())


def _text_of(file: Path) -> str:
    """On one line. Empty if there is no such file."""
    if not file.exists():
        return ""
    return " ".join(file.read_text(encoding="utf-8", errors="replace").split())[:_LONGEST_REASON]
