"""The marginal likelihood of a kernel fit, read as a Gaussian process with noisy observations.

The responses have variance noise / weight, the function has covariance (noise / ridge) · k, and an
intercept is integrated out. Everything is a deviance: -2 log-likelihood, up to a constant.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
lazy from scipy.spatial import KDTree

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.linalg import TINY
from confsets_delta.smoothing import priors
from confsets_delta.smoothing.ridge import RidgeOptimum, optimal_ridge
from confsets_delta.smoothing.working import WorkingModel
from confsets_kernels.factor import Factor

# Neighbouring residuals are correlated past this many standard errors, given so many points. The
# neighbours compared are these in order of distance, where the point itself is the first. A
# judgement.
CORRELATION_Z_SCORE = 4
MIN_CORRELATION_POINTS = 20
NEIGHBOUR_RANKS = [2, 3, 5]

# The rest are numerical. The factor's largest rank, and the rank and the signal a row assumed at
# first.
MAX_RANK = 400
INITIAL_RANK = 30
INITIAL_SIGNAL_PER_POINT = 100.0
# Pivots are picked from this many candidates for each of the last rank, and so many more.
CANDIDATES_PER_RANK = 2.5
EXTRA_CANDIDATES = 30
# The factor may leave out about this many edf, which is its tolerance times the signal. If the
# signal then proves so large that it leaves out the second number, it is made again.
OMITTED_EDF = 0.3
MAX_OMITTED_EDF = 2
MIN_TOLERANCE = 1e-13
MAX_TOLERANCE = 1e-3
# A kernel this large has overflowed, and gets this as its deviance.
OVERFLOW = 1e30
# A response that varies by less than this share of its mean is a constant.
CONSTANT = 1e-14
# One minus a leverage is taken to be at least this.
MIN_RESIDUAL_SHARE = 1e-3
# Standardised data are rounded to this many bits, and to 0 below this size.
ROUNDED_BITS = 26
ROUNDED_TO_ZERO = 1e-12
GOLDEN = (np.sqrt(5) - 1) / 2


class KernelREML:
    r"""The REML deviance at given bandwidths, with the ridge and the noise at their best.

    .. math::

        \mathcal{D}(w) = \min_\rho \Bigl\{-2 \log \mathrm{REML}(w, \rho) + \frac{\sum_j w_j^2
        + (\sum_j w_j^{-2})^{-2}}{s}\Bigr\} + \sum_j \log\bigl(1 + w_j^{-3}\bigr)

    `optimal_ridge` takes the minimum, and `priors` has the two added terms; the first needs
    `keep_weak_effects`. The bandwidths w are in multiples of `scale`, the inputs' standard
    deviations. Columns with the same one of `owners` share a bandwidth.
    """

    def __init__(
        self,
        working: WorkingModel,
        kernel: Kernel,
        origin: Array,
        scale: Array,
        owners: Array | None = None,
        max_rank: int = MAX_RANK,
        keep_weak_effects: bool = True,
    ) -> None:
        self.kernel = kernel
        self.signal = INITIAL_SIGNAL_PER_POINT * len(working.points)
        self.owners = np.arange(len(scale)) if owners is None else owners
        self.max_rank = max_rank
        self.keep_weak_effects = keep_weak_effects
        self.varying = np.bincount(self.owners, np.ptp(working.points, axis=0)) > 0
        # Rounded in standard units, data in any units are the same to the last bit, and so is
        # the path of the search.
        if not kernel.fixed:
            median = np.median(working.points, axis=0)  # an outlier would drag the mean away
            points = _rounded((working.points - median) / scale)
            points += _rounded((median - origin) / scale)
            working = replace(working, points=points)
            origin = np.zeros(len(scale))
            scale = np.ones(len(scale))
        self.origin, self.scale = origin, scale
        self.mass = float(working.weights.mean())
        centre = 0.0
        if working.intercept:
            centre = np.average(working.response, weights=working.weights)
        response = working.response - centre
        self.size = float(np.sqrt(np.average(response**2, weights=working.weights)))
        if self.size <= CONSTANT * abs(centre):
            self.size = 0.0
            response = np.zeros(len(response))
        unit = self.unit = self.mass * (self.size or 1.0) ** 2
        self.working = replace(
            working,
            weights=_rounded(working.weights / self.mass),
            response=_rounded(response / (self.size or 1.0)),
            noise=working.noise and float(_rounded(np.array(working.noise / unit))),
            within=(float(_rounded(np.array(working.within[0] / unit))), working.within[1]),
        )
        points = self.working.points
        most = min(2 * max_rank, MAX_RANK)
        # An order with no period, which could otherwise fall in step with a lattice.
        self.candidates = points[np.argsort(np.arange(len(points)) * GOLDEN % 1)[:most]]
        self.rank = INITIAL_RANK
        self._optima: dict[tuple[float, ...], RidgeOptimum] = {}

    def set_variance_ratio(self, correlation: float) -> None:
        """Give the clusters random intercepts with this variance, over the noise's."""
        self.working = replace(self.working, correlation=correlation)

    def optimum_at(self, widths: Array) -> RidgeOptimum:
        """The best ridge at these bandwidths, in the data's own units."""
        optimum = self._optima.get((*widths, self.working.correlation))
        if optimum is None:
            optimum = self._evaluate(widths, False)[0]
        self.signal = optimum.signal
        return replace(optimum, ridge=optimum.ridge * self.mass, noise=optimum.noise * self.unit)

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
        misfit = total / working.noise if working.noise else self._count * np.log(total + TINY)
        deviance = self.optimum_at(widths).deviance - priors.narrow_kernels(widths)[0]
        return float(misfit + working.log_determinant - deviance)

    def eigenvalues(self, widths: Array, depth: float) -> Array:
        """The Gram eigenvalues in the data's own units, down to `depth` times the last ridge."""
        kernel = self._scaled(widths)
        factor = self._factor(kernel, max(OMITTED_EDF * depth / self.signal, MIN_TOLERANCE))
        features = self.working.whitened(factor.features(self.working.points))
        return np.asarray(np.linalg.eigvalsh(features.T @ features).clip(0) * self.mass)

    def with_gradient(self, log_widths: Array) -> tuple[float, Array]:
        optimum, gradient = self._evaluate(np.exp(log_widths), True)
        return optimum.deviance, gradient

    @cached_property
    def _neighbours(self) -> Array:
        points = self.working.points / self.scale
        return np.asarray(KDTree(points).query(points, NEIGHBOUR_RANKS)[1])

    def residuals_correlated(self, optimum: RidgeOptimum) -> bool:
        """Whether the residuals of neighbouring points are correlated."""
        if optimum.residuals is None or len(optimum.residuals) < MIN_CORRELATION_POINTS:
            return False
        products = optimum.residuals[:, None] * optimum.residuals[self._neighbours]
        variances = (products**2).sum(axis=0)
        return bool((products.sum(axis=0) ** 2 > CORRELATION_Z_SCORE**2 * variances).any())

    def weak_effect_prior(self, widths: Array) -> tuple[float, Array]:
        gradient = np.zeros(len(widths))
        if not (self.keep_weak_effects and self.varying.any()):
            return 0.0, gradient
        value, gradient[self.varying] = priors.weak_effects(widths[self.varying])
        return value, gradient

    def _factor(self, kernel: Kernel, tolerance: float) -> Factor:
        """Pivots are picked from a few times as many candidates as the rank needs."""
        while True:
            wanted = int(CANDIDATES_PER_RANK * self.rank) + EXTRA_CANDIDATES
            count = min(wanted, len(self.candidates))
            factor: Factor = kernel.factor(self.candidates[:count], tolerance, self.max_rank)
            self.rank = factor.rank
            if count == len(self.candidates) or 2 * factor.rank < count:
                return factor

    def _evaluate(self, widths: Array, with_gradient: bool) -> tuple[RidgeOptimum, Array]:
        """The optimum at these bandwidths and, if wanted, the gradient in their logarithms."""
        working = self.working
        kernel = self._scaled(widths)
        size = float(kernel.diagonal(self.candidates).mean())
        if not size < OVERFLOW:  # an exponential kernel at a small bandwidth
            return RidgeOptimum(OVERFLOW, 1.0, 1.0, 1.0, True, 0.0), np.zeros(len(widths))
        response = working.whitened(working.response[:, None])[:, 0]
        prior_weight, prior_gradient = self.weak_effect_prior(widths)
        while True:
            tolerance = max(min(OMITTED_EDF / self.signal, MAX_TOLERANCE), MIN_TOLERANCE)
            factor = self._factor(kernel, tolerance)
            features = working.whitened(factor.features(working.points))
            eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
            eigenvalues = np.maximum(eigenvalues, 0)
            rhs = response @ features @ eigenvectors
            optimum = optimal_ridge(
                eigenvalues,
                rhs,
                response @ response + working.within[0],
                self._count,
                working.noise,
                working.information * (size or 1.0),
                prior_weight,
            )
            self.signal = optimum.signal
            if tolerance * self.signal < MAX_OMITTED_EDF or tolerance == MIN_TOLERANCE:
                break
        narrow_cost, narrow_gradient = priors.narrow_kernels(widths)
        inverse = (eigenvectors / (eigenvalues + optimum.ridge)) @ eigenvectors.T
        coef = eigenvectors @ (rhs / (eigenvalues + optimum.ridge))
        residuals = response - features @ coef
        smoother = features @ inverse
        leverages = np.einsum("ij,ij->i", smoother, features)
        optimum = replace(
            optimum,
            deviance=optimum.deviance + working.log_determinant + narrow_cost,
            residuals=residuals / np.sqrt(np.maximum(1 - leverages, MIN_RESIDUAL_SHARE)),
        )
        self._optima[*widths, working.correlation] = optimum
        if not with_gradient:
            return optimum, prior_gradient

        # The features stand for K_np K_pp⁻¹ K_pn, so the bandwidth acts through two matrices.
        scaled_coef = coef / optimum.noise
        outer = factor.expand(working.whitened_back(smoother - np.outer(residuals, scaled_coef)))
        inner = np.eye(len(coef)) - optimum.ridge * (inverse + np.outer(coef, scaled_coef))
        inner = factor.expand(factor.expand(inner).T)
        gradient = self.kernel.width_derivative(
            self.origin,
            self.scale * widths[self.owners],
            np.vstack([working.points, factor.pivots]),
            factor.pivots,
            np.vstack([2 * outer, -inner]),
        )
        gradient = np.bincount(self.owners, gradient)
        return optimum, gradient + narrow_gradient + prior_gradient / self.signal


def _rounded(values: Array) -> Array:
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, ROUNDED_BITS)), exponent - ROUNDED_BITS)
    return np.where(np.abs(values) < ROUNDED_TO_ZERO, 0, rounded)
