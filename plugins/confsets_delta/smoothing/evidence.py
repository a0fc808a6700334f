"""The marginal likelihood of a kernel fit, read as a Gaussian process with noisy observations.

The responses have variance noise / weight, the function has covariance (noise / ridge) · k, and
an intercept is integrated out. Everything is a deviance: -2 log-likelihood, up to a constant.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
lazy from scipy.spatial import KDTree

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.smoothing import caution
from confsets_delta.smoothing.ridge import Peak, best_ridge
from confsets_delta.smoothing.working import Working
from confsets_kernels.factor import Factor

MOST_RANK = 400
GOLDEN = (np.sqrt(5) - 1) / 2


class Evidence:
    """The deviance at given bandwidths, with the ridge and the noise at their best.

    Bandwidths are in multiples of `scale`, the inputs' standard deviations. Columns with the same
    one of `owners` share a bandwidth. With `floors`, the prior keeps faint effects possible.
    """

    def __init__(
        self,
        working: Working,
        kernel: Kernel,
        origin: Array,
        scale: Array,
        owners: Array | None = None,
        most_rank: int = MOST_RANK,
        floors: bool = True,
    ) -> None:
        self.kernel, self.signal = kernel, 100.0 * len(working.points)
        self.owners = np.arange(len(scale)) if owners is None else owners
        self.most_rank, self.floors = most_rank, floors
        self.varying = np.bincount(self.owners, np.ptp(working.points, axis=0)) > 0
        # Rounded in standard units, data in any units are the same to the last bit, and so is
        # the path of the search.
        if not kernel.fixed:
            middle = np.median(working.points, axis=0)  # an outlier would drag the mean away
            points = _rounded((working.points - middle) / scale) + _rounded(
                (middle - origin) / scale
            )
            working = replace(working, points=points)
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
        most = min(2 * most_rank, MOST_RANK)
        # An order with no period, which could otherwise fall in step with a lattice.
        self.candidates = points[np.argsort(np.arange(len(points)) * GOLDEN % 1)[:most]]
        self.rank = 30
        self._peaks: dict[tuple[float, ...], Peak] = {}

    def correlate(self, correlation: float) -> None:
        self.working = replace(self.working, correlation=correlation)

    def peak(self, widths: Array) -> Peak:
        """The peak in the data's own units."""
        found = self._peaks.get((*widths, self.working.correlation))
        found = found or self._evaluate(widths, False)[0]
        self.signal = found.signal
        return replace(found, ridge=found.ridge * self.mass, noise=found.noise * self.unit)

    def _scaled(self, widths: Array) -> Kernel:
        return self.kernel.scaled(self.origin, self.scale * widths[self.owners])

    @cached_property
    def _count(self) -> float:
        working = self.working
        return max(len(working.points) - working.intercept + working.within[1], 1)

    def gain(self, widths: Array) -> float:
        """How far the kernel lowers the deviance of the intercept and the background alone."""
        working = self.working
        total = (working.whitened(working.response[:, None]) ** 2).sum() + working.within[0]
        misfit = total / working.noise if working.noise else self._count * np.log(total + 1e-300)
        deviance = self.peak(widths).deviance - caution.narrowness(widths)[0]
        return float(misfit + working.log_determinant - deviance)

    def spread(self, widths: Array, depth: float) -> Array:
        """The Gram eigenvalues in the data's own units, down to `depth` times the last ridge."""
        kernel = self._scaled(widths)
        factor = self._factor(kernel, max(0.3 * depth / self.signal, 1e-13))
        features = self.working.whitened(factor.features(self.working.points))
        return np.asarray(np.linalg.eigvalsh(features.T @ features).clip(0) * self.mass)

    def with_gradient(self, log_widths: Array) -> tuple[float, Array]:
        peak, gradient = self._evaluate(np.exp(log_widths), True)
        return peak.deviance, gradient

    @cached_property
    def _neighbours(self) -> Array:
        points = self.working.points / self.scale
        return np.asarray(KDTree(points).query(points, [2, 3, 5])[1])

    def misses_detail(self, peak: Peak) -> bool:
        """Whether the residuals of neighbouring points are correlated."""
        if peak.residuals is None or len(peak.residuals) < 20:
            return False
        products = peak.residuals[:, None] * peak.residuals[self._neighbours]
        return bool((products.sum(axis=0) ** 2 > 16 * (products**2).sum(axis=0)).any())

    def stiffness(self, widths: Array) -> tuple[float, Array]:
        gradient = np.zeros(len(widths))
        if not (self.floors and self.varying.any()):
            return 0.0, gradient
        value, gradient[self.varying] = caution.floors(widths[self.varying])
        return value, gradient

    def _factor(self, kernel: Kernel, tolerance: float) -> Factor:
        """Pivots are picked from a few times as many candidates as the rank needs."""
        while True:
            count = min(int(2.5 * self.rank) + 30, len(self.candidates))
            factor: Factor = kernel.factor(self.candidates[:count], tolerance, self.most_rank)
            self.rank = factor.rank
            if count == len(self.candidates) or 2 * factor.rank < count:
                return factor

    def _evaluate(self, widths: Array, with_gradient: bool) -> tuple[Peak, Array]:
        working = self.working
        kernel = self._scaled(widths)
        size = float(kernel.diagonal(self.candidates).mean())
        if not size < 1e30:  # an exponential kernel at a small bandwidth
            return Peak(1e30, 1.0, 1.0, 1.0, True, 0.0), np.zeros(len(widths))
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
                self._count,
                working.noise,
                working.information * (size or 1.0),
                stiffness,
            )
            self.signal = peak.signal
            if tolerance * self.signal < 2 or tolerance == 1e-13:
                break
        cost, slope = caution.narrowness(widths)
        inverse = (turn / (spread + peak.ridge)) @ turn.T
        coef = turn @ (pulls / (spread + peak.ridge))
        residuals, smoother = response - features @ coef, features @ inverse
        free = np.maximum(1 - np.einsum("ij,ij->i", smoother, features), 1e-3)
        deviance = peak.deviance + working.log_determinant + cost
        self._peaks[*widths, working.correlation] = peak = replace(
            peak, deviance=deviance, residuals=residuals / np.sqrt(free)
        )
        if not with_gradient:
            return peak, stiffening

        # The features stand for K_np K_pp⁻¹ K_pn, so the bandwidth acts through two matrices.
        outer = factor.expand(
            working.whitened_back(smoother - np.outer(residuals, coef / peak.noise))
        )
        inner = np.eye(len(coef)) - peak.ridge * (inverse + np.outer(coef, coef / peak.noise))
        inner = factor.expand(factor.expand(inner).T)
        gradient = self.kernel.width_derivative(
            self.origin,
            self.scale * widths[self.owners],
            np.vstack([working.points, factor.pivots]),
            factor.pivots,
            np.vstack([2 * outer, -inner]),
        )
        return peak, np.bincount(self.owners, gradient) + slope + stiffening / self.signal


def _rounded(values: Array) -> Array:
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, 26)), exponent - 26)
    return np.where(np.abs(values) < 1e-12, 0, rounded)
