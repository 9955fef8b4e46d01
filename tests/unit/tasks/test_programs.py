"""Declaring programs, their keys and weights, and the files that they exchange."""

import json
import shutil
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import scsweep
from scsweep.cohort.counts import Counts
from scsweep.errors import DatasetError, EmbeddingError, ProgramError, UsageError
from scsweep.methods.external.scsweep_job import Job
from scsweep.methods.groups import BUILTIN
from scsweep.methods.program import Program
from scsweep.orchestrator.config.resolve import configure
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.tasks.embed.external import weights
from scsweep.tasks.embed.external.exchange import read_embedding, write_counts
from tests.helpers import cli, configured, tar_of, written

FILES = {"run.sh": b"true", "more.sh": b"true", "w/model": b"1", "pins.txt": b"# Why.\n\nnumpy==2.0.0\n"}
DECLARED = {"command": "sh run.sh", "files": ["more.sh"], "weights": "w", "pip": "pins.txt", "settings": {"k": 1}}
PUBLISHED = scsweep.Published(
    "Research only",
    "https://example.org/model",
    ["model.pt", "tables/genes"],
    {"model.pt": "https://example.org/1", "tables/": "https://example.org/tables.tar"},
)


def packed(folder, given=None, **changes):
    return configured([scsweep.program("p", **DECLARED | changes, folder=folder)], given).methods["p"]


def test_the_key_holds_all_that_decides_the_result_and_no_path(tmp_path):
    first = packed(written(tmp_path / "a", FILES)).identity
    assert packed(shutil.copytree(tmp_path / "a", tmp_path / "moved"), {"time_limit": 5}).identity == first
    assert packed(tmp_path / "a", {"weights": str(tmp_path / "moved/w")}).identity == first
    edits = [{name: content + b"1" * (name != "pins.txt") + b"\nsix==1"} for name, content in FILES.items()]
    changed = [packed(written(tmp_path / str(i), FILES | edit)) for i, edit in enumerate([*edits, {"w/new": b""}])]
    changed += [packed(tmp_path / "a", {"k": 2})]
    changed += [
        packed(tmp_path / "a", **one) for one in ({"command": "sh run.sh x"}, {"format": "mtx"}, {"version": 2})
    ]
    assert len({first, *(method.identity for method in changed)}) == 1 + len(changed)


def test_a_sweep_files_paths_start_at_its_folder(tmp_path, data):
    entries = [{"name": "p", **DECLARED, "grid": {"k": [1, 2]}}]
    fields = {"datasets": [str(data / "a.h5ad")], "methods": entries, "settings": {"weights": "other"}}
    written(tmp_path, FILES | {"other/model": b"2", "sweep.yaml": json.dumps(fields).encode()})
    method = configure(build_sweep(tmp_path / "sweep.yaml")).methods["p(k=2)"]
    assert method.program.assets["weights"].on_this_node() == tmp_path / "other"
    (tmp_path / "other/model").write_bytes(b"3")
    with pytest.raises(ProgramError, match="is not what the sweep planned with"):
        method.program.assets["weights"].on_this_node()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pip": ["numpy>=2"]}, "'numpy>=2' is not pinned"),
        ({"pip": ["--index-url=x"]}, "is not pinned"),
        ({"conda": "r-base"}, "'r-base' is not pinned"),
        ({"pip": "gone.txt"}, "file not found"),
        ({"command": "Rscript gone.R"}, "its script gone.R is not in"),
        ({"python": 3.10}, "python cannot be 3.1. Give two numbers in quotes"),
        ({"format": "csv"}, "Unknown format 'csv'"),
        ({"weight": "w"}, "Did you mean 'weights'"),
        ({"weights": "gone"}, "gone is empty or not a folder.*--set p.weights=FOLDER"),
        ({"weights": PUBLISHED}, "Fetch with `scsweep weights p`"),
        ({"weights": replace(PUBLISHED, urls={})}, "Research only.*model.pt, tables/genes from https://example.org"),
    ],
)
def test_what_is_wrong_or_missing_is_reported_before_any_work(tmp_path, changes, message):
    with pytest.raises((UsageError, scsweep.UsageError), match=message):
        packed(written(tmp_path, FILES), **changes)


def test_weights_are_fetched_only_once_their_licence_is_accepted(archive, tmp_path):
    archive.files = {"https://example.org/1": b"w", "https://example.org/tables.tar": tar_of({"v1/genes": b"g"})}
    (tmp_path / "p.py").write_text(f"from scsweep import *\np = program('p', 'true', weights={PUBLISHED!r})")
    refused = cli("weights", f"{tmp_path}/p.py:p", input="")
    assert refused.returncode == 2 and "Research only" in refused.stdout and not archive.asked
    assert cli("weights", f"{tmp_path}/p.py:p", "--accept-licence").returncode == 0
    asset = packed(written(tmp_path, FILES), weights=PUBLISHED).program.assets["weights"]
    assert len(archive.asked) == 2
    shutil.rmtree(weights.cached_at(PUBLISHED))  # As on another node.
    assert (asset.on_this_node() / "tables/genes").read_bytes() == b"g"


def test_a_web_page_is_not_taken_for_weights(archive):
    archive.files = dict.fromkeys(PUBLISHED.urls.values(), b"<!DOCTYPE html>Sign in")
    with pytest.raises(DatasetError, match="sent a web page"):
        weights.fetch(PUBLISHED, lambda *_: None)
    assert weights.missing(weights.cached_at(PUBLISHED), PUBLISHED) == PUBLISHED.files


@given(
    st.permutations(range(12)),
    st.sampled_from([(",", "."), ("\t", "."), (";", ","), (" ", "."), (", ", ".")]),
    st.sampled_from(["", '"","a","b"\n', "My title\n\ncell,a,b\n", "\ufeff"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["", '"']),
)
def test_any_order_and_usual_dialect_of_a_table_gives_the_same_embedding(
    tmp_path_factory, order, marks, head, end, quote
):
    z, folder, (separator, point) = np.random.default_rng(0).normal(size=(12, 2)), tmp_path_factory.mktemp("z"), marks
    rows = [separator.join([f"{quote}cell{i}{quote}", *(str(v).replace(".", point) for v in z[i])]) for i in order]
    (folder / "embedding.csv").write_bytes((head + end.join(rows)).encode())
    assert np.array_equal(read_embedding(folder, 12), z)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("cell0,1\ncell1,2\ncell1,2", "repeats 1 of the 2 cells"),
        ("cell0,1\ncell1,2\ncell2,2", "1 rows beyond the 2 cells"),
        ("1,2\n3,4", "Put the names in the first column"),
        ("cell0,1\ncell1,x", "cannot be read"),
        (None, "must write either"),
    ],
)
def test_a_faulty_embedding_is_named(tmp_path, table, message):
    with pytest.raises(EmbeddingError, match=message):
        read_embedding(written(tmp_path, {"embedding.csv": table.encode()} if table else {}), 2)


@pytest.mark.filterwarnings("ignore:Variable names")
def test_genes_match_by_id_then_symbol_then_any_case(tmp_path, monkeypatch):
    names = ["Actb", "ACTB", "Cd4", "OLDNAME", "Twin", "Twin", "c1ORF1", "Lyz", "none"]
    var = pd.DataFrame({"gene_ids": [f"ENSG{i:011}.2" for i in range(9)], "marker_of": "a label"}, names)
    raw = Counts.of_modality(sparse.csr_matrix([[9, 1, 2, 3, 4, 5, 6, 7, 8]], dtype=np.float32), var, "rna", "X")
    write_counts(tmp_path, "h5ad", raw.matrix, raw.feature_table(), None)
    (tmp_path / "job.json").write_text('{"seed": 0, "settings": {}, "threads": 1, "gpu_share": 0}')
    monkeypatch.chdir(tmp_path)
    job = Job()
    assert list(anndata.read_h5ad("counts.h5ad").var) == ["symbol", "ensembl_id"]
    vocabulary = ["ACTB", "CD4", "ENSG00000000003", "TWIN", "C1orf1", "ENSG1", "ABSENT"]
    found = job.matched(job.counts(), vocabulary, {"LYZ": "ENSG1"}).to_df().iloc[0]
    assert found.to_dict() == dict(zip(vocabulary, [1, 2, 3, 5, 6, 7], strict=False))
    assert json.loads((tmp_path / "notes.json").read_text())["counts_matched_share"] == 24 / 45


def test_every_built_in_program_has_its_script_and_pins():
    programs = [method.function for method in BUILTIN.values() if isinstance(method.function, Program)]
    assert programs and all(program.files and program.environment for program in programs)
    assert all(program.environment.python for program in programs if program.environment.pip)
    assert all(asset.licence and asset.page for program in programs for asset in program.assets.values())
