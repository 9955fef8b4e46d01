"""scBERT: a Performer over the binned expression of every gene."""

from scsweep.methods.program import Published, program

_PAGE = "https://github.com/TencentAILabHealthcare/scBERT"
_COMMIT = "262fd4b91f3f1c21a6e595d03d4ef423e16ffc99"

SCBERT = program(
    "scbert",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    # The order of the genes is published only as the columns of the sample data.
    weights=Published("GPL-3.0", _PAGE, ("panglao_pretrain.pth", "panglao_10000.h5ad")),
    code=Published("GPL-3.0", _PAGE, ("performer_pytorch",), {"./": f"{_PAGE}/archive/{_COMMIT}.tar.gz"}),
    gpu=True,
    family="foundation model",
    description="The state of scBERT's last token, after a cell's 16,906 binned genes",
    citation="Yang et al. 2022",
    seconds=20_000,
    resources=lambda cells, features: {"memory_gb": round(4 + cells / 15_000)},
)
