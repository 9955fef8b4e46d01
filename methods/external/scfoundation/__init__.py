"""scFoundation's cell embedding, from its authors' model code."""

from scsweep.methods.program import Published, program

_CODE = "https://github.com/biomap-research/scFoundation"
_COMMIT = "d09626a5c1bc30b9c6227378677b61e0b987fe8b"
# The authors' own copy is in a SharePoint folder, which only a browser can open.
_MIRROR = "https://huggingface.co/genbio-ai/scFoundation"

SCFOUNDATION = program(
    "scfoundation",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    code=Published(
        "Apache-2.0",
        _CODE,
        ("model/load.py", "model/pretrainmodels", "model/OS_scRNA_gene_index.19264.tsv"),
        {"./": f"{_CODE}/archive/{_COMMIT}.tar.gz"},
    ),
    weights=Published(
        "The scFoundation License: non-commercial research only",
        f"{_CODE}/tree/{_COMMIT}/model",
        ("models.ckpt",),
        {"models.ckpt": f"{_MIRROR}/resolve/main/models.ckpt"},
    ),
    settings={"tgthighres": "f1"},
    gpu=True,
    family="foundation model",
    description="scFoundation's encoder on each cell's expressed genes, pooled",
    citation="Hao et al. 2024",
    seconds=20_000,
    resources=lambda cells, features: {"memory_gb": round(4 + cells / 10_000)},
)
