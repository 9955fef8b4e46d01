"""Rank each cell's genes with LangCell's own code, and project the last state of the CLS token."""

import pickle
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from scsweep_job import Job

DENSE_CELLS = 512


def load(job: Job, device: str) -> tuple[Any, Any]:
    import torch
    from transformers import BertModel

    folder = job.weights / "cell_bert"
    encoder, report = BertModel.from_pretrained(folder, add_pooling_layer=False, output_loading_info=True)
    if absent := report["missing_keys"]:
        job.fail(f"cell_bert lacks {len(absent)} of the model's parameters, such as {absent[0]}.")
    saved = torch.load(job.weights / "cell_proj.bin", map_location="cpu")
    projection = torch.nn.Linear(encoder.config.hidden_size, len(saved["weight"]))
    projection.load_state_dict(saved)
    return encoder.eval().to(device), projection.to(device)


def minibatches(counts: Any, tokenizer: Any, size: int) -> Iterator[Any]:
    from utils import LangCellDataCollatorForCellClassification

    collate = LangCellDataCollatorForCellClassification()
    counts.var["ensembl_id"] = counts.var_names
    # A cell's total scales all its genes alike, so it plays no part in their ranks.
    counts.obs["n_counts"] = 10_000
    counts.obs["filter_pass"] = 1
    for start in range(0, counts.n_obs, DENSE_CELLS):
        cells, _ = tokenizer.tokenize_anndata(counts[start : start + DENSE_CELLS])
        for first in range(0, len(cells), size):
            yield collate([{"input_ids": cell.tolist(), "label": 0} for cell in cells[first : first + size]])


def main() -> None:
    job = Job()
    sys.path[:0] = [str(job.code / "data_preprocess"), str(job.code / "geneformer_001")]
    import torch
    from utils import LangCellTranscriptomeTokenizer

    tokenizer = LangCellTranscriptomeTokenizer()
    aliases = pickle.loads((job.code / "geneformer_001/geneformer/gene_name_id_dict.pkl").read_bytes())
    counts = job.matched(job.counts(), tokenizer.gene_keys, aliases)
    device = job.start_torch()
    encoder, projection = load(job, device)
    rows = []
    with torch.no_grad():
        for batch in minibatches(counts, tokenizer, job.at_least("batch_size", 1)):
            states = encoder(batch["input_ids"].to(device), batch["attention_mask"].to(device)).last_hidden_state
            rows.append(torch.nn.functional.normalize(projection(states[:, 0])).cpu().numpy())
    job.save(counts.obs_names, np.concatenate(rows))


if __name__ == "__main__":
    main()
