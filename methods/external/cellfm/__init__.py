"""CellFM: a retention network over a cell's expressed genes, in its authors' PyTorch port."""

from scsweep.methods.program import Published, program

_PAGE = "https://github.com/biomed-AI/CellFM-torch"
_COMMIT = "b6c3673d3a5894cfd11f1f2985988572c2300ab7"
_HUB = "https://huggingface.co/ShangguanNingyuan/CellFM"
_CHECKPOINT = "CellFM_80M_weight.ckpt"

CELLFM = program(
    "cellfm",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published(
        "not stated in its publisher's repository (the code is CC-BY-NC-ND-4.0)",
        _HUB,
        (_CHECKPOINT,),
        {_CHECKPOINT: f"{_HUB}/resolve/main/{_CHECKPOINT}"},
    ),
    code=Published(
        "CC-BY-NC-ND-4.0",
        _PAGE,
        ("model.py", "layers", "csv/expand_gene_info.csv"),
        {"./": f"{_PAGE}/archive/{_COMMIT}.tar.gz"},
    ),
    gpu=True,
    family="foundation model",
    description="The mean of CellFM 80M's states over up to 2,048 of a cell's expressed genes",
    citation="Zeng et al. 2025",
    seconds=7_000,
    resources=lambda cells, features: {"memory_gb": round(5 + cells / 15_000)},
)
