"""SCimilarity: an encoder trained to put cells of one type close together."""

from scsweep.methods.program import Published, program

_PAGE = "https://zenodo.org/records/10685499"

SCIMILARITY = program(
    "scimilarity",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    # Its other dependencies serve search and training, and one needs a compiler.
    pip_no_deps=["scimilarity==0.4.1"],
    weights=Published(
        "see the publisher's page",
        _PAGE,
        ["encoder.ckpt", "gene_order.tsv", "layer_sizes.json", "label_ints.csv"],
        {"./": f"{_PAGE}/files/model_v1.1.tar.gz"},
    ),
    gpu=True,
    family="foundation model",
    description="SCimilarity's encoder, pretrained on human cell type labels",
    citation="Heimberg et al. 2025",
    seconds=30,
    resources=lambda cells, features: {"memory_gb": round(3 + cells / 15_000)},
)
