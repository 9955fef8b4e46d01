"""Finding runs that were written before a row was restricted, or before secrets were cut, and taking them back."""

import json
from pathlib import Path

from scsweep.analysis.redaction import WITHHELD, Redaction
from scsweep.tasks.store.owned import new_set_aside_folder

from .client import TRACEBACK_TAG, RunStore
from .layout import IDENTITY_TAG, NAME_TAG, PARENT, PARENT_TAG, RESTRICTED_TAG, SWEEP_TAG
from .messages import Reporter
from .records import DIGEST_LENGTH, TrackedRun

_WITHDRAWN_TAG = "scsweep.withdrawn"
_NOT_SETTINGS = ("dataset", "method", "seed", "modality", "study", "label_key", "batch_key")
_RESTRICTED_SOURCE = json.dumps({"uri": "restricted"})
"""How releases before 0.3.0 marked a restricted row, whose name and study they wrote all the same."""


def reveals(run: TrackedRun, redaction: Redaction, store: RunStore) -> bool:
    """Whether what scsweep wrote to a run shows something that it would now hide. Users' own words are theirs."""
    if run.identity in (None, PARENT):
        return False
    dataset = run.parameters.get("dataset") or run.name.partition(" / ")[0]
    if RESTRICTED_TAG not in run.tags and _is_restricted(run, dataset, redaction):
        return True
    reasons = _failure_reasons(run)
    if dataset in redaction.withholds_failures and reasons - {WITHHELD}:
        return True
    texts = [*_free_texts(run), *reasons]
    if reasons - {WITHHELD}:
        texts.append(store.traceback(run))
    return redaction.text(texts) != texts


def withdraw_from_server(store: RunStore, redaction: Redaction, folder: Path, reporter: Reporter) -> list[TrackedRun]:
    """Do what the client can to the sweep's revealing runs, and say what it cannot. Gives the other runs."""
    kept = folder / new_set_aside_folder()
    safe = []
    withdrawn = []
    for run in store.runs(redaction.manifest.sweep_id):
        if _WITHDRAWN_TAG not in run.tags and not reveals(run, redaction, store):
            safe.append(run)
            continue
        withdrawn.append(run.run_id)
        if run.active or _WITHDRAWN_TAG not in run.tags:
            _blank(run, store, kept)
    if kept.exists():
        reporter.notice(f"Your notes on the runs that are withdrawn from MLflow are now in {kept}.")
    if withdrawn:
        reporter.notice(
            f"{len(withdrawn)} run(s) in MLflow showed restricted details or a secret. Their names, tags and "
            "tracebacks are blanked, and they are among the deleted runs. MLflow's client cannot remove their "
            "parameters, dataset records or uploaded files. Ask the server's owner to delete the rows of its "
            f"`datasets` table that they use, and to run: mlflow gc --run-ids {','.join(withdrawn)}"
        )
    return safe


def save_users_tags(run: TrackedRun, folder: Path) -> None:
    if tags := run.users_tags:
        (folder / run.run_id).mkdir(parents=True, exist_ok=True)
        notes = {"parameters": run.parameters, "tags": tags}
        (folder / run.run_id / "notes.json").write_text(json.dumps(notes, indent=1, ensure_ascii=False), "utf-8")


def _is_restricted(run: TrackedRun, dataset: str, redaction: Redaction) -> bool:
    """By its name or, since a row may be renamed as it is restricted, by its file."""
    if dataset in redaction.restricted:
        return True
    restricted = {record.sha256[:DIGEST_LENGTH] for record in redaction.restricted.values() if record.sha256}
    public = redaction.manifest.datasets.get(dataset)
    if public and public.sha256:
        restricted.discard(public.sha256[:DIGEST_LENGTH])
    return any(lineage.source == _RESTRICTED_SOURCE or lineage.digest in restricted for lineage in run.lineage)


def _failure_reasons(run: TrackedRun) -> set[str]:
    reasons = {run.tags.get("reason", "")}
    for name, value in run.tags.items():
        if name.startswith("attempt."):
            try:
                reasons.add(json.loads(value)["reason"] or "")
            except ValueError, KeyError, TypeError:  # It was cut to MLflow's limit, or is a user's.
                reasons.add(value.partition('"reason": "')[2])
    return reasons - {""}


def _free_texts(run: TrackedRun) -> list[str]:
    """The texts that `Redaction.text` has been through in a run that is safe."""
    texts = [value for name, value in run.tags.items() if name.startswith(("skipped.", TRACEBACK_TAG))]
    for name, value in run.parameters.items():
        if name not in _NOT_SETTINGS and not name.startswith(("prepare.", "score.")):
            texts.append(value)
    for lineage in run.lineage:
        if lineage.name == run.parameters.get("dataset"):  # Any other is a user's.
            texts += json.loads(lineage.source).values()
            texts += [value for name, value in json.loads(lineage.profile or "{}").items() if name != "sha256"]
    return texts


def _blank(run: TrackedRun, store: RunStore, kept: Path) -> None:
    if _WITHDRAWN_TAG not in run.tags:
        save_users_tags(run, kept)
    store.restore(run)
    store.set_tags(run, {_WITHDRAWN_TAG: "true", NAME_TAG: WITHHELD})
    if store.traceback(run):
        store.put_traceback(run, WITHHELD)
    for name in run.tags.keys() - {_WITHDRAWN_TAG, NAME_TAG, SWEEP_TAG, IDENTITY_TAG, PARENT_TAG}:
        store.delete_tag(run, name)
    store.move_to_bin(run)
