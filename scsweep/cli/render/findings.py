"""What `scsweep check` found."""

from collections.abc import Iterator

from scsweep.checking import Finding
from scsweep.orchestrator.announcement import files_by_reason
from scsweep.util.console import plain_console

_FILTERS = (
    "keep {cells_kept:,} cells and {features_kept:,} features; {cells_with_too_few_features:,} cells have under "
    "{min_features} features, {cells_too_mitochondrial:,} are too mitochondrial"
)
_COLUMN = "{levels} in '{column}'; {missing:,} cells have none"


def show_findings(findings: list[Finding]) -> None:
    console = plain_console()
    for found in findings:
        if found["error"]:
            console.print(f"{found['dataset']}: cannot be used. {found['error']}\n", style="red")
            continue
        size = f"{found['cells']:,} cells × {found['features']:,} features, {found['total_counts']:,} counts"
        console.print(f"{found['dataset']}: {found['modality'].upper()}, {size}", style="bold")
        for title, line in _lines(found):
            console.print(f"  {title:9}{line}", style="yellow" if title == "fix" else None)
        console.print()


def _lines(found: Finding) -> Iterator[tuple[str, str]]:
    yield "read", f"{found['format']}, {found['orientation']}, counts in {found['counts_from']}"
    for line in files_by_reason(found["files_not_read"]):
        yield "not read", line
    if found["empty_droplets"] or found["other_features"]:
        droplets = f"{found['empty_droplets']:,} empty droplets"
        yield "dropped", f"{droplets}, {found['other_features']:,} antibodies or other features"
    if found["modality"] == "rna":
        yield "genes", f"{found['mitochondrial_genes']} mitochondrial; {found['share_with_symbols']:.0%} have a symbol"
    for name in ("labels", "batches"):
        yield name, _COLUMN.format(**found[name]) if found[name] else "none"
    yield "filters", _FILTERS.format(**found["filters"])
    for note in found["notes"]:
        yield "note", note
    for fix in found["to_fix"]:
        yield "fix", fix
