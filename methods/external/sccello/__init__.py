"""scCello: a BERT over ranked genes, pretrained with the Cell Ontology."""

from scsweep.methods.program import Published, program

_PAGE = "https://github.com/DeepGraphLearning/scCello"
_COMMIT = "767585b6cc2ef5a3e03234164c665e751a432194"

SCCELLO = program(
    "sccello",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published(
        "not stated in its publisher's repository", "https://huggingface.co/katarinayuan/scCello-zeroshot"
    ),
    code=Published(
        "MIT, by its README",
        _PAGE,
        ("sccello/src", "data/token_vocabulary"),
        {"./": f"{_PAGE}/archive/{_COMMIT}.tar.gz"},
    ),
    gpu=True,
    family="foundation model",
    description="The state of scCello's CLS token, over each cell's ranked genes",
    citation="Yuan et al. 2024",
    seconds=3_000,
    resources=lambda cells, features: {"memory_gb": round(4 + cells / 15_000)},
)
