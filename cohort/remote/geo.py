"""Which supplementary files of a GEO series or sample to download."""

import re
from dataclasses import replace

from scsweep.cohort.discovery.lists import list_kind
from scsweep.cohort.discovery.selection import FRAGMENTS, select
from scsweep.cohort.file_names import format_of
from scsweep.errors import DatasetError

from . import soft
from .listing import FIRST_10X, Listing

_TRIPLET_FILE = re.compile(r"(?i)(.+?)[_.-]*(barcodes\.tsv|(?:features|genes)\.tsv|matrix\.mtx)(?:\.gz)?")
_BULK_TITLE = re.compile(r"(?i)(?<![a-z])bulk[ _-]?(?:RNA|ATAC)")
_MOST_REASONS_SHOWN = 5

Files = dict[str, str]


def locate(accession: str, pattern: str | None, species: str | None) -> list[Listing]:
    """`species` picks one of a series' several, if it is among them."""
    record = soft.record(accession)
    if accession.startswith("GSM"):
        return [_of_sample(record, pattern)]
    samples = soft.samples_of(record)
    of_series = record.files
    for other in record.sub_series:
        of_series |= soft.record(other).files
    if pattern == FIRST_10X:
        return [_first_10x(accession, of_series | _files_of(samples))]
    return _of_series(accession, of_series, samples, pattern, species)


def _files_of(samples: list[soft.Record]) -> Files:
    return {name: url for sample in samples for name, url in sample.files.items()}


def _feature_lists(files: Files) -> Files:
    return {name: url for name, url in files.items() if list_kind(name) == "features"}


def _listing(study: str, offered: Files, pattern: str | None, shared: Files | None = None) -> Listing:
    """`shared` lists are downloaded only if a matrix may need them."""
    everything = (shared or {}) | offered
    selection = select(everything, pattern)
    selection.candidates = [candidate for candidate in selection.candidates if candidate.path in offered]
    return Listing({name: everything[name] for name in selection.paths}, selection.not_read, study)


def _require_files(accession: str, listing: Listing, pattern: str | None) -> Listing:
    if listing.urls:
        return listing
    reasons = sorted(listing.not_read.items(), key=lambda item: item[1] != FRAGMENTS)[:_MOST_REASONS_SHOWN]
    listed = " ".join(f"{name}: {reason}." for name, reason in reasons) or "It has none."
    wanted = f" that matches '{pattern}'" if pattern else ""
    raise DatasetError(f"{accession} has no count matrix{wanted} among its files. {listed} Or give a local file.")


def _of_sample(sample: soft.Record, pattern: str | None) -> Listing:
    # A sample of a sub-series lists its super-series too, and all its siblings list the same.
    study = min(sample.values("series_id"), default=sample.accession)
    shared: Files = {}
    if "mtx" in map(format_of, sample.files) and not _feature_lists(sample.files):
        for series in sample.values("series_id"):
            shared |= _feature_lists(soft.record(series).files)
    return _require_files(sample.accession, _listing(study, sample.files, pattern, shared), pattern)


def _of_series(
    accession: str, of_series: Files, samples: list[soft.Record], pattern: str | None, species: str | None
) -> list[Listing]:
    """The samples' own files come before the series' summary of them."""
    bundles = [name for name in of_series if name.endswith("_RAW.tar")]
    set_aside = dict.fromkeys(bundles, "it only bundles the samples' own files")
    of_series = {name: url for name, url in of_series.items() if name not in bundles}
    bulk = [sample for sample in samples if _BULK_TITLE.search(" ".join(sample.values("title")))]
    if not pattern:
        set_aside |= dict.fromkeys(_files_of(bulk), "GEO's title calls its sample a bulk library")
        samples = [sample for sample in samples if sample not in bulk]

    by_species = {}
    for name in dict.fromkeys(sample.species for sample in samples):
        own = _files_of([sample for sample in samples if sample.species == name])
        by_species[name] = _listing(accession, own, pattern, _feature_lists(of_series))
    summary = _listing(accession, of_series, pattern)
    found = {name: listing for name, listing in by_species.items() if listing.urls}
    if species in found:
        found = {species: found[species]}

    def completed(listing: Listing, series_reason: str) -> Listing:
        """With a reason for every file of the series that it does not download."""
        reasons = dict.fromkeys(of_series, series_reason) | summary.not_read
        for name, other in by_species.items():
            is_summary = listing is summary
            reason = "the series' own matrix holds more cells" if is_summary else f"it is of another species, {name}"
            reasons |= dict.fromkeys(other.urls.keys() - of_series.keys(), reason)
            reasons |= {file: why for file, why in other.not_read.items() if file not in of_series}
        return replace(
            listing, not_read={name: why for name, why in (reasons | set_aside).items() if name not in listing.urls}
        )

    whole_series = completed(summary, "")
    if not found:
        return [_require_files(accession, whole_series, pattern)]
    listings = {
        name: completed(listing, "the samples' own matrices come before the series'; --files chooses it")
        for name, listing in found.items()
    }
    if len(listings) > 1:
        return [replace(listing, species=name or "unstated") for name, listing in listings.items()]
    return [replace(listing, alternative=whole_series if summary.urls else None) for listing in listings.values()]


def _first_10x(accession: str, files: Files) -> Listing:
    """The rule by which the scCCVGBen paper took one sample of a series."""
    triplets: dict[str, dict[str, str]] = {}
    for name in files:
        if found := _TRIPLET_FILE.fullmatch(name):
            triplets.setdefault(found[1].lower(), {})[found[2].lower().replace("genes", "features")] = name
    filtered = [name for name in files if re.search(r"(?i)filtered_feature_bc_matrix.*\.h5(?:\.gz)?$", name)]
    choices = [[name] for name in sorted(filtered, key=lambda name: name.endswith(".gz"))]
    choices += [list(triplet.values()) for triplet in triplets.values() if len(triplet) == 3]
    if not choices:
        raise DatasetError(
            f"{accession} has no filtered_feature_bc_matrix.h5, and no matrix.mtx with both its lists. "
            f"Give --files a pattern in place of {FIRST_10X}."
        )
    others = {name: "only the series' first 10x sample is read" for name in files if name not in choices[0]}
    return Listing({name: files[name] for name in choices[0]}, others, accession, pattern_applied=True)
