"""`ccvgae` and every method that is a setting of it: ablations, encoders, graphs and regularisers."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from scsweep.methods.arguments import Device, Rate, SubgraphSize
from scsweep.methods.contract import Data, Method, method

from .encoders import ENCODERS

PAPER = "doi:10.3389/fgene.2026.1822168"
_GRAPHS = {
    "knn": "the Euclidean kNN graph",
    "cosine": "the cosine kNN graph",
    "snn": "the shared-nearest-neighbour graph",
    "mutual": "the mutual kNN graph",
    "gaussian": "a thresholded Gaussian kernel",
}
_EncoderName: Any = Literal[tuple(ENCODERS)]
_GraphName: Any = Literal[tuple(_GRAPHS)]
_Beta = Annotated[float, Field(ge=1)]


def _autoencoder(
    data: Data,
    *,
    seed: int,
    bottleneck: bool,
    export_mean: bool,
    negative_binomial: bool,
    encoder: _EncoderName = "gat",
    graph: _GraphName = "knn",
    epochs: PositiveInt = 300,
    steps_per_epoch: PositiveInt = 10,
    subgraph_size: SubgraphSize = 512,
    lr: PositiveFloat = 1e-4,
    n_latent: PositiveInt = 10,
    n_hidden: PositiveInt = 128,
    dropout: Rate = 0.05,
    w_recon: NonNegativeFloat = 1.0,
    w_kl: NonNegativeFloat = 1.0,
    n_bottleneck: PositiveInt = 5,
    w_irecon: NonNegativeFloat = 1.0,
    n_neighbors: PositiveInt = 15,
    heads: PositiveInt = 4,
    w_adj: NonNegativeFloat = 1.0,
    walks_above: PositiveInt = 3000,
    walk_length: PositiveInt = 3,
    w_dip: NonNegativeFloat = 10.0,
    w_mmd: NonNegativeFloat = 100.0,
    tc_beta: _Beta = 6.0,
    beta: _Beta = 10.0,
    device: Device = "auto",
) -> Any:
    from scsweep.methods.graphs.cell_graph import cell_graph, graph_notes

    from .vgae.model import Architecture, LossWeights
    from .vgae.subgraphs import SubgraphSampler
    from .vgae.training import fit_transform

    adjacency = None
    if encoder is not None:
        adjacency = cell_graph(graph, data.pcs, n_neighbors)
        data.notes.update(graph_notes(adjacency))
    sampler = SubgraphSampler(len(data.pcs), adjacency, subgraph_size, walks_above, walk_length, seed)
    architecture = Architecture(
        n_latent=n_latent,
        n_hidden=n_hidden,
        dropout=dropout,
        encoder=encoder,
        heads=heads,
        n_bottleneck=n_bottleneck if bottleneck else None,
        negative_binomial=negative_binomial,
    )
    weights = LossWeights(
        features=w_recon,
        bottleneck=w_irecon,
        kl=w_kl * beta,
        adjacency=w_adj,
        covariance=w_dip,
        mmd=w_mmd,
        total_correlation=tc_beta - 1,  # The KL term holds the total correlation once already.
    )
    return fit_transform(
        data.X,
        sampler,
        architecture,
        weights,
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        lr=lr,
        export_mean=export_mean,
        seed=seed,
        device=device,
        notes=data.notes,
    )


_BASE = method(_autoencoder, uses_batches=False, gpu=True, citation=PAPER)


def _idle(*settings: str) -> dict[str, Any]:
    """Fixes the settings of a part that a model lacks, so that changing them does not recompute it."""
    return {setting: _BASE.parameters[setting].default for setting in settings}


_UNREGULARISED = {"w_dip": 0.0, "w_mmd": 0.0, "tc_beta": 1.0, "beta": 1.0}
_DENSE = {"encoder": None, **_idle("graph", "n_neighbors", "heads", "w_adj", "walks_above", "walk_length")}
_WIDE = {"bottleneck": False, **_idle("n_bottleneck", "w_irecon")}
_SAMPLED = {"export_mean": False}


def _model(
    name: str, family: str, description: str, *changes: dict[str, Any], free: str = "", **declared: Any
) -> Method:
    """`ccvgae` with `changes` fixed, and with the regulariser whose setting is `free` switched on."""
    fixed = {"bottleneck": True, "export_mean": True, "negative_binomial": False, **_UNREGULARISED}
    fixed.pop(free, None)
    for change in changes:
        fixed |= change
    return replace(
        _BASE, name=name, family=family, description=description, fixed=fixed, seconds=_seconds(fixed), **declared
    )


def _seconds(fixed: dict[str, Any]) -> float:
    if fixed["negative_binomial"]:
        return 150
    is_dense = "encoder" in fixed and fixed["encoder"] is None
    return 12 if is_dense else 40


def _regularised(name: str, description: str, setting: str, citation: str) -> Method:
    return _model(name, "regularised VAE", f"cenvae with {description}", _DENSE, _WIDE, free=setting, citation=citation)


CCVGAE = _model(
    "ccvgae", "reference", "Graph attention autoencoder with a latent bottleneck; exports the posterior mean"
)
GENES = _model(
    "ccvgae-genes",
    "reference",
    "ccvgae as released: on genes, with a negative binomial loss",
    {"negative_binomial": True},
    input="lognorm",
    modalities=frozenset({"rna"}),
)
ABLATIONS = (
    _model("vae", "ablation", "Dense variational autoencoder; exports a seeded sample", _DENSE, _WIDE, _SAMPLED),
    _model("cenvae", "ablation", "vae, exporting the posterior mean", _DENSE, _WIDE),
    _model("couvae", "ablation", "vae with the latent bottleneck", _DENSE, _SAMPLED),
    _model("gat-vae", "ablation", "vae with graph attention and the adjacency loss", _WIDE, _SAMPLED, _idle("encoder")),
)
OTHER_ENCODERS = tuple(
    _model(
        f"ccvgae-{name}",
        f"encoder: {encoder.family}",
        f"ccvgae with {encoder.layer} layers",
        {"encoder": name},
        {} if encoder.family == "attention" else _idle("heads"),
        citation=encoder.citation,
    )
    for name, encoder in ENCODERS.items()
    if name != "gat"
)
OTHER_GRAPHS = tuple(
    _model(f"ccvgae-{name}", "graph", f"ccvgae on {description}", {"graph": name})
    for name, description in _GRAPHS.items()
    if name != "knn"
)
REGULARISED = (
    _regularised("dipvae", "DIP-VAE-II's covariance penalty", "w_dip", "Kumar et al. 2018"),
    _regularised("infovae", "InfoVAE's MMD from the prior", "w_mmd", "Zhao et al. 2019"),
    _regularised("tcvae", "β-TCVAE's total correlation", "tc_beta", "Chen et al. 2018"),
    _regularised("highbetavae", "β-VAE's heavier KL term", "beta", "Higgins et al. 2017"),
)
