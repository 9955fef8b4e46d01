"""Cohorts that have a name."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scsweep.cohort.dataset import Dataset, dataset_from
from scsweep.errors import DatasetError, UsageError

from .listing import FIRST_10X

MANIFEST_URL = (
    "https://raw.githubusercontent.com/PeterPonyu/scCCVGBen/"
    "e419e600f31a13327d32805e7b91d087acfc120a/data/benchmark_manifest.csv"
)
MANIFEST_SHA256 = "8b8f9f643025b01e31a9bb6b59c0a253896af63eaf49aca86cb9209fd097deae"
_CASE_STUDIES = {
    "GSE280145": "bone marrow after sleep deprivation",
    "GSE183904": "gastric cancer",
    "GSE280270": "cord blood megakaryocyte time course",
    "GSE226131": "aged haematopoietic stem cells",
    "GSE278673": "haematopoietic stem cells after radiation",
    "GSE145926": "COVID-19 bronchoalveolar lavage",
}
# Where a row of the paper is part of its series: the files of that part, as its key or its count of cells shows.
_PAPER_FILES = {
    "GSE84133": "*human*",
    "GSE117988": "*PBMC*",
    "GSE123813": "*bcc_scRNA*",
    "GSE141259": "*WholeLung*",
    "GSE143423": "*lbm*",
    "GSE144024": "*hESC_Day0*",
    "GSE164378": "*RNA_3P*",
    "GSE225857": "*.mtx*",
    "GSE247719": "*Muscle*",
}
_PAPER_REMARKS = {"GSE225857": "The paper's 22,260 cells are this series' Visium spots, so those are read."}
_SERIES_WITH_THE_FILES = {"GSE95753": "GSE104323"}
_RESERVED = "reserved for a case study"
_TABULA = (
    "s3://cz-benchmarks-data/datasets/v1/cell_atlases/Homo_sapiens/Tabula_Sapiens_v2/"
    "homo_sapiens_10df7690-6d10-4029-a47e-0f071bb2df83_{}_v2_curated.h5ad"
)
_TISSUES = """
Bladder Blood Bone_Marrow Ear Eye Fat Heart Large_Intestine Liver Lung Lymph_Node Mammary Muscle Ovary
Prostate Salivary_Gland Skin Small_Intestine Spleen Stomach Testis Thymus Tongue Trachea Uterus Vasculature
"""
Row = dict[str, Any]


def _paper() -> list[Row]:
    from scsweep.util.download import download

    try:
        manifest = download(MANIFEST_URL, MANIFEST_SHA256, lambda *_: None)
    except DatasetError as error:
        raise UsageError(f"The paper's manifest is unavailable: {error}") from None
    with manifest.open(encoding="utf-8", newline="") as file:
        rows = [_paper_row(record) for record in csv.DictReader(file)]
    for number, row in enumerate((row for row in rows if row.get("restricted")), 1):
        row["id"] = f"restricted_{number}"
    whole_series = {row["path"]: row["id"] for row in rows if row.get("path") and not row["files"]}
    for row in rows:
        if row.get("files") == FIRST_10X and row["path"] in whole_series:
            row["remark"] = f"One of the samples of {whole_series[row['path']]}."
    return rows


def _paper_files(record: dict[str, str]) -> str:
    key = record["filename_key"]
    if record["modality"] == "scatac":  # These keys are file names.
        return f"{key}*"
    return _PAPER_FILES.get(record["GSE"], FIRST_10X if key.endswith("_new") else "")


def _paper_row(record: dict[str, str]) -> Row:
    accession = record["GSE"]
    row: Row = {"modality": record["modality"], "species": record["species_corrected"]}
    if "private" in record["geo_title"].lower():
        return row | {"restricted": True, "study": "restricted"}
    series = re.search(r"GSE\d+|PRJ\w+", f"{accession} {record['local_h5ad_path']}")
    return row | {
        "id": record["filename_key"],
        "path": _SERIES_WITH_THE_FILES.get(accession, accession),
        "accession": accession,
        "files": _paper_files(record),
        "study": series and series[0],
        "exclude": _RESERVED if accession in _CASE_STUDIES else "",
        "remark": _PAPER_REMARKS.get(accession, ""),
        "tissue": record["tissue"],
        "title": record["geo_title"],
        "submitted": record["geo_submission_date"],
        "pubmed": record["geo_pubmed_id"],
        "listed_cells": record["cell_count"].lstrip("0"),  # 0 stands for unknown.
    }


def _case_studies() -> list[Row]:
    shared = {"modality": "rna", "exclude": _RESERVED}
    return [{"path": series, "accession": series, "title": title, **shared} for series, title in _CASE_STUDIES.items()]


def _tabula_sapiens() -> list[Row]:
    shared = {"modality": "rna", "study": "Tabula Sapiens 2", "species": "human", "batch_key": "donor_id"}
    return [
        {
            "id": f"tabula_{tissue.lower()}",
            "path": _TABULA.format(tissue),
            "tissue": tissue.replace("_", " ").lower(),
            **shared,
        }
        for tissue in _TISSUES.split()
    ]


NAMED: dict[str, Callable[[], list[Row]]] = {
    "paper": _paper,
    "case-studies": _case_studies,
    "tabula-sapiens": _tabula_sapiens,
}


def named_cohort(name: str) -> list[Dataset]:
    return [dataset_from(row, Path(), name) for row in NAMED[name]()]
