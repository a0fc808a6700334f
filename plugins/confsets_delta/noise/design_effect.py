"""How much more noise a fit's curves meet than the residuals' mean square says.

A curve bends most freely at the rows of high leverage. If those are the noisy ones, as large
counts, heavy sampling weights and the tail of a skewed input often are, REML takes their noise for
signal.
"""

import numpy as np

from confsets.toolkit import Array

# Where the noise may well be even, the excess must pass this many standard errors, and this size.
# Calibrated on kernel_problems.py.
MIN_Z_SCORE = 3.0
MIN_EXCESS = 0.25
# One minus a leverage is taken to be at least this. A judgement, checked by kernel_problems.py.
MIN_RESIDUAL_SHARE = 0.3


def residual_shares(leverages: Array) -> Array:
    """max(1 - h, 0.3): the share of each row's noise that a fit leaves in its residual."""
    shares = 1 - leverages
    return np.asarray(np.maximum(shares, MIN_RESIDUAL_SHARE, out=shares))


def design_effect(squares: Array, leverages: Array, frequencies: Array, tested: bool) -> float:
    r"""The noise variance with the leverages as weights, over the unweighted one.

    .. math::

        \frac{\sum_i h_i r_i^2 \big/ \sum_i h_i (1 - h_i)}{\sum_i r_i^2 \big/ \sum_i (1 - h_i)}

    r² is `squares`, the squared Pearson residuals summed over each row's occurrences, and 1 - h is
    `residual_shares`. If `tested`, the ratio is 1 unless it passes 1 by three standard errors and
    by a quarter.
    """
    shares = residual_shares(leverages)
    unweighted = squares.sum() / np.einsum("i,i", frequencies, shares)
    weights = shares * leverages
    total = np.einsum("i,i", frequencies, weights)
    if not (unweighted > 0 and total > 0):
        return 1.0
    ratio = float(leverages @ squares / total / unweighted)
    if not tested:
        return max(ratio, np.finfo(float).eps)
    concentration = np.einsum("i,i,i", frequencies, weights, weights) / total**2
    error = np.sqrt(2 * max(concentration - 1 / frequencies.sum(), 0))
    return ratio if ratio > 1 + max(MIN_Z_SCORE * error, MIN_EXCESS) else 1.0
