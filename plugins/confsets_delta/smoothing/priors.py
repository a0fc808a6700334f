"""Two priors on the bandwidths, which are added to the REML deviance.

Bandwidths are in standard deviations of the inputs. The priors' forms and constants were calibrated
on kernel_shapes.py, a study of release 69ed296 that kernel_problems.py has replaced.
"""

import numpy as np

from confsets.toolkit import Array

# The deviance charged for each factor e by which a bandwidth is below one standard deviation.
NARROW_COST = 3.0


def weak_effects(widths: Array) -> tuple[float, Array]:
    r"""A prior against fits that rule out slopes or bends too weak for the data to show.

    .. math::

        \frac{1}{s} \Bigl\{\sum_j w_j^2 + \Bigl(\sum_j w_j^{-2}\Bigr)^{-2}\Bigr\}

    At the signal s, each term is the variance of the estimate of a slope, or of a bend, over its
    prior variance. The likelihood alone drops such an effect, and its interval shrinks to a point
    at zero. Returns the braces, and their derivative in the log widths.
    """
    precision = (widths**-2.0).sum()
    bend = precision**-2
    return float((widths**2).sum() + bend), 2 * widths**2 + 4 * bend / (precision * widths**2)


def narrow_kernels(widths: Array) -> tuple[float, Array]:
    r"""A prior against narrow kernels, which pure noise would otherwise often get.

    .. math::

        \sum_j \log\bigl(1 + w_j^{-3}\bigr)

    Returns that, and its derivative in the log widths.
    """
    ratios = widths**-3.0
    return float(NARROW_COST / 3 * np.log1p(ratios).sum()), -NARROW_COST * ratios / (1 + ratios)
