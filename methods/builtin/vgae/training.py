"""The autoencoder's training loop."""

import numpy as np
import torch
from scipy import sparse

from scsweep.methods.builtin.torch_state import chosen_device, reproducible

from .features import Features
from .graph import Graph
from .model import Architecture, Autoencoder, LossWeights, sample
from .sparse_graph import SparseGraph
from .steps import padded_batches, sparse_batches
from .subgraphs import SubgraphSampler

_CELLS_PER_COPY = 8192


def fit_transform(
    features: np.ndarray | sparse.csr_matrix,
    sampler: SubgraphSampler,
    architecture: Architecture,
    weights: LossWeights,
    *,
    epochs: int,
    steps_per_epoch: int,
    lr: float,
    export_mean: bool,
    seed: int,
    device: str,
    notes: dict[str, float],
) -> np.ndarray:
    """Train on subgraphs, then embed every cell on the whole graph. Diagnostics go into `notes`."""
    device = chosen_device(device)
    features = features.astype(np.float32, copy=False)
    x = torch.as_tensor(features) if isinstance(features, np.ndarray) else features
    with reproducible(seed, device):
        model = Autoencoder(x.shape[1], architecture).to(device)
        final_loss = train(Learner(model, weights, x.shape[0], lr), x, sampler, epochs, steps_per_epoch)
        # On the CPU, because the whole graph has hubs, which would make a GPU's padding costly.
        model = model.cpu()
        graph = sampler.graph
        with torch.no_grad():
            whole = None if graph is None else SparseGraph(graph.indptr, graph.indices, graph.data)
            mean, log_variance = model.eval().encode(x, whole)
            embedding = mean if export_mean else sample(mean, log_variance)
            first_batch = next(sparse_batches(x, sampler.draws("cpu")))
            in_training, _ = model.train().encode(*first_batch)
        scale_ratio = (mean.var(dim=0).sum() / in_training.var(dim=0).sum()).sqrt()
        notes.update(final_loss=final_loss, latent_scale_ratio=scale_ratio.item())
        return embedding.contiguous().numpy()


class Learner:
    """Adam on one tensor, of which the model's parameters become views."""

    def __init__(self, model: Autoencoder, weights: LossWeights, n_cells: int, lr: float) -> None:
        self._model = model
        self._weights = weights
        self._n_cells = n_cells
        self._parameters = list(model.parameters())
        flat = torch.nn.utils.parameters_to_vector(self._parameters).detach()
        torch.nn.utils.vector_to_parameters(flat, self._parameters)
        self._gradient = torch.zeros_like(flat)
        flat.grad = self._gradient
        self._optimiser = torch.optim.Adam([flat], lr=lr, fused=True)
        self.device = flat.device.type

    def step(self, x: Features, graph: Graph | None) -> torch.Tensor:
        loss = self._model.loss(x, graph, self._weights, self._n_cells)
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self._gradient)
        self._optimiser.step()
        return loss.detach()


def train(learner: Learner, x: Features, sampler: SubgraphSampler, epochs: int, steps_per_epoch: int) -> float:
    """Gives the last step's loss."""
    device = learner.device
    draws = sampler.draws(device)
    batches = sparse_batches(x, draws) if device == "cpu" else padded_batches(_dense_on(device, x), draws)
    for epoch in range(1, epochs + 1):
        for _ in range(steps_per_epoch):
            loss = learner.step(*next(batches))
        if not loss.isfinite():
            raise FloatingPointError(f"Training diverged in epoch {epoch}: the loss is not finite. Lower lr.")
    return loss.item()


def _dense_on(device: str, x: Features) -> torch.Tensor:
    if isinstance(x, torch.Tensor):
        return x.to(device)
    dense = torch.empty(x.shape, device=device)
    for start in range(0, len(dense), _CELLS_PER_COPY):
        block = slice(start, start + _CELLS_PER_COPY)
        dense[block] = torch.from_numpy(x[block].toarray())
    return dense
