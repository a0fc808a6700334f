"""The ridges of several blocks that maximise the restricted likelihood (REML).

With G the Gram matrix, b the features' products with the response and R the ridges, it minimises

    (n - p) log(total - bᵀ(G + R)⁻¹b) + log |G + R| - log |R| + Σ floorⱼ / signalⱼ,

where p counts the coefficients that are not tuned. With a known noise, the first term is linear.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_delta.linalg import cholesky, lower_inverse
from confsets_delta.solver import penalised_root

# A block's signal is its prior variance over the variance of its estimate, in a typical direction.
FIRST_SIGNAL, LEAST_SIGNAL, MOST_SIGNAL = 100.0, 1e-3, 1e12
# A ridge below this share of its block's information would be lost to rounding.
LEAST_RIDGE = 1e-14
# The deviance that a block pays for a signal of 1; see `REML`.
FLOOR = 1.0
LONGEST_STEP, MOST_STEPS = 4.0, 40
# The share of the residual degrees of freedom that kernels may use, and the step back towards it.
MOST_USED, BACKING_OFF = 0.5, 0.25
# The search ends when a step promises less deviance than this.
LEAST_GAIN = 0.002


@dataclass(frozen=True, eq=False)
class Normal:
    """A weighted least-squares problem, as its normal equations.

    `total` is the response's sum of squares over `count` rows. `noise` is its variance, if known.
    The weights overstate the information by the `design_effect`, as sampling weights do. The noise
    is at least `least_noise`.
    """

    gram: Array
    pulls: Array
    total: float
    count: float
    noise: float | None
    design_effect: float = 1.0
    least_noise: float = 0.0


@dataclass(frozen=True, eq=False)
class REMLOptimum:
    """The best ridges, and there each block's effective degrees of freedom and its signal.

    `left` is the sum of squares that the fit leaves, with its penalty.
    """

    ridges: Array
    edf: Array
    signals: Array
    noise: float
    deviance: float
    left: float


class REML:
    """`spans` are the tuned blocks' columns. The others have the ridges `given`.

    Left alone, the likelihood sets a faint bend's variance to zero, and the interval forgets that
    it could exist. `floors` weigh a prior against that.
    """

    def __init__(self, normal: Normal, spans: Sequence[slice], given: Array, floors: Array) -> None:
        self.floors, self.known, self.least_noise = floors, normal.noise, normal.least_noise
        self.sizes = np.array([span.stop - span.start for span in spans], dtype=int)
        self.starts = np.cumsum(self.sizes) - self.sizes
        tuned = np.zeros(len(given), dtype=bool)
        for span in spans:
            tuned[span] = True
        # The other columns are integrated out once, however many levels they hold.
        rest, own = normal.gram[~tuned], normal.gram[tuned][:, tuned]
        inverse = np.empty((0, 0))
        if len(rest):
            inverse = lower_inverse(penalised_root(rest[:, ~tuned], given[~tuned], 1.0))
        cross, pulls = inverse @ rest[:, tuned], inverse @ normal.pulls[~tuned]
        self.gram, self.pulls = own - cross.T @ cross, normal.pulls[tuned] - pulls @ cross
        self.total, self.least = float(normal.total - pulls @ pulls), 1e-13 * normal.total + 1e-300
        rank = len(rest) - given[~tuned] @ (inverse**2).sum(axis=0)
        self.residual_df = float(normal.count - rank)
        self.count = max(self.residual_df / normal.design_effect, 1.0)
        self.log_determinant = -2 * np.log(inverse.diagonal()).sum()
        self.typical = self.most_signals = np.ones(0)
        if len(spans):
            # A block that the other columns span has nothing left but rounding.
            raw = 1e-9 * self._sums(own.diagonal()) + 1e-100
            squares = self._sums(self._sums(self.gram**2).T).diagonal()
            self.typical = np.maximum(
                squares / np.maximum(self._sums(self.gram.diagonal()), raw), raw
            )
            self.most_signals = (self.typical / (LEAST_RIDGE / 1e-9 * raw)).clip(1, MOST_SIGNAL)

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def _misfit(self, left: float) -> tuple[float, float]:
        """Its part of the deviance, and the noise."""
        left = max(left, self.least)
        if self.known:
            return left / self.known, self.known
        noise = max(left / self.count, self.least_noise)
        return self.count * (np.log(noise * self.count) - 1) + left / noise, noise

    def _evaluate(self, log_signals: Array) -> tuple[float, float, Array, Array] | None:
        """The deviance and the noise; and for coefficients of unit ridge, L⁻¹ and the estimate."""
        scale = np.repeat(np.sqrt(np.exp(log_signals) / self.typical), self.sizes)
        hessian = self.gram * scale * scale[:, None]
        hessian.flat[:: len(scale) + 1] += 1
        if (root := cholesky(hessian)) is None:
            return None
        inverse = lower_inverse(root)
        whitened = inverse @ (scale * self.pulls)
        misfit, noise = self._misfit(self.total - whitened @ whitened)
        deviance = misfit + 2 * np.log(root.diagonal()).sum() + self.floors @ np.exp(-log_signals)
        return deviance + self.log_determinant, noise, inverse, whitened @ inverse

    def _derivatives(
        self, log_signals: Array, noise: float, inverse: Array, coef: Array
    ) -> tuple[Array, Array, Array]:
        """The edf, and the deviance's gradient and Hessian in the log signals."""
        covariance, coef = inverse.T @ inverse, coef / np.sqrt(noise)
        traces, norms = self._sums(covariance.diagonal()), self._sums(coef**2)
        prior = self.floors * np.exp(-log_signals)
        pairs = covariance * (covariance + 2 * coef * coef[:, None])
        hessian = np.diag(norms + traces + prior) - self._sums(self._sums(pairs).T)
        if not self.known and noise > self.least_noise:
            hessian -= np.outer(norms, norms) / self.count
        return self.sizes - traces, self.sizes - traces - norms - prior, hessian

    def optimum(self, ridges: Array, smooth: Array) -> REMLOptimum:
        """Newton's method from these ridges, which may be NaN. `smooth` marks the kernels."""
        if not len(self.sizes):
            misfit, noise = self._misfit(self.total)
            return REMLOptimum(
                ridges, ridges, ridges, noise, misfit + self.log_determinant, self.total
            )
        low, high = np.log(LEAST_SIGNAL), np.log(self.most_signals)
        here = np.log(np.where(np.isnan(ridges), FIRST_SIGNAL, self.typical / ridges)).clip(
            low, high
        )
        while (found := self._evaluate(here)) is None:
            here = here - LONGEST_STEP
        for _ in range(MOST_STEPS):
            edf, gradient, hessian = self._derivatives(here, *found[1:])
            free = ~(((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0)))
            step = _newton_step(gradient * free, hessian * free * free[:, None])
            while -gradient @ step > 2 * LEAST_GAIN:
                there = (here + step).clip(low, high)
                if (trial := self._evaluate(there)) is not None and trial[0] < found[0]:
                    break
                step /= 3
            else:
                break
            here, found = there, trial
        # With few rows the likelihood often peaks where a kernel passes through them all.
        while not self.known and edf @ smooth > MOST_USED * (
            max(self.residual_df, 1) - edf @ ~smooth
        ):
            here = here - BACKING_OFF * smooth
            found = self._evaluate(here) or found
            edf = self._derivatives(here, *found[1:])[0]
            if here[smooth].max() < low:
                break
        signals = np.exp(here)
        left = self.total - found[3] @ (
            np.repeat(np.sqrt(signals / self.typical), self.sizes) * self.pulls
        )
        return REMLOptimum(self.typical / signals, edf, signals, found[1], found[0], left)


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """Downhill, also where the deviance is concave, and no longer than `LONGEST_STEP`."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    along = gradient @ eigenvectors
    curvature = np.maximum(np.abs(eigenvalues), np.abs(along) / LONGEST_STEP + 1e-9)
    return np.asarray(-eigenvectors @ (along / curvature))
