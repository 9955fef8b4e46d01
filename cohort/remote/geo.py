"""Series and samples in NCBI's Gene Expression Omnibus."""

import re

from scsweep.cohort.readers import discovery
from scsweep.errors import DatasetError
from scsweep.util.download import file_name, read_text

_GEO = "https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc={}&targ={}&form=text&view=brief"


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


def locate(accession: str, pattern: str | None) -> tuple[list[str], str]:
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
            return ([by_name[name] for name in chosen if needs_lists or discovery.role(name) in kinds], study)
    names, wanted = ", ".join(map(file_name, (own + of_series)[:5])), f" that matches '{pattern}'" if pattern else ""
    raise DatasetError(
        f"{accession} has no count matrix{wanted} among its files ({names or 'none'}). Give a local file."
    )
