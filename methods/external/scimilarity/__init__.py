"""SCimilarity: an encoder trained to put cells of one type close together."""

from scsweep.methods.external.sources import GENE_TABLE
from scsweep.methods.program import Published, program

_PAGE = "https://zenodo.org/records/10685499"

SCIMILARITY = program(
    "scimilarity",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    # Its other dependencies serve search and training, and one needs a compiler.
    pip_no_deps=["scimilarity==0.4.1", GENE_TABLE],
    weights=Published(
        "see the publisher's page",
        _PAGE,
        ["encoder.ckpt", "gene_order.tsv", "layer_sizes.json", "label_ints.csv"],
        {"./": f"{_PAGE}/files/model_v1.1.tar.gz"},
        {
            "encoder.ckpt": "a08f023788bdbded191e2d9344e5d4240ffc7d7505eca4e0b7a37526b858d19f",
            "gene_order.tsv": "0a9aeacf7fc19399426273d8cfab8683253ec56b51be556d42edd115f125b8ca",
        },
        size_mb=30_311,
    ),
    settings={"hgnc": True},
    gpu=True,
    family="foundation model",
    description="SCimilarity's encoder, pretrained on human cell type labels",
    citation="Heimberg et al. 2025",
    seconds=30,
    resources={"extra_memory_gb": 3},
)
