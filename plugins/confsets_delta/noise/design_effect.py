"""How much more noise a fit's curves meet than the residuals' mean square says.

A curve bends most freely at the rows of high leverage. If those are the noisy ones, as large
counts, heavy sampling weights and the tail of a skewed input often are, REML takes their noise for
signal.
"""

import numpy as np

from confsets.toolkit import Array

# Where the noise may well be even, the excess must pass this many standard errors, and this size.
SIGNIFICANT, LEAST = 3.0, 0.25
# A row that is left out is taken to have at least this share of the information from the others.
LEAST_FREE = 0.3


def free_shares(leverages: Array) -> Array:
    """The share of each row's noise that a fit leaves in its residual."""
    found = 1 - leverages
    return np.asarray(np.maximum(found, LEAST_FREE, out=found))


def design_effect(squares: Array, leverages: Array, frequencies: Array, even: bool) -> float:
    """The mean of the squared Pearson residuals with the leverages as weights, over the plain one.

    A row's `squares` are summed over its occurrences.
    """
    shares = free_shares(leverages)
    plain = squares.sum() / np.einsum("i,i", frequencies, shares)
    shares *= leverages
    total = np.einsum("i,i", frequencies, shares)
    if not (plain > 0 and total > 0):
        return 1.0
    ratio = float(leverages @ squares / total / plain)
    if even:
        excess = np.einsum("i,i,i", frequencies, shares, shares) / total**2 - 1 / frequencies.sum()
        return ratio if ratio > 1 + max(SIGNIFICANT * np.sqrt(2 * max(excess, 0)), LEAST) else 1.0
    return max(ratio, np.finfo(float).eps)
