"""The files of a local source, through links."""

from dataclasses import dataclass, field
from pathlib import Path

from scsweep.cohort.file_names import format_of
from scsweep.util.hashing import digest, file_stamp

from .selection import Selection, select, select_one


@dataclass
class Source:
    files: dict[str, Path]
    """By their paths within the source."""
    named: str | None = None
    """The one file that the user named. The rest then only serve to find its lists."""
    not_read: dict[str, str] = field(default_factory=dict)
    """Further files, which were not downloaded or unpacked, with the reason."""

    @classmethod
    def local(cls, path: Path) -> Source:
        if path.is_dir():
            return cls(files_under(path))
        beside = path.parent.iterdir() if format_of(path.name) == "mtx" else ()
        return cls({file.name: file for file in (*beside, path) if file.is_file()}, named=path.name)

    def select(self, pattern: str | None) -> Selection:
        return select(self.files, pattern) if self.named is None else select_one(self.named, self.files)

    def state(self, pattern: str | None) -> str:
        """Changes with any file that may be opened, and with the names of the others."""
        selection = self.select(pattern)
        return digest({name: _stamps(self.files[name]) for name in selection.paths}, selection.not_read)


def files_under(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> dict[str, Path]:
    """A zarr store counts as one file. So do a hidden folder and a link to a folder above, which are not entered."""
    if (folder / ".zgroup").is_file() or (folder / "zarr.json").is_file():
        return {f"{prefix.rstrip('/').removesuffix('.zarr') or 'data'}.zarr": folder}
    entered = (*above, folder.resolve())
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith(".") and path.resolve() not in entered:
            found |= files_under(path, f"{prefix}{path.name}/", entered)
        else:
            found[prefix + path.name] = path
    return found


def _stamps(path: Path, above: tuple[Path, ...] = ()) -> object:
    target = path.resolve()
    if not target.exists() or target in above:
        return None
    if target.is_dir():
        return {child.name: _stamps(child, (*above, target)) for child in target.iterdir()}
    return [str(target), file_stamp(target)]
