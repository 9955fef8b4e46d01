"""From an accession or an address to the files that hold its counts."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from scsweep.cohort.readers import discovery
from scsweep.errors import DatasetError
from scsweep.util.download import Refused, file_name, read_text

_GEO = "https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc={}&targ={}&form=text&view=brief"
_CELLXGENE = "https://api.cellxgene.cziscience.com/curation/v1"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Listing(NamedTuple):
    urls: list[str]
    study: str | None = None


def locate(source: str, pattern: str | None) -> Listing:
    if re.fullmatch(r"(?i)GS[EM]\d+", source):
        return _geo(source.upper(), pattern)
    if found := re.fullmatch(
        rf"(?i)(?:cellxgene:|https://cellxgene\.cziscience\.com/e/)?({_UUID})(?:\.cxg/?)?", source
    ):
        return _cellxgene(found[1].lower())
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


def _soft(accession: str, target: str = "self") -> str:
    record = read_text(_GEO.format(accession, target))
    if record.lstrip().startswith("^"):
        return record
    if "is currently private" in record:
        raise DatasetError(
            f"{accession} is restricted: GEO holds it as private. If you have access, give a local file."
        )
    raise DatasetError(f"GEO has no public record {accession}. Check the accession.")


def _supplements(record: str) -> list[str]:
    listed = re.findall(r"(?m)^!(?:Series|Sample)_supplementary_file(?:_\d+)? = (?:ftp|https?)://(\S+)", record)
    return [f"https://{address}" for address in listed]


def _geo(accession: str, pattern: str | None) -> Listing:
    """Samples' own files come before a series' summary of them. GSE*_RAW.tar only bundles those, with much else."""
    record = _soft(accession)
    urls, study = _supplements(record), accession
    if accession.startswith("GSM"):
        # A sample of a sub-series lists its super-series too, and all its siblings list the same.
        study = min(re.findall(r"(?m)^!Sample_series_id = (GSE\d+)", record), default=accession)
        own, kinds = urls, {discovery.role(file_name(url)) for url in urls}
        of_series = _supplements(_soft(study)) if "matrix" in kinds and "features" not in kinds else []
    else:
        of_series = [url for url in urls if not url.endswith("_RAW.tar")]
        own = _supplements(_soft(accession, "gsm")) if of_series != urls else []
    shared = [url for url in of_series if discovery.role(file_name(url)) == "features"]
    for candidates in (own + shared, of_series if study == accession else []):
        by_name = {file_name(url): url for url in candidates}
        chosen = discovery.worth_reading(by_name, pattern)
        if kinds := {discovery.role(name) for name in chosen} - {"barcodes", "features"}:
            needs_lists = kinds & {"matrix", "archive"}
            return Listing([by_name[name] for name in chosen if needs_lists or discovery.role(name) in kinds], study)
    names, wanted = ", ".join(map(file_name, (own + of_series)[:5])), f" that matches '{pattern}'" if pattern else ""
    raise DatasetError(
        f"{accession} has no count matrix{wanted} among its files ({names or 'none'}). Give a local file."
    )


def _cellxgene(identifier: str) -> Listing:
    """A version's id always gives the same file; a dataset's id gives its newest version."""
    try:
        version: Any = json.loads(read_text(f"{_CELLXGENE}/dataset_versions/{identifier}"))
    except Refused:
        version = json.loads(read_text(f"{_CELLXGENE}/datasets/{identifier}/versions"))
    # The API's specification and its clients differ on whether these come wrapped.
    version = version.get("datasets", [version])[0] if isinstance(version, dict) else version[0]
    urls = [asset["url"] for asset in version.get("assets", []) if asset["filetype"] == "H5AD"]
    if not urls:
        raise DatasetError(f"The CELLxGENE dataset {identifier} has no h5ad file.")
    return Listing(urls[:1], version.get("collection_id"))
