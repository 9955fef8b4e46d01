"""The scVI model that CZI trained on the human cells of the CELLxGENE Census."""

from scsweep.methods.program import Published, program

SCVI_CENSUS = program(
    "scvi-census",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published(
        "see the publisher's page",
        "https://cellxgene.cziscience.com/census-models",
        ["model.pt"],
        {"model.pt": "https://cellxgene-contrib-public.s3.amazonaws.com/models/scvi/2024-07-01/homo_sapiens/model.pt"},
    ),
    gpu=True,
    family="foundation model",
    description="scVI pretrained on the CELLxGENE Census, with no further training; needs Ensembl ids",
    citation="CZI Cell Science Program et al. 2025",
    seconds=30,
    resources=lambda cells, features: {"memory_gb": round(3 + cells / 12_000)},
)
