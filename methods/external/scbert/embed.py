"""Bin each cell's genes, append a zero token, and take that token's state."""

import contextlib
import sys
from typing import Any

import anndata
import numpy as np
from scsweep_job import Job

HEAD_WIDTH = 64


def load(job: Job, n_genes: int) -> Any:
    import torch
    from performer_pytorch import PerformerLM

    saved = torch.load(job.weights / "panglao_pretrain.pth", map_location="cpu", weights_only=False)["model_state_dict"]
    gene2vec = saved["pos_emb.emb.weight"][:-1].numpy()
    if len(gene2vec) != n_genes:
        job.fail(f"panglao_10000.h5ad names {n_genes:,} genes, but the checkpoint has {len(gene2vec):,}.")
    queries = [value for name, value in saved.items() if name.endswith(".to_q.weight")]
    n_tokens, width = saved["token_emb.weight"].shape
    # The model reads gene2vec from ../data as it is built. The checkpoint holds the same table.
    data = job.folder / "data"
    data.mkdir()
    np.save(data / "gene2vec_16906.npy", gene2vec)
    with contextlib.chdir(data):
        heads = len(queries[0]) // HEAD_WIDTH
        model = PerformerLM(num_tokens=n_tokens, max_seq_len=n_genes + 1, dim=width, depth=len(queries), heads=heads)
    model.load_state_dict(saved)
    return model.eval()


def tokens(cell: Any, positions: np.ndarray, model: Any) -> np.ndarray:
    """The highest token is the mask, so the bins end one below it."""
    levels = np.log2(1 + 1e4 * cell.data.astype(np.float64) / max(cell.sum(), 1))
    binned = np.zeros(model.max_seq_len, dtype=np.int64)
    binned[positions[cell.indices]] = np.minimum(levels, model.token_emb.num_embeddings - 2)
    return binned


def main() -> None:
    job = Job()
    genes = anndata.read_h5ad(job.weights / "panglao_10000.h5ad", backed="r").var_names
    position = {gene: index for index, gene in enumerate(genes)}
    counts = job.matched(job.counts(), position)
    positions = np.array([position[gene] for gene in counts.var_names])

    import torch

    sys.path.insert(0, str(job.code))
    device = job.start_torch()
    model = load(job, len(genes)).to(device)
    z = np.empty((counts.n_obs, model.token_emb.embedding_dim), dtype=np.float32)
    with torch.no_grad():
        # One at a time: the attention's stabiliser is shared by all the cells of a minibatch.
        for row, cell in enumerate(counts.X):
            given = torch.from_numpy(tokens(cell, positions, model))[None].to(device)
            z[row] = model(given, return_encodings=True)[0, -1].cpu().numpy()
    job.save(counts.obs_names, z)


if __name__ == "__main__":
    main()
