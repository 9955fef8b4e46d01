"""The cell embedding of scFoundation's get_embedding.py, on any device and without a dense matrix."""

import math
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scsweep_job import Job

PARTS = {"ce": "cell", "rde": "rde"}
"""The checkpoint's models, by the authors' names for them: cell embedding, and read depth enhancement."""


def target_depth(job: Job) -> Callable[[float], float]:
    """From a cell's log10 total count to the target depth that the model is given."""
    given = re.fullmatch(r"([fat])(\d+\.?\d*|\.\d+)", job.settings["tgthighres"])
    kind = given[1] if given else ""
    number = float(given[2]) if given else 0.0
    if number == 0 and kind != "a":
        job.fail("tgthighres must be f (fold), a (added log10) or t (target log10) and a positive number: f1, a5, t4.")
    if kind == "t":
        return lambda depth: number
    added = math.log10(number) if kind == "f" else number
    return lambda depth: depth + added


def load_model(job: Job) -> Any:
    """The authors' `load_model_frommmf` ends in a move to CUDA, so its parts are called instead."""
    sys.path.insert(0, str(job.code / "model"))
    from load import convertconfig
    from pretrainmodels import select_model

    part = PARTS[job.one_of("version", *PARTS)]
    saved = convertconfig(torch.load(job.weights / "models.ckpt", map_location="cpu", weights_only=True)[part])
    model = select_model(saved["config"])
    try:
        model.load_state_dict(saved["model_state_dict"])
    except RuntimeError as error:
        job.fail(f"models.ckpt does not fit the model that it describes. {error}")
    return model.eval()


@torch.no_grad()
def encode(model: Any, positions: np.ndarray, values: np.ndarray, device: str) -> np.ndarray:
    """The states of the two depth tokens, which come last, then the maximum and the mean over the genes."""
    tokens = model.token_emb(torch.tensor(values, dtype=torch.float32, device=device)[None, :, None])
    states = model.encoder(tokens + model.pos_emb(torch.tensor(positions, device=device)), None)[0]
    genes = states[:-2] if len(states) > 2 else torch.zeros_like(states)
    return torch.cat([states[-1], states[-2], genes.amax(0), genes.mean(0)]).cpu().numpy()


def main() -> None:
    job = Job()
    target = target_depth(job)
    genes = pd.Index(pd.read_csv(job.code / "model/OS_scRNA_gene_index.19264.tsv", sep="\t")["gene_name"])
    counts = job.matched(job.counts(), genes)
    positions = genes.get_indexer(counts.var_names)
    device = job.start_torch()
    # The fused path holds whole attention matrices: gigabytes for a deeply sequenced cell.
    torch.backends.mha.set_fastpath_enabled(False)
    model = load_model(job).to(device)
    rows = []
    for cell in counts.X:
        expressed = cell.data > 0
        found = cell.data[expressed].astype(np.float64)
        total = max(found.sum(), 1)
        depth = math.log10(total)
        values = np.append(np.log1p(found / total * 1e4), [target(depth), depth])
        places = np.append(positions[cell.indices[expressed]], [len(genes), len(genes) + 1])
        rows.append(encode(model, places, values, device))
    job.save(counts.obs_names, np.stack(rows))


if __name__ == "__main__":
    main()
