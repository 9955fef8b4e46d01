"""Seven metrics of the covariance's eigenvalues."""

import numpy as np
from scipy.special import expit

from scsweep.tasks.score.declaration import Undefined, Values, undefined

from . import INTRINSIC

# Below this share of the largest, an eigenvalue is float32 rounding noise.
_ZERO = 1e-12


def intrinsic_metrics(points: np.ndarray) -> Values:
    n, d = points.shape
    if d < 3:
        return undefined(INTRINSIC, f"the spectrum metrics need 3 dimensions, and the embedding has {d}")
    singular = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    relative = (singular / singular[0]) ** 2
    live = relative[relative > _ZERO]
    shares = live / live.sum()
    gaps = -np.diff(np.log(live))

    # ln(λ + 1e-10), in logs because λ may overflow.
    log_eigenvalues = np.full(d, -np.inf)
    log_eigenvalues[: len(live)] = 2 * np.log(singular[: len(live)]) - np.log(n - 1)
    slope = np.polyfit(np.arange(d), np.logaddexp(log_eigenvalues, np.log(1e-10)), 1)[0]
    decay = expit(-slope)

    needed = [np.searchsorted(np.cumsum(shares), share) + 1 for share in (0.8, 0.9, 0.95)]
    # With equal eigenvalues none exceeds the mean; the drop to a zero eigenvalue is the largest gap.
    above_mean = max(1, int((shares > 1 / d).sum()))
    elbow = len(live) if len(live) < d else gaps.argmax() + 1
    unused_shares = [1 - (k - 1) / (d - 1) for k in (*needed, above_mean, elbow)]
    dimensionality = np.mean([*unused_shares, decay])

    spectral_decay = 0.6 * decay + 0.4 * shares[0]
    participation = 1 - 1 / (len(live) * (shares**2).sum())
    noise = shares[2:].sum()
    resilience = min(1.0, shares[:2].sum() / (10 * noise)) if noise else 1.0

    anisotropy: float | Undefined
    overall: float | Undefined
    if len(live) == 1:
        anisotropy = overall = Undefined("anisotropy needs two non-zero eigenvalues, and the cells lie on a line")
    else:
        anisotropy = float(
            0.25 * np.tanh(gaps.sum() / 4)
            + 0.25 * np.tanh(gaps.mean() / 2)
            + 0.2 * np.tanh(gaps.var())
            + 0.15 * (1 + (shares * np.log(shares)).sum() / np.log(len(live)))
            + 0.1 * np.tanh(np.log1p(shares[0] / shares[1:].sum()) / 2)
            + 0.05 * participation
        )
        core = (dimensionality + spectral_decay + participation + anisotropy) / 4
        overall = 0.5 * core + 0.3 * shares[0] + 0.2 * resilience
    return {
        "manifold_dimensionality": dimensionality,
        "spectral_decay": spectral_decay,
        "participation_ratio": participation,
        "anisotropy": anisotropy,
        "trajectory_directionality": shares[0],
        "noise_resilience": resilience,
        "intrinsic_overall": overall,
    }
