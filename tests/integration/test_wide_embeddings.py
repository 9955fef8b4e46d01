"""Embeddings that are too large to copy. The size that counts as large is lowered here."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import scsweep
from scsweep.cohort.examples import simulate
from scsweep.errors import StorageError
from scsweep.orchestrator.execution import jobs
from scsweep.orchestrator.scheduling import result_writer
from scsweep.util import blocks

SUITES = ["labels", "held_out", "geometry", "stability", "paper"]
SAMPLES = {"max_cells": 50, "max_label_cells": 60, "max_probe_cells": 70}


def wide(data):
    return data.X[:, :40]


def narrow(data):
    return data.X[:, :2]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    cells = simulate("rna", 400, 0)
    cells.obs.loc[cells.obs_names[::7], "cell_type"] = None
    cells.obs["batch"] = ["x", "y"] * 200
    cells.write_h5ad(folder / "a.h5ad")

    def run(out, **options):
        fixed = {"label_key": "cell_type", "batch_key": "batch", "controls": False, "workers": 0, "tracking": False}
        return scsweep.run(folder / "a.h5ad", out=out, settings=SAMPLES, **fixed, **options)

    return run


def test_rows_are_reordered_without_a_copy_in_memory(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**16)
    rng = np.random.default_rng(0)
    array, rows = rng.random((4000, 100)), rng.permutation(4000)
    tracemalloc.start()
    taken = blocks.take_rows(array, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < array.nbytes / 10
    np.testing.assert_array_equal(taken, array[rows])


def test_only_scored_rows_are_sent_and_no_value_changes(sweep, tmp_path, monkeypatch):
    whole = sweep(tmp_path / "whole", methods=[wide], suites=SUITES)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10_000)
    sent = []
    score_job = jobs.score_job

    def watched(context, arguments, inputs):
        sent.append(len(arguments.embedding.points))
        return score_job(context, arguments, inputs)

    monkeypatch.setattr(jobs, "score_job", watched)
    sweep(tmp_path / "sampled", methods=[wide], suites=SUITES[:1])
    resumed = sweep(tmp_path / "sampled", methods=[wide], suites=SUITES)

    assert len(sent) == 2 and max(sent) <= 60 + 70 + 70
    assert resumed.status()["ok"] == 1
    pd.testing.assert_frame_equal(resumed.table(), whole.table(), check_exact=True)
    pd.testing.assert_frame_equal(resumed.embedding("a", "wide"), whole.embedding("a", "wide"), check_exact=True)


@pytest.mark.parametrize("error", [StorageError("Cannot write: No space left on device."), MemoryError()])
def test_a_result_that_cannot_be_stored_fails_its_run_alone(sweep, tmp_path, monkeypatch, error):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(result_writer, "PATIENCE_SECONDS", 0)
    write = result_writer.write_embedding

    def write_if_small(store, key, array, info):
        if array.shape[1] > 2:
            raise error
        write(store, key, array, info)

    monkeypatch.setattr(result_writer, "write_embedding", write_if_small)
    results = sweep(tmp_path, methods=[wide, narrow], suites=["geometry"])
    runs = results.cells().set_index("method")
    assert runs["status"].to_dict() == {"wide": "failed", "narrow": "ok"}
    assert "could not be stored" in runs.loc["wide", "reason"]
