"""Links from an index η to a mean μ."""

import numpy as np
lazy from scipy.special import ndtr, ndtri

from confsets.core.family import Link
from confsets.toolkit import Array, expit

# Numerical: each caps the index where the mean has long since rounded to 0 or 1, and the slope
# (1e-196 and 2e-173) has not yet underflowed to 0.
PROBIT_MAX_INDEX = 30
CLOGLOG_MAX_INDEX = 6


class Identity(Link):
    r"""The identity link.

    .. math:: \mu = \eta
    """

    def mean(self, index: Array) -> Array:
        return index

    def slope(self, index: Array) -> Array:
        return np.broadcast_to(1.0, np.shape(index))

    def curvature(self, index: Array) -> Array:
        return np.broadcast_to(0.0, np.shape(index))

    def link(self, mean: Array) -> Array:
        return mean


class Log(Link):
    r"""The log link.

    .. math:: \eta = \log \mu, \qquad \mu = \frac{d\mu}{d\eta} = \frac{d^2\mu}{d\eta^2} = e^\eta
    """

    def mean(self, index: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(index))

    slope = curvature = mean

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))


class Logit(Link):
    r"""The logit link.

    .. math:: \eta = \log \frac{\mu}{1 - \mu}, \qquad \mu = \frac{1}{1 + e^{-\eta}}

    .. math:: \frac{d\mu}{d\eta} = \mu (1 - \mu), \qquad
        \frac{d^2\mu}{d\eta^2} = \mu (1 - \mu) (1 - 2 \mu)

    Here 1 - μ is computed as the mean at -η, which keeps its digits where μ is near 1.
    """

    def mean(self, index: Array) -> Array:
        return expit(index)

    def slope(self, index: Array) -> Array:
        return np.asarray(expit(index) * expit(-index))

    def curvature(self, index: Array) -> Array:
        prob = expit(index)
        return np.asarray(prob * expit(-index) * (1 - 2 * prob))

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean) - np.log1p(-mean))


class Probit(Link):
    r"""The probit link, where Φ is the standard normal distribution function.

    .. math:: \mu = \Phi(\eta), \qquad \frac{d\mu}{d\eta} = \frac{e^{-\eta^2 / 2}}{\sqrt{2 \pi}}
    """

    def mean(self, index: Array) -> Array:
        return np.asarray(ndtr(index))

    def slope(self, index: Array) -> Array:
        index = np.clip(index, -PROBIT_MAX_INDEX, PROBIT_MAX_INDEX)
        return np.asarray(np.exp(-(index**2) / 2) / np.sqrt(2 * np.pi))

    def link(self, mean: Array) -> Array:
        return np.asarray(ndtri(mean))


class Cloglog(Link):
    r"""The complementary log-log link.

    .. math:: \eta = \log(-\log(1 - \mu)), \qquad \mu = 1 - \exp(-e^\eta)

    .. math:: \frac{d\mu}{d\eta} = \exp(\eta - e^\eta)
    """

    def mean(self, index: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(np.minimum(index, CLOGLOG_MAX_INDEX))))

    def slope(self, index: Array) -> Array:
        index = np.minimum(index, CLOGLOG_MAX_INDEX)
        return np.asarray(np.exp(index - np.exp(index)))

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-mean)))


class LogShare(Link):
    r"""The canonical link of the negative binomial distribution. Its index is below 0.

    .. math:: \eta = \log \frac{\alpha \mu}{1 + \alpha \mu}

    .. math:: \mu = \frac{1}{\alpha (e^{-\eta} - 1)}, \qquad
        \frac{d\mu}{d\eta} = \mu (1 + \alpha \mu)

    Parameters
    ----------
    alpha : float
        The dispersion α in the variance μ + αμ². At 1 the distribution is geometric.
    """

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def mean(self, index: Array) -> Array:
        return np.asarray(1 / (self.alpha * np.expm1(-index)))

    def slope(self, index: Array) -> Array:
        mean = self.mean(index)
        return np.asarray(mean * (1 + self.alpha * mean))

    def link(self, mean: Array) -> Array:
        return np.asarray(-np.log1p(1 / (self.alpha * mean)))
