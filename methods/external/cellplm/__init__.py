"""CellPLM: a transformer whose tokens are the cells of a sample."""

from scsweep.methods.program import Published, program

CELLPLM = program(
    "cellplm",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    # It declares pydance and mygene, which embedding does not use.
    pip_no_deps="cellplm==0.1.0.post2",
    weights=Published(
        "not stated by its publisher (the code is BSD-2-Clause)",
        "https://github.com/OmicsML/CellPLM#pretrained-cellplm-model-checkpoints",
        ("20231027_85M.config.json", "20231027_85M.best.ckpt"),
    ),
    settings={"chunk_cells": 1024},
    uses_batches=True,
    gpu=True,
    family="foundation model",
    description="CellPLM 85M, in which cells of one batch attend to each other; needs human Ensembl ids",
    citation="Wen et al. 2024",
    seconds=90,
    resources=lambda cells, features: {"memory_gb": round(4 + cells / 5_000)},
)
