"""From an accession or an address to the files that hold its counts."""

import re
from urllib.parse import urlsplit

from scsweep.errors import DatasetError
from scsweep.util.download import file_name

from . import cellxgene, geo
from .listing import Listing


def locate(source: str, pattern: str | None, species: str | None) -> list[Listing]:
    """One listing, or one for each species of a series that has several."""
    if re.fullmatch(r"(?i)GS[EM]\d+", source):
        return geo.locate(source.upper(), pattern, species)
    if found := cellxgene.SOURCE.fullmatch(source):
        url, collection = cellxgene.locate(found[1].lower())
        return [Listing({file_name(url): url}, study=collection)]
    if "://" not in source:
        raise DatasetError(
            f"{source} holds sequencing reads, not counts. Quantify them, or get the authors' matrix, and put that "
            "file's path in its place in the cohort table."
        )
    return [Listing({file_name(source): _over_https(source)})]


def _over_https(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme == "s3":
        return f"https://{parts.netloc}.s3.amazonaws.com{parts.path}"
    # NCBI and EBI serve their FTP trees over HTTPS too.
    return re.sub(r"^ftp://", "https://", url)
