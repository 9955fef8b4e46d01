"""The CELLama recipe: a sentence of each cell's top genes, through a general sentence encoder."""

from scsweep.methods.external.sources import from_hub
from scsweep.methods.program import program

_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_FILES = {
    "modules.json": None,
    "config.json": None,
    "sentence_bert_config.json": None,
    "1_Pooling/config.json": None,
    "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    "tokenizer.json": None,
    "tokenizer_config.json": None,
    "special_tokens_map.json": None,
}

CELLAMA = program(
    "cellama",
    "python embed.py",
    python="3.14",
    pip="requirements.txt",
    weights=from_hub("Apache-2.0", "sentence-transformers/all-MiniLM-L6-v2", _REVISION, _FILES, size_mb=91),
    settings={"top_genes": 30, "n_genes": 1500},
    gpu=True,
    family="foundation model",
    description="Each cell's top variable genes as a sentence, encoded by all-MiniLM-L6-v2",
    citation="Choi et al. 2024",
    seconds=150,
    resources={"extra_memory_gb": 2},
)
