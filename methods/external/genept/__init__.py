"""GenePT-w: the text embeddings of gene summaries, weighted by expression."""

from scsweep.methods.program import Published, program

GENEPT_W = program(
    "genept-w",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published(
        "see the publisher's page", "https://zenodo.org/records/10833191", ["GenePT_gene_embedding_ada_text.pickle"]
    ),
    family="foundation model",
    description="The expression-weighted mean of text embeddings of NCBI gene summaries",
    citation="Chen and Zou 2023",
    seconds=30,
    resources=lambda cells, features: {"memory_gb": round(7 + cells / 15_000)},
)
