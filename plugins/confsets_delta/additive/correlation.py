"""REML when the noise is correlated: within clusters, or in time.

A likelihood that takes the rows as independent reads what they share as signal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.reml import Normal, REMLOptimum
from confsets_delta.noise.timeline import Serial, Timeline
from confsets_delta.smoothing.widths import CORRELATIONS
from confsets_delta.terms.rows import TermRows

# The search walks along θ = log((1 + ρ) / (1 - ρ)) in these steps, up to ρ = 0.99, until the
# deviance is this far above its least.
STEP, MOST_STEPS, HOPELESS = 0.45, 12, 10.0
# The prior probability of no correlation; the rest is even in ρ. Unless the user named the time,
# correlation is allowed for past the second probability.
INDEPENDENT, POSSIBLE = 0.5, 0.3
# The residuals' first autocorrelation must pass this many standard errors for a search to start.
SUSPICIOUS = 1.0
# The rows of one time share noise if their means vary too much, by this many standard errors.
SHARED = 2.0
# The lags and the level of the test that AR(1) noise explains the residuals.
LAGS, MISFIT = 10, 1e-3
SHARING_ROUNDS = 2
FINE_POINTS = 400


@dataclass(frozen=True, eq=False)
class Pooled:
    """A least-squares problem with the sums of its cells, each over the root of its weight.

    `solve` gives the optimum of a problem of the same shape, from some ridges.
    """

    normal: Normal
    solve: Callable[[Normal, Array], REMLOptimum]
    sizes: Array
    sums: Array

    @classmethod
    def of(
        cls,
        normal: Normal,
        solve: Callable[[Normal, Array], REMLOptimum],
        rows: TermRows,
        cells: Array,
        curvature: Array,
        weighted: Array,
    ) -> "Pooled":
        sizes = np.bincount(cells, curvature)
        sums = np.c_[rows.products.group_sums(cells, curvature), np.bincount(cells, weighted)]
        return cls(normal, solve, sizes, sums / np.sqrt(sizes)[:, None])

    def _optimum(self, whitened: Array, variances: Array, start: Array) -> REMLOptimum:
        """With the cells' sums replaced by ones that have these variances, and are independent."""
        whitened = whitened / np.sqrt(variances)[:, None]
        change, normal = whitened.T @ whitened - self.sums.T @ self.sums, self.normal
        normal = replace(
            normal,
            gram=normal.gram + change[:-1, :-1],
            pulls=normal.pulls + change[:-1, -1],
            total=normal.total + change[-1, -1],
        )
        found = self.solve(normal, start)
        return replace(
            found, deviance=found.deviance + np.log(variances).sum() / normal.design_effect
        )

    def clustered(self, best: REMLOptimum, mass: float) -> REMLOptimum:
        """With a random intercept for each cell, if that beats `best`. The rows weigh `mass`."""
        for ratio in np.array(CORRELATIONS[1:]) * mass / self.sizes.sum():
            found = self._optimum(self.sums, 1 + ratio * self.sizes, best.ridges)
            if found.deviance > best.deviance:
                break
            best = found
        return best

    def serial(self, serial: Serial, start: Array) -> REMLOptimum:
        return self._optimum(serial.innovations(self.sums), serial.variances, start)

    def search(self, timeline: Timeline, start: Array, within: float, named: bool) -> Serial | None:
        """The posterior mean of θ and its variance, or None if the noise seems white.

        `within` is the residuals' sum of squares about their times' means.
        """
        from scipy.interpolate import CubicSpline

        deviances, ratios, shared = [], [], 1.0
        for step in range(MOST_STEPS + 1):
            for _ in range(1 + SHARING_ROUNDS * timeline.tied):
                serial = Serial(timeline, np.tanh(STEP * step / 2), shared)
                found = self.serial(serial, start)
                start = found.ridges
                shared = max(shared * self._excess(found, within), 1.0) if timeline.tied else 1.0
            deviances.append(found.deviance)
            ratios.append(serial.shared)
            # A fit that has chased the noise lies on a peak of its own, so the search goes on.
            chasing = found.edf.sum() > len(self.sizes) / HOPELESS
            if found.deviance > min(deviances) + HOPELESS and not chasing:
                break
        thetas = np.linspace(0, STEP * (len(deviances) - 1), FINE_POINTS)
        profile = CubicSpline(STEP * np.arange(len(deviances)), deviances)(thetas)
        prior = np.diff(np.tanh(thetas / 2), prepend=0) * (1 - INDEPENDENT)
        prior[0] = INDEPENDENT
        posterior = prior * np.exp((profile.min() - profile) / 2)
        posterior /= posterior.sum()
        theta = posterior @ thetas if named or 1 - posterior[0] > POSSIBLE else 0.0
        shared = float(np.interp(theta / STEP, np.arange(len(ratios)), ratios))
        if not theta and shared < 1 + SHARED * np.sqrt(2 / len(self.sizes)):
            return None
        return Serial(timeline, np.tanh(theta / 2), shared, posterior @ (thetas - theta) ** 2)

    def _excess(self, found: REMLOptimum, within: float) -> float:
        """The mean square that an optimum leaves between the cells, over that within them."""
        normal, cells = self.normal, len(self.sizes)
        noise = max(within / max(normal.count - cells, 1), found.left * np.finfo(float).eps)
        return float(np.clip(found.left - within, noise, None) / (cells * noise)) if noise else 1.0


def _noise(timeline: Timeline, curvature: Array, residuals: Array) -> Array:
    return np.asarray(timeline.sums(curvature * residuals) / np.sqrt(timeline.sums(curvature)))


def suspected(timeline: Timeline, curvature: Array, residuals: Array, edf: float) -> bool:
    """Whether successive residuals agree more than a fit leaves independent ones to."""
    noise = _noise(timeline, curvature, residuals)
    products = (noise[1:] * noise[:-1])[np.isfinite(timeline.gaps[1:])]
    excess = products.sum() + 2 * edf * np.mean(noise**2)
    return bool(excess > SUSPICIOUS * np.sqrt(products @ products))


def looks_autoregressive(timeline: Timeline, curvature: Array, residuals: Array) -> bool:
    """Whether the residuals' innovations pass Box and Pierce's test, as a missed curve's do not."""
    from scipy.special import chdtri

    noise = _noise(timeline, curvature, residuals)
    new = noise[1:] - noise[:-1] * (noise[1:] @ noise[:-1]) / (noise @ noise or 1.0)
    sums = np.array([new[lag:] @ new[:-lag] for lag in range(1, LAGS + 1)])
    return bool(len(new) * sums @ sums <= chdtri(LAGS, MISFIT) * (new @ new) ** 2)


def within_times(timeline: Timeline, curvature: Array, residuals: Array) -> float:
    """The residuals' sum of squares about their times' means."""
    return float(curvature @ residuals**2 - (_noise(timeline, curvature, residuals) ** 2).sum())
