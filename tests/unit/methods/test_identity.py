import os
import pickle
import subprocess
import sys

import pytest

from tests.helpers import ROOT, configured

SOURCE = '''
import dataclasses, enum, functools, logging, re
import numpy as np
import sibling
from other import OFFSET

SCALE = 2
NAMES = {"x", "y", "z"}
WEIGHTS = np.arange(3)
PATTERN = re.compile("a+")
LOG = logging.getLogger("mine")

class Kind(enum.Enum):
    ONE = 1

@dataclasses.dataclass
class Model:
    width: int = 7
    @property
    def gain(self):
        return self.width * 11

@functools.lru_cache
def cached():
    return 13

def helper(n):
    return SCALE if n == 0 else helper(n - 1)

def make(k):
    return lambda: k
closed = make(17)

def unrelated():
    return 100

def mine(data, *, seed, shift=19):
    """Docstring."""
    from package.inner import late
    LOG.debug(PATTERN)
    parts = [helper(2), len(NAMES), WEIGHTS.sum(), Model().gain, cached(), closed(), Kind.ONE.value]
    return sum(parts) + sibling.f() + OFFSET + late() + shift
'''
FILES = {
    "mine.py": SOURCE,
    "sibling.py": "def f():\n    return 23\n",
    "other.py": "OFFSET = 29\n",
    "package/inner.py": "from .deep import VALUE\ndef late():\n    return VALUE\n",
    "package/deep.py": "VALUE = 31\n",
}
TOTAL = 2 + 3 + 3 + 77 + 13 + 17 + 1 + 23 + 29 + 31 + 19


def packed(folder, old="", new=""):
    assert any(old in text for text in FILES.values())
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace(old, new))
    return configured([f"{folder}/mine.py:mine"]).methods["mine"]


def value(method):
    with method.unpacked() as function:
        return function(None, 0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("sum(parts)", "max(parts)"),
        ("SCALE = 2", "SCALE = 3"),
        ('"z"}', '"z", "w"}'),
        ("arange(3)", "arange(4)"),
        ("ONE = 1", "ONE = 2"),
        ("int = 7", "int = 8"),
        *((str(number), str(number + 1)) for number in (11, 13, 17, 19, 23, 29, 31)),
    ],
)
def test_whatever_changes_the_result_changes_the_identity(tmp_path, old, new):
    before, after = packed(tmp_path), packed(tmp_path, old, new)
    assert value(before) == TOTAL != value(after)
    assert before.identity != after.identity


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Docstring.", "Other words."),
        ("def mine", "# A comment.\n\n\ndef mine"),
        ("return 100", "return 101"),
        ("def f():", 'def f():  # note\n    """Documented."""'),
    ],
)
def test_comments_and_unrelated_code_do_not(tmp_path, old, new):
    assert packed(tmp_path).identity == packed(tmp_path, old, new).identity


def test_identity_is_the_same_in_another_folder_and_process(tmp_path):
    here, _ = packed(tmp_path / "here"), packed(tmp_path / "there")
    code = (
        "from tests.helpers import configured as c;"
        "print(*[m.identity for m in c(['mine.py:mine', 'ccvgae']).methods.values()])"
    )
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(ROOT)}
        output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "there", env=environment)
        assert output.decode().split() == [here.identity, configured(["ccvgae"]).methods["ccvgae"].identity]


def test_a_packed_method_runs_where_its_files_are_gone(tmp_path):
    payload = pickle.dumps(packed(tmp_path))
    for name in FILES:
        (tmp_path / name).unlink()
    code = "import pickle, sys\nwith pickle.load(sys.stdin.buffer).unpacked() as f: print(f(None, 0))"
    assert int(subprocess.check_output([sys.executable, "-c", code], input=payload)) == TOTAL


def test_builtin_identity_covers_the_model_and_its_libraries():
    imports = configured(["ccvgae"]).methods["ccvgae"].imports
    assert {
        "scsweep.methods.builtin.vgae.model",
        "scsweep.methods.graphs.cell_graph",
        "torch",
        "torch_geometric",
    } <= imports
    assert "torch" not in configured(["pca"]).methods["pca"].imports


def test_a_library_outside_site_packages_counts_by_version_and_does_not_travel(tmp_path):
    (tmp_path / "lib-2.dist-info").mkdir()
    (tmp_path / "lib-2.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: lib\nVersion: 2")
    (tmp_path / "lib-2.dist-info/RECORD").write_text("lib.py,,")
    (tmp_path / "lib.py").touch()
    code = (
        "from scsweep.methods.shipping.imports import Imports\n"
        "found = Imports('__main__'); found.add('lib'); print(found.fingerprints, found.user_sources)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "{'lib': 'lib 2'} {}\n"
