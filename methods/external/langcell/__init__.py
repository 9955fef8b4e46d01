"""LangCell: a BERT over ranked genes, pretrained to agree with descriptions of the cells."""

from scsweep.methods.program import Published, program

_PAGE = "https://github.com/PharMolix/LangCell"
_COMMIT = "69e41ef2fae485b67703294b50f3150bb1d5bb9b"

LANGCELL = program(
    "langcell",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published("not stated by its publisher", f"{_PAGE}#checkpoint", ("cell_bert", "cell_proj.bin")),
    code=Published(
        "MIT",
        _PAGE,
        ("data_preprocess/utils.py", "geneformer_001/geneformer"),
        {"./": f"{_PAGE}/archive/{_COMMIT}.tar.gz"},
    ),
    gpu=True,
    family="foundation model",
    description="LangCell's cell encoder over ranked genes, projected into the space that it shares with text",
    citation="Zhao et al. 2024",
    seconds=10_000,
    resources=lambda cells, features: {"memory_gb": round(5 + cells / 15_000)},
)
