"""The scVI model that CZI trained on the human cells of the CELLxGENE Census."""

from scsweep.methods.external.sources import GENE_TABLE
from scsweep.methods.program import Published, program

SCVI_CENSUS = program(
    "scvi-census",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    pip_no_deps=GENE_TABLE,
    weights=Published(
        "see the publisher's page",
        "https://cellxgene.cziscience.com/census-models",
        ["model.pt"],
        {"model.pt": "https://cellxgene-contrib-public.s3.amazonaws.com/models/scvi/2024-07-01/homo_sapiens/model.pt"},
    ),
    settings={"hgnc": True},
    gpu=True,
    family="foundation model",
    description="scVI pretrained on the CELLxGENE Census, with no further training",
    citation="CZI Cell Science Program et al. 2025",
    seconds=30,
    resources=lambda cells, features: {"extra_memory_gb": round(3 + cells / 60_000)},
)
