"""Encode each cell's expressed genes, unmasked, and average their states."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from scsweep_job import Job

CHECKPOINT = "CellFM_80M_weight.ckpt"
MOST_COUNTS = 100_000
LEADING_TOKENS = 3
"""CLS and two for depth. Upstream's length scale is also undefined for a cell with fewer genes than this."""
BATCH_CELLS = 4


class Cells:
    """Replaces upstream's dataset, which keeps only a file's first 2,048 genes and needs labels."""

    def __init__(self, counts: Any, totals: np.ndarray, genes: np.ndarray) -> None:
        self.genes = genes
        self.counts = counts.astype(np.float32)
        divisors = np.maximum(1, totals / MOST_COUNTS)
        self.counts.data = np.round(self.counts.data / np.repeat(divisors, counts.getnnz(axis=1)))

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, row: int) -> tuple[Any, ...]:
        values = self.counts[row].toarray().ravel()
        return values, self.genes, np.float32(max(values.sum(), 1)), 0, 0, 0


def load(job: Job, config: Any, n_genes: int) -> Any:
    import torch
    from model import Cell_FM, load_checkpoint

    saved = load_checkpoint(str(job.weights / CHECKPOINT))
    head_width = config.enc_dims // config.enc_num_heads
    config.enc_dims = saved["gene_emb"].shape[1]
    config.enc_num_heads = config.enc_dims // head_width
    config.enc_nlayers = len({name.split(".")[1] for name in saved if name.startswith("encoder.")})
    config.ecs = False
    config.ecs_threshold = 0
    model = Cell_FM(n_genes, config)
    state = {model.map_ms_to_pt(name): torch.tensor(value.asnumpy()) for name, value in saved.items()}
    # The rest of the checkpoint is the optimiser's, and the decoders are not run.
    missing = model.net.load_state_dict(state, strict=False).missing_keys
    if absent := [name for name in missing if not name.startswith(("value_dec.", "cellwise_dec."))]:
        job.fail(f"{CHECKPOINT} lacks {len(absent)} of the model's parameters, such as {absent[0]}.")
    return model.net.eval()


def encode(net: Any, batch: dict[str, Any], device: str) -> np.ndarray:
    """A cell with too few genes to encode is left at the origin."""
    import torch

    values, genes, real = (batch[name].to(device) for name in ("dw_nzdata", "nonz_gene", "zero_idx"))
    with torch.no_grad():
        states = net.encode(values, genes, None, real)[0][:, LEADING_TOKENS:]
    n_real = real.sum(1, keepdim=True)
    means = (states * real[..., None]).sum(1) / n_real
    return torch.where(n_real >= LEADING_TOKENS, means, 0).cpu().numpy()


def main() -> None:
    job = Job()
    vocabulary = pd.read_csv(job.code / "csv/expand_gene_info.csv", index_col=0).index
    token = {gene: number for number, gene in enumerate(vocabulary, start=1)}
    whole = job.counts()
    counts = job.matched(whole, token)
    totals = np.asarray(whole.X.sum(axis=1, dtype=np.float64)).ravel()
    cells = Cells(counts.X, totals, np.array([token[gene] for gene in counts.var_names]))

    sys.path.insert(0, str(job.code))
    from layers.utils import Config_80M, Prepare, build_dataset

    device = job.start_torch()
    config = Config_80M()
    net = load(job, config, len(vocabulary)).to(device)
    prepare = Prepare(config.nonz_len, pad=0, mask_ratio=0, dw=False)
    # Importing MindSpore may have drawn from the generator that picks the genes.
    np.random.seed(job.seed)
    batches = build_dataset(cells, prepare, BATCH_CELLS, drop=False, shuffle=False)
    job.save(counts.obs_names, np.concatenate([encode(net, batch, device) for batch in batches]))


if __name__ == "__main__":
    main()
