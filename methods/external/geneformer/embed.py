"""Encode each cell's ranked genes. The arguments are the model's folder and its tables, among the weights."""

import sys
from itertools import batched
from typing import Any

import numpy as np
import torch
from ranking import Tokeniser
from scsweep_job import Job
from torch.nn.utils.rnn import pad_sequence
from transformers import BertModel


def load(job: Job, name: str) -> Any:
    """Without the last layer: the authors read the one before it, since the last serves the pretraining task."""
    model, report = BertModel.from_pretrained(
        job.weights / name, add_pooling_layer=False, dtype=torch.float32, output_loading_info=True
    )
    if absent := sorted(report["missing_keys"]):
        job.fail(f"{name} lacks {len(absent)} of the model's parameters, such as {absent[0]}.")
    del model.encoder.layer[-1]
    return model.eval()


@torch.no_grad()
def encode(model: Any, cells: tuple[np.ndarray, ...], tokeniser: Tokeniser) -> np.ndarray:
    """V2's CLS state, or V1's mean over the genes. V1 leaves a cell with no known gene at the origin."""
    pad = tokeniser.tokens["<pad>"]
    rows = [torch.from_numpy(cell) if len(cell) else torch.tensor([pad]) for cell in cells]
    tokens = pad_sequence(rows, batch_first=True, padding_value=pad).to(model.device)
    real = tokens != pad
    states = model(tokens, attention_mask=real.long()).last_hidden_state
    if tokeniser.has_cls:
        # A copy, or each row would keep all of its cell's states alive.
        return states[:, 0].cpu().numpy().copy()
    sums = torch.where(real[..., None], states, 0).sum(1)
    return (sums / real.sum(1, keepdim=True).clamp(min=1)).cpu().numpy()


def main() -> None:
    job = Job()
    name, tables = sys.argv[1:]
    batch_size = job.at_least("batch_size", 1)
    device = job.start_torch()
    model = load(job, name).to(device)
    tokeniser = Tokeniser(job, tables)
    counts = job.counts()
    cells = tokeniser.sequences(counts, model.config.max_position_embeddings)
    rows = [encode(model, minibatch, tokeniser) for minibatch in batched(cells, batch_size)]
    job.save(counts.obs_names, np.concatenate(rows))


if __name__ == "__main__":
    main()
