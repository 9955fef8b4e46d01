"""scGPT's whole-human model: as it was published, and fine-tuned on each file to integrate its batches."""

from typing import Any

from scsweep.methods.program import Published, program

_SHARED: dict[str, Any] = {
    "python": "3.11",
    "pip": "requirements.txt",
    # It declares scvi-tools < 1, scib, cell-gears and orbax, which nothing here imports.
    "pip_no_deps": ["scgpt==0.2.4"],
    "files": ["pretrained.py"],
    "weights": Published(
        "not stated by its publisher (the code is MIT)",
        "https://drive.google.com/drive/folders/1oWh_-ZRdhtoGQ2Fw24HP41FgLoomVo-y",
        ("args.json", "vocab.json", "best_model.pt"),
    ),
    "gpu": True,
    "family": "foundation model",
    "citation": "Cui et al. 2024",
}

SCGPT = program(
    "scgpt",
    "python embed.py",
    settings={"max_length": 1200},
    description="scGPT's whole-human model, without fine-tuning",
    seconds=4000,
    resources=lambda cells, features: {"memory_gb": round(5 + cells / 12_000)},
    **_SHARED,
)

SCGPT_INTEGRATED = program(
    "scgpt-integrated",
    "python integrate.py",
    settings={"epochs": 15, "n_genes": 1200},
    uses_batches=True,
    description="scGPT's whole-human model, fine-tuned on the file to integrate its batches",
    seconds=400_000,
    resources=lambda cells, features: {"memory_gb": round(10 + cells / 5000)},
    **_SHARED,
)
