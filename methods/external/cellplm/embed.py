"""Run CellPLM's embedding pipeline."""

import json
import shutil
from typing import Any

import numpy as np
from scsweep_job import Job

VERSION = "20231027_85M"
CONFIG = f"{VERSION}.config.json"
CHECKPOINT = f"{VERSION}.best.ckpt"


def load(job: Job) -> Any:
    """Upstream's loader ignores missing parameters and needs a GPU, so it gets an empty checkpoint and we load ours."""
    import torch
    from CellPLM.pipeline.cell_embedding import CellEmbeddingPipeline

    shutil.copyfile(job.weights / CONFIG, job.folder / CONFIG)
    torch.save({"model_state_dict": {}}, job.folder / CHECKPOINT)
    pipeline = CellEmbeddingPipeline(VERSION, str(job.folder))
    saved = torch.load(job.weights / CHECKPOINT, map_location="cpu", weights_only=False)["model_state_dict"]
    # The rest of the checkpoint is the decoder.
    if absent := pipeline.model.load_state_dict(saved, strict=False).missing_keys:
        job.fail(f"{CHECKPOINT} lacks {len(absent)} of the model's parameters, such as {absent[0]}.")
    return pipeline


def main() -> None:
    job = Job()
    chunks = {"batch_size": job.at_least("chunk_cells", 1)}
    counts = job.matched(job.counts(), json.loads((job.weights / CONFIG).read_text())["gene_list"])
    # Cells of a chunk attend to each other, so a file sorted by cell type would give its labels away.
    counts = counts[np.random.default_rng(job.seed).permutation(counts.n_obs)]
    pipeline = load(job)
    z = pipeline.predict(counts, chunks, ensembl_auto_conversion=False, device=job.start_torch())
    job.save(counts.obs_names, z.cpu().numpy())


if __name__ == "__main__":
    main()
