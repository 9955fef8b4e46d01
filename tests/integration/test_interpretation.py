import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from statsmodels.stats.multitest import multipletests

import scsweep
from scsweep.analysis.interpretation.gene_programs import assigned_genes, correlations, enrichment
from scsweep.analysis.interpretation.states import infer_states
from scsweep.cohort.readers.h5ad import read_obs
from scsweep.orchestrator.config.sweep_file import build_sweep
from tests.helpers import ROOT, cli


@given(st.integers(0, 10**6))
def test_correlations_and_the_retention_rule(seed):
    rng = np.random.default_rng(seed)
    z, x = pd.DataFrame(rng.normal(size=(40, 3)), columns=["z0", "z1", "z2"]), rng.poisson(0.5, (40, 12)).astype("f4")
    x[:, 0] = 3
    r = correlations(z, sparse.csr_matrix(x), list("abcdefghijkl"))
    expected = np.corrcoef(x[:, 1:].T, z.T)[:11, 11:]
    assert r.to_numpy() == pytest.approx(expected)
    kept = {
        gene: f"z{np.abs(row).argmax()}"
        for gene, row in zip("bcdefghijkl", expected, strict=True)
        if np.abs(row).max() > 0.25
    }
    assert assigned_genes(r).set_index("gene")["latent"].to_dict() == kept


@given(st.integers(0, 10**6))
def test_enrichment_equals_fishers_test_with_benjamini_hochberg(seed):
    rng, tested = np.random.default_rng(seed), [f"G{i}" for i in range(200)]
    sets = {f"term{i}": {*rng.choice(tested, 10 + 5 * i, replace=False), "UNTESTED"} for i in range(8)}
    top = set(tested[:20])
    ours = enrichment(pd.DataFrame({"latent": "z0", "gene": tested[:20], "r": 0.5}), tested, sets).set_index("term")
    tables = [pd.crosstab(np.isin(tested, list(top)), np.isin(tested, list(genes))) for genes in sets.values()]
    p = pd.Series([stats.fisher_exact(table, alternative="greater").pvalue for table in tables], sets)
    adjusted = pd.Series(multipletests(p, method="fdr_bh")[1], sets)
    assert list(ours["p_value"]) == pytest.approx(list(p[ours.index]))
    assert list(ours["p_adjusted"]) == pytest.approx(list(adjusted[ours.index]))


def test_a_cluster_with_two_types_markers_is_mixed_and_one_with_none_is_unassigned():
    expression = sparse.csr_matrix(np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], 5, axis=0))
    markers = pd.DataFrame({"cell_type": ["T", "B"], "gene": ["CD3D", "CD19"], "direction": "+", "weight": 1.0})
    states = infer_states(expression, ["Cd3d", "Cd19"], np.arange(20) // 5, markers)
    assert list(states["inferred_state"]) == ["T", "B", "mixed", "unassigned"]


def test_the_three_pairs_are_the_case_studies():
    pairs = [[d.path for d in build_sweep(path).datasets] for path in (ROOT / "docs/case-studies").glob("*.yaml")]
    assert sorted(name for pair in pairs for name in pair) == sorted(
        d.path for d in build_sweep("case-studies").datasets
    )


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory, warm_ray):
    names = {"kang_pbmc_ifnb": "cell_type", "paul_myeloid": "cell_type", "zheng_pbmc_facs": ""}
    datasets = [{"path": shared / f"data/rna/{name}.h5ad", "label_key": key} for name, key in names.items()]
    return scsweep.run(datasets, ["pca"], out=tmp_path_factory.mktemp("cases"), suites="paper", controls=False)


def found(case):
    return " ".join(case.enrichment.query("p_adjusted < 0.05")["term"])


def test_known_programs_are_found(real):
    assert "response to type I interferon" in found(real.interpret("kang_pbmc_ifnb", "pca"))
    myeloid = real.interpret("paul_myeloid", "pca")
    assert "mouse orthologs" in myeloid.gene_sets
    assert all(term in found(myeloid) for term in ("heme biosynthetic", "myeloid leukocyte"))
    assert myeloid.latents["gene"][0] == "Ermap"


def test_inferred_states_agree_with_sorted_cells(real, shared):
    states = real.interpret("zheng_pbmc_facs", "pca").cells["inferred_state"]
    truth = read_obs(shared / "data/rna/zheng_pbmc_facs.h5ad").loc[states.index, "cell_type_coarse"].astype(str)
    for word, state in {"B cell": "B cell", "T cell": "T cell", "NK": "Natural killer", "CD14": "Monocyte"}.items():
        assert states[truth.str.contains(word)].str.contains(state).mean() > 0.75, state


def test_a_paired_figure_with_a_users_sets_and_markers(real, tmp_path):
    (tmp_path / "mine.gmt").write_text(
        "=red\t\tHba-a2\tHbb-b1\tCar1\tCar2\tKlf1\tErmap\tBlvrb\r\nwhite\t\tlyz\ts100a8\ts100a9\tfcn1\tcst3\ttyrobp\n"
    )
    (tmp_path / "markers.csv").write_text("Cell Type;Gene\nred;Car1\nwhite;LYZ\n")
    options = ["--gene-sets", tmp_path / "mine.gmt", "--markers", tmp_path / "markers.csv", "--out", tmp_path]
    run = cli("interpret", real.path, "--dataset", "paul_myeloid,zheng_pbmc_facs", "--method", "pca", *options)
    assert (run.returncode, run.stderr) == (0, "")
    assert (tmp_path / "figure.pdf").stat().st_size > 0
    assert set(pd.read_csv(next(tmp_path.glob("paul*enrichment.csv")))["term"]) == {"'=red"}
    assert set(pd.read_csv(next(tmp_path.glob("zheng*cells.csv")))["inferred_state"]) == {"white", "unassigned"}
    (tmp_path / "ids.gmt").write_text("a\t\tENSG1\tENSG2\n")
    with pytest.raises(scsweep.UsageError, match="names genes like 'ENSG1'"):
        real.interpret("paul_myeloid", "pca", gene_sets=tmp_path / "ids.gmt")
