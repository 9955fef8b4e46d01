"""However a number reaches a method's result, workers get that number and the key follows it."""

import os
import sys

import pytest

import scsweep
from scsweep.methods.shipping.bundle import pack
from tests.code_forms import FORMS, write_form
from tests.helpers import configured


def packed(folder, form, k, settings=None):
    return configured([f"{write_form(folder, form, k)}:mine"], settings).methods["mine"]


def value(method):
    with method.unpacked() as function:
        return function(None, 0)


@pytest.mark.parametrize("form", FORMS)
def test_the_number_arrives_and_is_in_the_key(tmp_path, form):
    five, six = packed(tmp_path, form, 5), packed(tmp_path, form, 6)
    assert (value(five), value(six)) == (5, 6)
    assert five.identity != six.identity
    assert packed(tmp_path / "moved", form, 6).identity == six.identity


def test_a_stated_setting_outranks_a_decorators_default(tmp_path):
    assert value(packed(tmp_path, "decorator's default", 6, {"k": 1})) == 1


def test_a_wrapped_partial_shows_the_default_that_it_has(tmp_path):
    assert packed(tmp_path, "wrapped partial", 6).settings == {"k": 6}


def test_loading_a_file_leaves_this_process_as_it_was(tmp_path):
    packed(tmp_path, "environment", 5)
    packed(tmp_path, "module attribute", 5)
    assert "MY_K" not in os.environ and "conf" not in sys.modules and str(tmp_path) not in sys.path


def test_a_value_that_differs_on_every_import_is_no_change(tmp_path):
    (tmp_path / "conf.py").write_text("import threading, time\nSTART = time.time()\nLOCK = threading.Lock()\nK = 1")
    (tmp_path / "mine.py").write_text("import conf\ndef mine(data):\n    return conf.K")
    first, second = (configured([f"{tmp_path}/mine.py:mine"]).methods["mine"] for _ in range(2))
    assert first.identity == second.identity


def test_a_change_that_cannot_be_sent_is_refused(tmp_path):
    (tmp_path / "conf.py").write_text("K = 1")
    (tmp_path / "mine.py").write_text("import conf, threading\nconf.K = threading.Lock()\ndef mine(data): conf.K")
    with pytest.raises(scsweep.UsageError, match="cannot be sent to workers"):
        configured([f"{tmp_path}/mine.py:mine"])


@pytest.mark.parametrize(("edited_in_this_session", "expected"), [(False, 6), (True, 1)])
def test_a_notebooks_change_to_a_module_is_sent_unless_it_may_be_an_edit(
    tmp_path, monkeypatch, caplog, edited_in_this_session, expected
):
    (tmp_path / "notebook_conf.py").write_text("K = 1")
    if not edited_in_this_session:
        os.utime(tmp_path / "notebook_conf.py", (0, 0))
    monkeypatch.syspath_prepend(tmp_path)
    notebook = {"__name__": "__main__"}
    exec("import notebook_conf\nnotebook_conf.K = 6\ndef mine(data):\n    return notebook_conf.K", notebook)
    method = pack(scsweep.method(notebook["mine"]), {})
    del sys.modules["notebook_conf"]
    assert value(method) == expected
    assert ("another K" in caplog.text) == edited_in_this_session
