"""How one kernel's fit departs from plain marginal likelihood, so that its intervals cover."""

import numpy as np

from confsets.toolkit import Array

MOST_EXTRA = 2.75
# The deviance charged for each factor e by which a bandwidth is below one standard deviation.
NARROW_COST = 3.0


def floors(widths: Array) -> tuple[float, Array]:
    """A prior against fits that rule out slopes or bends too faint for the data to show.

    Left alone, the likelihood drops such an effect, and its interval shrinks to a point at zero.
    With widths in standard deviations, the prior's variance of a slope over the estimate's is
    signal / width², and of a bend about signal · (Σ width⁻²)². The deviance gains their inverses.
    Returns that gain times the signal, and its derivative in the log widths.
    """
    sharpness = (widths**-2.0).sum()
    bend = sharpness**-2
    return float((widths**2).sum() + bend), 2 * widths**2 + 4 * bend / (sharpness * widths**2)


def narrowness(widths: Array) -> tuple[float, Array]:
    """A prior against narrow kernels, which pure noise would otherwise often get."""
    ratios = widths**-3.0
    return float(NARROW_COST / 3 * np.log1p(ratios).sum()), -NARROW_COST * ratios / (1 + ratios)


def ridge_share(inputs: int) -> float:
    """The most of the best predictor's ridge that the fit keeps.

    With many inputs a smaller ridge frees hundreds of directions, and the error grows fast; there
    the bias term of the covariance does more of the work.
    """
    return float(np.clip(0.1 * inputs, 0.2, 0.7))


def relaxed(spread: Array, lines: int, count: float, least: float) -> float:
    """The share of the best predictor's ridge to fit at, given the Gram eigenvalues over it.

    The best predictor's bias is as large as its error. A fixed share of its ridge cures that
    where eigenvalues fall slowly, but a wide smooth kernel's fall so fast that it adds almost no
    flexibility. So a fit that bends, beyond its `lines` slopes, also gains degrees of freedom.
    """
    shares = np.geomspace(1, least, 60)
    edf = (spread / (spread + shares[:, None])).sum(axis=1)
    extra = min(0.2 + 1.6 * max(edf[0] - lines - 0.3, 0), MOST_EXTRA, (count - edf[0]) / 4)
    return float(np.exp(np.interp(edf[0] + extra, edf, np.log(shares))))
