"""CellFM: a retention network over a cell's expressed genes, in its authors' PyTorch port."""

from scsweep.methods.external.sources import GENE_TABLE, from_hub
from scsweep.methods.program import Published, program

_PAGE = "https://github.com/biomed-AI/CellFM-torch"
_COMMIT = "b6c3673d3a5894cfd11f1f2985988572c2300ab7"
_REVISION = "69361b50d1814ade0e3749c9d8eb829590c2ce3c"

CELLFM = program(
    "cellfm",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    pip_no_deps=GENE_TABLE,
    weights=from_hub(
        "see the publisher's page (the code is CC-BY-NC-ND-4.0)",
        "ShangguanNingyuan/CellFM",
        _REVISION,
        {"CellFM_80M_weight.ckpt": None},
        size_mb=None,
    ),
    code=Published(
        "CC-BY-NC-ND-4.0",
        _PAGE,
        ("model.py", "layers", "csv/expand_gene_info.csv"),
        {"./": f"{_PAGE}/archive/{_COMMIT}.tar.gz"},
    ),
    settings={"network": "original", "pooling": "cls", "hgnc": True, "batch_size": 4},
    gpu=True,
    family="foundation model",
    description="CellFM 80M's CLS state, after up to 2,048 of a cell's expressed genes",
    citation="Zeng et al. 2025",
    seconds=7_000,
    resources={"extra_memory_gb": 5},
)
