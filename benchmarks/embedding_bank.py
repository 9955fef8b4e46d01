"""Real datasets, cheap embeddings of them, and what Leiden and the labels say of each. For `benchmarks.label_free`."""

import json
import pickle
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.simulated import simulated_file
from scsweep.cohort.counts import Counts
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.registry import named
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import Prepared, kept_cells, prepare
from scsweep.tasks.score.inputs import MISSING, dense_codes, encode_column, members
from scsweep.tasks.score.neighbours import nearest
from scsweep.tasks.score.suites.labels.clustering import cluster_agreement, scan_leiden
from scsweep.tasks.score.suites.labels.lisi import cilisi

MOST_CELLS = 2000
SPLITS = ("development", "check", "test")
DEVELOPMENT = {
    *("Kang 2018", "Baron 2016", "Hochgerner 2018", "Liu 2021", "10x pbmc4k", "Zheng 2017", "Swanson 2021"),
    *("Buenrostro 2018", "Granja 2019", "Corces 2016"),
}
"""The studies on which the formulas were chosen. All others are for checking."""
OTHER_BATCHES = {"kang_pbmc_ifnb": "batch", "packer_worm_embryo": "batch", "baron_mouse_pancreas": "library"}
JOINED = (("pbmc4k_half", "zheng_pbmc_facs", "swanson_teaseq"), ("wang_pbmc_citeseq", "pbmc_3chemistries"))
THINNED = ("buenrostro_bm0828", "preissl_forebrain")
FULL_SIZE = ("granja_bone_marrow", "chen_snare_cortex")

TEST_CELLS = 1200
TEST_OTHER_CELLS = (
    *(("kang_pbmc_ifnb", "batch"), ("hochgerner_dentate", "batch"), ("liu_covid_citeseq", "batch")),
    *(("kang_pbmc_ifnb", None), ("zheng_pbmc_facs", None), ("zeisel_brain", None), ("paul_myeloid", None)),
)
"""With a batch column or none. Only the cells that the other splits leave over are used."""
TEST_SAME_CELLS = (
    *(("kang_pbmc_donors", "batch"), ("stewart_kidney_immune", "project"), ("pancreas_celseq_indrop", "library")),
    *(("buenrostro_bm0828", None), ("preissl_forebrain", None)),
)
TEST_JOINED = ("swanson_teaseq", "wang_pbmc_citeseq")
TEST_THINNED = "corces_leukemia"
_BLOOD_TYPES = {"NK": "NK", "myeloid": "Mono|mono|MNP|DC", "B": r"\bB\b", "CD8": "CD8", "CD4": "CD4"}


class Sample(NamedTuple):
    name: str
    split: str
    modality: str
    recipe: Recipe
    raw: Counts
    labels: np.ndarray
    batches: np.ndarray | None
    antibodies: np.ndarray | None


Fields = dict[str, Any]
Maker = tuple[str, str, Callable[[], Fields]]
"""A sample's name and split, and what reads it."""


def samples(tables: list[Path], cache: Path) -> Iterator[Sample]:
    """Every labelled dataset of the tables and the multi-batch sets made from them, split by split."""
    cohort = _labelled(tables)
    makers = [*_by_study(cohort), *_for_the_test(cohort)]
    for name, split, make in sorted(makers, key=lambda maker: SPLITS.index(maker[1])):
        path = cache / name / "sample.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(make()))
        yield _sample(name, split, pickle.loads(path.read_bytes()))


def _by_study(cohort: pd.DataFrame) -> Iterator[Maker]:
    for name, row in cohort.iterrows():
        yield name, _split(row), partial(_read, row, row["batch_key"])
        if name in OTHER_BATCHES:
            yield f"{name}+{OTHER_BATCHES[name]}", _split(row), partial(_read, row, OTHER_BATCHES[name])
        if name in THINNED:
            yield f"{name}+thinned", _split(row), partial(_thinned, row)
    for names in JOINED:
        if set(names) <= set(cohort.index):
            rows = cohort.loc[list(names)]
            yield f"{names[0]}+joined", _split(rows.iloc[0]), partial(_joined, rows, MOST_CELLS)


def _for_the_test(cohort: pd.DataFrame) -> Iterator[Maker]:
    for chosen, start in ((TEST_OTHER_CELLS, MOST_CELLS), (TEST_SAME_CELLS, 0)):
        for name, batch_key in chosen:
            if name in cohort.index:
                read = partial(_read, cohort.loc[name], batch_key, slice(start, start + TEST_CELLS))
                yield f"test-{name}+{batch_key or 'one'}", "test", read
    if set(TEST_JOINED) <= set(cohort.index):
        yield f"test-{TEST_JOINED[0]}+joined", "test", partial(_joined, cohort.loc[list(TEST_JOINED)], TEST_CELLS)
    if TEST_THINNED in cohort.index:
        yield f"test-{TEST_THINNED}+thinned", "test", partial(_thinned, cohort.loc[TEST_THINNED])


def _split(row: pd.Series) -> str:
    return "development" if row["study"] in DEVELOPMENT else "check"


def full_size_samples(tables: list[Path], cache: Path) -> Iterator[Sample]:
    """All cells of the real ATAC sets that have batches. Their files hold few peaks."""
    for name, row in _labelled(tables).iterrows():
        if name in FULL_SIZE:
            yield _sample(f"{name}+full", _split(row), _read(row, row["batch_key"], slice(None)))


def large_samples(tables: list[Path], cache: Path) -> Iterator[Sample]:
    """All cells of a simulated dataset, and of the real ones that have at least 3,000."""
    path = simulated_file(cache, "rna", 20_000)
    simulated = {"folder": cache, "path": path.name, "modality": "rna", "study": "simulated", "min_features": None}
    rows = dict(_labelled(tables).iterrows())
    rows["simulated"] = pd.Series(simulated | {"label_key": "cell_type", "batch_key": "batch"})
    for name, row in rows.items():
        fields = _read(row, row["batch_key"], slice(None))
        if len(fields["labels"]) >= 3000:
            yield _sample(name, _split(row), fields)


def _labelled(tables: list[Path]) -> pd.DataFrame:
    cohort = pd.concat(pd.read_csv(table).assign(folder=table.parent) for table in tables)
    return cohort.set_index("id").dropna(subset="label_key")


def _read(row: pd.Series, batch_key: Any, part: slice = slice(MOST_CELLS)) -> Fields:
    data = anndata.read_h5ad(row["folder"] / row["path"])
    fields = {
        "modality": row["modality"],
        "min_features": None if pd.isna(row["min_features"]) else int(row["min_features"]),
        "matrix": sparse.csr_matrix(data.X, dtype=np.float32),
        "features": data.var_names.to_numpy(str),
        "labels": data.obs[row["label_key"]].to_numpy(object),
        "batches": None if pd.isna(batch_key) else data.obs[batch_key].to_numpy(object),
        "antibodies": sparse.csr_matrix(data.obsm["protein"]).toarray() if "protein" in data.obsm else None,
    }
    cells = kept_cells(_counts(fields), fields["modality"], _recipe(fields))
    cells = np.random.default_rng(0).permutation(cells)[part]
    per_cell = ("matrix", "labels", "batches", "antibodies")
    return fields | {name: fields[name][cells] for name in per_cell if fields[name] is not None}


def _thinned(row: pd.Series) -> Fields:
    """A simulated batch effect: in half of the cells, each feature loses its own share of its entries."""
    fields, rng = _read(row, None), np.random.default_rng(0)
    matrix = fields["matrix"]
    batches = np.arange(matrix.shape[0]) % 2
    lost = rng.random(matrix.nnz) < rng.beta(0.5, 1, matrix.shape[1])[matrix.indices]
    matrix.data[lost & (np.repeat(batches, np.diff(matrix.indptr)) == 1)] = 0
    matrix.eliminate_zeros()
    return fields | {"batches": batches, "min_features": 50}


def _joined(rows: pd.DataFrame, n_cells: int) -> Fields:
    """Blood cells of several studies, on their common genes, with each study as a batch."""
    parts = [_read(row, None) for _, row in rows.iterrows()]
    genes = sorted(set.intersection(*(set(part["features"]) for part in parts)))
    each = n_cells // len(parts)
    matrices = [part["matrix"][:each, pd.Index(part["features"]).get_indexer(genes)] for part in parts]
    return {
        "modality": "rna",
        "min_features": 50,
        "matrix": sparse.vstack(matrices, format="csr").sorted_indices(),
        "features": np.array(genes),
        "labels": np.array([_blood_type(label) for part in parts for label in part["labels"][:each]], object),
        "batches": np.repeat(np.arange(len(parts)), [matrix.shape[0] for matrix in matrices]),
        "antibodies": None,
    }


def _blood_type(label: Any) -> str | None:
    return next((name for name, pattern in _BLOOD_TYPES.items() if re.search(pattern, str(label))), None)


def _counts(fields: Fields) -> Counts:
    return Counts.of_modality(fields["matrix"], pd.DataFrame(index=fields["features"]), fields["modality"], "X")


def _recipe(fields: Fields) -> Recipe:
    return Recipe(min_features=fields["min_features"]).for_modality(fields["modality"])


def _sample(name: str, split: str, fields: Fields) -> Sample:
    # The cells have been filtered, and every one of them must stay.
    recipe = _recipe(fields).model_copy(update={"min_features": 0, "max_mito": 1.0})
    labels = encode_column(fields["labels"]).codes
    batches = None if fields["batches"] is None else encode_column(fields["batches"]).codes
    return Sample(name, split, fields["modality"], recipe, _counts(fields), labels, batches, fields["antibodies"])


def real_methods(data: Prepared, batches: np.ndarray | None) -> dict[str, Callable[[], np.ndarray]]:
    from sklearn.decomposition import NMF, FastICA, TruncatedSVD
    from sklearn.preprocessing import normalize

    pcs = data.pcs
    methods: dict[str, Callable[[], np.ndarray]] = {
        **{f"pca-{width}": partial(pcs.take, range(width), axis=1) for width in (5, 10, 20, 50)},
        "ica-10": lambda: FastICA(10, random_state=0).fit_transform(pcs),
        "ica-30": lambda: FastICA(30, random_state=0).fit_transform(pcs),
        "svd": lambda: TruncatedSVD(10, random_state=0).fit_transform(data.lognorm),
        "nmf": lambda: NMF(10, max_iter=60, random_state=0).fit_transform(data.lognorm),
        "cosine": lambda: normalize(pcs[:, :30]),
        "smoothed": lambda: pcs[:, :20][nearest(pcs[:, :20], 10).indices].mean(axis=1),
        "vae": lambda: _vae(data.counts, np.zeros(len(pcs), int)),
    }
    if batches is None:
        return methods
    return methods | {
        "vae-batch": lambda: _vae(data.counts, batches),
        "harmony-10": lambda: _harmony(pcs[:, :10], batches, theta=2),
        "harmony-30": lambda: _harmony(pcs[:, :30], batches, theta=2),
        "harmony-weak": lambda: _harmony(pcs[:, :20], batches, theta=0.3),
        "harmony-strong": lambda: _harmony(pcs[:, :20], batches, theta=6),
        "combat": lambda: _location_and_scale(data.lognorm, batches),
        "centred": lambda: centred(pcs[:, :20], batches),
        "mnn": lambda: _mutual_neighbours(pcs[:, :20], batches),
    }


def further_methods(data: Prepared, batches: np.ndarray | None) -> dict[str, Callable[[], np.ndarray]]:
    """Kinds of embedding that only the test split has. The networks get a short schedule."""
    short = {"epochs": 12, "lr": 2e-3, "subgraph_size": 256}
    settings: dict[str, dict[str, Any]] = {"kpca": {}, "dicl": {}, "ccvgae": short, "vae": short}
    if data.modality == "rna":
        settings |= {"fa": {}, "scvi": {"epochs": 25}}
    if data.modality == "rna" and batches is not None:
        settings["scvi-batch"] = {"epochs": 25}
    methods = {f"built-in {name}": partial(_built_in, name, given, data, batches) for name, given in settings.items()}
    return {**methods, "diffusion": partial(_diffusion_map, data.pcs[:, :20])}


def _built_in(name: str, given: dict[str, Any], data: Prepared, batches: np.ndarray | None) -> np.ndarray:
    method = named(name)
    with pack(method, resolve_settings(method, given)).unpacked() as function:
        return function(data.data(method.input, batches if method.uses_batches else None), 0)


def _diffusion_map(points: np.ndarray) -> np.ndarray:
    import scanpy

    cells = anndata.AnnData(obsm={"points": points}, obs=pd.DataFrame(index=np.arange(len(points)).astype(str)))
    scanpy.pp.neighbors(cells, use_rep="points")
    scanpy.tl.diffmap(cells)
    return cells.obsm["X_diffmap"][:, 1:]


def _harmony(points: np.ndarray, batches: np.ndarray, theta: float) -> np.ndarray:
    import harmonypy

    found = harmonypy.run_harmony(points.T, {"batch": batches}, "batch", theta=theta, ncores=1, verbose=False)
    return found.Z_corr


def centred(points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    return points - pd.DataFrame(points).groupby(batches).transform("mean").to_numpy()


def _location_and_scale(lognorm: sparse.csr_matrix, batches: np.ndarray) -> np.ndarray:
    """ComBat's model, with each batch's variance shrunk by a fixed weight in place of its empirical Bayes step."""
    from sklearn.decomposition import PCA

    values = lognorm.toarray()
    for cells in members(batches):
        values[cells] -= values[cells].mean(axis=0)
    pooled = values.var(axis=0) + 1e-8
    for cells in members(batches):
        values[cells] /= np.sqrt(0.8 * values[cells].var(axis=0) + 0.2 * pooled)
    return PCA(20, svd_solver="randomized", random_state=0).fit_transform(values.clip(-10, 10))


def _mutual_neighbours(points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """From the largest batch down, each cell moves as the nearest cells with mutual neighbours would."""
    from scipy.spatial.distance import cdist

    points = points.astype(float)
    merged, *others = sorted(members(batches), key=len, reverse=True)
    for cells in others:
        distances = cdist(points[cells], points[merged])
        forward, backward = (distances.argsort(axis=axis).argsort(axis=axis) < 20 for axis in (1, 0))
        own, other = np.nonzero(forward & backward)
        shifts = points[merged[other]] - points[cells[own]]
        closest = cdist(points[cells], points[cells[own]]).argsort(axis=1)[:, :100]
        points[cells] += shifts[closest].mean(axis=1)
        merged = np.concatenate([merged, cells])
    return points


def _vae(counts: sparse.csr_matrix, batches: np.ndarray) -> np.ndarray:
    """A multinomial VAE on at most 2,000 features, whose decoder is told the batch."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    x = torch.from_numpy(counts[:, np.argsort(-counts.getnnz(axis=0), kind="stable")[:2000]].toarray())
    logs = torch.log1p(x / x.sum(1, keepdim=True).clamp(min=1) * x.sum(1).median())
    logs -= logs.mean(0)
    batch = nn.functional.one_hot(torch.from_numpy(dense_codes(batches))).float()
    encoder = nn.Sequential(nn.Linear(x.shape[1], 48), nn.BatchNorm1d(48), nn.ReLU(), nn.Linear(48, 20))
    decoder = nn.Sequential(nn.Linear(10 + batch.shape[1], 48), nn.ReLU(), nn.Linear(48, x.shape[1]))
    baseline = torch.log(x.mean(0) + 1e-3)
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=5e-3)
    for _ in range(400):
        cells = torch.randint(len(x), (96,))
        mean, log_variance = encoder(logs[cells]).chunk(2, dim=1)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        shares = (decoder(torch.cat([z, batch[cells]], dim=1)) + baseline).log_softmax(1)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1) / 2
        optimiser.zero_grad()
        (divergence - (x[cells] * shares).sum(1)).mean().backward()
        optimiser.step()
    return encoder.eval()(logs).detach().numpy()[:, :10]


def neighbour_kappa(points: np.ndarray, labels: np.ndarray) -> float:
    """The share of 15 neighbours with a cell's label, corrected for chance."""
    points, labels = points[labels != MISSING], labels[labels != MISSING]
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    return ((labels[nearest(points, 15).indices] == labels[:, None]).mean() - chance) / (1 - chance)


def reference_score(points: np.ndarray, labels: np.ndarray, batches: np.ndarray | None) -> dict[str, float]:
    """(ARI/4 + NMI/4 + kappa/2) × (0.75 + 0.25 × cilisi), with its parts."""
    known = labels != MISSING
    known[known] = np.bincount(labels[known])[labels[known]] >= 3
    points, labels = points[known].astype(np.float64), dense_codes(labels[known])
    clusters = cluster_agreement(labels, scan_leiden(nearest(points, 15), labels)[0])
    kappa = neighbour_kappa(points, labels)
    mixing = 1.0 if batches is None else cilisi(points, labels, dense_codes(batches[known]))
    biology = clusters["ari"] / 4 + clusters["nmi"] / 4 + kappa / 2
    parts = {"ari": clusters["ari"], "nmi": clusters["nmi"], "kappa": kappa, "cilisi": mixing}
    return {"reference": biology * (0.75 + 0.25 * mixing), **parts}


def full_size_embeddings(sample: Sample, data: Prepared, cache: Path) -> dict[str, np.ndarray]:
    """Without the methods that are slow on many cells."""
    stored = cache / sample.name / "embeddings.npz"
    if not stored.exists():
        methods = real_methods(data, sample.batches)
        slow = {"mnn", "combat", "harmony-weak", "harmony-strong"}
        stored.parent.mkdir(parents=True, exist_ok=True)
        np.savez(stored, **{name: np.asarray(run(), np.float32) for name, run in methods.items() if name not in slow})
    return dict(np.load(stored))


def banked(sample: Sample, cache: Path) -> tuple[Prepared, dict[str, np.ndarray], pd.DataFrame]:
    """The prepared sample, its embeddings by the real methods, and their reference scores."""
    data = prepare(sample.raw, sample.modality, sample.recipe)
    stored, scores = cache / sample.name / "embeddings.npz", cache / sample.name / "reference.json"
    if not scores.exists():
        methods = real_methods(data, sample.batches)
        if sample.split == "test":
            methods |= further_methods(data, sample.batches)
        made = {name: np.asarray(run(), np.float32) for name, run in methods.items()}
        np.savez(stored, **made)
        references = {name: reference_score(z, sample.labels, sample.batches) for name, z in made.items()}
        scores.write_text(json.dumps(references))
    return data, dict(np.load(stored)), pd.DataFrame(json.loads(scores.read_text())).T
