"""Encode each cell's expressed genes, unmasked, and pool the states."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scsweep_job import Job

CHECKPOINT = "CellFM_80M_weight.ckpt"
MOST_COUNTS = 100_000
LEAST_GENES = 3
"""Upstream's length scale is undefined for a cell with fewer."""
MINDSPORE_SLOPE = 0.2
MINDSPORE_EPSILON = 1e-7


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


def as_in_mindspore(net: Any) -> None:
    """The weights were trained with MindSpore's defaults, and the port has PyTorch's."""
    import torch

    for layer in net.modules():
        if isinstance(layer, torch.nn.LeakyReLU):
            layer.negative_slope = MINDSPORE_SLOPE
        elif isinstance(layer, torch.nn.LayerNorm):
            layer.eps = MINDSPORE_EPSILON


def encode(run: Callable[..., Any], batch: dict[str, Any], pooling: str, device: str) -> np.ndarray:
    """A cell with too few genes to encode is left at the origin."""
    import torch

    values, genes, real = (batch[name].to(device) for name in ("dw_nzdata", "nonz_gene", "zero_idx"))
    with torch.no_grad():
        states = run(values, genes, None, real)[0]
    n_real = real.sum(1, keepdim=True)
    gene_states = states[:, -real.shape[1] :]
    pooled = states[:, 0] if pooling == "cls" else (gene_states * real[..., None]).sum(1) / n_real
    return torch.where(n_real >= LEAST_GENES, pooled, 0).cpu().numpy()


def main() -> None:
    job = Job()
    is_original = job.one_of("network", "original", "port") == "original"
    pooling = job.one_of("pooling", "cls", "mean")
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
    if is_original:
        as_in_mindspore(net)
    # The port's `encode` adds two depth tokens without the depth. The original embeds with none.
    run = net.embedding_infer if is_original else net.encode
    prepare = Prepare(config.nonz_len, pad=0, mask_ratio=0, dw=False)
    # Importing MindSpore may have drawn from the generator that picks the genes.
    np.random.seed(job.seed)
    batches = build_dataset(cells, prepare, job.at_least("batch_size", 1), drop=False, shuffle=False)
    job.save(counts.obs_names, np.concatenate([encode(run, batch, pooling, device) for batch in batches]))


if __name__ == "__main__":
    main()
