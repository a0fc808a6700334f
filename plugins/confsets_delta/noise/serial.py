"""Noise that is correlated in time: AR(1), with or without white noise on top."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.linalg import cholesky_banded
lazy from scipy.linalg.lapack import dtbtrs
lazy from scipy.ndimage import convolve1d

from confsets.toolkit import Array
from confsets_delta.noise.timeline import Timeline

# A time's weight is compared with the mean of this many around it.
NEIGHBOURS = 25
LEAST_NEW = np.finfo(float).eps ** 0.5


def unevenness(sizes: Array) -> Array:
    """Each time's weight over its neighbours'."""
    return np.asarray(sizes / convolve1d(sizes, np.full(NEIGHBOURS, 1 / NEIGHBOURS)))


@dataclass(frozen=True, eq=False)
class Serial:
    """The covariance of the times' weighted sums, each over the root of its weight:

    shared · ((1 - η) aₛaₜρᵈ + η [s = t]),   for two times d usual gaps apart.

    What lasts from time to time is alike in the response's units, whatever a time's exposure or
    number of rows. So a² = `uneven` to the power ρ, which leaves white noise as it is.

    Attributes
    ----------
    persistence, nugget : float
        ρ and η.
    shared : float
        The variance of a time's mean, over what independent rows would give it.
    doubt : float
        The variance of the logarithm of the factor by which a mean's variance grows.
    """

    timeline: Timeline
    uneven: Array
    persistence: float
    nugget: float = 0.0
    shared: float = 1.0
    doubt: float = 0.0

    @property
    def correlation(self) -> float:
        """At the usual gap."""
        return (1 - self.nugget) * self.persistence

    @cached_property
    def _scales(self) -> Array:
        return np.asarray(self.uneven ** (self.persistence / 2))[:, None]

    @cached_property
    def _carried(self) -> Array:
        """D, which takes off what each time carries over from the last, as its lower bands."""
        carried = self.persistence**self.timeline.gaps
        return np.array([np.ones(len(carried)), -np.roll(carried, -1)])

    @cached_property
    def _root(self) -> tuple[Array, Array]:
        """D leaves a tridiagonal covariance, LVLᵀ. These are the bands of L, and V's diagonal."""
        below, white = self._carried[1], self.nugget / self._scales[:, 0] ** 2
        new = np.maximum(1 - np.roll(below, 1) ** 2, LEAST_NEW)
        diagonal = (1 - self.nugget) * new + white + np.roll(below**2 * white, 1)
        root = cholesky_banded([diagonal, below * white], lower=True, check_finite=False)
        return root / root[0], root[0] ** 2

    @property
    def variances(self) -> Array:
        """Those of the innovations, over the noise's."""
        return np.asarray(self.shared * self._root[1] * self._scales[:, 0] ** 2)

    def innovations(self, values: Array) -> Array:
        """What is new at each time in (T, k) values."""
        new = _times(self._carried, values / self._scales)
        return np.asarray(self._scales * (_solve(self._root[0], new, "N") if self.nugget else new))

    def felt(self, values: Array) -> Array:
        """For (T, k) weights on the noise, the weights on its innovations."""
        found = _solve(self._carried, values * self._scales, "T")
        found[:-1] += self._root[0][1, :-1, None] * found[1:]
        return np.asarray(found / self._scales)


def _times(bands: Array, values: Array) -> Array:
    values[1:] += bands[1, :-1, None] * values[:-1]
    return values


def _solve(bands: Array, values: Array, transpose: str) -> Array:
    return np.asarray(dtbtrs(bands, values, uplo="L", trans=transpose, diag="U")[0])
