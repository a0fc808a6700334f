"""How much more noise a fit's curves meet than the residuals' mean square says.

A curve bends most freely at the rows of high leverage. If those are the noisy ones, as large
counts, heavy sampling weights and the tail of a skewed input often are, REML takes their noise for
signal.
"""

import numpy as np

from confsets.toolkit import Array

# Where the noise may well be even, the excess must pass this many standard errors, and this size.
SIGNIFICANT, LEAST = 3.0, 0.25


def design_effect(
    squares: Array, leverages: Array, free: Array, frequencies: Array, even: bool
) -> float:
    """The mean of the squared Pearson residuals with the leverages as weights, over the plain one.

    A fit leaves the share `free` of each row's noise in its residual.
    """
    shares = frequencies * leverages * free
    plain = frequencies @ squares / (frequencies @ free)
    if not (plain > 0 and shares.any()):
        return 1.0
    shares /= shares.sum()
    ratio = float(shares @ (squares / free) / plain)
    if even:
        variance = 2 * max(shares @ (shares / frequencies) - 1 / frequencies.sum(), 0)
        return ratio if ratio > 1 + max(SIGNIFICANT * np.sqrt(variance), LEAST) else 1.0
    return max(ratio, np.finfo(float).eps)
