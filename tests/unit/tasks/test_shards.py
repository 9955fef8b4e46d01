import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes

from scsweep import UsageError
from scsweep.tasks.store import shards
from scsweep.tasks.store.shards import Store, embedding_array, embedding_table


@given(z=arrays(floating_dtypes(endianness="=", sizes=(32, 64)), array_shapes(min_dims=2, max_dims=2)))
def test_an_embedding_comes_back_bit_for_bit(tmp_path_factory, z):
    store = Store(tmp_path_factory.mktemp("store"))
    store.write("embeddings", "k", embedding_table(z), {"seconds": 1.5})
    shard = store.read("embeddings", "k")
    assert (embedding_array(shard.table).tobytes(), shard.info) == (z.tobytes(), {"seconds": 1.5})
    assert pa.ipc.open_file(store.root / "shards/embeddings/k.arrow").read_all().num_rows == len(z)


def test_any_changed_byte_or_cut_is_noticed(tmp_path):
    store, path = Store(tmp_path), tmp_path / "shards/embeddings/k.arrow"
    store.write("embeddings", "k", embedding_table(np.eye(3)), {})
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
