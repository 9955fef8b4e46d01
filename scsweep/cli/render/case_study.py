"""A case study's latents and cell states."""

from scsweep.analysis.interpretation.case_study import CaseStudy
from scsweep.util.console import plain_console

from .tables import print_table


def show_case(case: CaseStudy) -> None:
    significant = case.enrichment[case.enrichment["p_adjusted"].lt(0.05)]
    best = significant.sort_values("p_value").drop_duplicates("latent")
    terms = {row.latent: f"{row.term}, p = {row.p_adjusted:.1g}" for row in best.itertuples()}
    rows = (
        [row.latent, row.gene, f"{row.r:+.2f}", row.n_genes, terms.get(row.latent, "")]
        for row in case.latents.itertuples()
    )
    print_table(case.title, ["latent", "top gene", "r", "genes", "most enriched"], rows, text=(0, 1, 4))
    console = plain_console()
    console.print(f"Gene sets: {case.gene_sets or 'none fit these features; give --gene-sets'}.")
    if "inferred_state" in case.cells:
        counts = ", ".join(f"{name} {n}" for name, n in case.cells["inferred_state"].value_counts().items())
        console.print(f"Inferred cell states: {counts}.")
