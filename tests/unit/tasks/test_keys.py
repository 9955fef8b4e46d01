"""Nothing that a stage computes with is missing from its key."""

import ast
import importlib
import re
import sys

import pytest

from scsweep.methods.shipping.imports import imported_names
from scsweep.methods.shipping.libraries import distributions
from scsweep.tasks.score.registry import BUILTIN_SUITES
from scsweep.tasks.store.keys import PREPARE_LIBRARIES
from tests.helpers import ROOT, written

# They check settings, hold tables or pin threads. llvmlite's version follows numba's.
COMPUTE_NOTHING = {"pydantic", "pyarrow", "threadpoolctl", "llvmlite"}


def libraries_imported_by(*modules):
    """Through any chain of scsweep's stages and graphs."""
    libraries, seen, waiting = set(), set(), list(modules)
    while waiting:
        module = waiting.pop()
        path = ROOT.joinpath(*module.split(".")[1:]).with_suffix(".py")
        if module in seen or not path.is_file():
            continue
        seen.add(module)
        for name in imported_names(ast.parse(path.read_text()), module.rpartition(".")[0]):
            top = name.partition(".")[0]
            if name.startswith(("scsweep.tasks.", "scsweep.methods.graphs.")):
                waiting += [name, name.rpartition(".")[0]]
            elif top != "scsweep" and top not in sys.stdlib_module_names:
                libraries.update(distributions()[top])
    return libraries - COMPUTE_NOTHING


def test_preparing_declares_its_libraries():
    used = libraries_imported_by("scsweep.tasks.prepare.stage", "scsweep.methods.graphs.cell_graph")
    assert "scikit-misc" in used and used <= set(PREPARE_LIBRARIES)


@pytest.mark.parametrize("suite", BUILTIN_SUITES, ids=lambda suite: suite.name)
def test_each_suite_declares_its_libraries(suite):
    functions = [suite.compute, suite.from_counts.compute] if suite.from_counts else [suite.compute]
    used = libraries_imported_by(*(function.partition(":")[0] for function in functions))
    assert "numpy" in used and used <= {*PREPARE_LIBRARIES, *suite.libraries}


def test_cached_machine_code_follows_a_callee_in_another_file(tmp_path, monkeypatch):
    from scsweep.util import compiling

    outer = "from scsweep.util.compiling import cached_njit\nfrom .inner import k\n@cached_njit()\ndef f(): return k()"
    written(tmp_path, {"loops/__init__.py": b"", "loops/outer.py": outer.encode()})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for k, loaded_from_cache in [(5, False), (6, False), (6, True)]:
        (tmp_path / "loops/inner.py").write_text(f"import numba\n@numba.njit\ndef k(): return {k}")
        importlib.reload(compiling)  # As in a new process.
        compiled = importlib.import_module("loops.outer").f
        assert (compiled(), bool(compiled.stats.cache_hits)) == (k, loaded_from_cache)
        for name in ("loops", "loops.inner", "loops.outer"):
            del sys.modules[name]


def test_no_other_code_uses_numbas_own_cache():
    files = [path for folder in ("analysis", "cohort", "methods", "tasks") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in files if re.search(r"jit\([^)]*cache=True", path.read_text())] == []
