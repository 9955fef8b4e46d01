import anndata
import numpy as np
import pytest
import scanpy as sc

import scsweep
from scsweep.checking import check_sources
from scsweep.cli.render.status import show_status
from scsweep.cohort.dataset import Dataset
from scsweep.cohort.readers.h5ad import read_counts, read_outline
from scsweep.errors import DatasetError, UsageError
from scsweep.orchestrator.config.resolve import configure
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.tasks.pipeline import resolve_dataset
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare
from scsweep.tasks.store.keys import prepare_key

GENES = [f"gene{number}" for number in range(40)]


def prepared(path, batches=None, **settings):
    recipe = Recipe(min_features=0, max_mito=1, n_pcs=2, **settings).for_modality("rna")
    return prepare(read_counts(path, "rna"), "rna", recipe, batches)


@pytest.mark.parametrize("flavour", ["seurat_v3", "seurat"])
def test_genes_within_batches_equal_scanpy(shared, flavour):
    path = shared / "data/rna/pancreas_celseq_indrop.h5ad"
    data = anndata.read_h5ad(path)
    data = data[:, read_counts(path, "rna").features].copy()
    sc.pp.filter_genes(data, min_cells=3)
    if flavour == "seurat":
        data.X = data.X.astype(float)
        sc.pp.normalize_total(data, target_sum=1e4)
        sc.pp.log1p(data)
    sc.pp.highly_variable_genes(data, flavor=flavour, n_top_genes=2000, batch="obs.batch")
    ours = prepared(path, data.obs["batch"].factorize()[0], selection=flavour, features_by_batch=True)
    assert set(ours.features) == set(data.var_names[data.var["highly_variable"]])
    assert len(set(ours.features) - set(prepared(path, selection=flavour).features)) > 100
    assert not ours.notes


def test_a_small_batch_takes_no_part_in_the_choice_and_keeps_its_cells(data, tmp_path):
    settings = {"n_features": 100, "min_cells": 1}
    anndata.read_h5ad(data / "a.h5ad")[:60].write_h5ad(tmp_path / "large.h5ad")
    ours = prepared(data / "a.h5ad", np.repeat([0, 1], [60, 20]), features_by_batch=True, **settings)
    assert list(ours.features) == list(prepared(tmp_path / "large.h5ad", **settings).features)
    assert len(ours.cells) == 80
    assert ours.notes == (
        "genes were chosen within 1 of 2 batches, since its batches include 1 with fewer than 50 cells",
    )


def test_a_batch_without_a_trend_takes_no_part_in_the_choice(data, tmp_path):
    file = anndata.read_h5ad(data / "a.h5ad")
    copies = file[np.zeros(50, int)]
    anndata.concat([file, copies], index_unique="-").write_h5ad(tmp_path / "x.h5ad")
    ours = prepared(
        tmp_path / "x.h5ad", np.repeat([0, 1], [80, 50]), features_by_batch=True, n_features=100, min_cells=1
    )
    assert list(ours.features) == list(prepared(data / "a.h5ad", n_features=100, min_cells=1).features)
    assert "1 whose mean-variance trend cannot be fitted" in ours.notes[0]


def test_with_only_small_batches_genes_are_chosen_over_all_cells(data):
    ours = prepared(data / "a.h5ad", np.arange(80) % 2, features_by_batch=True, n_features=100)
    assert list(ours.features) == list(prepared(data / "a.h5ad", n_features=100).features)
    assert "over all cells" in ours.notes[0]


def record_of(path, modality="rna", batch_key=None, **settings):
    dataset = Dataset(id="x", path=path, modality=modality, batch_key=batch_key, label_key="")
    return resolve_dataset(dataset, read_outline(path), Recipe(**settings), ())


def test_the_batch_column_is_in_the_key_only_where_it_chooses_genes(data):
    def key(name="a", **options):
        return prepare_key(record_of(data / f"{name}.h5ad", **options))

    assert key() == key(batch_key="cell_type") == key(batch_key="", features_by_batch=True)
    assert len({key(), key(features_by_batch=True), key(features_by_batch=True, batch_key="cell_type")}) == 3
    assert key("peaks", modality="atac") == key("peaks", modality="atac", features_by_batch=True, selected_genes=GENES)
    assert "no batch column" in record_of(data / "a.h5ad", batch_key="", features_by_batch=True).notes[0]


def test_a_list_of_genes_is_keyed_by_its_names_alone(data, tmp_path):
    file = tmp_path / "genes.csv"
    file.write_text("\r\n".join(f'"{name}",' for name in reversed(GENES * 2)), encoding="utf-8-sig")
    keys = [prepare_key(record_of(data / "a.h5ad", selected_genes=genes)) for genes in (file, GENES, GENES[1:])]
    assert keys[0] == keys[1] != keys[2]


def test_a_sweep_files_gene_list_is_beside_it(data, tmp_path):
    (tmp_path / "genes.txt").write_text("B\nA\n")
    (tmp_path / "sweep.yaml").write_text(
        f"datasets: [{data / 'a.h5ad'}]\nmethods: [pca]\ncontrols: false\nsettings: {{selected_genes: genes.txt}}"
    )
    assert configure(build_sweep(tmp_path / "sweep.yaml")).recipe.selected_genes == ["A", "B"]


def test_named_genes_are_found_by_symbol_or_id_and_the_others_are_reported(data, tmp_path):
    file = anndata.read_h5ad(data / "a.h5ad")[:, :100].copy()
    file.X = file.X.toarray() + (np.arange(100) != 9)
    file.X[:, 9] = 0
    file.var["gene_ids"] = [f"ENSG{number:011}" for number in range(100)]
    file.write_h5ad(tmp_path / "x.h5ad")
    ours = prepared(tmp_path / "x.h5ad", selected_genes=[*GENES[:10], "ENSG00000000050", "typo"])
    assert list(ours.features) == [*GENES[:9], "gene50"]
    assert np.array_equal(ours.counts.toarray(), file[:, ours.features].X)
    assert ours.notes == (
        "1 of 12 selected_genes are not in the file: typo",
        "1 of 12 selected_genes are seen in fewer than 3 cells: gene9",
    )


@pytest.mark.parametrize(
    ("genes", "message"),
    [(["CD4", "gene1"], "Only 1 of.*not in the file: CD4"), ([f"gene{i}" for i in range(1000)], "Name at most")],
)
def test_too_few_or_too_many_named_genes_are_refused(data, genes, message):
    with pytest.raises(DatasetError, match=message):
        prepared(data / "a.h5ad", selected_genes=genes)


@pytest.mark.parametrize(("text", "message"), [(None, "no such file"), ("A\nB,1\n", "line 2"), ("", "at least 1")])
def test_an_unusable_gene_list_is_named(data, tmp_path, text, message):
    if text is not None:
        (tmp_path / "genes.txt").write_text(text)
    with pytest.raises(UsageError, match=f"selected_genes.*{message}"):
        configure(build_sweep(data / "a.h5ad", methods=["pca"], settings={"selected_genes": tmp_path / "genes.txt"}))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"selected_genes": [*GENES, "typo"]}, "a: 1 of 41 selected_genes are not in the file: typo"),
        ({"features_by_batch": True}, "a: genes were chosen over all cells"),
    ],
)
def test_run_status_and_check_say_what_the_selection_left_out(data, tmp_path, capsys, caplog, settings, said):
    options = {"suites": ["held_out"], "controls": False, "workers": 0, "tracking": False}
    results = scsweep.run(data / "a.h5ad", methods=["pca"], settings=settings, out=tmp_path, **options)
    assert results.status()["ok"] == 1
    assert said in " ".join([*capsys.readouterr(), caplog.text])
    show_status(scsweep.load(tmp_path))
    assert said in capsys.readouterr().out
    (found,) = check_sources([str(data / "a.h5ad")], {}, settings)
    assert any(said in f"a: {note}" for note in found["notes"])


def test_check_says_that_too_few_named_genes_must_be_fixed(data):
    (found,) = check_sources([str(data / "a.h5ad")], {}, {"selected_genes": ["CD4"]})
    assert "not in the file: CD4" in found["to_fix"][0]
