"""SnapATAC2's spectral embedding. The package needs pandas 2."""

from scsweep.methods.program import program

SNAPATAC2 = program(
    "snapatac2",
    "python embed.py",
    pip="requirements.txt",
    # Without its peak caller and plot exporter, of which the first needs a compiler.
    pip_no_deps=["snapatac2==2.10.0"],
    python="3.14",
    settings={"n_latent": 30, "n_peaks": 500_000},
    modalities=["atac"],
    family="classical",
    description="SnapATAC2's spectral embedding of the cells' cosine similarities",
    citation="Zhang et al. 2024",
    seconds=20,
    resources=lambda cells, features: {"memory_gb": round(2 + cells / 5000)},
)
