"""CellPLM: a transformer whose tokens are the cells of a sample."""

from scsweep.methods.external.sources import GENE_TABLE
from scsweep.methods.program import Published, program

_CHECKSUMS = {
    "20231027_85M.config.json": "c9827f8cc2a8eda8e3e0726e1f21e2cbfd3a9582ee211d45f3855bfa81a2a686",
    "20231027_85M.best.ckpt": "a5f0bc6f18a34c5ae6cc69a4d726870e7c7684242c7001c7f69c3cb81d6816df",
}

CELLPLM = program(
    "cellplm",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    # It declares pydance and mygene, which embedding does not use.
    pip_no_deps=["cellplm==0.1.0.post2", GENE_TABLE],
    weights=Published(
        "not stated by its publisher (the code is BSD-2-Clause)",
        "https://github.com/OmicsML/CellPLM#pretrained-cellplm-model-checkpoints",
        tuple(_CHECKSUMS),
        # The authors' whole shared folder as one archive. It has no revisions, so only the checksums fix it.
        {"./": "https://www.dropbox.com/scl/fo/i5rmxgtqzg7iykt2e9uqm/h?rlkey=o8hi0xads9ol07o48jdityzv1&dl=1"},
        _CHECKSUMS,
        size_mb=2300,
    ),
    settings={"chunk_cells": 1024, "hgnc": True},
    uses_batches=True,
    gpu=True,
    family="foundation model",
    description="CellPLM 85M, in which cells of one batch attend to each other",
    citation="Wen et al. 2024",
    seconds=90,
    resources=lambda cells, features: {"extra_memory_gb": round(4 + cells / 7_000)},
)
