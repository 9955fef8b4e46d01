"""Which pretrained models a preset runs, and with whose settings."""

import pytest

import scsweep
from scsweep.errors import UsageError
from scsweep.methods.groups import BUILTIN
from scsweep.orchestrator.config.presets import PRESETS
from tests.helpers import cli, configured, written

VECTORS = {"GenePT_gene_embedding_ada_text.pickle": b"vectors"}


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_scfoundry_runs_those_of_its_20_methods_that_are_at_hand(tmp_path):
    settings = {"genept-w.weights": str(written(tmp_path / "w", VECTORS)), "scgpt.time_limit": 5}
    preset = configured(["scfoundry"], settings)
    assert list(preset.methods) == ["pca", "harmony", "scvi-batch", "genept-w"]
    assert len(preset.left_out) == 16
    assert "scsweep weights geneformer" in preset.left_out["geneformer"] and "mamba" in preset.left_out["seurat-cca"]
    assert preset.methods["genept-w"].settings["unit_length"] is False
    del settings["scgpt.time_limit"]
    assert configured(["genept-w"], settings).methods["genept-w"].settings["unit_length"] is True


def test_a_sweep_says_what_the_preset_leaves_out(data, tmp_path):
    run = cli("run", data / "a.h5ad", "--preset", "scfoundry", "--out", tmp_path / "out", "--dry-run")
    assert "The preset leaves out geneformer." in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("methods", "settings"), [(["scfoundry", "genept-w"], {}), (["scfoundry"], {"genept-w.weights": "mistyped"})]
)
def test_a_model_that_the_user_asks_for_is_not_left_out(methods, settings):
    with pytest.raises((UsageError, scsweep.UsageError), match="genept-w"):
        configured(methods, settings)


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_a_preset_names_only_settings_that_exist(preset):
    for name, settings in preset.settings.items():
        if name not in ("prepare", "score"):
            assert settings.keys() <= preset.version_of(BUILTIN[name]).parameters.keys()
