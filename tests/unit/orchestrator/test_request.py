import pytest

import scsweep
from scsweep.orchestrator.config.sweep_file import build_sweep, parse_value
from scsweep.orchestrator.driver import plan_sweep
from scsweep.orchestrator.planning.requests import first_request
from scsweep.orchestrator.planning.tasks import Task
from tests.helpers import configured


def test_a_setting_reaches_all_that_have_it_and_a_named_one_wins():
    given = {"epochs": 20, "ccvgae.epochs": 5, "lr": "1e-3", "min_features": 9, "score.clustering": "kmeans"}
    configuration = configured(["ccvgae", "VAE", "pca"], given)
    assert [m.settings.get("epochs") for m in configuration.methods.values()] == [5, 20, None]
    assert configuration.methods["vae"].settings["lr"] == 0.001
    assert (configuration.recipe.min_features, configuration.scoring.clustering) == (9, "kmeans")


def test_identity_follows_resolved_settings():
    def identities(**settings):
        return [m.identity for m in configured(["ccvgae", "vae"], settings).methods.values()]

    assert identities(epochs=300, w_kl=1) == identities()
    assert [a == b for a, b in zip(identities(w_adj=2), identities(), strict=True)] == [False, True]


def test_a_users_settings_follow_their_annotations():
    def mine(data, width: int, layers: list[int], hidden: OnlyForCheckers = 1, plain=1):  # noqa: F821
        return data.X

    given = {"width": "3", "layers": ["4"], "hidden": 5, "plain": 0.5}
    assert configured([mine], given).methods["mine"].settings == {"width": 3, "layers": [4], "hidden": 5, "plain": 0.5}
    with pytest.raises(ValueError, match="needs a value for 'width'"):
        configured([mine])


def test_values_on_the_command_line_mean_what_they_would_in_a_sweep_file():
    assert list(map(parse_value, ["20", "1e-3", "true", "no", "[1, 2]", "{"])) == [20, 0.001, True, "no", [1, 2], "{"]


def test_a_sweep_file_is_relative_to_itself_and_options_override_it(tmp_path, data):
    (tmp_path / "x.h5ad").symlink_to(data / "a.h5ad")
    (tmp_path / "sweep.yaml").write_text(
        "datasets:\n  - x.h5ad\n  - {id: y, path: x.h5ad, study: 2018}\nmethods: [vae, 'm.py:f']\nseeds: 3\n"
        "batch_key:\nout: runs\nsettings: {vae.epochs: 7, lr: 0.1}"
    )
    sweep = build_sweep(tmp_path / "sweep.yaml", settings={"epochs": 2}, seeds=None)
    assert [(d.id, d.study, d.batch_key) for d in sweep.datasets] == [("x", None, ""), ("y", "2018", "")]
    assert [entry.method for entry in sweep.methods] == ["vae", f"{tmp_path}/m.py:f"]
    assert (sweep.seeds, sweep.out) == ([3], str(tmp_path / "runs"))
    assert sweep.settings == {"epochs": 2, "lr": 0.1}


def grid_of(data, tmp_path, source=None, controls=False, **options):
    files = source or [data / "a.h5ad", data / "peaks.h5ad"]
    return plan_sweep(build_sweep(files, out=str(tmp_path / "out"), controls=controls, **options)).manifest


def applied(manifest, dataset):
    return {run.method for run in manifest.runs if run.dataset == dataset and not run.skipped}


def test_groups_hold_the_papers_figures():
    sizes = {group: len(configured([group]).methods) for group in ("ablation", "encoders", "graphs", "baselines")}
    assert sizes == {"ablation": 5, "encoders": 14, "graphs": 5, "baselines": 1 + 12 + 3}
    assert len(configured(["encoders", "graphs", "ccvgae"]).methods) == 18


def test_the_paper_preset(data, tmp_path):
    manifest = grid_of(data, tmp_path, preset="paper")
    models = set(configured(["ablation", "encoders", "graphs"]).methods)
    assert applied(manifest, "peaks") == models | {"lsi", "peakvi", "poissonvi"}
    assert len(applied(manifest, "a") - models) == 12
    assert (manifest.datasets["peaks"].recipe["n_features"], manifest.group_studies) == (2000, False)
    assert grid_of(data, tmp_path, methods=["paper"]).runs == manifest.runs
    assert "ica" in applied(grid_of(data, tmp_path, methods=["paper", "ica"]), "peaks")
    changed = grid_of(data, tmp_path, preset="paper", methods=["lsi"], settings={"n_features": 99})
    assert (list(changed.methods), changed.datasets["peaks"].recipe["n_features"]) == (["lsi"], 99)


def test_the_scfoundry_preset(data, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    manifest = grid_of(data, tmp_path, preset="scfoundry", settings={"harmony.n_latent": 20})
    assert {name: m.settings["n_latent"] for name, m in manifest.methods.items()} == {
        "pca": 50,
        "harmony": 20,
        "scvi-batch": 30,
    }
    assert (manifest.seeds, manifest.datasets["a"].recipe["selection"], applied(manifest, "peaks")) == (
        [0],
        "seurat",
        set(),
    )
    alone = grid_of(data, tmp_path, preset="scfoundry", methods=["scvi-batch"]).methods["scvi-batch"]
    assert alone == manifest.methods["scvi-batch"]
    assert alone.sees_held_out


def test_extra_memory_adds_to_the_estimate_and_yields_to_a_stated_amount(data, tmp_path):
    def asked(**settings):
        sweep = build_sweep([data / "a.h5ad"], methods=["pca"], out=str(tmp_path), controls=False, settings=settings)
        plan = plan_sweep(sweep)
        run = plan.manifest.runs[0]
        return first_request(plan, Task("embed", run.embed_key, run, is_first=False)).memory_gb

    assert asked(extra_memory_gb=5) == asked() + 5
    assert asked(extra_memory_gb=5, memory_gb=2) == 2


def test_controls_join_every_grid_unless_refused(data, tmp_path):
    methods = grid_of(data, tmp_path, methods=["pca"], controls=None).methods
    assert [name for name, method in methods.items() if not method.control] == ["pca"]
    assert len(methods) == 6


def test_a_grid_names_each_combination_and_shares_identical_ones(data, tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        f"""
        datasets: {data}/a.h5ad
        grid: {{vae.n_hidden: [64, 256]}}
        methods:
          - ccvgae
          - vae
          - {{method: ccvgae, grid: {{w_kl: [0.1, 1], encoder: [gat, gcn]}}}}
          - {{method: ccvgae-gin, name: gin-snn, settings: {{graph: snn, epochs: 9}}}}
        """
    )
    manifest = grid_of(data, tmp_path, tmp_path / "sweep.yaml", settings={"epochs": 2})
    keys = {run.method: run.embed_key for run in manifest.runs}
    combinations = [f"ccvgae(encoder={e};w_kl={w})" for w in ("0.1", "1") for e in ("gat", "gcn")]
    assert list(keys) == ["ccvgae", "vae(n_hidden=64)", "vae(n_hidden=256)", *combinations, "gin-snn"]
    assert len(set(keys.values())) == 7
    assert keys["ccvgae"] == keys["ccvgae(encoder=gat;w_kl=1)"]
    assert {"graph": "snn", "epochs": 2}.items() <= manifest.methods["gin-snn"].settings.items()


def test_keys_hold_no_path_name_or_order(tmp_path, data):
    def keys(files, methods):
        runs = plan_sweep(build_sweep(files, methods=methods, controls=False, out=str(tmp_path / "out"))).manifest.runs
        return sorted((run.embed_key, run.score_keys["paper"]) for run in runs)

    (tmp_path / "renamed.h5ad").write_bytes((data / "a.h5ad").read_bytes())
    original = keys([data / "a.h5ad", data / "b.h5ad"], ["pca", "vae"])
    assert original == keys([data / "b.h5ad", tmp_path / "renamed.h5ad"], ["vae", "pca"])
    assert len(set(original)) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "nowhere.h5ad"}, "File not found: .*nowhere.h5ad"),
        ({"data": []}, "No datasets"),
        ({"methods": ["ccvgea"]}, "Unknown method 'ccvgea'. Did you mean 'ccvgae'"),
        ({"methods": ["nowhere.py:f"]}, "Method file not found"),
        ({"methods": [lambda data: 1]}, "has no name"),
        ({"methods": ["pca", scsweep.method(lambda data: 1, name="pca")]}, "Two different methods are named 'pca'"),
        ({"settings": {"epoch": 3}}, "Unknown setting 'epoch'. Did you mean 'epochs'"),
        ({"settings": {"pca.epochs": 3}}, "Unknown setting 'pca.epochs'.*pca.n_latent"),
        ({"settings": {"vea.epochs": 3}}, "Did you mean 'vae'"),
        ({"settings": {"vae": {"epochs": 3}}}, "vae.NAME"),
        ({"settings": {"epochs": "many"}}, "epochs = 'many': Input should be a valid integer"),
        ({"settings": {"epochs": 0}}, "greater than 0"),
        ({"settings": {"max_cells": 10**6}}, "max_cells = 1000000"),
        ({"settings": {"seed": 1}}, "Use --seeds"),
        ({"methods": ["encoder"]}, "Did you mean 'encoders'"),
        ({"methods": ["obsm:X_pca"]}, "Unknown obsm entry 'X_pca'"),
        ({"methods": [{"method": "pca", "setings": {}}]}, "Did you mean 'settings'"),
        ({"methods": [{"method": "pca", "grid": {"lr": [1]}}]}, "Method 'pca': Unknown setting 'lr'"),
        ({"preset": "papers"}, "Did you mean 'paper'"),
        ({"settings": {"encoder": "lstm"}}, "encoder = 'lstm': Input should be 'gat'"),
        ({"grid": {"w_kll": [1]}}, "Did you mean 'w_kl'"),
        ({"grid": {"w_kl": 1}}, "grid.w_kl = 1: Input should be a valid list"),
        ({"grid": dict.fromkeys(["epochs", "n_latent", "n_hidden"], tuple(range(1, 100)))}, "the limit is 1000"),
        ({"seeds": ["x"]}, "seeds = 'x'"),
        ({"suites": ["papre"]}, "Did you mean 'paper'"),
        ({"label_key": "types"}, "no cell column 'types'. Choose from: cell_type, batch"),
        ({"batch_key": "cell_type"}, "would show methods the labels"),
        ({"out": None}, "--out"),
        ({"out": "ftp://host/x"}, "no place for a sweep"),
        ({"out": "s3://key:secret@bucket/x"}, "^The output URI holds credentials"),
        ({"settings": {"gpu_share": 2}}, "gpu_share = 2"),
        ({"settings": {"prepare.memory_gb": 0}}, "memory_gb = 0"),
        ({"methods": [scsweep.method(len, resources={"cpu": 2})]}, "Did you mean 'cpus'"),
    ],
)
def test_bad_usage_is_one_message_before_any_work(tmp_path, data, options, message):
    with pytest.raises(scsweep.UsageError, match=message):
        scsweep.run(**{"data": data / "a.h5ad", "out": tmp_path / "out", **options})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets: [a\nseeds: 1", "line 2 is not valid YAML"),
        ("datasets: a\ndatasets: b", "duplicate key"),
        ("datasets: a\nmethod: pca", "Unknown field 'method'. Did you mean 'methods'"),
        ("methods: pca", "datasets: Field required"),
        ("- a", "must hold fields"),
    ],
)
def test_a_bad_sweep_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(scsweep.UsageError, match=message):
        scsweep.run(tmp_path / "sweep.yaml", out=tmp_path / "out")


def test_a_users_own_files_are_not_overwritten(tmp_path, data):
    (tmp_path / "results.parquet").write_text("mine")
    with pytest.raises(scsweep.UsageError, match="would be overwritten"):
        scsweep.run(data / "a.h5ad", out=tmp_path)
    assert (tmp_path / "results.parquet").read_text() == "mine"
