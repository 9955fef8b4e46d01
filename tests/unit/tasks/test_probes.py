"""The geometry probes and held_out, beside their definitions written out naively."""

import anndata
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors
from statsmodels.formula.api import ols

import scsweep
from scsweep.cohort.readers.h5ad import Parts, read_counts
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare


def neighbours(z, k):
    return NearestNeighbors().fit(z).kneighbors(n_neighbors=k)


def loaded(path, modality, **recipe):
    """The file with ten of its components in obsm, and the features that were selected."""
    data = anndata.read_h5ad(path)
    recipe = Recipe(min_features=0, max_mito=1, **recipe).for_modality(modality)
    prepared = prepare(read_counts(Parts.of(data), modality), modality, recipe)
    data.obsm = {"z": prepared.pcs[:, :10].astype(float) + 1}
    return data, prepared.features


@pytest.fixture(scope="module")
def lines(shared):
    return loaded(shared / "data/rna/cellbench_3lines_2protocols.h5ad", "rna")


@pytest.fixture(scope="module")
def probes(lines):
    return scsweep.score(lines[0], suites="geometry", controls=False)["z"]


def test_dimension_and_anisotropy(lines, probes):
    z, labels = lines[0].obsm["z"], lines[0].obs["cell_type"].to_numpy()
    covariance, cosines = np.cov(stats.zscore(z).T), cosine_similarity(z) + np.diag(np.full(len(z), np.nan))
    blocks = np.array([[np.nanmean(cosines[labels == a][:, labels == b]) for b in set(labels)] for a in set(labels)])
    within, between = np.diag(blocks).mean(), blocks[~np.eye(3, dtype=bool)].mean()
    expected = {
        "effective_dimension": np.trace(covariance) ** 2 / np.trace(covariance @ covariance),
        "twonn_dimension": 1 / np.diff(np.log(neighbours(z, 2)[0])).mean(),
        "twonn_dimension_scaled": 1 / np.diff(np.log(neighbours(stats.zscore(z), 2)[0])).mean(),
        "spectral_anisotropy": np.linalg.norm(z, 2) ** 2 / np.linalg.norm(z) ** 2,
        "cosine_anisotropy": np.nanmean(cosines),
        "cosine_within": within,
        "cosine_between": between,
        "cosine_gap": within - between,
    }
    assert probes[list(expected)].to_dict() == pytest.approx(expected)


def test_eta_squared_equals_a_type_2_anova(lines, probes):
    data, shares = lines[0], []
    for column in data.obsm["z"].T:
        squares = sm.stats.anova_lm(ols("y ~ cell_type + batch", data.obs.assign(y=column)).fit(), typ=2)["sum_sq"]
        shares.append(squares[:2] / (squares[:2] + squares["Residual"]))
    assert list(probes[["eta2_label", "eta2_batch"]]) == pytest.approx(np.mean(shares, axis=0))


def test_rnx(lines, probes):
    data = lines[0]
    counts, batches = data.X.toarray().astype(float), data.obs["batch"].to_numpy()
    candidates = ~data.var_names.str.startswith(("MT-", "ERCC-", "RPL", "RPS")) & ((counts > 0).sum(axis=0) >= 10)
    residuals = {}
    for batch in set(batches):
        x = counts[batches == batch]
        mean = np.outer(x.sum(axis=1), x.sum(axis=0) / x.sum())[:, candidates] + 1e-30
        residuals[batch] = ((x[:, candidates] - mean) / np.sqrt(mean + mean**2 / 100)).clip(
            -(len(x) ** 0.5), len(x) ** 0.5
        )
    ranks = pd.DataFrame({batch: own.var(axis=0, ddof=1) for batch, own in residuals.items()}).rank(pct=True)
    genes, total = ranks.median(axis=1).nlargest(2000).index, 0
    for batch, own in residuals.items():
        n = len(own)
        for k in (15, 30, 50):
            pairs = zip(
                neighbours(own[:, genes], k)[1], neighbours(data.obsm["z"][batches == batch], k)[1], strict=True
            )
            shared = np.mean([len(set(a) & set(b)) / k for a, b in pairs])
            total += n * ((n - 1) * shared - k) / (n - 1 - k)
    assert probes["rnx"] == pytest.approx(total / 3 / len(data), abs=1e-3)


@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_held_out_is_morans_i_of_the_residuals(modality, data):
    file, selected = loaded(data / ("a.h5ad" if modality == "rna" else "peaks.h5ad"), modality, n_features=300)
    counts = file.X.toarray().astype(float)
    detected = (counts > 0).sum(axis=0)
    counts = (counts if modality == "rna" else counts > 0) * (detected >= 3)
    depth = counts.sum(axis=1, keepdims=True)
    lognorm = np.log1p(1e4 * counts / depth * (1 if modality == "rna" else len(counts) / detected.clip(1)))
    unseen = [i for i in np.argsort(-detected, kind="stable") if file.var_names[i] not in selected and detected[i] >= 3]
    values = lognorm[:, unseen[:1000]]
    design = np.column_stack([np.log(depth), np.log(depth) ** 2, pd.get_dummies(file.obs["batch"])])
    values = values - design @ np.linalg.lstsq(design, values)[0]
    values = stats.zscore(values[:, values.std(axis=0) > 1e-4])
    expected = (values * values[neighbours(file.obsm["z"], 15)[1]].mean(axis=1)).mean()
    scores = scsweep.score(file, suites="held_out", settings={"n_features": 300}).loc["held_out"]
    assert scores["z"] == pytest.approx(expected, abs=1e-4)
    assert scores.drop("z").max() < min(0.01, scores["z"])


def test_what_cannot_be_probed_says_why():
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(60, 4)), np.arange(60) % 3
    z[:, 0], z[:5] = 0, 0
    values = scsweep.score(z, labels, labels == 0, ["geometry", "held_out"])
    assert values.attrs["reasons"] == {
        **dict.fromkeys(["held_out", "rnx", "free_score", "free_biology", "free_mixing"], "it needs counts"),
        "label_mixing": "each label lies in one batch, so there is nothing to mix",
        "condition_kept": "no condition is named (--keep-key), or its column is empty",
        "eta2_batch": "batch is confounded with the other factor",
    }
    assert values["effective_dimension_share"] == pytest.approx(values["effective_dimension"] / 4)


def test_an_anndata_without_counts_gets_the_other_scores_and_stays_unchanged(data):
    file, _ = loaded(data / "a.h5ad", "rna")
    with_counts = scsweep.score(file)
    file.X, file.obsm["broken"] = sparse.csr_matrix(file.X.log1p()), np.full((80, 2), np.nan)
    before = file.copy()
    with pytest.warns(UserWarning, match="broken was not scored"):
        scores = scsweep.score(file)
    assert "no raw counts" in scores.attrs["reasons"]["z"]["held_out"]
    from_counts = ["held_out", "free_score", "free_biology", "free_mixing"]
    assert scores["z"].drop(from_counts).equals(with_counts["z"].drop(from_counts))
    assert list(scores.loc["rank", ["z", "broken"]]) == [1, 2]
    assert scores["control-shuffled"].isna().all()
    assert (file.X != before.X).nnz == 0
    assert list(file.obsm) == ["z", "broken"]
