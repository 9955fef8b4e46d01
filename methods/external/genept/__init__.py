"""GenePT-w: the text embeddings of gene summaries, weighted by expression."""

from scsweep.methods.external.sources import GENE_TABLE
from scsweep.methods.program import Published, program

_PAGE = "https://zenodo.org/records/10833191"

GENEPT_W = program(
    "genept-w",
    "python embed.py",
    python="3.14",
    pip="requirements.txt",
    pip_no_deps=GENE_TABLE,
    weights=Published(
        "see the publisher's page",
        _PAGE,
        ["GenePT_gene_embedding_ada_text.pickle"],
        {"./": f"{_PAGE}/files/GenePT_emebdding_v2.zip"},
        {"./": "6193575dcbd7bbf214c8ca3eb518cb3d13272443f98ecd6c26402411a7ca745e"},
        size_mb=574,
    ),
    settings={"unit_length": True, "hgnc": True},
    family="foundation model",
    description="The expression-weighted mean of text embeddings of NCBI gene summaries",
    citation="Chen and Zou 2025, doi:10.1038/s41551-024-01284-6",
    seconds=30,
    resources={"extra_memory_gb": 7},
)
