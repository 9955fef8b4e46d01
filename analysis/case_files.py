"""Where a case study's figure and tables go, under names that give no restricted dataset away."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from scsweep.tasks.store.files import Files
from scsweep.tasks.store.owned import OwnedFiles

from .interpretation.case_study import CaseStudy
from .redaction import Redaction
from .report.content import slug
from .report.figures.case_study import write_case_studies
from .summary import SweepSummary


def save_case_studies(
    sweep: SweepSummary, cases: Mapping[str, CaseStudy], method: str, seed: int | None, out: Path | None
) -> Path:
    """`cases` are by dataset. Gives the figure's PNG."""
    redaction = Redaction(sweep.manifest, cut_folders=True)
    if out is None:
        words = [*(redaction.dataset_names[dataset] for dataset in cases), redaction.method_names[method]]
        if seed is not None:
            words.append(f"seed {seed}")
        out = sweep.local_folder / "case-studies" / slug(" ".join(words))
    by_prefix = {}
    for dataset, case in cases.items():
        prefix = f"{slug(redaction.dataset_names[dataset])}-" if len(cases) > 1 else ""
        by_prefix[prefix] = replace(case, title=case.title.replace(method, redaction.method_names[method]))
    with tempfile.TemporaryDirectory() as built:
        figure = write_case_studies(by_prefix, Path(built))
        OwnedFiles(Files(out), "case-study").replace_with(Path(built))
    return out / figure.name
