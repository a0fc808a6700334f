"""Noise that is correlated in time: AR(1), with or without white noise on top."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.linalg import cholesky_banded
lazy from scipy.linalg.lapack import dtbtrs
lazy from scipy.ndimage import convolve1d

from confsets.toolkit import Array
from confsets_delta.noise.timeline import Timeline

# A time's weight is compared with the mean of this many around it. A judgement.
NEIGHBOURS = 25
# The least variance of an innovation, as for two times that all but coincide. A numerical
# tolerance.
MIN_INNOVATION = np.finfo(float).eps ** 0.5


def relative_weights(sizes: Array) -> Array:
    """Each time's weight over its neighbours'."""
    return np.asarray(sizes / convolve1d(sizes, np.full(NEIGHBOURS, 1 / NEIGHBOURS)))


@dataclass(frozen=True, eq=False)
class SerialNoise:
    r"""The covariance of the times' weighted sums, each over the root of its weight.

    .. math::

        \operatorname{cov}(e_s, e_t) = c\, \bigl\{(1 - \eta)\, a_s a_t\, \rho^d + \eta\,
        \delta_{st}\bigr\}

    The two times are d usual gaps apart. What lasts from time to time is alike in the response's
    units, whatever a time's exposure or number of rows. So a² is `relative_weight` to the power ρ,
    which leaves white noise as it is.

    Attributes
    ----------
    rho, nugget : float
        ρ and η.
    shared : float
        c, the variance of a time's mean over what independent rows would give it.
    log_inflation_variance : float
        The posterior variance of the logarithm of the factor by which a mean's variance grows.
    """

    timeline: Timeline
    relative_weight: Array
    rho: float
    nugget: float = 0.0
    shared: float = 1.0
    log_inflation_variance: float = 0.0

    @property
    def correlation(self) -> float:
        """(1 - η)ρ, the correlation at the usual gap."""
        return (1 - self.nugget) * self.rho

    @cached_property
    def _scales(self) -> Array:
        return np.asarray(self.relative_weight ** (self.rho / 2))[:, None]

    @cached_property
    def _differencing(self) -> Array:
        """The lower bands of D, where (De)ₜ = eₜ - ρᵈeₜ₋₁."""
        correlations = self.rho**self.timeline.gaps
        return np.array([np.ones(len(correlations)), -np.roll(correlations, -1)])

    @cached_property
    def _ldl(self) -> tuple[Array, Array]:
        """D leaves a tridiagonal covariance, LVLᵀ. These are the bands of L, and V's diagonal."""
        below = self._differencing[1]
        white = self.nugget / self._scales[:, 0] ** 2
        innovation = np.maximum(1 - np.roll(below, 1) ** 2, MIN_INNOVATION)
        diagonal = (1 - self.nugget) * innovation + white + np.roll(below**2 * white, 1)
        chol = cholesky_banded([diagonal, below * white], lower=True, check_finite=False)
        return chol / chol[0], chol[0] ** 2

    @property
    def variances(self) -> Array:
        """The innovations' variances, over that of white noise."""
        return np.asarray(self.shared * self._ldl[1] * self._scales[:, 0] ** 2)

    def innovations(self, values: Array) -> Array:
        """Each of these (T, k) values less its best linear prediction from the earlier ones."""
        differenced = _multiply(self._differencing, values / self._scales)
        if self.nugget:
            differenced = _solve(self._ldl[0], differenced, "N")
        return np.asarray(self._scales * differenced)

    def innovation_weights(self, values: Array) -> Array:
        """For (T, k) weights on the noise, the weights on its innovations."""
        weights = _solve(self._differencing, values * self._scales, "T")
        weights[:-1] += self._ldl[0][1, :-1, None] * weights[1:]
        return np.asarray(weights / self._scales)


def _multiply(bands: Array, values: Array) -> Array:
    values[1:] += bands[1, :-1, None] * values[:-1]
    return values


def _solve(bands: Array, values: Array, transpose: str) -> Array:
    return np.asarray(dtbtrs(bands, values, uplo="L", trans=transpose, diag="U")[0])
