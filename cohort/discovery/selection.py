"""Which files are worth opening, judged by their names alone, and why each of the others is not."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from scsweep.cohort.file_names import format_of, stem

from . import patterns
from .lists import KINDS, Pairing
from .pipelines import PIPELINES, Pipeline

FRAGMENTS = (
    "a fragments file lists reads, not counts. Give the peak matrix of the same run (filtered_peak_bc_matrix.h5), "
    "or count the fragments in peaks with Signac's FeatureMatrix or SnapATAC2's make_peak_matrix, and give that"
)
_FRAGMENTS_FILE = re.compile(r"(?i)fragments(?![^/]*(?:barcodes|features|genes|peaks|count))[^/]*\.(?:tsv|bed)\.b?gz$")
_HIDDEN = re.compile(r"(?:^|/)(?:\.[^/.]|__MACOSX/)")
_KIND_OF_FILE = re.compile(r"(?i)(?:(?:^|[_.-])(?:matrix|counts?))+$")
_SPOT_POSITIONS = re.compile(r"(?:spatial/)?(?:tissue_positions|scalefactors_json)")


@dataclass
class Candidate:
    """A file that may hold a sample's counts."""

    path: str
    sample: str
    pipeline: Pipeline | None = None
    added: list[str] = field(default_factory=list)
    """Matrices with the rest of its molecules."""


@dataclass
class Selection:
    candidates: list[Candidate]
    lists: dict[tuple[str, str], list[list[str]]]
    """By matrix and kind, as `Pairing.choices` gives them."""
    not_read: dict[str, str]

    @property
    def paths(self) -> list[str]:
        """All that may be opened."""
        matrices = [path for candidate in self.candidates for path in (candidate.path, *candidate.added)]
        lists = [path for groups in self.lists.values() for group in groups for path in group]
        return list(dict.fromkeys([*matrices, *lists]))


def why_never_read(path: str) -> str | None:
    if _HIDDEN.search(path):
        return "it is hidden"
    if _FRAGMENTS_FILE.search(path):
        return FRAGMENTS
    if format_of(path) is None:
        return "it is of no format that scsweep reads"
    return None


def select(paths: Collection[str], pattern: str | None) -> Selection:
    """`pattern` picks among the matrices. An archive stays while the pattern may be meant for its members."""
    not_read = {path: reason for path in paths if (reason := why_never_read(path))}
    known = sorted(path for path in paths if path not in not_read)
    pairing = Pairing(known)
    possible = [path for path in known if path not in pairing.owners]
    if pattern:
        not_read |= dict.fromkeys(_unmatched(possible, pattern), f"it does not match --files '{pattern}'")
    candidates = [_candidate(path) for path in possible if path not in not_read]
    not_read |= _side_files(candidates)
    candidates = _best_forms([candidate for candidate in candidates if candidate.path not in not_read], not_read)

    # A file that is named like the list of a matrix that is read, but proves not to be one, is tried as a table.
    selection = _with_lists(candidates, pairing)
    for path, owners in pairing.owners.items():
        if not all(owner in not_read for owner in owners) and (not pattern or patterns.matches(path, pattern)):
            selection.candidates.append(_candidate(path))
        else:
            not_read[path] = f"it belongs to {owners[0]}, which is not read"
    opened = set(selection.paths)
    selection.not_read = {path: reason for path, reason in not_read.items() if path not in opened}
    return selection


def select_one(path: str, neighbours: Collection[str]) -> Selection:
    """A file that the user has named is read whatever its name suggests."""
    return _with_lists([_candidate(path)], Pairing(neighbours))


def _with_lists(candidates: list[Candidate], pairing: Pairing) -> Selection:
    matrices = [path for one in candidates for path in (one.path, *one.added) if format_of(path) == "mtx"]
    return Selection(candidates, {(path, kind): pairing.choices(path, kind) for path in matrices for kind in KINDS}, {})


def _unmatched(paths: list[str], pattern: str) -> list[str]:
    unmatched = [path for path in paths if not patterns.matches(path, pattern)]
    if all(any(patterns.matches(path, one) for path in paths) for one in patterns.split(pattern)):
        return unmatched
    return [path for path in unmatched if format_of(path) != "archive"]


def _candidate(path: str) -> Candidate:
    for pipeline in PIPELINES:
        if pipeline.search(path):
            rest = re.sub(pipeline.matrix, lambda found: found.groupdict().get("sample", "") + "_", path)
            return Candidate(path, sample_name(rest), pipeline)
    return Candidate(path, sample_name(path))


def sample_name(path: str) -> str:
    """The path without suffixes, and without a last word such as "matrix". It may be empty."""
    parts = [stem(part) for part in path.split("/")]
    parts[-1] = _KIND_OF_FILE.sub("", parts[-1].rstrip("_"))
    tidy = (re.sub(r"[_.-]{2,}", "_", part).strip("_.- ") for part in parts)
    return "_".join(dict.fromkeys(filter(None, tidy)))


def _pipeline_part(candidate: Candidate) -> int:
    """Where the pipeline's own part of the path starts."""
    found = candidate.pipeline and candidate.pipeline.search(candidate.path)
    assert found
    return found.start()


def _side_files(candidates: list[Candidate]) -> dict[str, str]:
    runs = {(one.path[: _pipeline_part(one)], one.pipeline) for one in candidates if one.pipeline}
    reasons = {}
    for prefix, pipeline in sorted(runs, key=lambda run: (run[0], run[1].name)):
        if pipeline.side_files is None:
            continue
        for other in candidates:
            if other.path.startswith(prefix) and re.fullmatch(pipeline.side_files, other.path.removeprefix(prefix)):
                reasons[other.path] = f"it is a side file of {pipeline.name}"
    return reasons


def _best_forms(candidates: list[Candidate], not_read: dict[str, str]) -> list[Candidate]:
    """Of each sample of a pipeline, the matrices that it prefers. The others are entered in `not_read`."""
    kept = [candidate for candidate in candidates if candidate.pipeline is None]
    samples: dict[tuple[Pipeline, str], list[Candidate]] = {}
    for candidate in candidates:
        if candidate.pipeline:
            samples.setdefault((candidate.pipeline, candidate.sample), []).append(candidate)
    for (pipeline, _), forms in samples.items():
        top = max(map(_merit, forms))
        best = [form for form in forms if _merit(form) == top]
        for form in forms:
            if form not in best:
                not_read[form.path] = (
                    f"it is another form of {best[0].path}: in {pipeline.name}'s output, {pipeline.rule}. "
                    "--files chooses another"
                )
        if pipeline.summed and all(re.search(pipeline.summed, form.path) for form in best):
            best[0].added = [form.path for form in best[1:]]
            del best[1:]
        kept += best
    return sorted(kept, key=lambda candidate: candidate.path)


def _merit(candidate: Candidate) -> list[bool]:
    assert candidate.pipeline
    own_part = candidate.path[_pipeline_part(candidate) :]
    return [re.search(wanted, own_part) is not None for wanted in candidate.pipeline.prefer]


def spot_matrices(paths: Collection[str]) -> set[str]:
    """The paths of the samples that come with Space Ranger's spot positions."""
    prefixes = set()
    for path in paths:
        if found := _SPOT_POSITIONS.search(path):
            accession = re.match(r"GSM\d+_", path)
            prefixes.add(accession[0] if accession else path[: found.start()])
    return {path for path in paths if path.startswith(tuple(prefixes))}
