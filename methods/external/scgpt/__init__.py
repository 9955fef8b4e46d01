"""scGPT's whole-human model: as it was published, and fine-tuned on each file to integrate its batches."""

from typing import Any

from scsweep.methods.external.sources import GENE_TABLE, from_hub
from scsweep.methods.program import program

_SHARED: dict[str, Any] = {
    "python": "3.11",
    "pip": "requirements.txt",
    # It declares scvi-tools < 1, scib, cell-gears and orbax, which nothing here imports.
    "pip_no_deps": ["scgpt==0.2.4", GENE_TABLE],
    "files": ["pretrained.py"],
    # The same files as in the Google Drive folder that the authors' README names.
    "weights": from_hub(
        "see the publisher's page (the code is MIT)",
        "wanglab/scGPT-human",
        "a24c237737a40f3720f75abb555489e9fe753be6",
        {
            "args.json": "c18e075e018140cb8b2d9029387b9de26607a5ce6a8ccabd6ead70cd76b95d60",
            "vocab.json": "acca93d114ca62c3f0f50debbd23e8c87f0714f4737764454f6b2b13f2e8580f",
            "best_model.pt": "6cb5d451ab5c4b33eb673adbe4fddc61d2389df1b89b7651a9fe2e557572b922",
        },
        size_mb=207,
    ),
    "gpu": True,
    "family": "foundation model",
    "citation": "Cui et al. 2024",
}

SCGPT = program(
    "scgpt",
    "python embed.py",
    settings={"max_length": 1200, "n_genes": 3000, "hgnc": True},
    description="scGPT's whole-human model, without fine-tuning",
    seconds=4000,
    resources=lambda cells, features: {"extra_memory_gb": round(5 + cells / 60_000)},
    **_SHARED,
)

SCGPT_INTEGRATED = program(
    "scgpt-integrated",
    "python integrate.py",
    settings={"epochs": 15, "n_genes": 1200, "hgnc": True},
    uses_batches=True,
    description="scGPT's whole-human model, fine-tuned on the file to integrate its batches",
    seconds=400_000,
    resources=lambda cells, features: {"extra_memory_gb": round(10 + cells / 7_000)},
    **_SHARED,
)
