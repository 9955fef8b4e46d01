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

from .contract import Method, keyword_options, method

Format = Literal["h5ad", "mtx"]
Packages = str | Path | Sequence[str]
_RESERVED_SETTINGS = ("data", "seed", "weights", "code")
_SCRIPT = re.compile(r"[\w.-]+\.(?:py|r|sh|jl)", re.IGNORECASE)
_LONGEST_FILE_NAME = 254
_PYTHON_VERSION = re.compile(r"3\.([6-9]|\d\d)")
_PINNED = {"pip": re.compile(r"[\w.\[\],-]+ *(==[^*,]+|@ *\S+)"), "conda": re.compile(r"\w[\w.:-]*==?[^*,]+")}


@dataclass(frozen=True)
class Environment:
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    pip_no_deps: tuple[str, ...] = ()
    python: str = ""
    """Such as "3.11". If it is empty, conda's packages decide, or without any the host does."""

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class Published:
    """Weights, or code that is in no package, as their publisher offers them."""

    licence: str
    page: str
    """The publisher's page, where a user downloads any file that `urls` lacks."""
    files: Sequence[str] = (".",)
    """The files and subfolders that the program reads. All are required, and the checksum covers them."""
    urls: Mapping[str, str] = field(default_factory=dict)
    """By path in the folder. A path that ends in a slash takes an archive's contents."""


@dataclass(frozen=True)
class Program:
    """The `function` of a method that is a command. `tasks.embed.external` runs it."""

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
        data = inspect.Parameter("data", inspect.Parameter.POSITIONAL_ONLY)
        settings = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=_annotation_for(value))
            for name, value in self.defaults.items()
        ]
        return inspect.Signature([data, *settings])

    def __call__(self, data: object, **settings: Any) -> Any:
        raise UsageError("A program runs only in a sweep: scsweep.run(..., methods=[it]).")


def _annotation_for(default: Any) -> Any:
    return type(default) if isinstance(default, bool | int | float | str) else inspect.Parameter.empty


def program(
    name: str,
    command: str | Sequence[str],
    *,
    pip: Packages = (),
    pip_no_deps: Packages = (),
    conda: Packages = (),
    python: str = "",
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
    """Declare a command as an embedding method. It starts anew for each run, in a folder that holds the counts.

    Parameters
    ----------
    command
        Its words, or a line that is split as a shell would, with no expansion. A word that names a file in `folder`
        is copied to the worker, and its contents are part of the method's key.
    pip, pip_no_deps, conda
        Pinned packages (``"numpy==2.2.6"``, ``"r-base=4.5.3"``), or a file with one a line. Each node builds them once
        into an environment, which comes first on the command's ``PATH``. With none, it runs on the node as it is.
    python
        The environment's Python, such as ``"3.11"``: scsweep's own, one from the ``PATH``, or else conda-forge's.
        By default it is the version that runs scsweep.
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

    Examples
    --------
    >>> mine = scsweep.program("mine", "my-tool --counts counts.h5ad", pip=["my-tool==1.2.0"])
    """
    if not folder:
        declaring_file = sys._getframe(1).f_globals.get("__file__")
        folder = Path(declaring_file).parent if declaring_file else Path.cwd()
    home = Path(folder).absolute()
    words = tuple(shlex.split(command) if isinstance(command, str) else map(str, command))
    if not words:
        raise UsageError(f"Method '{name}' has an empty command.")
    if format not in get_args(Format):
        raise UsageError(f"Method '{name}': {unknown('format', format, get_args(Format))}")
    _check_options(name, declaration)
    defaults = dict(settings or {})
    for setting in defaults:
        if not str(setting).isidentifier() or setting in _RESERVED_SETTINGS:
            raise UsageError(f"Method '{name}': '{setting}' cannot be a setting's name. Choose another.")

    assets = {}
    for setting, asset in {"weights": weights, "code": code}.items():
        if isinstance(asset, Published):
            assets[setting] = asset
            defaults[setting] = ""
        elif asset is not None:
            assets[setting] = Published(licence="", page="")
            defaults[setting] = str(home / Path(asset).expanduser())

    function = Program(
        command=words,
        files=_files(name, home, words, [files] if isinstance(files, str) else list(files)),
        environment=Environment(
            conda=_packages(name, home, "conda", conda),
            pip=_packages(name, home, "pip", pip),
            pip_no_deps=_packages(name, home, "pip", pip_no_deps),
            python=_python_version(name, python),
        ),
        assets=assets,
        format=format,
        defaults=defaults,
    )
    declared = method(
        function,
        name=name,
        input="all_counts",
        modalities=modalities,
        uses_batches=uses_batches or needs_batches,
        **declaration,
    )
    return replace(declared, description=description, needs_batches=needs_batches)


def _check_options(name: str, declaration: Mapping[str, Any]) -> None:
    # A program's input is always all the counts.
    known = {"command", *keyword_options(program), *keyword_options(method)} - {"input"}
    if unexpected := declaration.keys() - known:
        raise UsageError(f"Method '{name}': {unknown('option of a program', min(unexpected), known)}")


def _python_version(name: str, given: object) -> str:
    # A sweep file gives a number unless it is quoted, and 3.10 then arrives as 3.1.
    if given and not _PYTHON_VERSION.fullmatch(str(given)):
        raise UsageError(f"Method '{name}': python cannot be {given}. Give two numbers in quotes, such as \"3.10\".")
    return str(given or "")


def _files(name: str, home: Path, words: Sequence[str], listed: list[str]) -> dict[str, Path]:
    for file in listed:
        if not (home / file).is_file():
            raise UsageError(f"Method '{name}': file not found: {home / file}")
    for word in words:
        if _SCRIPT.fullmatch(word) and not (home / word).is_file():
            raise UsageError(f"Method '{name}': its script {word} is not in {home}. Correct the command.")
    # A longer word is code or text, and the system would refuse it as a name.
    candidates = [word for word in [*words, *listed] if len(word) <= _LONGEST_FILE_NAME]
    return {word: home / word for word in candidates if (home / word).is_file()}


def _packages(name: str, home: Path, tool: str, given: Packages) -> tuple[str, ...]:
    if isinstance(given, str | Path):
        if (home / given).is_file():
            given = (home / given).read_text(encoding="utf-8-sig").splitlines()
        elif Path(given).suffix == ".txt":
            raise UsageError(f"Method '{name}': file not found: {home / given}")
        else:
            given = [str(given)]
    without_comments = (re.sub(r"(^|\s)#.*", "", line).strip() for line in given)
    packages = {line for line in without_comments if line}
    for package in packages:
        if not _PINNED[tool].fullmatch(package.partition(";")[0].strip()):
            raise UsageError(
                f"Method '{name}': the {tool} package '{package}' is not pinned, so nodes could differ. "
                "Write NAME==VERSION."
            )
    return tuple(sorted(packages))
