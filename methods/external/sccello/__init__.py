"""scCello: a BERT over ranked genes, pretrained with the Cell Ontology."""

from scsweep.methods.external.sources import GENE_TABLE
from scsweep.methods.program import Published, program

_PAGE = "https://github.com/DeepGraphLearning/scCello"
_COMMIT = "767585b6cc2ef5a3e03234164c665e751a432194"

SCCELLO = program(
    "sccello",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    pip_no_deps=GENE_TABLE,
    weights=Published(
        "not stated in its publisher's repository",
        "https://huggingface.co/katarinayuan/scCello-zeroshot",
        ("config.json", "."),
    ),
    code=Published(
        "MIT, by its README",
        _PAGE,
        ("sccello/src", "data/token_vocabulary"),
        {"./": f"{_PAGE}/archive/{_COMMIT}.tar.gz"},
    ),
    settings={"hgnc": True, "batch_size": 4},
    gpu=True,
    family="foundation model",
    description="The state of scCello's CLS token, over each cell's ranked genes",
    citation="Yuan et al. 2024, arXiv:2408.12373",
    seconds=3_000,
    resources={"extra_memory_gb": 4},
)
