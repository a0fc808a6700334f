"""The marginal likelihood as a function of the ridge: one eigendecomposition serves them all."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_delta.linalg import RSS_TOLERANCE, TINY

# The grid of signals that is searched: the prior's variance over that of the mean of all the rows.
SIGNALS = np.exp(np.arange(np.log(1e-2), np.log(1e12), 0.5))
# The best of them is refined by parabolas through points this far apart in the logarithm.
REFINING_STEPS = (0.5, 0.1)


@dataclass(frozen=True)
class RidgeOptimum:
    """The best ridge for one set of features, with the standardised residuals there."""

    deviance: float
    ridge: float
    noise: float
    signal: float
    at_edge: bool
    edf: float
    residuals: Array | None = None


def optimal_ridge(
    eigenvalues: Array,
    rhs: Array,
    response_ss: float,
    count: float,
    noise: float | None,
    information: float,
    prior_weight: float,
) -> RidgeOptimum:
    r"""The ridge ρ that minimises the REML deviance, with its prior.

    .. math::

        m \log \mathrm{RSS} + \sum_k \log\Bigl(1 + \frac{\ell_k}{\rho}\Bigr) + \frac{c}{s}, \qquad
        \mathrm{RSS} = z^\top z - \sum_k \frac{b_k^2}{\ell_k + \rho}, \qquad s = \frac{I}{\rho}

    The ℓₖ are the Gram matrix's `eigenvalues`, and the bₖ (`rhs`) their directions' products with
    the response z. m is `count`, I is `information`, and c is `prior_weight`, from
    `priors.weak_effects`. If the `noise` σ² is known, the first term is RSS/σ².
    """

    def profile(signals: Array) -> tuple[Array, Array]:
        ridges = information / signals[:, None]
        explained = (rhs**2 / (eigenvalues + ridges)).sum(axis=1)
        rss = np.maximum(response_ss - explained, RSS_TOLERANCE * response_ss + TINY)
        misfit = rss / noise if noise else count * np.log(rss)
        return misfit + np.log1p(eigenvalues / ridges).sum(axis=1) + prior_weight / signals, rss

    best = int(profile(SIGNALS)[0].argmin())
    signal = SIGNALS[best]
    if 0 < best < len(SIGNALS) - 1:
        for step in REFINING_STEPS:
            signal *= np.exp(step * vertex(profile(signal * np.exp([-step, 0, step]))[0]))
    (deviance,), (rss,) = profile(np.array([signal]))
    ridge = information / signal
    edf = float((eigenvalues / (eigenvalues + ridge)).sum())
    return RidgeOptimum(
        deviance, ridge, noise or rss / count, signal, best == len(SIGNALS) - 1, edf
    )


def vertex(values: Array) -> float:
    """Where a parabola through the values at -1, 0 and 1 is lowest, within that range."""
    curvature = values[0] - 2 * values[1] + values[2]
    if not 0 < curvature < np.inf:
        return 0.0
    return float(np.clip((values[0] - values[2]) / (2 * curvature), -1, 1))
