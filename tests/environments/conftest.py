"""Tests that build the models' own environments: gigabytes each, kept in .cache for the next run."""

import os

import anndata
import numpy as np
import pytest

from tests.helpers import ROOT


@pytest.fixture(scope="session", autouse=True)
def own_cache():
    os.environ["XDG_CACHE_HOME"] = os.environ.get("SCSWEEP_TEST_CACHE", str(ROOT / ".cache"))


@pytest.fixture(scope="session", autouse=True)
def plain_strings():
    """The authors' scripts write the files again, which their older anndata refuses for nullable strings."""
    with anndata.settings.override(allow_write_nullable_strings=False):
        yield


def _subset(source, n_cells, target):
    data = anndata.read_h5ad(source)
    data[np.sort(np.random.default_rng(0).choice(data.n_obs, n_cells, replace=False))].write_h5ad(target)
    return target


@pytest.fixture(scope="session")
def human(shared, tmp_path_factory):
    """120 real cells in two batches, with symbols and Ensembl ids."""
    source = shared / "data/rna/cellbench_3lines_2protocols.h5ad"
    return _subset(source, 120, tmp_path_factory.mktemp("human") / "human.h5ad")


@pytest.fixture(scope="session")
def mouse(shared, tmp_path_factory):
    """60 real cells with mouse symbols, and no ids or batches."""
    return _subset(shared / "data/rna/baron_mouse_pancreas.h5ad", 60, tmp_path_factory.mktemp("mouse") / "mouse.h5ad")


@pytest.fixture(scope="session")
def worm(shared, tmp_path_factory):
    """200 real cells whose genes no human model knows."""
    return _subset(shared / "data/rna/packer_worm_embryo.h5ad", 200, tmp_path_factory.mktemp("worm") / "worm.h5ad")
