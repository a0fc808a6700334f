"""The marginal likelihood of a kernel fit, read as a Gaussian process with noisy observations.

The responses have variance noise / weight, the function has covariance (noise / ridge) · k, and
an intercept is integrated out. Everything is a deviance: -2 log-likelihood, up to a constant.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import confsets as cs
from confsets.toolkit import Array
from confsets_delta.tuning import caution

MOST_RANK = 400
GOLDEN = (np.sqrt(5) - 1) / 2
# The prior's variance over that of the mean of all the rows: the range that the ridge may span.
SIGNALS = np.exp(np.arange(np.log(1e-2), np.log(1e12), 0.5))


@dataclass(frozen=True, eq=False)
class Working:
    """Weighted responses at a few points.

    Attributes
    ----------
    noise : float or None
        The variance at unit weight, if it is known.
    within : (float, float)
        A sum of squares that the points' means leave out, and its degrees of freedom.
    groups, correlation
        Clusters, and the variance of their random intercepts over the noise.
    """

    points: Array
    weights: Array
    response: Array
    intercept: bool
    noise: float | None = None
    within: tuple[float, float] = (0.0, 0.0)
    groups: Array | None = None
    correlation: float = 0.0

    @cached_property
    def _clusters(self) -> tuple[Array, Array, float]:
        from scipy.sparse import csr_array

        assert self.groups is not None
        members = csr_array((np.sqrt(self.weights), (self.groups, np.arange(len(self.groups)))))
        totals = np.bincount(self.groups, self.weights)
        inflation = 1 + self.correlation * totals
        return members, (1 - inflation**-0.5) / totals, float(np.log(inflation).sum())

    def _decorrelated(self, values: Array) -> Array:
        if not self.correlation:
            return values
        members, shrinkage, _ = self._clusters
        return np.asarray(values - members.T @ (shrinkage[:, None] * (members @ values)))

    @cached_property
    def _constant(self) -> Array:
        return self._decorrelated(np.sqrt(self.weights)[:, None])[:, 0]

    @cached_property
    def information(self) -> float:
        """The precision of the mean of all the responses, at unit noise."""
        return float(self._constant @ self._constant)

    @property
    def log_determinant(self) -> float:
        clusters = self._clusters[2] if self.correlation else 0.0
        return clusters + self.intercept * float(np.log(self.information))

    def whitened(self, values: Array) -> Array:
        """(q, k) values in coordinates where the noise is white and the intercept is gone."""
        values = self._decorrelated(values * np.sqrt(self.weights)[:, None])
        if self.intercept:
            values -= self._constant[:, None] * (self._constant @ values / self.information)
        return values

    def whitened_back(self, values: Array) -> Array:
        """The transpose of `whitened`, for values that are already free of the intercept."""
        return np.asarray(self._decorrelated(values) * np.sqrt(self.weights)[:, None])


@dataclass(frozen=True)
class Peak:
    """The best ridge for one set of features."""

    deviance: float
    ridge: float
    noise: float
    at_edge: bool
    edf: float
    rank: int


def best_ridge(
    spread: Array,
    pulls: Array,
    total: float,
    count: float,
    noise: float | None,
    information: float,
    stiffness: float,
) -> Peak:
    """Search the ridge, given the features' Gram eigenvalues and their products with the response.

    `total` is the response's sum of squares, on `count` degrees of freedom. The deviance is
    raised by `stiffness` over the signal; see `caution.floors`.
    """

    def profile(signals: Array) -> tuple[Array, Array]:
        ridges = information / signals[:, None]
        left = np.maximum(
            total - (pulls**2 / (spread + ridges)).sum(axis=1), 1e-13 * total + 1e-300
        )
        misfit = count * np.log(left) if noise is None else left / noise
        return misfit + np.log1p(spread / ridges).sum(axis=1) + stiffness / signals, left

    best = int(profile(SIGNALS)[0].argmin())
    signal = SIGNALS[best]
    if 0 < best < len(SIGNALS) - 1:
        for step in (0.5, 0.1):
            signal *= np.exp(step * vertex(profile(signal * np.exp([-step, 0, step]))[0]))
    (deviance,), (left,) = profile(np.array([signal]))
    ridge = information / signal
    edf = float((spread / (spread + ridge)).sum())
    return Peak(deviance, ridge, noise or left / count, best == len(SIGNALS) - 1, edf, len(spread))


def vertex(heights: Array) -> float:
    """Where a parabola through heights at -1, 0 and 1 is lowest, within that range."""
    bend = heights[0] - 2 * heights[1] + heights[2]
    return (
        float(np.clip((heights[0] - heights[2]) / (2 * bend), -1, 1)) if 0 < bend < np.inf else 0.0
    )


class Evidence:
    """The deviance at given bandwidths, with the ridge and the noise at their best.

    Bandwidths are in multiples of `scale`, the inputs' standard deviations.
    """

    def __init__(self, working: Working, kernel: cs.Kernel, origin: Array, scale: Array) -> None:
        self.kernel, self.signal = kernel, 100.0 * len(working.points)
        self.varying = np.ptp(working.points, axis=0) > 0
        # Rounded in standard units, data in any units are the same to the last bit, and so is
        # the path of the search.
        if not kernel.fixed:
            working = replace(working, points=_rounded((working.points - origin) / scale))
            origin, scale = 0 * origin, 1 + 0 * scale
        self.origin, self.scale = origin, scale
        self.mass = float(working.weights.mean())
        centre = np.average(working.response, weights=working.weights) * working.intercept
        response = working.response - centre
        self.size = float(np.sqrt(np.average(response**2, weights=working.weights)))
        if self.size <= 1e-14 * abs(centre):  # a constant, but for rounding
            self.size, response = 0.0, 0 * response
        unit = self.mass * (self.size or 1.0) ** 2
        self.unit = unit
        self.working = replace(
            working,
            weights=_rounded(working.weights / self.mass),
            response=_rounded(response / (self.size or 1.0)),
            noise=working.noise and float(_rounded(np.array(working.noise / unit))),
            within=(float(_rounded(np.array(working.within[0] / unit))), working.within[1]),
        )
        points = self.working.points
        # An order with no period, which could otherwise fall in step with a lattice.
        self.candidates = points[np.argsort(np.arange(len(points)) * GOLDEN % 1)[:MOST_RANK]]
        self.rank = 30
        self._peaks: dict[tuple[float, ...], tuple[Peak, float]] = {}

    def correlate(self, correlation: float) -> None:
        self.working = replace(self.working, correlation=correlation)

    def peak(self, widths: Array) -> Peak:
        """The peak in the data's own units."""
        known = self._peaks.get((*widths, self.working.correlation))
        found, self.signal = known or (self._evaluate(widths, False)[0], self.signal)
        return replace(found, ridge=found.ridge * self.mass, noise=found.noise * self.unit)

    def spread(self, widths: Array, depth: float) -> Array:
        """The Gram eigenvalues in the data's own units, down to `depth` times the last ridge."""
        kernel = self.kernel.scaled(self.origin, self.scale * widths)
        factor = self._factor(kernel, max(0.3 * depth / self.signal, 1e-13))
        features = self.working.whitened(factor.features(self.working.points))
        return np.asarray(np.linalg.eigvalsh(features.T @ features).clip(0) * self.mass)

    def with_gradient(self, log_widths: Array) -> tuple[float, Array]:
        peak, gradient = self._evaluate(np.exp(log_widths), True)
        return peak.deviance, gradient

    def stiffness(self, widths: Array) -> tuple[float, Array]:
        gradient = np.zeros(len(widths))
        if not self.varying.any():
            return 0.0, gradient
        value, gradient[self.varying] = caution.floors(widths[self.varying])
        return value, gradient

    def _factor(self, kernel: cs.Kernel, tolerance: float) -> cs.Factor:
        """Pivots are picked from a few times as many candidates as the rank needs."""
        while True:
            count = min(int(2.5 * self.rank) + 30, len(self.candidates))
            factor = kernel.factor(self.candidates[:count], tolerance, MOST_RANK)
            self.rank = factor.rank
            if count == len(self.candidates) or 2 * factor.rank < count:
                return factor

    def _evaluate(self, widths: Array, with_gradient: bool) -> tuple[Peak, Array]:
        working = self.working
        kernel = self.kernel.scaled(self.origin, self.scale * widths)
        size = float(kernel.diagonal(self.candidates).mean())
        if not size < 1e30:  # an exponential kernel at a small bandwidth
            return Peak(1e30, 1.0, 1.0, True, 0.0, 0), np.zeros(len(widths))
        response = working.whitened(working.response[:, None])[:, 0]
        stiffness, stiffening = self.stiffness(widths)
        while True:
            # What the factor leaves out must be faint beside the noise, as far as that is known.
            tolerance = max(min(0.3 / self.signal, 1e-3), 1e-13)
            factor = self._factor(kernel, tolerance)
            features = working.whitened(factor.features(working.points))
            spread, turn = np.linalg.eigh(features.T @ features)
            spread, pulls = np.maximum(spread, 0), response @ features @ turn
            peak = best_ridge(
                spread,
                pulls,
                response @ response + working.within[0],
                max(len(response) - working.intercept + working.within[1], 1),
                working.noise,
                working.information * (size or 1.0),
                stiffness,
            )
            self.signal = working.information * (size or 1.0) / peak.ridge
            if tolerance * self.signal < 2 or tolerance == 1e-13:
                break
        cost, slope = caution.narrowness(widths)
        peak = replace(peak, deviance=peak.deviance + working.log_determinant + cost)
        self._peaks[*widths, working.correlation] = peak, self.signal
        if not with_gradient:
            return peak, stiffening

        # The features stand for K_np K_pp⁻¹ K_pn, so the bandwidth acts through two matrices.
        inverse = (turn / (spread + peak.ridge)) @ turn.T
        coef = turn @ (pulls / (spread + peak.ridge))
        surprise = np.outer(response - features @ coef, coef / peak.noise)
        outer = factor.expand(working.whitened_back(features @ inverse - surprise))
        inner = np.eye(len(coef)) - peak.ridge * (inverse + np.outer(coef, coef / peak.noise))
        inner = factor.expand(factor.expand(inner).T)
        gradient = self.kernel.width_derivative(
            self.origin,
            self.scale * widths,
            np.vstack([working.points, factor.pivots]),
            factor.pivots,
            np.vstack([2 * outer, -inner]),
        )
        return peak, gradient + slope + stiffening / self.signal


def _rounded(values: Array) -> Array:
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, 26)), exponent - 26)
    return np.where(np.abs(values) < 1e-12, 0, rounded)
