"""REML when the noise is correlated: within clusters, or in time.

A likelihood that takes the rows as independent reads what they share as signal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.interpolate import CubicSpline
lazy from scipy.special import chdtri

from confsets.toolkit import Array, expit
from confsets_delta.additive.reml import Normal, REMLOptimum
from confsets_delta.noise.cycles import cycles
from confsets_delta.noise.serial import Serial, unevenness
from confsets_delta.noise.timeline import Timeline
from confsets_delta.smoothing.widths import CORRELATIONS
from confsets_delta.terms.rows import TermRows

# The search walks along θ = log((1 + ρ) / (1 - ρ)) in these steps, up to ρ = 0.99, until the
# deviance is this far above its least.
STEP, MOST_STEPS, HOPELESS = 0.45, 12, 10.0
# Half of the prior is on no correlation, and the rest is even in ρ. Unless the user named the time,
# correlation is allowed for past this probability.
POSSIBLE = 0.3
# The shares of white noise that are tried in turn, while each is likelier than the last.
NUGGETS = (0.2, 0.4, 0.6, 0.8)
# Rows of one time that leave less than this share of the sum of squares repeat one another.
REPEATED = 1e-9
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
    ) -> Pooled:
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
        pooled = self
        if not serial.timeline.tied:  # rows that repeat one another are one draw
            count = min(self.normal.count, len(self.sizes))
            pooled = replace(self, normal=replace(self.normal, count=count))
        return pooled._optimum(serial.innovations(self.sums), serial.variances, start)

    def without(self, means: Array) -> Pooled:
        """With these taken off the responses in each cell."""
        taken, sums = means * np.sqrt(self.sizes), self.sums.copy()
        sums[:, -1] -= taken
        pulls = self.normal.pulls - taken @ sums[:, :-1]
        total = self.normal.total - taken @ (taken + 2 * sums[:, -1])
        return replace(self, normal=replace(self.normal, pulls=pulls, total=total), sums=sums)

    def search(self, timeline: Timeline, start: Array, within: float, named: bool) -> Serial | None:
        """The likeliest nugget, and the posterior mean of θ there; None if the noise seems white.

        `within` is the residuals' sum of squares about their times' means.
        """
        if within < REPEATED * self.normal.total:
            timeline = replace(timeline, tied=False)
        white = Serial(timeline, unevenness(self.sizes), 0.0)
        best = self._profile(white, start, within)
        probability = expit(np.array((best.deviances[0] - best.deviance) / 2))
        if not (named or probability > POSSIBLE):
            shared = best.shared[0]
            tested = shared > 1 + SHARED * np.sqrt(2 / len(self.sizes))
            return replace(white, shared=shared) if tested else None
        for nugget in NUGGETS:
            found = self._profile(replace(white, nugget=nugget), best.ridges, within, best.peak)
            if found.deviance >= best.deviance:
                break
            best = found
        return best.mean(1.0 if best.serial.nugget else float(probability))

    def _profile(self, serial: Serial, start: Array, within: float, first: int = 0) -> Profile:
        """Along θ, from this step on."""
        deviances, ratios, ridges, tied = [], [], [], serial.timeline.tied
        shared = 1.0
        for step in range(first, MOST_STEPS + 1):
            for _ in range(1 + SHARING_ROUNDS * tied):
                serial = replace(serial, persistence=np.tanh(STEP * step / 2), shared=shared)
                found = self.serial(serial, start)
                start = found.ridges
                shared = max(shared * self._excess(found, within), 1.0) if tied else 1.0
            deviances.append(found.deviance)
            ratios.append(serial.shared)
            ridges.append(start)
            # A fit that has chased the noise lies on a peak of its own, so the search goes on.
            chasing = found.edf.sum() > len(self.sizes) / HOPELESS
            if found.deviance > min(deviances) + HOPELESS and not chasing:
                break
        steps = first + np.arange(len(deviances))
        return Profile(serial, steps, np.array(deviances), ratios, ridges[np.argmin(deviances)])

    def _excess(self, found: REMLOptimum, within: float) -> float:
        """The mean square that an optimum leaves between the cells, over that within them."""
        normal, cells = self.normal, len(self.sizes)
        noise = max(within / max(normal.count - cells, 1), found.left * np.finfo(float).eps)
        return float(np.clip(found.left - within, noise, None) / (cells * noise)) if noise else 1.0


@dataclass(frozen=True, eq=False)
class Profile:
    """The deviance and the shared variance at some `steps` of θ, for the nugget of `serial`."""

    serial: Serial
    steps: Array
    deviances: Array
    shared: Sequence[float]
    ridges: Array

    @property
    def peak(self) -> int:
        """Where the profile for a larger nugget may start."""
        return int(np.clip(self.steps[self.deviances.argmin()] - 1, 0, MOST_STEPS - 1))

    @cached_property
    def _posterior(self) -> tuple[Array, Array, float]:
        """A grid of θ, its prior times its likelihood, and the deviance at which that is 1."""
        thetas = STEP * np.linspace(self.steps[0], self.steps[-1], FINE_POINTS)
        profile = CubicSpline(STEP * self.steps, self.deviances)(thetas)
        prior = np.gradient(np.tanh(thetas / 2))
        return thetas, prior * np.exp((profile.min() - profile) / 2), profile.min()

    @property
    def deviance(self) -> float:
        """-2 log of the likelihood, averaged over the prior."""
        return float(self._posterior[2] - 2 * np.log(self._posterior[1].sum()))

    def mean(self, probability: float) -> Serial:
        """If the noise is correlated with this probability."""
        thetas, masses, _ = self._posterior
        thetas = np.append(0, thetas)
        masses = np.append(1 - probability, probability * masses / masses.sum())
        theta, nugget = masses @ thetas, self.serial.nugget
        growths = np.log((1 - nugget) * np.exp(thetas) + nugget)
        return replace(
            self.serial,
            persistence=np.tanh(theta / 2),
            shared=float(np.interp(theta / STEP, self.steps, self.shared)),
            doubt=masses @ (growths - masses @ growths) ** 2,
        )


def _noise(timeline: Timeline, curvature: Array, residuals: Array) -> Array:
    return np.asarray(timeline.sums(curvature * residuals) / np.sqrt(timeline.sums(curvature)))


def suspicion(timeline: Timeline, curvature: Array, residuals: Array, edf: float) -> float:
    """How much more successive residuals agree than a fit leaves independent ones to, in errors."""
    noise = _noise(timeline, curvature, residuals)
    products = (noise[1:] * noise[:-1])[np.isfinite(timeline.gaps[1:])]
    excess = products.sum() + 2 * edf * np.mean(noise**2)
    return float(excess / (np.sqrt(products @ products) or np.inf))


def seasons(timeline: Timeline, curvature: Array, residuals: Array) -> Array:
    """The part of the residuals that is cycles, at each time."""
    found = cycles(_noise(timeline, curvature, residuals), timeline.gaps)[0]
    return np.asarray(found / np.sqrt(timeline.sums(curvature)))


def period(timeline: Timeline, curvature: Array, residuals: Array) -> float:
    """That of the residuals' longest cycle, in usual gaps; 0 if they have none."""
    return max(cycles(_noise(timeline, curvature, residuals), timeline.gaps)[1], default=0.0)


def looks_autoregressive(timeline: Timeline, curvature: Array, residuals: Array) -> bool:
    """Whether the residuals' innovations pass Box and Pierce's test, as a missed curve's do not."""
    noise = _noise(timeline, curvature, residuals)
    new = noise[1:] - noise[:-1] * (noise[1:] @ noise[:-1]) / (noise @ noise or 1.0)
    sums = np.array([new[lag:] @ new[:-lag] for lag in range(1, LAGS + 1)])
    return bool(len(new) * sums @ sums <= chdtri(LAGS, MISFIT) * (new @ new) ** 2)


def within_times(timeline: Timeline, curvature: Array, residuals: Array) -> float:
    """The residuals' sum of squares about their times' means."""
    return float(curvature @ residuals**2 - (_noise(timeline, curvature, residuals) ** 2).sum())
