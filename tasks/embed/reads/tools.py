"""The tools on the PATH that a command line uses."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

# They only start what the rest of the line names.
_SHELLS = {"sh", "bash", "dash", "zsh", "env"}
_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin"}
# Of what a system's folders hold, these compute results. `sed` or `tail` would differ on every machine to no effect.
_INTERPRETER = re.compile(r"Rscript|R|python[\d.]*|julia|java|octave|perl")


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\s;|&<>()'\"`=]+", text)


def tools_in(command: Sequence[str], script: str = "") -> list[str]:
    """The command itself, or what a shell is told to run, on its line or in `script`."""
    first = command[0]
    if Path(first).name not in _SHELLS:
        return [first]
    tools = []
    for word in dict.fromkeys(words_in(" ".join([*command[1:], script]))):
        found = None if "/" in word or word in _SHELLS else shutil.which(word)
        if found and (str(Path(found).parent) not in _SYSTEM_FOLDERS or _INTERPRETER.fullmatch(word)):
            tools.append(word)
    return tools
