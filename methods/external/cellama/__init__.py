"""The CELLama recipe: a sentence of each cell's top genes, through a general sentence encoder."""

from scsweep.methods.program import Published, program

_PAGE = "https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2"
_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_FILES = (
    "modules.json",
    "config.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
)

CELLAMA = program(
    "cellama",
    "python embed.py",
    python="3.11",
    pip="requirements.txt",
    weights=Published("Apache-2.0", _PAGE, _FILES, {name: f"{_PAGE}/resolve/{_REVISION}/{name}" for name in _FILES}),
    settings={"top_genes": 30},
    gpu=True,
    family="foundation model",
    description="Each cell's top genes as a sentence, encoded by all-MiniLM-L6-v2",
    citation="Choi et al. 2024",
    seconds=150,
    resources=lambda cells, features: {"memory_gb": round(2 + cells / 15_000)},
)
