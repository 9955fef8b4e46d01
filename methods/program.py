"""Declaring a method that is a program of its own: a command, its pinned environment and its weights."""

from __future__ import annotations

import inspect
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from scsweep.errors import UsageError, unknown

from .contract import Method, method

Format = Literal["h5ad", "mtx"]
Packages = str | Path | Sequence[str]
_AS_IN_METHOD = {"gpu", "version", "family", "citation", "resources", "seconds"}
_PINNED = {"pip": re.compile(r"[\w.\[\],-]+ *(==[^*,]+|@ *\S+)"), "conda": re.compile(r"\w[\w.:-]*==?[^*,]+")}


@dataclass(frozen=True)
class Environment:
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    pip_no_deps: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class Published:
    """Weights, or code that is in no package, as their publisher offers them."""

    licence: str
    page: str
    """Where a person reads about them, and gets what `urls` does not."""
    files: Sequence[str] = (".",)
    """The files and subfolders that the program reads. They must be there, and they make the checksum."""
    urls: Mapping[str, str] = field(default_factory=dict)
    """By path in the folder. A path that ends in a slash takes an archive's contents."""


@dataclass(frozen=True)
class Program:
    """Stands where a method has its function. The embed stage runs it; see `tasks.programs`."""

    command: tuple[str, ...]
    files: Mapping[str, Path]
    """By their names in the job's folder."""
    environment: Environment
    assets: Mapping[str, Published]
    """By the setting that names each one's folder."""
    format: Format
    defaults: Mapping[str, Any]

    @property
    def __signature__(self) -> inspect.Signature:
        parameter = inspect.Parameter
        settings = [
            parameter(name, parameter.KEYWORD_ONLY, default=value, annotation=_checked_as(value))
            for name, value in self.defaults.items()
        ]
        return inspect.Signature([parameter("data", parameter.POSITIONAL_ONLY), *settings])

    def __call__(self, data: object, **settings: Any) -> Any:
        raise UsageError("A program runs only in a sweep: scsweep.run(..., methods=[it]).")


def _checked_as(default: Any) -> Any:
    return type(default) if isinstance(default, bool | int | float | str) else inspect.Parameter.empty


def program(
    name: str,
    command: str | Sequence[str],
    *,
    pip: Packages = (),
    pip_no_deps: Packages = (),
    conda: Packages = (),
    files: Iterable[str] = (),
    weights: Published | str | Path | None = None,
    code: Published | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    format: Format = "h5ad",
    uses_batches: bool = False,
    needs_batches: bool = False,
    modalities: Iterable[str] = ("rna",),
    description: str = "",
    folder: str | Path | None = None,
    **declaration: Any,
) -> Method:
    """Declare a command as an embedding method. It starts anew for each grid cell, in a folder that holds the counts.

    Parameters
    ----------
    command
        Its words, or a line that is split as a shell would, with no expansion. A word that names a file in `folder`
        travels with it, and is part of its key.
    pip, pip_no_deps, conda
        Pinned packages (``"numpy==2.2.6"``, ``"r-base=4.5.3"``), or a file with one a line. Each node builds them once
        into an environment, which comes first on the command's ``PATH``. With none, it runs on the node as it is.
    files
        Further files in `folder` that it reads.
    weights, code
        A folder, or `Published`. Each becomes a setting that names a folder, whose checksum is part of the key.
    settings
        Names and defaults.
    format
        Of the counts that it is given: ``"h5ad"``, or ``"mtx"`` for Matrix Market with two tables.
    uses_batches, needs_batches
        Whether it is shown the batches, and whether it is skipped without two.
    folder
        Where relative paths start: by default, beside the file that declares it.
    modalities, gpu, version, family, citation, resources, seconds
        As in `method`.
    """
    home = Path(folder or Path(sys._getframe(1).f_globals.get("__file__", "here")).parent).absolute()
    words = tuple(shlex.split(command) if isinstance(command, str) else map(str, command))
    if not words:
        raise UsageError(f"Method '{name}' has an empty command.")
    if format not in get_args(Format):
        raise UsageError(f"Method '{name}': {unknown('format', format, get_args(Format))}")
    for option in declaration.keys() - _AS_IN_METHOD:
        known = {*inspect.signature(program).parameters, *_AS_IN_METHOD} - {"declaration"}
        raise UsageError(f"Method '{name}': {unknown('option of a program', option, known)}")
    for setting in settings or {}:
        if not str(setting).isidentifier() or setting in ("data", "seed", "weights", "code"):
            raise UsageError(f"Method '{name}': '{setting}' cannot be a setting's name. Choose another.")
    given = {key: asset for key, asset in {"weights": weights, "code": code}.items() if asset is not None}
    folders = {key: "" if isinstance(a, Published) else str(home / Path(a).expanduser()) for key, a in given.items()}
    declared = Program(
        words,
        _files(name, home, words, [files] if isinstance(files, str) else list(files)),
        Environment(
            _packages(name, home, "conda", conda),
            _packages(name, home, "pip", pip),
            _packages(name, home, "pip", pip_no_deps),
        ),
        {key: asset if isinstance(asset, Published) else Published("", "") for key, asset in given.items()},
        format,
        {**(settings or {}), **folders},
    )
    uses_batches |= needs_batches
    options: dict[str, Any] = {"input": "all_counts", "modalities": modalities, "uses_batches": uses_batches}
    return replace(
        method(declared, name=name, **options, **declaration), description=description, needs_batches=needs_batches
    )


def _files(name: str, home: Path, words: Sequence[str], listed: list[str]) -> dict[str, Path]:
    for file in listed:
        if not (home / file).is_file():
            raise UsageError(f"Method '{name}': file not found: {home / file}")
    for word in words:
        if re.fullmatch(r"(?i)[\w./-]+\.(?:py|r|sh|jl)", word) and "/" not in word and not (home / word).is_file():
            raise UsageError(f"Method '{name}': its script {word} is not in {home}. Correct the command.")
    # A longer word is code or text, and the system would refuse it as a name.
    return {word: home / word for word in [*words, *listed] if len(word) < 255 and (home / word).is_file()}


def _packages(name: str, home: Path, tool: str, given: Packages) -> tuple[str, ...]:
    if isinstance(given, str | Path):
        if (home / given).is_file():
            given = (home / given).read_text(encoding="utf-8-sig").splitlines()
        elif Path(given).suffix == ".txt":
            raise UsageError(f"Method '{name}': file not found: {home / given}")
        else:
            given = [str(given)]
    packages = {package for line in given if (package := re.sub(r"(^|\s)#.*", "", line).strip())}
    for package in packages:
        if not _PINNED[tool].fullmatch(package.partition(";")[0].strip()):
            raise UsageError(
                f"Method '{name}': the {tool} package '{package}' is not pinned, so nodes could differ. "
                "Write NAME==VERSION."
            )
    return tuple(sorted(packages))
