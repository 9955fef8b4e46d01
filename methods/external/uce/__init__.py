"""Universal Cell Embedding, with 33 layers: a transformer over the protein embeddings of a cell's sampled genes."""

from scsweep.methods.program import Published, program

_FIGSHARE_IDS = {
    "33l_8ep_1024t_1280.torch": 43423236,
    "species_chrom.csv": 42706558,
    "species_offsets.pkl": 42706555,
    "protein_embeddings/": 42715213,
}

UCE = program(
    "uce",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published(
        "see the publisher's page",
        "https://figshare.com/articles/dataset/Universal_Cell_Embedding_Model_Files/24320806",
        [name.rstrip("/") for name in _FIGSHARE_IDS],
        {name: f"https://figshare.com/ndownloader/files/{number}" for name, number in _FIGSHARE_IDS.items()},
    ),
    settings={"species": "human", "sample_size": 1024, "batch_size": 25},
    gpu=True,
    family="foundation model",
    description="Universal Cell Embedding: a transformer over the protein embeddings of sampled genes",
    citation="Rosen et al. 2023",
    seconds=60_000,
    resources=lambda cells, features: {
        "memory_gb": round(12 + cells / 15_000),
        "gpu_share": 1,
        "time_limit": 3600 + 60 * cells,
    },
)
