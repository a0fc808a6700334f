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


def untuned(information: Array, weak: Array, noise: float, intercept: bool) -> Array:
    """The ridges, given the Gram matrix's diagonal and which coefficients run off."""
    ridges = FAINT * np.where(information > 0, information, information.max())
    ridges[weak] = noise / WEAK_DEVIATION**2
    ridges[-1] *= not intercept
    return ridges
