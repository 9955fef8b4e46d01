import json

import pytest

from scsweep.errors import UsageError
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.owned import OwnedFiles


@pytest.mark.parametrize("n_writes", range(4))
def test_after_a_kill_at_any_write_no_file_is_taken_for_a_users(tmp_path, monkeypatch, n_writes):
    owned = OwnedFiles(Files(tmp_path))
    owned.write({"a": b"old"})
    put, allowed = Files.put, iter(range(n_writes))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Files, "put", lambda *arguments: (next(allowed), put(*arguments)))
        owned.write({"a": b"new", "b/c": b"new"})
    assert owned.remove_all() == []
    assert list(tmp_path.iterdir()) == []


def test_one_foreign_file_stops_the_whole_write(tmp_path):
    (tmp_path / "b").symlink_to(tmp_path / "nowhere")
    with pytest.raises(UsageError, match=r"^b in "):
        OwnedFiles(Files(tmp_path)).write({"a": b"", "b": b""})
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    (tmp_path / ".scsweep-sweep-files.json").write_text(json.dumps({"sha256": {"../thesis.tex": []}}))
    with pytest.raises(UsageError, match="scsweep-sweep-files"):
        OwnedFiles(Files(tmp_path)).remove_all()
