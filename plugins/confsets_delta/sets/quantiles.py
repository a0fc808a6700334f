"""Reference distributions: t for one value, Hotelling for a set, simulation for a band."""

import numpy as np
lazy from scipy.special import chdtrc, chdtri, fdtrc, fdtri, ndtr, stdtr, stdtrit

from confsets.toolkit import Array, blocks
from confsets_delta.inference import Inference

BAND_DRAWS = 10_000
# The share of an error below which its independent part is drawn with the rest.
FAINT_SHARE = 0.3
# Past this the t and F distributions are their limits, and SciPy's take no infinity.
ENDLESS = 1e9


def t_quantile(alpha: float, df: Array | float) -> Array:
    """The two-sided critical value."""
    return np.asarray(-stdtrit(np.minimum(df, ENDLESS), alpha / 2))


def t_pvalue(statistic: Array, df: Array | float) -> Array:
    return np.asarray(2 * stdtr(np.minimum(df, ENDLESS), -np.abs(statistic)))


def standardised(gap: Array, error: Array) -> Array:
    """gap / error, where no gap is no evidence even if the error is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap == 0, 0.0, gap / error)


def _hotelling(dimension: float, df: float) -> tuple[float, float]:
    """The factor and the denominator degrees of freedom that make T² an F."""
    denominator = max(df - dimension + 1, min(df, 2.0))
    return dimension * (denominator + dimension - 1) / denominator, denominator


def radius_squared(alpha: float, dimension: float, df: float) -> float:
    if df >= ENDLESS:
        return float(chdtri(dimension, alpha))
    factor, denominator = _hotelling(dimension, df)
    return float(factor * fdtri(dimension, denominator, 1 - alpha))


def distance_pvalue(distance: Array, dimension: float, df: float) -> Array:
    if df >= ENDLESS:
        return np.asarray(chdtrc(dimension, distance))
    factor, denominator = _hotelling(dimension, df)
    return np.asarray(fdtrc(dimension, denominator, distance / factor))


def largest_deviations(inference: Inference, rng: np.random.Generator) -> Array:
    """Draws of the largest standardised error over all the values."""
    errors = np.sqrt(inference.variance)
    root = standardised(inference.root, errors[:, None])
    loose = standardised(np.sqrt(inference.independent + 0 * errors), errors)
    # A small unseen part is smooth along a fine grid, so independent draws would overstate it.
    faint = loose < FAINT_SHARE
    root, loose = root / np.sqrt(1 - (loose * faint) ** 2)[:, None], loose * ~faint
    if root.shape[1] > 1:  # drop the directions that no value feels
        small = root if root.shape[0] < root.shape[1] else root.T
        spread, turn = np.linalg.eigh(small @ small.T)
        felt = spread > 1e-8
        root = turn[:, felt] * np.sqrt(spread[felt]) if small is root else root @ turn[:, felt]
    draws = rng.standard_normal((root.shape[1], BAND_DRAWS), dtype=np.float32)
    largest = np.zeros(BAND_DRAWS)
    for part in blocks(len(root), BAND_DRAWS, 2**20):
        deviations = root[part].astype(np.float32) @ draws
        if loose[part].any():
            deviations += loose[part, None] * rng.standard_normal(deviations.shape, np.float32)
        largest = np.maximum(largest, np.abs(deviations).max(axis=0))
    return largest


def pointwise_alpha(alpha: float, largest: Array, count: int) -> float:
    """The level for each value at which all `count` of them hold at once."""
    if alpha * len(largest) < 10:  # too far in the tail for the draws: Bonferroni
        return alpha / count
    return float(np.clip(2 * ndtr(-np.quantile(largest, 1 - alpha)), alpha / count, alpha))
