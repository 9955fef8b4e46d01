"""Fine-tune scGPT on one file with its authors' objectives for integration, and embed the cells.

The loop is here because `scgpt.trainer` serves only the multiomic model, and reports to wandb.
"""

import copy
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pretrained import PAD, SPECIAL_TOKENS, known_counts, load_whole_encoder, start
from scgpt import prepare_dataloader
from scgpt.loss import criterion_neg_log_bernoulli, masked_mse_loss
from scgpt.model import TransformerModel
from scgpt.preprocess import Preprocessor
from scgpt.tokenizer import GeneVocab, random_mask_value, tokenize_and_pad_batch
from scsweep_job import Job
from torch.utils.checkpoint import checkpoint

Cells = dict[str, torch.Tensor]
MASK_VALUE, PAD_VALUE = -1, -2
MINIBATCH = 64
LEAST_BATCH_FOR_TREND = 10


class InPieces(torch.nn.Module):
    """The transformer on a few cells at a time, recomputed for the gradient, which stays the same.

    On a CPU, a whole minibatch's attention matrices would take about 100 GB.
    """

    def __init__(self, layers: torch.nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, tokens: torch.Tensor, src_key_padding_mask: torch.Tensor) -> torch.Tensor:
        # Every cell has every gene, so there is no padding to mask.
        pieces = tokens.split(16 if tokens.is_cuda else 1)
        return torch.cat([checkpoint(self.layers, piece, use_reentrant=False) for piece in pieces])


def binned(job: Job, counts: Any) -> Any:
    """The variable genes, by a trend within each batch where one can be fitted."""
    steps = {"filter_gene_by_counts": 3, "log1p": True, "subset_hvg": job.settings["n_genes"], "binning": 51}
    # On a handful of cells the fit can crash the process.
    if counts.obs["batch"].value_counts().min() >= LEAST_BATCH_FOR_TREND:
        try:
            data = counts.copy()
            Preprocessor(hvg_flavor="seurat_v3", **steps)(data, batch_key="batch")
            return data
        except ValueError as error:
            print(f"seurat_v3 failed: {error}")
    job.note(genes_by_cell_ranger=1)
    Preprocessor(hvg_flavor="cell_ranger", hvg_use_key="X_log1p", **steps)(counts)
    return counts


def tokenised(data: Any, vocabulary: GeneVocab) -> Cells:
    genes = np.array(vocabulary(list(data.var_names)))
    tokens = tokenize_and_pad_batch(
        data.layers["X_binned"], genes, len(genes) + 1, vocabulary, PAD, PAD_VALUE, include_zero_gene=True
    )
    batches = torch.tensor(data.obs["batch"].to_numpy(), dtype=torch.long)
    return {"gene_ids": tokens["genes"], "values": tokens["values"], "batch_labels": batches}


def pretrained_model(job: Job, vocabulary: GeneVocab, n_batches: int) -> TransformerModel:
    sizes = json.loads((job.weights / "args.json").read_text(encoding="utf-8"))
    by_batch = dict.fromkeys(("do_dab", "use_batch_labels", "domain_spec_batchnorm"), n_batches > 1)
    model = TransformerModel(
        len(vocabulary),
        *(sizes[name] for name in ("embsize", "nheads", "d_hid", "nlayers")),
        vocab=vocabulary,
        dropout=0.2,
        pad_value=PAD_VALUE,
        do_mvc=True,
        explicit_zero_prob=True,
        ecs_threshold=0.8,
        num_batch_labels=n_batches,
        **by_batch,
    )
    load_whole_encoder(job, model, torch.load(job.weights / "best_model.pt", map_location="cpu"))
    model.transformer_encoder = InPieces(model.transformer_encoder)
    return model


def held_out(batches: np.ndarray) -> np.ndarray:
    """A fifth of each batch, so that every batch's normalisation is trained."""
    chosen = np.zeros(len(batches), dtype=bool)
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        chosen[np.random.choice(rows, len(rows) // 5, replace=False)] = True
    return chosen


def masked_minibatches(cells: Cells, rows: np.ndarray, device: str) -> Iterator[Cells]:
    part = {name: values[rows] for name, values in cells.items()}
    part["masked"] = random_mask_value(part["values"], 0.4, MASK_VALUE, PAD_VALUE)
    for minibatch in prepare_dataloader(part, MINIBATCH, intra_domain_shuffle=True, per_seq_batch_sample=True):
        yield {name: values.to(device) for name, values in minibatch.items()}


def losses(model: TransformerModel, cells: Cells) -> tuple[torch.Tensor, torch.Tensor]:
    """The whole objective, and the part of it that chooses the epoch."""
    genes = cells["gene_ids"]
    truth = cells["values"]
    hidden = cells["masked"] == MASK_VALUE
    batches = cells["batch_labels"] if model.use_batch_labels else None
    with torch.cuda.amp.autocast(enabled=genes.is_cuda):
        out = model(genes, cells["masked"], torch.zeros_like(hidden), batches, MVC=True, ECS=True)
        error = masked_mse_loss(out["mlm_output"], truth, hidden)
        total = error + masked_mse_loss(out["mvc_output"], truth, hidden) + 10 * out["loss_ecs"]
        for head in ("mlm_zero_probs", "mvc_zero_probs"):
            total = total + criterion_neg_log_bernoulli(out[head], truth, hidden)
        if batches is not None:
            total = total + torch.nn.functional.cross_entropy(out["dab_output"], batches)
    return total, error


@torch.no_grad()
def validation_error(model: TransformerModel, minibatches: Iterator[Cells]) -> float:
    model.eval()
    errors, sizes = [], []
    for minibatch in minibatches:
        _, error = losses(model, minibatch)
        errors.append(error.item())
        sizes.append(len(minibatch["values"]))
    return float(np.average(errors, weights=sizes))


def fine_tune(job: Job, model: TransformerModel, cells: Cells, device: str) -> None:
    """Leaves the model as it was after its best epoch."""
    validation = held_out(cells["batch_labels"].numpy())
    if not validation.any():
        job.skip("scgpt-integrated needs a batch of 5 cells or more")
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4, eps=1e-4)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.9)
    scaler = torch.cuda.amp.GradScaler(enabled=device == "cuda")
    least_error = np.inf
    best = None
    for epoch in range(1, job.settings["epochs"] + 1):
        model.train()
        for minibatch in masked_minibatches(cells, ~validation, device):
            optimiser.zero_grad()
            scaler.scale(losses(model, minibatch)[0]).backward()
            scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimiser)
            scaler.update()
        schedule.step()
        error = validation_error(model, masked_minibatches(cells, validation, device))
        print(f"Epoch {epoch}: validation MSE {error:.3f}")
        if error < least_error:
            least_error = error
            best = copy.deepcopy(model.state_dict())
            job.note(best_epoch=epoch, validation_mse=error)
    if best is None:
        job.fail("Fine-tuning diverged: no epoch had a finite validation error.")
    model.load_state_dict(best)


@torch.no_grad()
def embedded(model: TransformerModel, cells: Cells, device: str) -> np.ndarray:
    """Batch by batch, since scGPT normalises a whole minibatch as if it were from its first cell's batch."""
    model.eval()
    z = np.empty((len(cells["values"]), model.d_model), dtype=np.float32)
    for batch in cells["batch_labels"].unique():
        rows = (cells["batch_labels"] == batch).numpy()
        genes, values = cells["gene_ids"][rows], cells["values"][rows]
        batches = cells["batch_labels"][rows] if model.use_batch_labels else None
        padding = torch.zeros_like(genes, dtype=torch.bool)
        with torch.cuda.amp.autocast(enabled=device == "cuda"):
            z[rows] = model.encode_batch(genes, values, padding, MINIBATCH, batches, time_step=0, return_np=True)
    return z / np.linalg.norm(z, axis=1, keepdims=True)


def main() -> None:
    job = Job()
    job.at_least("epochs", 1)
    job.at_least("n_genes", 2)
    counts = known_counts(job, job.counts())
    device = start(job)
    counts.obs["batch"] = counts.obs["batch"].factorize()[0] if "batch" in counts.obs else 0
    counts.obs["batch"] = counts.obs["batch"].astype("category")
    n_batches = counts.obs["batch"].nunique()
    vocabulary = GeneVocab.from_file(job.weights / "vocab.json")
    for token in SPECIAL_TOKENS:
        if token not in vocabulary:
            vocabulary.append_token(token)
    model = pretrained_model(job, vocabulary, n_batches).to(device)
    cells = tokenised(binned(job, counts), vocabulary)
    fine_tune(job, model, cells, device)
    job.save(counts.obs_names, embedded(model, cells, device))


if __name__ == "__main__":
    main()
