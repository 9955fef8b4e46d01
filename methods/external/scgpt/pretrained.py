"""Reading scGPT's published folder: its genes, and its weights, checked for completeness."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scgpt.utils import load_pretrained
from scsweep_job import Job

PAD = "<pad>"
SPECIAL_TOKENS = (PAD, "<cls>", "<eoc>")
# The parameters that compute a cell's embedding. The published file's output heads differ from the model's.
ENCODER = ("encoder.", "value_encoder.", "transformer_encoder.")


def start(job: Job) -> str:
    # The fused path holds a minibatch's whole attention matrices, which take gigabytes.
    torch.backends.mha.set_fastpath_enabled(False)
    return job.start_torch()


def known_counts(job: Job, counts: Any) -> Any:
    tokens = json.loads((job.weights / "vocab.json").read_text(encoding="utf-8"))
    counts = job.matched(counts, (token for token in tokens if token not in SPECIAL_TOKENS))
    counts.X = counts.X.astype(np.float32)
    return counts


def load_whole_encoder(job: Job, model: torch.nn.Module, saved: Mapping[str, torch.Tensor]) -> None:
    """scGPT's loader skips in silence any weight whose name or shape does not fit, so its result is checked."""
    load_pretrained(model, saved, verbose=False)
    # The published file has flash-attention's names.
    wanted = {name.replace("Wqkv.", "in_proj_"): value for name, value in saved.items()}
    held = model.state_dict()

    def is_loaded(name: str) -> bool:
        return name in wanted and name in held and torch.equal(held[name], wanted[name].to(held[name]))

    faulty = [name for name in sorted(wanted.keys() | held.keys()) if name.startswith(ENCODER) and not is_loaded(name)]
    if faulty:
        job.fail(
            f"best_model.pt does not fit the model that args.json and vocab.json describe, in {len(faulty)} of the "
            f"encoder's weights, such as {faulty[0]}. Take all three files from the same published folder."
        )
