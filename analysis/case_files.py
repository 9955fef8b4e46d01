"""Where a case study's figure and tables go, under names that give no restricted dataset away."""

from collections.abc import Mapping
from pathlib import Path

from .interpretation.case import CaseStudy
from .report.figures.case_study import write_case_studies
from .report.redaction import RedactedSweep, slug
from .summary import SweepSummary


def save_case_studies(
    sweep: SweepSummary, cases: Mapping[str, CaseStudy], method: str, seed: int | None, out: Path | None
) -> Path:
    """`cases` are by dataset. Gives the folder."""
    public_names = RedactedSweep(sweep).names
    if out is None:
        words = [*(public_names[dataset] for dataset in cases), method]
        if seed is not None:
            words.append(f"seed {seed}")
        out = sweep.local_folder / "case-studies" / slug(" ".join(words))
    is_pair = len(cases) > 1
    by_prefix = {f"{slug(public_names[dataset])}-" if is_pair else "": case for dataset, case in cases.items()}
    return write_case_studies(by_prefix, out)
