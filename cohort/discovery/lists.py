"""Which lists of barcodes and features may belong to which MatrixMarket file, by how alike their names are."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import NamedTuple

from scsweep.cohort.file_names import format_of, stem

KINDS = ("barcodes", "features")
_OUTPUT_NAME = re.compile(r"(?i)(?:feature|peak|gene)[_.]bc[_.]matri(?:x|ces)|cell_feature_matrix|cells_x_genes")
_MATRIX_WORD = re.compile(r"(?i)(?<![a-z])(?:matrix|(?:raw)?counts?)(?![a-z])")
_LIST_WORD = re.compile(
    r"(?i)(?P<barcodes>barcodes?|(?<![a-z])(?:cell_?(?:names|ids?)|col_?names)(?![a-z])|(?<=quants_mat_)rows)"
    r"|(?<![a-z])(?P<features>features?|(?:all_)?genes?(?:[_.]?(?:names|ids?))?|peaks|row_?names|(?<=quants_mat_)cols)"
    r"(?![a-z])"
)
# Tables that describe the cells or features, which stand in for a missing list.
_TABLE_WORD = re.compile(
    r"(?i)(?<![a-z])(?:(?P<barcodes>cells|(?:cell_?)?meta(?:_?data)?|cell_?(?:info|annot[a-z]*)|obs|coldata)"
    r"|(?P<features>var|rowdata))(?![a-z])"
)


@dataclass(frozen=True)
class _Name:
    """A path, and its words without the one that says what kind of file it is."""

    path: str
    words: tuple[str, ...]
    kind: str = "matrix"
    is_plain_list: bool = True


class _Likeness(NamedTuple):
    leading_words: int
    is_plain_list: bool
    fewer_differences: int
    same_folder: bool


def _parse(path: str, *patterns: re.Pattern[str]) -> _Name | None:
    """By the last word of the file's name that one of `patterns` finds, since a sample may be called "genes"."""
    folder, _, file = path.rpartition("/")
    bare = _OUTPUT_NAME.sub("bc", stem(file))
    for pattern in patterns:
        if found := list(pattern.finditer(bare)):
            rest = f"{folder}/{bare[: found[-1].start()]}_{bare[found[-1].end() :]}"
            return _Name(path, _words(rest), found[-1].lastgroup or "matrix", pattern is not _TABLE_WORD)
    return None


def _matrix_name(path: str) -> _Name:
    folder, _, file = path.rpartition("/")
    return _parse(path, _MATRIX_WORD) or _Name(path, _words(f"{folder}/{_OUTPUT_NAME.sub('bc', stem(file))}"))


def _words(text: str) -> tuple[str, ...]:
    return tuple(word for word in re.split(r"[/_.\s-]+", text) if word)


def _likeness(matrix: _Name, listed: _Name) -> _Likeness:
    pairs = zip(matrix.words, listed.words, strict=False)
    leading = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    differences = len(matrix.words) + len(listed.words) - 2 * leading
    same_folder = matrix.path.rpartition("/")[0] == listed.path.rpartition("/")[0]
    return _Likeness(leading, listed.is_plain_list, -differences, same_folder)


def list_kind(path: str) -> str | None:
    """What the name suggests. Content may still show the file to be a count table."""
    name = _parse(path, _LIST_WORD, _TABLE_WORD) if format_of(path) == "text" else None
    return name.kind if name else None


class Pairing:
    def __init__(self, paths: Collection[str]) -> None:
        self._matrices = {path: _matrix_name(path) for path in paths if format_of(path) == "mtx"}
        texts = [path for path in paths if format_of(path) == "text"] if self._matrices else []
        parsed = [name for path in texts if (name := _parse(path, _LIST_WORD, _TABLE_WORD))]
        self._lists = {kind: [name for name in parsed if name.kind == kind] for kind in KINDS}
        self._lengths = {name.path: len(name.words) for name in parsed}
        self._best: dict[str, _Likeness] = {}
        """For each list that is some matrix's first choice, its greatest likeness to such a matrix."""
        self.owners: dict[str, list[str]] = {}
        """The matrices that each list is named after."""
        for matrix in self._matrices.values():
            for kind in KINDS:
                self._claim(matrix, kind)

    def _claim(self, matrix: _Name, kind: str) -> None:
        if not self._lists[kind]:
            return
        likeness, paths = self._ranked(matrix, kind)[0]
        if likeness.leading_words > 0 or likeness.fewer_differences == 0:
            for path in paths:
                self._best[path] = max(likeness, self._best.get(path, likeness))
                self.owners.setdefault(path, []).append(matrix.path)

    def _ranked(self, matrix: _Name, kind: str) -> list[tuple[_Likeness, list[str]]]:
        scored = sorted(((_likeness(matrix, listed), listed.path) for listed in self._lists[kind]), reverse=True)
        return [(likeness, [path for _, path in tied]) for likeness, tied in groupby(scored, lambda pair: pair[0])]

    def choices(self, matrix: str, kind: str) -> list[list[str]]:
        """Groups of equally likely lists, the likeliest first. Samples may share features, but not barcodes."""
        ranked = self._ranked(self._matrices[matrix], kind)
        free = []
        for likeness, paths in ranked:
            if unclaimed := [path for path in paths if not self._is_anothers(path, likeness)]:
                free.append((likeness, unclaimed))
        if kind == "features":
            return [paths for _, paths in free] or [[path for _, paths in ranked for path in paths]]
        return [paths for likeness, paths in free if likeness[:2] == free[0][0][:2]]

    def _is_anothers(self, path: str, likeness: _Likeness) -> bool:
        # A list serves every matrix beside it that extends its name, as s_barcodes does s_raw and s_normalised.
        if likeness.same_folder and likeness.leading_words == self._lengths[path]:
            return False
        return likeness < self._best.get(path, likeness)
