import hashlib
import os
import re
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes

from scsweep import UsageError
from scsweep.tasks.store import shards
from scsweep.tasks.store.embeddings import read_embedding, write_embedding
from scsweep.tasks.store.shards import Store
from scsweep.util import blocks


@given(
    z=arrays(floating_dtypes(endianness="=", sizes=(32, 64)), array_shapes(min_dims=2, max_dims=2)),
    block_bytes=st.integers(1, 200),
)
def test_an_embedding_comes_back_bit_for_bit(tmp_path_factory, z, block_bytes):
    store = Store(tmp_path_factory.mktemp("store"))
    with mock.patch.object(blocks, "BLOCK_BYTES", block_bytes):
        write_embedding(store, "k", z, {"seconds": 1.5})
    stored = read_embedding(store, "k", np.arange(len(z)))
    assert (stored.array.tobytes(), stored.info) == (z.tobytes(), {"seconds": 1.5})
    assert read_embedding(store, "k", np.arange(1, len(z), 2)).array.tobytes() == z[1::2].tobytes()
    assert pa.ipc.open_file(store.root / "shards/embeddings/k.arrow").read_all().num_rows == len(z)


def test_any_changed_byte_or_cut_is_noticed(tmp_path):
    store, path = Store(tmp_path), tmp_path / "shards/embeddings/k.arrow"
    write_embedding(store, "k", np.eye(3), {})
    whole = path.read_bytes()
    for position in range(len(whole)):
        for damaged in (whole[:position], whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]):
            path.write_bytes(damaged)
            assert store.read("embeddings", "k") is None


def test_a_shard_under_another_name_is_not_trusted(tmp_path):
    store = Store(tmp_path)
    store.write("scores", "one", pa.table({}), {})
    (tmp_path / "shards/scores/one.arrow").rename(tmp_path / "shards/scores/two.arrow")
    assert store.read("scores", "two") is None


def test_a_later_format_is_refused_not_overwritten(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shards, "FORMAT_VERSION", 99)
        Store(tmp_path).write("scores", "k", pa.table({}), {})
    with pytest.raises(UsageError, match=r"format 99.*Upgrade"):
        Store(tmp_path).read("scores", "k")


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A store with a shard of 16 MB, which counts as large."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**20)
    store = Store(tmp_path)
    write_embedding(store, "k", np.random.default_rng(0).random((2000, 1000)), {})
    return store, tmp_path / "shards/embeddings/k.arrow"


def test_the_checksum_is_that_of_the_whole_file(large):
    content = large[1].read_bytes()
    (stated,) = set(re.findall(rb"scsweep-sha256:(\w{64})", content))
    assert hashlib.sha256(content.replace(stated, b"0" * 64)).hexdigest() == stated.decode()


def test_an_unchanged_large_shard_is_not_hashed_again_until_it_is_read(large, monkeypatch):
    store, _ = large
    check = mock.Mock(wraps=shards._matches_checksum)
    monkeypatch.setattr(shards, "_matches_checksum", check)
    assert store.intact("embeddings", "k") and check.call_count == 0
    assert store.read("embeddings", "k") and check.call_count == 1


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_a_damaged_large_shard_is_never_read_and_is_then_computed_again(large, keeps_its_time):
    store, path = large
    written = path.stat().st_mtime_ns
    with path.open("r+b") as file:
        file.seek(6_000_000)
        file.write(b"damage")
    os.utime(path, ns=(written, written if keeps_its_time else written + 10**9))
    assert store.intact("embeddings", "k") == keeps_its_time
    with pytest.raises(UsageError, match="missing or damaged"):
        read_embedding(store, "k", np.arange(5))
    assert not store.intact("embeddings", "k")
