"""The share c of REML's ridge at which one kernel is fitted, so that its intervals cover.

c is the lesser of `share_for_inputs` and `share_for_extra_edf`. The constants were calibrated on
kernel_shapes.py, a study of release 69ed296 that kernel_problems.py has replaced.
"""

import numpy as np

from confsets.toolkit import Array

# c is at most this for each input, within this range.
SHARE_PER_INPUT = 0.1
SHARE_RANGE = (0.2, 0.7)
# The extra edf: this many, and so many more for each edf of bending past a threshold, up to a cap.
BASE_EXTRA_EDF = 0.2
EXTRA_PER_BEND = 1.6
BEND_THRESHOLD = 0.3
MAX_EXTRA_EDF = 2.75
# They take at most this share of the residual degrees of freedom.
MAX_RESIDUAL_SHARE = 0.25
# The points of the grid of c on which the edf are interpolated. A numerical tolerance.
GRID_POINTS = 60


def share_for_inputs(inputs: int) -> float:
    r"""The most that c can be, for d inputs.

    .. math::

        \operatorname{clip}(d / 10,\ 0.2,\ 0.7)

    With many inputs a smaller ridge frees hundreds of directions, and the error grows fast; there
    the bias term of the covariance does more of the work.
    """
    return float(np.clip(SHARE_PER_INPUT * inputs, *SHARE_RANGE))


def share_for_extra_edf(eigenvalues: Array, inputs: int, count: float, min_share: float) -> float:
    r"""The c at which the fit has gained a few degrees of freedom on REML's.

    .. math::

        e(c) = \sum_k \frac{\ell_k}{\ell_k + c}, \qquad
        e(c) - e(1) = \min\Bigl\{0.2 + 1.6\, (e(1) - d - 0.3)_+,\ 2.75,\ \frac{n - 1
        - e(1)}{4}\Bigr\}

    The ℓₖ are the Gram matrix's `eigenvalues` over REML's ridge, d is `inputs` and n - 1 is
    `count`. At REML's ridge the bias is as large as the error. A fixed share cures that where the
    eigenvalues fall slowly, but a wide smooth kernel's fall so fast that it adds almost no
    flexibility.
    """
    shares = np.geomspace(1, min_share, GRID_POINTS)
    edf = (eigenvalues / (eigenvalues + shares[:, None])).sum(axis=1)
    wanted = BASE_EXTRA_EDF + EXTRA_PER_BEND * max(edf[0] - inputs - BEND_THRESHOLD, 0)
    extra = min(wanted, MAX_EXTRA_EDF, MAX_RESIDUAL_SHARE * (count - edf[0]))
    return float(np.exp(np.interp(edf[0] + extra, edf, np.log(shares))))
