"""Reference distributions: t for one value, Hotelling for a set, simulation for a band."""

import numpy as np
lazy from scipy.special import chdtrc, chdtri, fdtrc, fdtri, ndtr, stdtr, stdtrit

from confsets.toolkit import Array, blocks
from confsets_delta.inference import Inference

# The draws behind a band: its Monte Carlo error is then about 1% of the quantile.
BAND_DRAWS = 10_000
# With fewer draws than this expected beyond the quantile, a band is Bonferroni's. A judgement.
MIN_TAIL_DRAWS = 10
# Below this share of a value's error, its independent part is drawn with the rest. A judgement.
MIN_INDEPENDENT_SHARE = 0.3
# A direction of the correlation matrix with less variance than this is not drawn. A numerical
# tolerance.
MIN_EIGENVALUE = 1e-8
# Past this the t and F distributions are their limits, and SciPy's take no infinity.
INFINITE_DOF = 1e9


def t_quantile(alpha: float, df: Array | float) -> Array:
    r"""The two-sided critical value of Student's t.

    .. math::

        q = t_\nu^{-1}(1 - \alpha/2)
    """
    return np.asarray(-stdtrit(np.minimum(df, INFINITE_DOF), alpha / 2))


def t_pvalue(statistic: Array, df: Array | float) -> Array:
    """P(|T| ≥ |statistic|), for T from Student's t on `df`."""
    return np.asarray(2 * stdtr(np.minimum(df, INFINITE_DOF), -np.abs(statistic)))


def standardised(gap: Array, error: Array) -> Array:
    """gap / error, where no gap is no evidence even if the error is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap == 0, 0.0, gap / error)


def _hotelling(dimension: float, df: float) -> tuple[float, float]:
    """The factor and the denominator degrees of freedom that make T² an F."""
    denominator = max(df - dimension + 1, min(df, 2.0))
    return dimension * (denominator + dimension - 1) / denominator, denominator


def radius_squared(alpha: float, dimension: float, df: float) -> float:
    r"""The critical value of Hotelling's T², for k = `dimension` and ν = `df`.

    .. math::

        c = \frac{k (m + k - 1)}{m} F_{k,m}^{-1}(1 - \alpha), \qquad
        m = \max\{\nu - k + 1, \min(\nu, 2)\}

    For infinite ν it is the quantile of χ² on k degrees of freedom.
    """
    if df >= INFINITE_DOF:
        return float(chdtri(dimension, alpha))
    factor, denominator = _hotelling(dimension, df)
    return float(factor * fdtri(dimension, denominator, 1 - alpha))


def distance_pvalue(distance: Array, dimension: float, df: float) -> Array:
    """The α at which `radius_squared` is this squared Mahalanobis distance."""
    if df >= INFINITE_DOF:
        return np.asarray(chdtrc(dimension, distance))
    factor, denominator = _hotelling(dimension, df)
    return np.asarray(fdtrc(dimension, denominator, distance / factor))


def largest_deviations(inference: Inference, rng: np.random.Generator) -> Array:
    r"""Draws of the largest standardised error over all the values.

    .. math::

        M = \max_j |Z_j| / \sqrt{\Sigma_{jj}}, \qquad Z \sim N(0, \Sigma)
    """
    errors = np.sqrt(inference.variance)
    root = standardised(inference.root, errors[:, None])
    independent = standardised(np.sqrt(inference.independent + np.zeros(len(errors))), errors)
    # A small unspanned part is smooth along a fine grid, so independent draws would overstate it.
    small = independent < MIN_INDEPENDENT_SHARE
    root = root / np.sqrt(1 - (independent * small) ** 2)[:, None]
    independent = independent * ~small
    if root.shape[1] > 1:
        root = _fewest_columns(root)
    draws = rng.standard_normal((root.shape[1], BAND_DRAWS), dtype=np.float32)
    largest = np.zeros(BAND_DRAWS)
    for part in blocks(len(root), BAND_DRAWS, 2**20):
        deviations = root[part].astype(np.float32) @ draws
        if independent[part].any():
            noise = rng.standard_normal(deviations.shape, np.float32)
            deviations += independent[part, None] * noise
        largest = np.maximum(largest, np.abs(deviations).max(axis=0))
    return largest


def _fewest_columns(root: Array) -> Array:
    """Another square root of `root @ root.T`, with as many columns as its rank."""
    wide = root.shape[0] < root.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(root @ root.T if wide else root.T @ root)
    kept = eigenvalues > MIN_EIGENVALUE
    if wide:
        return np.asarray(eigenvectors[:, kept] * np.sqrt(eigenvalues[kept]))
    return np.asarray(root @ eigenvectors[:, kept])


def pointwise_alpha(alpha: float, largest: Array, count: int) -> float:
    r"""The α for each of k = `count` values at which all of them hold at once.

    .. math::

        \alpha^* = \operatorname{clip}\{2\Phi(-M_{1-\alpha}),\ \alpha/k,\ \alpha\}

    Φ is the normal distribution function, and M₁₋α a quantile of the draws `largest`.
    """
    if alpha * len(largest) < MIN_TAIL_DRAWS:
        return alpha / count
    return float(np.clip(2 * ndtr(-np.quantile(largest, 1 - alpha)), alpha / count, alpha))
