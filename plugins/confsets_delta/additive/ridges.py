"""The ridges of the coefficients that are meant to be unpenalised.

Every level of a factor has a column, so the columns are never independent. A tiny ridge picks one
solution, and moves no estimable quantity by more than rounding. One that the data cannot estimate,
such as the slope of an input that is constant within a factor's levels, gets a very wide interval.
"""

import numpy as np

from confsets.toolkit import Array

# The tiny ridge, as a share of the column's own information. A numerical tolerance.
JITTER = 1e-10
# A loss that is no likelihood may put all its curvature in a few rows, so it needs this much more.
ROBUST_JITTER_FACTOR = 1000.0
# A coefficient that diverges, as for a level with no events, gets a normal prior with this
# deviation on the link's scale: for a slope, per standard deviation of its input. A judgement.
WEAK_PRIOR_SD = 3.0
# A factor with more levels gets this wider prior. A panel may have many units that diverge, and if
# those were shrunk as much they would confound the slopes. A judgement.
MANY_LEVELS = 12
WIDE_PRIOR_SD = 15.0
# A coefficient whose ridge is this many times its information stays at 0. A numerical tolerance.
PINNED_RIDGE = 1e5


def precisions(diverging: Array) -> Array:
    """The weak prior's precision for each of a block's `diverging` coefficients, and else 0."""
    deviation = WIDE_PRIOR_SD if len(diverging) > MANY_LEVELS else WEAK_PRIOR_SD
    return diverging / deviation**2


def untuned(information: Array, weak: Array, noise: float, intercept: bool) -> Array:
    """σ² times a `weak` prior's precision, or else 10⁻¹⁰ of the Gram matrix's diagonal."""
    jitter = JITTER * np.where(information > 0, information, information.max())
    ridges = np.where(weak > 0, noise * weak, jitter)
    if intercept:
        ridges[-1] = 0
    return ridges
