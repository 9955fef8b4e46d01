"""Datasets in CZ CELLxGENE Discover."""

import json
import re
from typing import Any

from scsweep.errors import DatasetError
from scsweep.util.download import Refused, read_text

_API = "https://api.cellxgene.cziscience.com/curation/v1"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
SOURCE = re.compile(rf"(?i)(?:cellxgene:|https://cellxgene\.cziscience\.com/e/)?({_UUID})(?:\.cxg/?)?")


def locate(identifier: str) -> tuple[str, str | None]:
    """The h5ad file's address, and its collection. A dataset's id gives its newest version."""
    try:
        reply = read_text(f"{_API}/dataset_versions/{identifier}")
    except Refused:
        reply = read_text(f"{_API}/datasets/{identifier}/versions")
    try:
        version = _newest(json.loads(reply))
        urls = [asset["url"] for asset in version.get("assets", []) if asset["filetype"] == "H5AD"]
    except ValueError, LookupError, TypeError, AttributeError:
        raise DatasetError(
            f"CELLxGENE's reply about {identifier} describes no dataset. Try again later, or give a local file."
        ) from None
    if not urls:
        raise DatasetError(f"The CELLxGENE dataset {identifier} has no h5ad file. Give a local file.")
    return urls[0], version.get("collection_id")


def _newest(reply: Any) -> Any:
    # The API's specification and its clients differ on whether versions come wrapped.
    versions = reply.get("datasets", [reply]) if isinstance(reply, dict) else reply
    return versions[0]
