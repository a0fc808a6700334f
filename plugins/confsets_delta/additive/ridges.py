"""The ridges of the coefficients that are meant to be unpenalised.

Every level of a factor has a column, so the columns are never independent. A faint ridge picks one
solution, and moves no estimable quantity by more than rounding. One that the data cannot estimate,
such as the slope of an input that is constant within a factor's levels, gets a vast interval.
"""

import numpy as np

from confsets.toolkit import Array

# As a share of the column's own information.
FAINT = 1e-10
# A loss that is no likelihood may put all its curvature in a few rows, so it needs this much more.
UNEVEN = 1000.0
# A coefficient that runs off to infinity, as for a level with no events, gets a normal prior with
# this deviation on the link's scale: for a slope, per standard deviation of its input.
WEAK_DEVIATION = 3.0
# A panel may have many such units. Shrunk as much, they would confound the slopes.
MANY_LEVELS, WIDE_DEVIATION = 12, 15.0
# A column whose ridge is this many times its information stays at 0.
HELD = 1e5


def precisions(running: Array) -> Array:
    """The prior's for one block, given which of its coefficients run off; 0 for the others."""
    return running / (WIDE_DEVIATION if len(running) > MANY_LEVELS else WEAK_DEVIATION) ** 2


def untuned(information: Array, weak: Array, noise: float, intercept: bool) -> Array:
    """The ridges, given the Gram matrix's diagonal and the `weak` priors' precisions."""
    faint = FAINT * np.where(information > 0, information, information.max())
    ridges = np.where(weak > 0, noise * weak, faint)
    ridges[-1] *= not intercept
    return ridges
