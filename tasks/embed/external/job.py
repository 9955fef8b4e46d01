"""The embed stage of a program: one cold run of its command, in a folder of its own."""

import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scsweep.errors import EmbeddingError, NotApplicable, ProgramError
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.tasks.embed.order import in_file_order, shuffled_rows
from scsweep.tasks.embed.stage import Embedded, batches_shown
from scsweep.tasks.embed.validation import varying_embedding
from scsweep.util.cache import cache_folder, make_in_cache

from .environments import build, variables_in
from .exchange import read_embedding, read_notes, write_counts
from .process import if_worker_dies, log_tail, run_logged
from .program_bundle import PackedProgram

if TYPE_CHECKING:
    from scsweep.tasks.prepare.stage import Prepared

# Weights are fetched beforehand, so a model's libraries have no cause to call their makers.
_QUIET = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK", "PYTHONUNBUFFERED"), "1"),
    "WANDB_MODE": "disabled",
}


@dataclass(frozen=True)
class Allowance:
    threads: int
    gpu_share: float
    seconds: float
    """For the command alone, without building its environment."""
    launch_id: str


def embed_by_program(
    prepared: "Prepared", batches: np.ndarray | None, method: PackedMethod, seed: int, allowed: Allowance
) -> tuple[Embedded, dict[str, Any]]:
    """Also gives what the worker cannot see of it: its versions, device and memory, and the time spent setting up."""
    program: PackedProgram = method.program
    declared, began = program.declared, time.monotonic()
    batches = batches_shown(method, batches)
    if declared.needs_batches and (batches is None or len(np.unique(batches)) < 2):
        raise NotApplicable(f"{method.name} needs two batches")
    try:
        libraries = build(declared.environment, allowed.launch_id) if declared.environment else {}
        folders = {name: str(asset.on_this_node()) for name, asset in program.assets.items()}
    except ProgramError as error:
        error.unmeasured = True
        raise
    facts: dict[str, Any] = {"libraries": libraries}
    facts["setup_seconds"] = time.monotonic() - began
    order = {
        "seed": seed,
        "settings": program.settings | folders,
        "modality": prepared.modality,
        "threads": allowed.threads,
        "gpu_share": allowed.gpu_share,
    }
    # Not the temporary folder, which is often small or held in memory.
    jobs = make_in_cache(cache_folder() / "jobs")
    with tempfile.TemporaryDirectory(dir=jobs) as scratch, if_worker_dies("rm", "-rf", scratch):
        folder, log = Path(scratch) / "job", Path(scratch) / "log"
        command = _lay_out(program, folder)
        (folder / "job.json").write_text(json.dumps(order))
        assert prepared.raw is not None
        rows = shuffled_rows(len(prepared.cells))
        shuffled_batches = None if batches is None else batches[rows]
        write_counts(folder, declared.format, prepared.all_counts(rows), prepared.raw.feature_table(), shuffled_batches)
        variables = variables_in(declared.environment) | _QUIET
        variables["PYTHONPATH"] = ":".join(filter(None, [str(folder), variables.get("PYTHONPATH")]))
        try:
            facts["program_memory_mb"] = run_logged(command, folder, variables, log, allowed.seconds)
        except ProgramError as error:
            if error.overdue:
                error.args = (f"{error} For longer: --set {method.name}.time_limit=SECONDS",)
            if not (folder / "failed.txt").exists():
                raise
        embedded = _collect(folder, log, len(prepared.cells), used_batches=batches is not None)
        return embedded, facts | {"device": _said(folder / "device.txt") or "cpu"}


def _lay_out(program: PackedProgram, folder: Path) -> list[str]:
    """Write the program's files, and give its command."""
    for name, content in program.sent.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o700)
    paths = {name: str(asset.on_this_node() / Path(name).name) for name, asset in program.in_place.items()}
    for name, path in paths.items():
        if not Path(name).is_absolute() and ".." not in Path(name).parts:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(path)
    first, *rest = (paths.get(word, word) for word in program.declared.command)
    return [str(folder / first) if first in program.sent else first, *rest]


def _collect(folder: Path, log: Path, n_cells: int, *, used_batches: bool) -> Embedded:
    if (folder / "failed.txt").exists():
        raise ProgramError(
            _said(folder / "failed.txt") or "It wrote failed.txt.",
            log_tail(log),
            unmeasured=(folder / "unsuitable.txt").exists(),
        )
    if (folder / "skipped.txt").exists():
        raise NotApplicable(_said(folder / "skipped.txt"))
    try:
        embedding = in_file_order(varying_embedding(read_embedding(folder, n_cells), n_cells))
        return Embedded(embedding, read_notes(folder), used_batches)
    except EmbeddingError as error:
        raise ProgramError(str(error), log_tail(log)) from None


def _said(file: Path) -> str:
    return " ".join(file.read_text(encoding="utf-8", errors="replace").split())[:1000] if file.exists() else ""
