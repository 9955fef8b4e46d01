"""Addresses as they may be shown and stored."""

import re


def public_name(source: str) -> str:
    """A URL without the password or the signed query that it may hold."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", source) if "://" in source else source
