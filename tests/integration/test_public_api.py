"""What a notebook's user meets: signatures, examples, `score`'s inputs, and results as HTML."""

import doctest
import inspect
import typing
from functools import cached_property
from html.parser import HTMLParser

import anndata
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import scsweep
from scsweep.cli.main import app
from scsweep.tasks.score import registry

PUBLIC = {name: getattr(scsweep, name) for name in scsweep.__all__}
MEMBERS = {f"Results.{name}": value for name, value in inspect.getmembers(scsweep.Results) if name[0] != "_"}
FUNCTIONS = {name: value for name, value in (PUBLIC | MEMBERS).items() if inspect.isfunction(value)}
# These start Ray, write a report, or need what the small sweep below lacks. Their examples are only compiled.
NOT_RUN = {
    "run",
    "load",
    "choose",
    "Results.add_to",
    "Results.report",
    "Results.interpret",
    "Results.maps",
    "Results.all_maps",
}
MARKUP = "<img src=x onerror=alert(1)>"
QUICK = {"suites": "score", "controls": False}


@pytest.fixture(scope="module")
def adata(data):
    cells = anndata.read_h5ad(data / "a.h5ad")
    cells.obs["dose"] = np.repeat([MARKUP, "none"], 40)
    noise = np.random.default_rng(0).normal(size=(80, 5))
    cells.obsm["X_mine"] = noise + 3 * pd.get_dummies(cells.obs["cell_type"]).to_numpy()
    return cells


@pytest.fixture(scope="module")
def results(adata, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    adata.copy().write_h5ad(folder / "cells.h5ad")
    (folder / "cohort.csv").write_text("id,path,keep_key\npbmc,cells.h5ad,dose\n")
    methods = ["pca", {"method": "obsm:X_mine", "name": MARKUP}]
    options = {"suites": "scib", "controls": False, "workers": 0, "tracking": False}
    return scsweep.run(folder / "cohort.csv", methods, out=folder / "<b>out", settings={"n_latent": 4}, **options)


@pytest.mark.parametrize("name", PUBLIC | MEMBERS)
def test_hints_and_signatures_resolve(name):
    value = (PUBLIC | MEMBERS)[name]
    if isinstance(value, property | cached_property):
        value = value.fget if isinstance(value, property) else value.func
    hints = typing.get_type_hints(value)
    for hint in hints.values():
        assert "ForwardRef" not in repr(getattr(hint, "__value__", hint))
    if inspect.isfunction(value):
        assert hints.keys() == inspect.signature(value).parameters.keys() - {"self"} | {"return"}
    elif not issubclass(value, Exception):
        assert inspect.signature(value).parameters


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_an_example_that_runs(name, adata, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    # The default suites' maps take seconds.
    monkeypatch.setattr("scsweep.scoring.find_suites", lambda names: registry.find_suites(names or "score"))
    examples = doctest.DocTestParser().get_examples(FUNCTIONS[name].__doc__)
    assert any(name.rpartition(".")[2] in example.source for example in examples)
    code = compile("".join(example.source for example in examples), name, "exec")
    if name not in NOT_RUN:
        exec(code, {"scsweep": scsweep, "results": results, "adata": adata, "z": adata.obsm["X_mine"]})


def test_results_show_the_answer_and_the_ranking_with_names_as_text(results):
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(results._repr_html_())
    assert "table" in tags and "img" not in tags
    assert {MARKUP, str(results.path), f" {results.answer().at[0, 'text']}"} <= set(texts)
    assert {f"{score:.3f}" for score in results.rank()["score"]} <= set(texts)


def test_a_cohort_tables_condition_reaches_the_answer_and_explain(results):
    assert "Of 'dose', " in results.answer().at[0, "text"]
    table = results.by_label()
    assert set(table.query("kind == 'condition'")["label"]) == {MARKUP, "none"}
    shown = CliRunner().invoke(app, ["explain", str(results.path)]).output
    assert all(text in shown for text in ("By type", "By condition", *table["label"]))


def test_a_sweeps_pcr_comparison_starts_from_the_prepared_components(results, adata):
    options = {"suites": "score", "controls": False, "workers": 0, "tracking": False, "settings": {"n_latent": 50}}
    source = results.manifest.datasets["pbmc"].path
    components = scsweep.run(source, "pca", out=results.path.parent / "wide", **options).embedding("cells", "pca")
    batches = adata.obs["batch"].to_numpy()

    def share(z):
        z = pd.DataFrame(np.asarray(z))
        return z.groupby(batches).transform("mean").var().sum() / z.var().sum()

    expected = 1 - share(results.embedding("pbmc", "pca")) / share(components)
    assert 0 < expected < 1
    assert scsweep.scib_table(results).at["pca", "PCR comparison"] == pytest.approx(expected, abs=1e-4)


def test_score_takes_a_path_or_a_dict_and_says_how_far_it_is(adata, tmp_path, capsys):
    expected = scsweep.score(adata, "cell_type", "batch", progress=False, **QUICK)
    assert capsys.readouterr().err == ""
    adata.copy().write_h5ad(tmp_path / "cells.h5ad")
    assert scsweep.score(str(tmp_path / "cells.h5ad"), label_key="cell_type", **QUICK).equals(expected)
    assert "[1/1] Scoring X_mine" in capsys.readouterr().err

    frame = pd.DataFrame(adata.obsm["X_mine"], adata.obs_names)
    keys = {"label_key": adata.obs["cell_type"][::-1], "batch_key": adata.obs["batch"]}
    scores = scsweep.score({"frame": frame, "reversed": frame[::-1]}, **keys, **QUICK)
    assert set(scores.loc["label_score"]) == {expected.at["label_score", "X_mine"]}


@pytest.mark.parametrize(
    ("z", "options", "message"),
    [
        ({}, {}, "none is given"),
        ({"a": np.ones((9, 2)), "b": np.ones((8, 2))}, {}, "a has 9 rows, b has 8 rows"),
        ({"a": np.ones((9, 2))}, {"label_key": "cell_type"}, "Arrays have no column 'cell_type'"),
        ({"a": np.ones((9, 2))}, {"embeddings": ["b"]}, "Unknown embedding 'b'"),
        ({"a": np.ones((9, 2))}, {"unintegrated": "a"}, "Only the suite 'scib'"),
        ("gone.h5ad", {"labels": "a", "label_key": "b"}, "given twice"),
        ("gone.h5ad", {}, "File not found"),
    ],
)
def test_score_refuses(z, options, message):
    with pytest.raises(scsweep.UsageError, match=message):
        scsweep.score(z, **options)


def test_score_leaves_out_maps_unless_asked_and_says_so(adata, caplog):
    cells = adata.copy()
    z = cells.obsm["X_mine"]
    cells.obsm.update({"X_umap": z[:, :2], "spatial": z[:, :3], "X_umap_wide": z, "X_flex": z[:, :2]})
    assert list(scsweep.score(cells, **QUICK)) == ["X_mine", "X_umap_wide", "X_flex"]
    assert "Left out, as maps or spatial coordinates: X_umap, spatial." in caplog.text
    assert list(scsweep.score(cells, embeddings=["X_umap"], **QUICK)) == ["X_umap"]
