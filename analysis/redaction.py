"""The one layer between a sweep's private records and everything that is shown to others.

It gives a manifest and results in which restricted rows have other names and no details. The report, MLflow and its
uploads are made from those alone, so nothing that they compute, sort or put into words can give a row away.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from scsweep.tasks.score.suites.score import BREAKDOWN, SCORE
from scsweep.tasks.store.manifest import DatasetRecord, Manifest, MethodRecord, Run
from scsweep.tasks.store.status import RunResult
from scsweep.util.urls import map_texts, without_secrets

WITHHELD = "withheld"
_PUBLIC_FIELDS = {"modality", "restricted", "n_cells", "n_features", "recipe", "prepare_key", "cells_key"}
_PUBLIC_METADATA = ("species", "organism")
_FREE_TEXT_FIELDS = {
    *("path", "source", "cell_table", "files_read", "files_not_read"),
    *("exclude", "notes", "metadata", "problem"),
}
# A shorter word, or a number, says nothing about a row when another text has it.
_TOO_COMMON = re.compile(r".{0,2}|[\d.e+-]+|true|false|yes|none", re.IGNORECASE)
_LONG_ENOUGH_TO_MATCH_INSIDE_WORDS = 8
# The folders of an absolute path. One may hold spaces, but nothing that ends a file's name or a phrase.
_LOCAL_FOLDERS = re.compile(
    r"""(?:file://|(?<![^\s'"=(\[,])(?:~|[A-Za-z]:)?)[/\\](?:(?:(?![,;:]\s|\.\w+\s)[^/\\\n'"])+[/\\])+(?=[^/\\\s])"""
)


class Redaction:
    def __init__(self, private: Manifest, *, cut_folders: bool = False) -> None:
        """`cut_folders` also takes the folders out of local paths."""
        self._cut_folders = cut_folders
        self.restricted = {name: record for name, record in private.datasets.items() if record.restricted}
        files = {record.sha256 or record.path for record in self.restricted.values()}
        counts = {record.counts_digest for record in self.restricted.values()} - {""}
        self.withholds_failures = {
            name
            for name, record in private.datasets.items()
            if (record.sha256 or record.path) in files or record.counts_digest in counts
        }
        """The restricted rows, and those that share a file or counts with one: they share its failures too."""
        self.dataset_names = self._name_datasets(private)
        """Real to public, with the restricted rows last."""
        self._replacements = self._find_replacements(private)
        self._private_words = _any_of(self._replacements)
        self.method_names = _distinct((name, self._method_name(name)) for name in private.methods)
        self.manifest = self._public_manifest(private)

    def text(self, value: Any) -> Any:
        """Free text, or a structure of texts, without secrets or what only a restricted row states."""
        return map_texts(self._text, value)

    def run(self, run: Run) -> Run:
        names = {"dataset": self.dataset_names[run.dataset], "method": self.method_names[run.method]}
        # The planner's reasons name only the method and the modality.
        return run.model_copy(update=names | {"skipped": self.text(run.skipped)})

    def result(self, result: RunResult) -> RunResult:
        dataset = result.run.dataset
        is_restricted = dataset in self.restricted
        scores = {
            suite: [row | {"reason": self._reason(row["reason"], withhold=is_restricted)} for row in rows]
            for suite, rows in result.scores.items()
        }
        withhold = dataset in self.withholds_failures and not result.run.skipped
        return replace(
            result,
            run=self.run(result.run),
            reason=self._reason(result.reason, withhold=withhold),
            traceback=None if withhold else self.text(result.traceback),
            scores=scores,
            stages={stage: self._stage(stage, info, dataset) for stage, info in result.stages.items()},
            failure={name: result.failure[name] for name in ("stage", "cause", "unmeasured") if name in result.failure},
        )

    def attempts(self, run: Run, attempts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        withhold = run.dataset in self.withholds_failures
        return [attempt | {"reason": self._reason(attempt["reason"], withhold=withhold)} for attempt in attempts]

    def _reason(self, reason: str | None, *, withhold: bool) -> str | None:
        """A reason may quote the file or its cells."""
        return WITHHELD if reason and withhold else self.text(reason)

    def _stage(self, stage: str, info: dict[str, Any], dataset: str) -> dict[str, Any]:
        info = info | {name: without_secrets(info[name]) for name in ("libraries", "notes") if name in info}
        if stage == "embed" and "notes" in info:
            # A method may name its notes after cells or labels.
            info["notes"] = {} if dataset in self.restricted else self.text(info["notes"])
        if stage == SCORE.name and dataset in self.restricted and BREAKDOWN in info.get("details", {}):
            unnamed = {kind: classes | {"names": {}} for kind, classes in info["details"][BREAKDOWN].items()}
            info["details"] = info["details"] | {BREAKDOWN: unnamed}
        # What a method prints is not needed in public, and can quote anything.
        return {name: value for name, value in info.items() if name not in ("output", "warnings")}

    def _text(self, text: str) -> str:
        return self._cut(self._private_words.sub(self._replace, without_secrets(text)))

    def _cut(self, text: str) -> str:
        text = without_secrets(text)
        return _LOCAL_FOLDERS.sub("…/", text) if self._cut_folders else text

    def _replace(self, found: re.Match[str]) -> str:
        return self._replacements.get(found[0].lower(), WITHHELD) or found[0]

    def _name_datasets(self, private: Manifest) -> dict[str, str]:
        public = [(name, self._cut(name)) for name in private.datasets if name not in self.restricted]
        numbered = (f"restricted_{number}" for number in count(1))
        free = (name for name in numbered if name not in private.datasets)
        hidden = {name: name if re.fullmatch(r"restricted_\d+", name) else next(free) for name in self.restricted}
        in_order = sorted(hidden.items(), key=lambda names: int(names[1].removeprefix("restricted_")))
        return _distinct([*public, *in_order])

    def _method_name(self, name: str) -> str:
        """A point of a grid has its settings in its name."""
        method, bracket, settings = name.partition("(")
        return self._cut(method) + bracket + self.text(settings)

    def _find_replacements(self, private: Manifest) -> dict[str, str | None]:
        """By lower-case word. None marks a public name, which stays whole even if a private word is part of it."""
        if not self.restricted:
            return {}
        secret = {word for record in self.restricted.values() for word in _stated(record)}
        public = {word for record in private.datasets.values() if not record.restricted for word in _stated(record)}
        words: dict[str, str | None] = dict.fromkeys(secret - public, WITHHELD)
        for name in self.restricted:
            words |= dict.fromkeys(_spellings(name), self.dataset_names[name])
        words = {
            word: replacement
            for word, replacement in words.items()
            if not _TOO_COMMON.fullmatch(word) and word not in f"restricted {WITHHELD}"
        }
        return words | dict.fromkeys(name.lower() for name in self.dataset_names.values())

    def _public_manifest(self, private: Manifest) -> Manifest:
        datasets = {public: self._dataset(name, private.datasets[name]) for name, public in self.dataset_names.items()}
        methods = {public: self._method(private.methods[name]) for name, public in self.method_names.items()}
        place = {name: number for number, name in enumerate(datasets)}
        runs = sorted(map(self.run, private.runs), key=lambda run: place[run.dataset])
        return private.model_copy(update={"datasets": datasets, "methods": methods, "runs": runs})

    def _dataset(self, name: str, record: DatasetRecord) -> DatasetRecord:
        """Of a restricted row, only listed fields are kept, so a field that is added later is private."""
        problem = self._reason(record.problem, withhold=name in self.withholds_failures)
        if not record.restricted:
            texts = {field: self.text(getattr(record, field)) for field in _FREE_TEXT_FIELDS}
            return record.model_copy(update=texts | {"study": without_secrets(record.study), "problem": problem})
        return DatasetRecord(
            path="",
            metadata={column: record.metadata[column] for column in _PUBLIC_METADATA if column in record.metadata},
            exclude=self._reason(record.exclude, withhold=True),
            problem=problem,
            **record.model_dump(include=_PUBLIC_FIELDS),
        )

    def _method(self, record: MethodRecord) -> MethodRecord:
        settings = {name: self.text(value) for name, value in record.settings.items()}
        about = {field: self.text(getattr(record, field)) for field in ("description", "citation")}
        return record.model_copy(update=about | {"settings": settings})


def _stated(record: DatasetRecord) -> Iterator[str]:
    """What a row says of itself besides its id, as other texts might quote it."""
    texts = [record.path, record.study, record.exclude, *record.files_read, *record.files_not_read]
    for source in filter(None, (record.source, record.cell_table)):
        texts += [source, PurePosixPath(source).name, PurePosixPath(source).name.partition(".")[0]]
    for column, value in record.metadata.items():
        if column not in _PUBLIC_METADATA:
            texts += map(str, value if isinstance(value, list) else [value])
    for text in filter(None, texts):
        yield from _spellings(text)


def _spellings(text: str) -> set[str]:
    """As it is, and as it is inside JSON."""
    text = without_secrets(text)
    return {text.lower(), json.dumps(text)[1:-1].lower()}


def _any_of(words: Iterable[str]) -> re.Pattern[str]:
    patterns = []
    for word in sorted(words, key=len, reverse=True):
        pattern = re.escape(word)
        is_long = len(word) >= _LONG_ENOUGH_TO_MATCH_INSIDE_WORDS
        patterns.append(pattern if is_long else rf"(?<![^\W_]){pattern}(?![^\W_])")
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _distinct(names: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Real to public names, numbering those that have become equal."""
    public: dict[str, str] = {}
    taken: set[str] = set()
    for real, shown in names:
        numbered = (f"{shown} ({number})" for number in count(2))
        public[real] = shown if shown not in taken else next(name for name in numbered if name not in taken)
        taken.add(public[real])
    return public
