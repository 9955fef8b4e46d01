"""Addresses as they may be shown and stored."""

import re
from collections.abc import Callable
from typing import Any

_SECRET = re.compile(
    r"""
      (?<=://) [^\s/:@"]* : (?!\d+/) [^\s"]* @      # A name and a password, which may hold a slash.
    | (?<=://) [^\s/"]* @                           # A token in their place.
    | (?<=nonnumeric\ port:\ ') \S* @               # How urllib quotes a password.
    | (?<=\S) \? [\w.%-]+ = [^\s'"<>\\]*            # A query, which errors also quote without its host.
    """,
    re.VERBOSE,
)
_URL_ENDING = re.compile(r"""(://[^\s'"<>?#]*)[?#][^\s'"<>\\]*""")


def public_name(source: str) -> str:
    """A URL without the password or the signed query that it may hold."""
    return re.sub(r"[?#].*", "", _SECRET.sub("", source)) if "://" in source else source


def without_secrets(value: Any) -> Any:
    """Text, or a structure of texts, with the name, password, query and fragment cut from every URL."""
    return map_texts(lambda text: _URL_ENDING.sub(r"\1", _SECRET.sub("", text)), value)


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to every string in dicts, lists and tuples, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_texts(change, key): map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_texts(change, item) for item in value)
    return value
