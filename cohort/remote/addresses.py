"""From an accession or an address to the files that hold its counts."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from scsweep.errors import DatasetError

from . import cellxgene, geo


class Listing(NamedTuple):
    urls: list[str]
    study: str | None = None


def locate(source: str, pattern: str | None) -> Listing:
    if re.fullmatch(r"(?i)GS[EM]\d+", source):
        return Listing(*geo.locate(source.upper(), pattern))
    if found := cellxgene.SOURCE.fullmatch(source):
        url, collection = cellxgene.locate(found[1].lower())
        return Listing([url], collection)
    if "://" not in source:
        raise DatasetError(
            f"{source} holds sequencing reads, not counts. Quantify them, or get the authors' matrix, and put that "
            "file's path in its place in the cohort table."
        )
    parts = urlsplit(source)
    if parts.scheme == "s3":
        return Listing([f"https://{parts.netloc}.s3.amazonaws.com{parts.path}"])
    # NCBI and EBI serve their FTP trees over HTTPS too.
    return Listing([re.sub(r"^ftp://", "https://", source)])
