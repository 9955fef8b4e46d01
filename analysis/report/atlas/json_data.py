"""The atlas's data for programs: the JSON catalogue, schema.org markup, and the explorer's values."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from scsweep.analysis.report.content import UNSTATED, ReportContent, slug
from scsweep.analysis.stats.fields import BASES, EVERYWHERE
from scsweep.version import __version__

DOWNLOADS = ("ranks.csv", "paired.csv", "controls.csv", "scores.csv", "datasets.csv")


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", double_precision=15))


def links(dataset: dict[str, Any]) -> dict[str, str]:
    """Made from identifiers alone, so that no text of a user's becomes an address."""
    names = " ".join(str(dataset.get(key) or "") for key in ("accession", "source", "fetched_from"))
    found = {
        name: f"https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc={name}" for name in re.findall(r"\bGS[EM]\d+", names)
    }
    return found | {
        f"PubMed {n}": f"https://pubmed.ncbi.nlm.nih.gov/{n}/"
        for n in re.findall(r"\d{6,}", str(dataset.get("pubmed")))
    }


def catalogue(sweep: ReportContent, name: str) -> dict[str, Any]:
    datasets, methods = records(sweep.datasets.drop(columns="unit").reset_index()), records(sweep.methods.reset_index())
    return {
        "name": name,
        "generator": f"scsweep {__version__}",
        "cells": sweep.results.status(),
        "datasets": [dataset | {"page": f"datasets/{slug(dataset['dataset'])}.html"} for dataset in datasets],
        "methods": [method | {"page": f"methods/{slug(method['method'])}.html"} for method in methods],
        "metrics": [vars(metric) for metric in sweep.results.manifest.metrics.values()],
        "answers": records(sweep.answers),
        "ranks": records(sweep.ranks),
        "downloads": [f"tables/{file}" for file in DOWNLOADS],
    }


def sweep_markup(content: dict[str, Any]) -> dict[str, Any]:
    sizes = f"{len(content['methods'])} single-cell embedding methods on {len(content['datasets'])} datasets"
    return {
        "@context": "https://schema.org",
        "@type": "Dataset",
        "name": content["name"],
        "description": f"Scores, paired statistics and ranks of {sizes}.",
        "variableMeasured": [metric["name"] for metric in content["metrics"]],
        "distribution": [
            {"@type": "DataDownload", "encodingFormat": "text/csv", "contentUrl": url} for url in content["downloads"]
        ],
    }


def dataset_markup(dataset: dict[str, Any]) -> dict[str, Any]:
    about = [dataset[key] for key in ("species", "tissue") if dataset[key] != UNSTATED]
    return {
        "@context": "https://schema.org",
        "@type": "Dataset",
        "name": dataset["dataset"],
        "description": f"Benchmark scores of embedding methods on the single-cell dataset {dataset['dataset']}.",
        "measurementTechnique": {"rna": "scRNA-seq", "atac": "scATAC-seq"}.get(
            dataset["modality"], "single-cell sequencing"
        ),
        "keywords": about,
        "isBasedOn": list(links(dataset).values()),
    }


def ranks_and_scores(sweep: ReportContent) -> pd.DataFrame:
    """`ReportContent.scores`, after each dataset's headline score and its rank among all methods."""
    ranks = sweep.dataset_ranks[sweep.dataset_ranks["scope"].eq(EVERYWHERE)]
    if ranks.empty:
        return sweep.scores
    wide = ranks.pivot(index=["dataset", "method"], columns="basis", values=["score", "rank"])
    names = [(value, basis) for basis in BASES if basis in set(ranks["basis"]) for value in ("score", "rank")]
    wide = wide[names].set_axis([f"{value}_by_{basis}" for value, basis in names], axis=1)
    return wide.dropna(axis=1, how="all").join(sweep.scores, how="outer")


def explorer_script(sweep: ReportContent, values: pd.DataFrame) -> str:
    """A script and not JSON, since a page opened from a file may fetch nothing."""
    datasets, methods = sweep.datasets, sweep.methods
    positions = [
        names.get_indexer(values.index.get_level_values(level))
        for level, names in enumerate((datasets.index, methods.index))
    ]
    facts = datasets[["modality", "species", "tissue", "unit"]].assign(counted=datasets["exclude"].isna())
    content = {
        "datasets": records(facts.assign(name=datasets.index, page=datasets.index.map(slug))),
        "methods": records(methods[["family"]].assign(name=methods.index, page=methods.index.map(slug))),
        "columns": list(values.columns),
        "rows": json.loads(
            pd.DataFrame(np.column_stack([*positions, values.to_numpy(float)])).to_json(
                orient="values", double_precision=7
            )
        ),
    }
    return f"const SWEEP = {json.dumps(content, separators=(',', ':'))};\n"
