"""GEO's records, in its SOFT format, asked for in the ways that NCBI allows scripts."""

import gzip
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from io import BytesIO

from scsweep.errors import DatasetError
from scsweep.util.download import Refused, file_name, read_bytes, read_text

# NCBI exempts this form, with its parameters in this order, from the challenge that it gives other scripts.
_RECORD = "https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?targ=self&acc={}&form=text&view=brief"
_FAMILY = "https://ftp.ncbi.nlm.nih.gov/geo/series/{folder}/{series}/soft/{series}_family.soft.gz"
_NO_RECORD = ("Could not find a public or private accession", "was deleted by the GEO staff")
_COMMON_NAMES = {"Homo sapiens": "human", "Mus musculus": "mouse", "Rattus norvegicus": "rat", "Sus scrofa": "pig"}


@dataclass
class Record:
    accession: str
    fields: dict[str, list[str]] = field(default_factory=dict)
    """Without the "Series_" or "Sample_" in front, or a number behind."""

    def values(self, name: str) -> list[str]:
        return self.fields.get(name, [])

    @property
    def files(self) -> dict[str, str]:
        """Addresses by file name."""
        urls = [re.sub(r"^ftp://", "https://", url) for url in self.values("supplementary_file") if "://" in url]
        return {file_name(url): url for url in urls}

    @property
    def species(self) -> str:
        """Empty if unstated. A mixture has each one's name."""
        names = (_COMMON_NAMES.get(name, name.lower().replace(" ", "_")) for name in self.values("organism_ch1"))
        return "_".join(sorted(set(names)))

    @property
    def sub_series(self) -> list[str]:
        return re.findall(r"SuperSeries of: (GSE\d+)", " ".join(self.values("relation")))


def _parse(lines: Iterable[str]) -> list[Record]:
    records: list[Record] = []
    for line in lines:
        name, _, value = (part.strip() for part in line.partition("="))
        if name.startswith("^"):
            records.append(Record(value))
        elif name.startswith("!") and records:
            records[-1].fields.setdefault(re.sub(r"^![A-Za-z]+_|_\d+$", "", name), []).append(value)
    return records


def record(accession: str) -> Record:
    reply = read_text(_RECORD.format(accession))
    if reply.lstrip().startswith("^"):
        return _parse(reply.splitlines())[0]
    if "is currently private" in reply:
        raise DatasetError(
            f"{accession} is restricted: GEO holds it as private. If you have access, give a local file."
        )
    if any(words in reply for words in _NO_RECORD):
        raise DatasetError(f"GEO has no public record {accession}. Check the accession.")
    raise DatasetError(
        f"GEO sent a web page, such as its challenge for scripts, in place of the record {accession}. "
        "Try again later, or download the files in a browser and give their folder."
    )


def samples_of(series: Record) -> list[Record]:
    """In the series' order."""
    folder = re.sub(r"\d{1,3}$", "nnn", series.accession)
    try:
        packed = read_bytes(_FAMILY.format(folder=folder, series=series.accession))
    except Refused:  # The family file appears some time after the series does.
        return [record(accession) for accession in series.values("sample_id")]
    try:
        with gzip.open(BytesIO(packed), "rt", encoding="utf-8", errors="replace") as lines:
            records = _parse(lines)
    except OSError, EOFError, zlib.error:
        raise DatasetError(
            f"GEO sent a web page or a damaged file in place of the samples of {series.accession}. Try again later."
        ) from None
    return [sample for sample in records if sample.accession.startswith("GSM")]
