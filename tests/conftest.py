import os
from pathlib import Path
from unittest import mock

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import pytest
from hypothesis import settings

from scsweep.cohort.examples import bundled_pbmc, simulate
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare
from tests.archive import mirrored
from tests.helpers import free_port

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test writes to the user's cache, and a download that a test has not planned for goes nowhere."""
    os.environ.update(
        XDG_CACHE_HOME=str(tmp_path_factory.mktemp("cache")), SCSWEEP_MIRROR=f"http://127.0.0.1:{free_port()}"
    )


@pytest.fixture
def archive(monkeypatch, tmp_path):
    with mirrored(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data and expected values in ../shared")
    return folder


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder with the real PBMCs, and small simulated sets a, b (RNA) and peaks (ATAC)."""
    folder = tmp_path_factory.mktemp("data")
    bundled_pbmc().write_h5ad(folder / "pbmc.h5ad")
    for seed, (name, modality) in enumerate({"a": "rna", "b": "rna", "peaks": "atac"}.items()):
        simulated = simulate(modality, 80, seed)
        simulated.obs["batch"] = ["x", "y"] * 40
        simulated.write_h5ad(folder / f"{name}.h5ad")
    return folder


@pytest.fixture(scope="session")
def pbmc(data):
    return prepare(read_counts(data / "pbmc.h5ad", "rna"), "rna", Recipe().for_modality("rna"))


@pytest.fixture(scope="module")
def warm_ray():
    """One private Ray for a module's sweeps, which use a connection that is already open."""
    from scsweep.orchestrator.ray_backend.connect import connected

    # As in a user's shell: scsweep itself must hold its workers to one thread.
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2"), connected(None, 2):
        yield
