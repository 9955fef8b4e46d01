"""The score suite, against naive formulas and on simulated counts."""

import itertools
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import homogeneity_score

from scsweep.cohort.counts import Counts
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import NO_COUNTS, CountsInput, ScoreInput, encode_columns
from scsweep.tasks.score.registry import find_suites
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.score.suites.scib import SCIB
from scsweep.tasks.score.suites.score import SCORE, agreement
from scsweep.tasks.score.suites.score.jackknife import jackknife_groups
from scsweep.tasks.score.suites.score.label_free import held_out_signal
from scsweep.tasks.score.suites.score.metrics import score_metrics
from scsweep.tasks.score.suites.score.profiles import held_out_profiles

SETTINGS = Scoring()


class Simulated:
    """Poisson counts of five types in two batches. Type 3 is deeper than the rest."""

    def __init__(self, n, *, modality="rna", signal=0.5, private_types=False, thinning=1):
        rng = np.random.default_rng(0)
        self.labels = rng.integers(5, size=n)
        self.batches = rng.integers(2, size=n)
        if private_types:
            self.batches = np.where(self.labels < 2, self.labels, self.batches)
        effects = signal * rng.normal(size=(5, 300))[self.labels] + 0.3 * rng.normal(size=(2, 300))[self.batches]
        depth = rng.lognormal(0.5 * (self.labels == 3), 0.3)
        rates = rng.lognormal(0 if modality == "rna" else -1, 0.7, 300) * np.exp(effects) * depth[:, None]
        matrix = sparse.csr_matrix(rng.poisson(rates / thinning), dtype=np.float32)
        self.raw = Counts.of_modality(matrix, pd.DataFrame(index=[f"f{i}" for i in range(300)]), modality, "X")
        self.recipe = Recipe(min_features=0, n_features=150, n_pcs=10).for_modality(modality)
        self.prepared = prepare(self.raw, modality, self.recipe)
        self.pcs = self.prepared.pcs
        # One shift for each batch, measured on a type that both hold.
        shared = [self.pcs[(self.labels == 4) & (self.batches == batch)].mean(axis=0) for batch in (0, 1)]
        self.corrected = self.pcs - np.array(shared)[self.batches]

    def signal(self, rows=slice(None), **roles):
        whole = self.prepared
        prepared = replace(whole, cells=whole.cells[rows], pcs=whole.pcs[rows], depth=whole.depth[rows])
        return held_out_signal(CountsInput(self.raw, prepared, self.recipe, encode_columns(roles)), SETTINGS)


@pytest.fixture(scope="module")
def data():
    return Simulated(400)


def scored(embedding, signal=NO_COUNTS, settings=SETTINGS, **roles):
    return score_metrics(ScoreInput(embedding, encode_columns(roles), signal), settings)


def ranked(points):
    return cdist(points, points).argsort(axis=1)[:, 1:]


def unlike_share(values):
    return np.mean([a != b for a, b in itertools.combinations(values, 2)])


def naive_label_parts(points, labels, batches):
    order = ranked(points)
    chance = 1 - unlike_share(labels)
    same = labels[order] == labels[:, None]
    type_wide = np.mean([row[: row.sum()].mean() for row in same])
    biology = (0.75 * same[:, :15].mean() + 0.25 * type_wide - chance) / (1 - chance)
    by_chance = {label: unlike_share(batches[labels == label]) for label in set(labels)}
    observed = expected = 0
    for label, near, alike in zip(labels, order[:, :30], same[:, :30], strict=True):
        pairs = list(itertools.combinations(batches[near[alike]], 2))
        observed += sum(a != b for a, b in pairs)
        expected += len(pairs) * by_chance[label]
    return biology, min(1, observed / expected)


def naive_free_parts(points, pcs, profiles, kept):
    values, leverage, batches = (part[kept] for part in profiles)
    across = batches[:, None] != batches
    agreement = values @ values.T + ~across * (leverage @ leverage.T)

    def of_nearest(matrix, space, k):
        return np.take_along_axis(matrix, ranked(space[kept])[:, :k], axis=1)

    def local_and_wide(space):
        tenth = int(np.ceil(kept.sum() / 10))
        return of_nearest(agreement, space, 15).mean() + of_nearest(agreement, space, tenth).mean()

    local, crossing = of_nearest(agreement, points, 15), of_nearest(across, points, 15)
    likeness = min(1, local[crossing].mean() / local.mean())
    mixing = min(1, crossing.mean() / unlike_share(batches)) ** 0.5 * likeness**1.5
    return local_and_wide(points) / local_and_wide(pcs / np.linalg.norm(pcs, axis=1, keepdims=True)), mixing


def test_it_is_the_first_default_suite():
    assert find_suites(None)[0] is SCORE


def test_both_scores_and_their_replicates_equal_the_naive_formulas(data):
    rows = np.arange(244)
    labels, batches, donors = data.labels[rows], data.batches[rows], rows % 4
    points = data.pcs[rows] + 2 * np.random.default_rng(1).normal(size=(244, 10))
    signal = data.signal(rows, batch=batches, donor=donors)
    result = scored(points, signal, label=labels, batch=batches, donor=donors)

    def naive(kept):
        label = naive_label_parts(points[kept], labels[kept], batches[kept])
        free = naive_free_parts(points, data.pcs[rows], signal.yardstick.profiles, kept)
        return {
            "label_score": label[0] * (3 + label[1]) / 4,
            "label_biology": label[0],
            "label_mixing": label[1],
            "free_score": free[0] * (2 + free[1]) / 3,
            "free_biology": free[0],
            "free_mixing": free[1],
        }

    assert isinstance(result.values.pop("condition_kept"), Undefined)
    assert result.values == pytest.approx(naive(rows >= 0), abs=1e-5)
    assert 0 < result.values["label_mixing"] < 1
    assert 0 < result.values["free_mixing"] < 1
    for kind, left_out in [("cells", 0), ("cells", 19), ("donors", 3)]:
        wanted = naive(signal.yardstick.groups[kind] != left_out)
        for metric in ("label_score", "free_score"):
            replicates = result.details[metric]
            assert len(replicates[kind]) == {"cells": 20, "donors": 4}[kind]
            assert replicates[kind][left_out] == pytest.approx(wanted[metric], abs=1e-5)


@pytest.mark.parametrize("thinning", [1, 300])
def test_unrelated_cells_have_no_agreement_in_small_batches(thinning):
    rng = np.random.default_rng(0)
    depth = rng.lognormal(0, 0.5, 400)
    counts = rng.poisson(depth[:, None] * rng.lognormal(0, 1, 300) / thinning).astype(np.float32)
    values, leverage, batches = held_out_profiles(counts, 1000 * depth, np.arange(400) % 20)
    pairs = (batches[:, None] == batches) & ~np.eye(400, dtype=bool)
    uncorrected = (values @ values.T)[pairs].mean()
    assert uncorrected < -0.005
    assert abs(uncorrected + (leverage @ leverage.T)[pairs].mean()) < 0.1 * abs(uncorrected)


@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_no_control_comes_near_a_real_method(modality):
    data = Simulated(500, modality=modality, signal=0.7)
    rng = np.random.default_rng(1)
    signal = data.signal(batch=data.batches)
    controls = {
        "noise": rng.normal(size=data.pcs.shape),
        "blobs": rng.integers(10, size=(500, 1)) + 0.02 * rng.normal(size=data.pcs.shape),
        "shuffled": rng.permutation(data.pcs),
        "depth": np.log(data.prepared.depth)[:, None],
        "batch": data.batches[:, None] + 0.01 * rng.normal(size=data.pcs.shape),
        "drowned": data.pcs + 8 * data.pcs.std() * rng.normal(size=data.pcs.shape),
    }
    real = scored(data.pcs, signal, label=data.labels, batch=data.batches).values
    assert min(real["label_score"], real["free_score"]) > 0.5
    for name, control in controls.items():
        values = scored(control, signal, label=data.labels, batch=data.batches).values
        # Depth tells one type from the others, and the labels see that.
        assert 0 <= values["label_score"] < (0.25 if name == "depth" else 0.08), name
        assert 0 <= values["free_score"] < 0.08, name


def test_a_sample_of_partners_gives_the_wide_agreement_of_all_cells(monkeypatch):
    data = Simulated(1000, modality="atac", signal=1.0, thinning=20)
    counts = data.raw.matrix[:, data.prepared.unselected_detected > 0].toarray()
    profiles = held_out_profiles(counts, data.prepared.depth, data.batches)
    values, leverage, batches = profiles
    exact = values @ values.T + (batches[:, None] == batches) * (leverage @ leverage.T)
    monkeypatch.setattr(agreement, "_SAMPLED_PAIRS", 0)
    partners = agreement.sampled_partners(profiles, SETTINGS)
    assert partners.cells.shape == (1000, 200)
    assert partners.weight.sum(axis=1).mean() == pytest.approx(999, rel=0.01)

    def sampled(points):
        return agreement.wide_agreement(agreement.by_distance(partners, points), np.ones(1000, bool), batches).mean

    wanted = np.take_along_axis(exact, ranked(data.pcs)[:, :100], axis=1).mean()
    assert sampled(data.pcs.astype(float)) == pytest.approx(wanted, rel=0.1)
    # Every distance is tied, and the order of the sample must not favour the pairs that agree.
    assert abs(sampled(np.zeros((1000, 1)))) < 0.15 * wanted


def test_sparse_counts_are_judged_by_wide_neighbourhoods():
    data = Simulated(2000, modality="atac", signal=0.6, thinning=10)
    signal = data.signal(batch=data.batches)
    assert signal.yardstick.profiles is None
    noise = np.random.default_rng(1).normal(size=(2000, 5))
    types = np.eye(5)[data.labels]
    clear, blurred, control = (
        scored(z, signal, batch=data.batches).values["free_score"] for z in (types + noise / 10, types + noise, noise)
    )
    assert clear > 1
    assert control < 0.2 * clear
    assert control < blurred < 0.5 * clear


@pytest.mark.parametrize("types", [(0, 1, 4), (0, 1, 2, 3, 4)])
def test_merging_types_of_different_batches_loses(types):
    data = Simulated(600, private_types=True)
    rows = np.flatnonzero(np.isin(data.labels, types))
    labels, batches, apart = data.labels[rows], data.batches[rows], data.corrected[rows]
    merged = apart.copy()
    merged[labels == 1] += apart[labels == 0].mean(axis=0) - apart[labels == 1].mean(axis=0)
    signal = data.signal(rows, batch=batches)
    kept, lost = (scored(z, signal, label=labels, batch=batches).values for z in (apart, merged))
    assert lost["label_score"] < kept["label_score"] - 0.1
    assert lost["free_score"] < kept["free_score"] - 0.05


def test_mixing_helps_and_splitting_types_at_random_hurts(data):
    signal = data.signal(batch=data.batches)
    split = np.column_stack([data.corrected, 100 * np.eye(4)[np.arange(400) % 4]])
    unmixed = np.column_stack([data.corrected, 100 * data.batches])
    good, *worse = (
        scored(z, signal, label=data.labels, batch=data.batches).values for z in (data.corrected, split, unmixed)
    )
    for basis in ("label", "free"):
        assert worse[0][f"{basis}_score"] < good[f"{basis}_score"] - 0.1
        assert worse[1][f"{basis}_mixing"] == 0
        assert worse[1][f"{basis}_score"] < good[f"{basis}_score"] - 0.1


def test_the_label_free_score_never_reads_labels(data):
    signal = data.signal(batch=data.batches)
    hidden = scored(data.pcs, signal, batch=data.batches)
    shown = scored(data.pcs, signal, batch=data.batches, label=np.where(data.labels == 0, None, data.labels))
    assert hidden.values["free_score"] == shown.values["free_score"]
    assert hidden.details["free_score"] == shown.details["free_score"]
    assert hidden.values["label_score"] == Undefined("there are no labels")
    assert shown.notes["n_scored"] == (data.labels != 0).sum()


def test_with_nothing_to_mix_the_score_is_the_biology(data):
    one_batch = scored(data.pcs, data.signal(), label=data.labels)
    for basis in ("label", "free"):
        assert one_batch.values[f"{basis}_mixing"] == Undefined("there is one batch")
        assert one_batch.values[f"{basis}_score"] == one_batch.values[f"{basis}_biology"]
    assert one_batch.notes["batch_determines_label"] == pytest.approx(0)
    sorted_types = scored(data.pcs, label=data.labels, batch=data.labels)
    assert "nothing to mix" in sorted_types.values["label_mixing"].reason
    assert sorted_types.values["label_score"] == one_batch.values["label_score"]
    assert sorted_types.notes["batch_determines_label"] == pytest.approx(1)


def test_notes_count_what_the_score_rests_on(data):
    batches = np.minimum(data.labels, 2) + data.batches
    notes = scored(data.pcs, settings=Scoring(max_probe_cells=100), label=data.labels, batch=batches).notes
    assert (notes["n_scored"], notes["n_batches"], notes["n_donors"]) == (100, 4, 0)
    notes = scored(data.pcs, label=data.labels, batch=batches, donor=np.arange(400) % 7).notes
    assert notes["n_donors"] == 7
    assert notes["batch_determines_label"] == pytest.approx(homogeneity_score(data.labels, batches))


@pytest.mark.parametrize(("modality", "thinning"), [("rna", 1), ("atac", 1), ("atac", 20)])
def test_features_without_signal_give_no_score(modality, thinning):
    data = Simulated(400, modality=modality, signal=0, thinning=thinning)
    assert "no measurable signal" in data.signal(batch=data.batches).reason
    assert "no measurable signal" in data.signal(batch=np.arange(400)).reason


def test_a_collapsed_embedding_scores_zero(data):
    result = scored(np.ones((400, 2)), data.signal(), label=data.labels)
    assert result.values["label_score"] == result.values["free_score"] == 0
    assert result.details["free_score"] == {"cells": [0] * 20}


def test_ties_do_not_leak_the_order_of_a_sorted_file():
    labels = np.repeat(np.arange(4), 100)
    two_points = (np.arange(400) % 2.0)[:, None]
    assert scored(two_points, label=labels).values["label_score"] < 0.02


@pytest.mark.parametrize(("n_donors", "n_groups"), [(2, 0), (3, 3), (40, 40), (95, 40)])
def test_a_donor_is_left_out_whole(n_donors, n_groups):
    donors = np.arange(400) % n_donors
    stated = np.where(np.arange(400) < 300, donors, None)
    groups = jackknife_groups(encode_columns({"donor": stated}), np.arange(400), SETTINGS)
    assert set(Counter(groups["cells"]).values()) == {20}
    assert len(set(groups.get("donors", ()))) == n_groups
    if n_groups:
        assert len(set(zip(donors[:300], groups["donors"][:300], strict=True))) == n_donors


def test_odd_columns_give_finite_values_or_reasons(data):
    rng = np.random.default_rng(0)
    for _ in range(25):
        rows = np.arange(rng.choice([10, 25, 90]))
        roles = {}
        for role in ("label", "batch", "donor", "keep"):
            shares = rng.dirichlet(np.full(rng.integers(2, 12), 0.4))
            values = rng.choice(len(shares), len(rows), p=shares)
            roles[role] = np.where(values == 0, None, values)
        if rng.random() < 0.3:
            roles["donor"] = roles["label"]
        signal = data.signal(rows, batch=roles["batch"], donor=roles["donor"])
        scores = score(ScoreInput(data.pcs[rows].round(), encode_columns(roles), signal), SCORE, SETTINGS)
        json.dumps([scores.details, scores.notes], allow_nan=False)
        score(ScoreInput(data.pcs[rows].round(), encode_columns(roles), 0.5), SCIB, SETTINGS)


def test_types_clusters_and_conditions_need_no_search_of_their_own(data):
    for roles in ({"label": data.labels}, {}):
        inputs = ScoreInput(data.pcs, encode_columns({"keep": data.batches, **roles}), data.signal(**roles))
        assert len(score_metrics(inputs, SETTINGS).details["breakdown"]) == 2
        assert len(inputs.searches) == 1


def test_intervals_cover_and_are_not_wasteful():
    n_draws, size = 60, 150
    data = Simulated(n_draws * size, signal=0.35)
    noisy = data.corrected + 1.5 * np.random.default_rng(1).normal(size=data.pcs.shape)
    found = {"label_score": [], "free_score": []}
    for rows in np.arange(n_draws * size).reshape(n_draws, size):
        signal = data.signal(rows, batch=data.batches[rows])
        results = [
            scored(z[rows], signal, label=data.labels[rows], batch=data.batches[rows]) for z in (noisy, data.pcs[:, :3])
        ]
        for metric, draws in found.items():
            draws.append([[result.values[metric], *result.details[metric]["cells"]] for result in results])
    covered = []
    for draws in map(np.array, found.values()):
        for estimates in (draws[:, 0], draws[:, 1], draws[:, 0] - draws[:, 1]):
            values = estimates[:, 0]
            errors = np.sqrt(19 * estimates[:, 1:].var(axis=1))
            covered += list(np.abs(values - values.mean()) <= stats.t.ppf(0.975, 19) * errors)
            assert 0.8 < errors.mean() / values.std(ddof=1) < 1.8
    assert np.mean(covered) >= 0.93
