import numpy as np
import pytest
import torch
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_blobs
from torch.distributions import Normal, kl_divergence

from scsweep.methods.builtin.encoders import ENCODERS
from scsweep.methods.builtin.vgae import losses
from scsweep.methods.builtin.vgae.model import Architecture, Autoencoder, LossWeights
from scsweep.methods.contract import Data
from scsweep.methods.graphs.cell_graph import cell_graph, knn_graph
from scsweep.methods.groups import BUILTIN
from tests.unit.methods.subgraphs import FORMS, whole

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(120, 8)).astype(np.float32)
X, GRAPH = torch.tensor(POINTS), knn_graph(POINTS, 5)
MEAN, LOG_VARIANCE = (
    torch.tensor(RNG.normal(size=(40, 3)) @ RNG.normal(size=(3, 3))),
    torch.tensor(RNG.normal(size=(40, 3))),
)


def model_with(encoder, **options):
    torch.manual_seed(0)
    return Autoencoder(8, Architecture(4, 16, 0.0, encoder, 2, 2, **options))


def negative_binomial(x, logits, log_dispersion):
    mean, dispersion = softmax(logits, axis=1) * x.sum(axis=1, keepdims=True), np.exp(log_dispersion)
    return -stats.nbinom.logpmf(x, dispersion, dispersion / (dispersion + mean)).sum(axis=1)


@pytest.mark.parametrize("on_genes", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_loss_is_each_term_summed_in_cells_and_averaged_over_them(on_genes, form):
    model, edges = model_with("gat", negative_binomial=on_genes), whole(GRAPH, form)
    x = X.relu().round() * (X[:, :1] < 2) if on_genes else X  # Counts, with some empty cells.
    torch.manual_seed(0)
    given = sparse.csr_matrix(x.numpy()) if on_genes and form == "sparse" else x
    loss = model.loss(given, edges, LossWeights(2, 3, 5, 7, covariance=11, mmd=13, total_correlation=17), 500)

    def decoded(latent):
        return model.output(model.decoder(latent))

    with torch.no_grad():
        torch.manual_seed(0)
        mean, log_variance = model.encode(x, edges)
        posterior = Normal(mean, (log_variance / 2).exp())
        z = mean + posterior.scale * torch.randn_like(mean)
        if on_genes:
            outer, inner = (
                torch.tensor(negative_binomial(x.numpy(), decoded(v).numpy(), model.log_dispersion.numpy()))
                for v in (z, model.bottleneck(z))
            )
        else:
            outer, inner = ((decoded(z) - x) ** 2).sum(1), ((model.bottleneck(z) - z) ** 2).sum(1)
        adjacency = ((torch.sigmoid(z @ z.T) - torch.tensor(GRAPH.toarray())) ** 2).sum(1)
        per_cell = 2 * outer + 3 * inner + 5 * kl_divergence(posterior, Normal(0, 1)).sum(1) + 7 * adjacency
        regularisers = (
            11 * losses.covariance_penalty(mean, log_variance)
            + 13 * losses.mmd_from_prior(z)
            + 17 * losses.total_correlation(z, mean, log_variance, 500)
        )
    assert loss.item() == pytest.approx((per_cell.mean() + regularisers).item(), rel=1e-5)


def test_covariance_penalty_equals_that_of_samples_from_the_posterior():
    z = np.random.default_rng(1).normal(MEAN, (LOG_VARIANCE / 2).exp(), (20_000, 40, 3)).reshape(-1, 3)
    expected = ((np.cov(z.T) - np.eye(3)) ** 2).sum()
    assert losses.covariance_penalty(MEAN, LOG_VARIANCE).item() == pytest.approx(expected, rel=0.01)


def test_mmd_equals_a_naive_estimate_and_vanishes_on_the_prior():
    def kernel(a, b):
        return np.exp(-cdist(a, b, "sqeuclidean") / 6)

    z, (prior, other) = MEAN.numpy() + 1, np.random.default_rng(1).normal(size=(2, 4000, 3))
    expected = (kernel(z, z).sum() - 40) / (40 * 39) - 2 * kernel(z, prior).mean() + kernel(prior, other).mean()
    assert losses.mmd_from_prior(torch.tensor(z)).item() == pytest.approx(expected, abs=0.01)
    assert expected > 0.1 > 100 * abs(losses.mmd_from_prior(torch.tensor(prior)).item())


def test_total_correlation_of_a_whole_dataset_equals_the_mixtures():
    z = MEAN + 0.3
    densities = stats.norm.pdf(z[:, None], MEAN[None], (LOG_VARIANCE / 2).exp()[None])
    expected = (np.log(densities.prod(axis=2).mean(axis=1)) - np.log(densities.mean(axis=1)).sum(axis=1)).mean()
    assert losses.total_correlation(z.float(), MEAN.float(), LOG_VARIANCE.float(), 40).item() == pytest.approx(
        expected, abs=1e-4
    )


def test_total_correlation_of_a_batch_approaches_the_gaussian_closed_form():
    rng = np.random.default_rng(0)
    mean = torch.tensor(rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 2000), dtype=torch.float32)
    z = mean + 0.5 * torch.tensor(rng.normal(size=(2000, 2)), dtype=torch.float32)
    estimate = losses.total_correlation(z, mean, torch.full_like(mean, np.log(0.25)), 10**5)
    assert estimate.item() == pytest.approx(-0.5 * np.log(1 - (0.95 / 1.25) ** 2), abs=0.04)


def test_high_beta_is_cenvae_with_ten_times_the_kl_term(pbmc):
    heavy, weighted = (
        BUILTIN[n](pbmc.data("pcs"), seed=0, epochs=1, **s) for n, s in [("highbetavae", {}), ("cenvae", {"w_kl": 10})]
    )
    assert np.array_equal(heavy, weighted)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_encoders_output_changes_with_the_graph(encoder):
    model = model_with(encoder).eval()
    default = model.encode(X, whole(GRAPH))[0]
    for kind in ("cosine", "snn", "mutual", "gaussian"):
        assert not torch.allclose(model.encode(X, whole(cell_graph(kind, POINTS, 5)))[0], default, atol=1e-3)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_encoder_keeps_its_training_scale_on_a_large_graph(encoder):
    points = make_blobs(10_500, 20, centers=8, random_state=0)[0].astype(np.float32) / 3
    data = Data(points, points, "rna", np.array([]))
    BUILTIN["ccvgae"](data, seed=0, encoder=encoder, epochs=6, lr=3e-3, n_hidden=32)
    assert 0.5 < data.notes["latent_scale_ratio"] < 2


@pytest.mark.parametrize("name", ["vae", "ccvgae-gin"])
def test_divergence_stops_training_at_once(pbmc, name):
    with pytest.raises(FloatingPointError, match="diverged in epoch 1:"):
        BUILTIN[name](pbmc.data("pcs"), seed=0, lr=1e6)
