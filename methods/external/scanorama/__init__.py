"""Scanorama. Its neighbour search, Annoy, is compiled on installation, so scsweep does not depend on it."""

from scsweep.methods.program import program

SCANORAMA = program(
    "scanorama",
    "python embed.py",
    pip="requirements.txt",
    python="3.14",
    settings={"n_latent": 100, "n_genes": 2000},
    needs_batches=True,
    family="integration",
    description="Scanorama, which joins batches by their mutual nearest neighbours",
    citation="Hie et al. 2019",
    seconds=30,
    resources=lambda cells, features: {"memory_gb": round(2 + cells / 8000)},
)
