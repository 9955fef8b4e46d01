"""Rank each cell's genes with scCello's own code, and take the last state of the CLS token."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from scsweep_job import Job

DENSE_CELLS = 512


def load(job: Job) -> Any:
    """The encoder alone: the whole pretraining model also parses the ontology, which an embedding does not use."""
    from sccello.src.model_prototype_contrastive import PrototypeContrastiveModel

    model, report = PrototypeContrastiveModel.from_pretrained(job.weights, output_loading_info=True)
    # Neither is learnt, and the pooler only picks the first token.
    if absent := [name for name in report["missing_keys"] if "position_ids" not in name and "pooler" not in name]:
        job.fail(f"The checkpoint lacks {len(absent)} of the model's parameters, such as {absent[0]}.")
    return model.eval()


def ranked(counts: Any, size: int) -> Iterator[list[list[int]]]:
    """Minibatches of token lists, each with CLS first."""
    from sccello.src.data.data_proc import ProcessSingleCellData

    for start in range(0, counts.n_obs, DENSE_CELLS):
        chunk = counts[start : start + DENSE_CELLS].copy()
        chunk.X = chunk.X.toarray().astype(np.float32)
        chunk.var["ensembl_ids"] = chunk.var_names
        cells = ProcessSingleCellData.from_h5ad_adata(chunk, "counts", is_cellxgene=False, require_raw=False)
        yield from (batch["gene_token_ids"] for batch in cells.iter(size))


def encode(model: Any, cells: list[list[int]]) -> np.ndarray:
    import torch

    length = model.config.max_position_embeddings
    pad = model.config.pad_token_id
    rows = [torch.tensor(cell[:length], device=model.device) for cell in cells]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=pad)
    with torch.no_grad():
        # A copy, or each row would keep all of its cell's states alive.
        return model(tokens, (tokens != pad).long()).last_hidden_state[:, 0].cpu().numpy().copy()


def main() -> None:
    job = Job()
    sys.path.insert(0, str(job.code))
    # Upstream's modules import each other in a circle, which resolves only from here.
    from sccello.src.utils.data_loading import get_prestored_data

    names = get_prestored_data("vocab_id2name_csv").dropna()
    aliases = dict(zip(names["name"], names["id"], strict=True))
    counts = job.matched(job.counts(), get_prestored_data("gene_median_dictionary_pkl"), aliases)
    device = job.start_torch()
    model = load(job).to(device)
    minibatches = ranked(counts, job.at_least("batch_size", 1))
    job.save(counts.obs_names, np.concatenate([encode(model, cells) for cells in minibatches]))


if __name__ == "__main__":
    main()
