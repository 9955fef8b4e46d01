"""Which of a folder's or an accession's files are count matrices, and what their samples are called."""

import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Literal

from scsweep.cohort.file_names import stem
from scsweep.util.archives import ARCHIVE

Role = Literal["archive", "container", "matrix", "barcodes", "features", "table"]
_TEXT = re.compile(r"(?i)\.(?:csv|tsv|txt|tab|bed)(?:\.gz)?$")
_NO_COUNTS = re.compile(
    r"(?i)fragments|molecule_info|tf_bc_matrix|probe_bc|(?:^|/)(?:\.|analysis/|spatial/)|peak_annot|motif"
)
_NO_MATRIX = re.compile(
    r"(?i)meta|annot|cluster|readme|filelist|summary|metrics|umap|tsne|contig|clonotype|singlecell|cell_?type|cohort|label"
)
_NORMALISED = re.compile(r"(?i)(?<!un)norm(?!al(?!i))|tpm|[fr]pkm|cpm|scaled|log2|imputed")
_OUTPUT_NAME = re.compile(
    r"(?i)(?:raw|filtered|sample)?[_.-]?(?:filtered_)?(?:feature|peak|gene)[_.]bc[_.]matri(?:x|ces)(?:_h5|_mex)?"
)
_ROLE_WORD = re.compile(
    r"(?i)(?<![a-z])(?:matrix|barcodes?|features?|genes?|peaks|cells|counts?|outs|raw|filtered)(?![a-z])"
)


def role(name: str) -> Role | None:
    """`name` is a path within the folder."""
    file = PurePosixPath(name).name
    if _NO_COUNTS.search(name):
        return None
    if ARCHIVE.search(file):
        return "archive"
    if re.search(r"(?i)\.(?:h5ad|h5mu|h5|hdf5|loom|zarr)(?:\.gz)?$", file):
        return "container"
    if re.search(r"(?i)\.mtx(?:\.gz)?$", file):
        return "matrix"
    if not _TEXT.search(file):
        return None
    bare = _OUTPUT_NAME.sub("", stem(file))
    if not re.search(r"(?i)(?:matrix|counts?|expression)$", bare):
        if re.search(r"(?i)barcode|(?<![a-z])(?:cells|cell_?(?:names|ids?)|colnames)$", bare):
            return "barcodes"
        if re.search(
            r"(?i)(?<![a-z])(?:features?|genes?|peaks|gene_?(?:names|ids?)|rownames)(?:$|[_.-](?!cell|count|exp))", bare
        ):
            return "features"
    return None if _NO_MATRIX.search(file) or ".bed" in file.lower() else "table"


def sample_name(name: str) -> str:
    """The path without what Cell Ranger, or the kind of file, adds to it."""
    bare = _ROLE_WORD.sub("", _OUTPUT_NAME.sub("", stem(name)))
    parts = (re.sub(r"[_.-]{2,}", "_", part).strip("_.- ") for part in bare.split("/"))
    return "_".join(dict.fromkeys(filter(None, parts)))


def worth_reading(names: Iterable[str], pattern: str | None) -> list[str]:
    """One form of each sample, and every list of barcodes or features. `pattern` picks among the matrices."""
    roles = {name: role(name) for name in sorted(names)}
    lists = [name for name, kind in roles.items() if kind in ("barcodes", "features")]
    found = [name for name, kind in roles.items() if kind in ("archive", "container", "matrix", "table")]
    if pattern:
        matching = [n for n in found if any(fnmatch(p.lower(), pattern.lower()) for p in (n, *PurePosixPath(n).parts))]
        found = matching or [name for name in found if roles[name] == "archive"]
    found = [name for name in found if not _NORMALISED.search(PurePosixPath(name).name)] or found
    found = [name for name in found if roles[name] != "table"] or found
    forms: dict[tuple[str, bool], list[str]] = {}
    for name in found:
        forms.setdefault((sample_name(name), "peak" in name.lower()), []).append(name)
    return [
        min(same, key=lambda n: ("filtered" not in n.lower(), roles[n] != "container")) for same in forms.values()
    ] + lists
