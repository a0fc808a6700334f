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
from confsets_delta.additive.reml import NormalEquations, REMLOptimum
from confsets_delta.noise.cycles import cycles
from confsets_delta.noise.serial import SerialNoise, relative_weights
from confsets_delta.noise.timeline import Timeline
from confsets_delta.smoothing.bandwidths import VARIANCE_RATIOS
from confsets_delta.terms.rows import TermRows

# The profile is taken at these steps in θ = log((1 + ρ) / (1 - ρ)), which reach ρ = 0.99. It ends
# where the deviance is this far above its least, unless the fit has more than one edf for so many
# times. A judgement.
THETA_STEP = 0.45
MAX_STEPS = 12
DEVIANCE_MARGIN = 10.0
TIMES_PER_EDF = 10.0
# Half of the prior is on no correlation, and the rest is even in ρ. Unless the user named the time,
# correlation is allowed for past this probability. Calibrated on kernel_problems.py.
MIN_PROBABILITY = 0.3
# The shares of white noise that are tried in turn, while each is likelier than the last. A
# judgement, checked by kernel_problems.py.
NUGGETS = (0.2, 0.4, 0.6, 0.8)
# Rows of one time that leave less than this share of the sum of squares repeat one another. A
# numerical tolerance.
REPEATED = 1e-9
# The rows of one time share noise if their means vary too much, by this many standard errors. A
# judgement.
SHARED_Z_SCORE = 2.0
# The lags and the level of the test that AR(1) noise explains the residuals. A judgement.
PORTMANTEAU_LAGS = 10
PORTMANTEAU_LEVEL = 1e-3
# The extra rounds that estimate the shared variance, and the points of the integral over θ. A
# choice of speed or memory.
SHARED_VARIANCE_ROUNDS = 2
QUADRATURE_POINTS = 400


@dataclass(frozen=True, eq=False)
class PooledProblem:
    """A least-squares problem with the sums of its cells, each over the root of its weight.

    `solve` gives the optimum of a problem of the same shape, from some ridges.
    """

    normal: NormalEquations
    solve: Callable[[NormalEquations, Array], REMLOptimum]
    sizes: Array
    sums: Array

    @classmethod
    def of(
        cls,
        normal: NormalEquations,
        solve: Callable[[NormalEquations, Array], REMLOptimum],
        rows: TermRows,
        cells: Array,
        curvature: Array,
        weighted: Array,
    ) -> PooledProblem:
        sizes = np.bincount(cells, curvature)
        sums = np.c_[rows.products.group_sums(cells, curvature), np.bincount(cells, weighted)]
        return cls(normal, solve, sizes, sums / np.sqrt(sizes)[:, None])

    def _optimum(self, whitened: Array, variances: Array, start: Array) -> REMLOptimum:
        """`REML` with the cells' sums replaced by independent ones that have these variances.

        The deviance gains the log determinant of their covariance.
        """
        whitened = whitened / np.sqrt(variances)[:, None]
        change = whitened.T @ whitened - self.sums.T @ self.sums
        normal = self.normal
        normal = replace(
            normal,
            gram=normal.gram + change[:-1, :-1],
            rhs=normal.rhs + change[:-1, -1],
            response_ss=normal.response_ss + change[-1, -1],
        )
        optimum = self.solve(normal, start)
        return replace(
            optimum, deviance=optimum.deviance + np.log(variances).sum() / normal.design_effect
        )

    def clustered(self, best: REMLOptimum, mass: float) -> REMLOptimum:
        """With a random intercept for each cell, if that beats `best`. The rows weigh `mass`.

        A cell of weight n has its variance multiplied by 1 + rn. The ratio r rises through
        `VARIANCE_RATIOS` while the deviance falls.
        """
        for ratio in np.array(VARIANCE_RATIOS[1:]) * mass / self.sizes.sum():
            optimum = self._optimum(self.sums, 1 + ratio * self.sizes, best.ridges)
            if optimum.deviance > best.deviance:
                break
            best = optimum
        return best

    def serial(self, serial: SerialNoise, start: Array) -> REMLOptimum:
        """`REML` on the innovations of this serial noise."""
        pooled = self
        if not serial.timeline.tied:  # rows that repeat one another are one draw
            count = min(self.normal.count, len(self.sizes))
            pooled = replace(self, normal=replace(self.normal, count=count))
        return pooled._optimum(serial.innovations(self.sums), serial.variances, start)

    def without(self, means: Array) -> PooledProblem:
        """With these taken off the responses in each cell."""
        taken = means * np.sqrt(self.sizes)
        sums = self.sums.copy()
        sums[:, -1] -= taken
        rhs = self.normal.rhs - taken @ sums[:, :-1]
        response_ss = self.normal.response_ss - taken @ (taken + 2 * sums[:, -1])
        return replace(
            self, normal=replace(self.normal, rhs=rhs, response_ss=response_ss), sums=sums
        )

    def search(
        self, timeline: Timeline, start: Array, within: float, named: bool
    ) -> SerialNoise | None:
        """The likeliest nugget, and the posterior mean of θ there; None if the noise seems white.

        `within` is the residuals' sum of squares about their times' means.
        """
        if within < REPEATED * self.normal.response_ss:
            timeline = replace(timeline, tied=False)
        white = SerialNoise(timeline, relative_weights(self.sizes), 0.0)
        best = self._profile(white, start, within)
        probability = expit(np.array((best.deviances[0] - best.deviance) / 2))
        if not (named or probability > MIN_PROBABILITY):
            shared = best.shared[0]
            tested = shared > 1 + SHARED_Z_SCORE * np.sqrt(2 / len(self.sizes))
            return replace(white, shared=shared) if tested else None
        for nugget in NUGGETS:
            profile = self._profile(
                replace(white, nugget=nugget), best.ridges, within, best.restart_step
            )
            if profile.deviance >= best.deviance:
                break
            best = profile
        return best.mean(1.0 if best.serial.nugget else float(probability))

    def _profile(self, serial: SerialNoise, start: Array, within: float, first: int = 0) -> Profile:
        """The deviance along θ, from the step `first` on."""
        tied = serial.timeline.tied
        rounds = 1 + SHARED_VARIANCE_ROUNDS if tied else 1
        deviances, ratios, ridges = [], [], []
        shared = 1.0
        for step in range(first, MAX_STEPS + 1):
            for _ in range(rounds):
                serial = replace(serial, rho=np.tanh(THETA_STEP * step / 2), shared=shared)
                optimum = self.serial(serial, start)
                start = optimum.ridges
                if tied:
                    shared = max(shared * self._variance_ratio(optimum, within), 1.0)
            deviances.append(optimum.deviance)
            ratios.append(serial.shared)
            ridges.append(start)
            # A fit that follows the noise lies at a local optimum, so the search goes on past it.
            overfitted = optimum.edf.sum() > len(self.sizes) / TIMES_PER_EDF
            if optimum.deviance > min(deviances) + DEVIANCE_MARGIN and not overfitted:
                break
        steps = first + np.arange(len(deviances))
        return Profile(serial, steps, np.array(deviances), ratios, ridges[np.argmin(deviances)])

    def _variance_ratio(self, optimum: REMLOptimum, within: float) -> float:
        """The mean square that an optimum leaves between the cells, over that within them."""
        normal = self.normal
        cells = len(self.sizes)
        noise = max(within / max(normal.count - cells, 1), optimum.rss * np.finfo(float).eps)
        return float(np.clip(optimum.rss - within, noise, None) / (cells * noise)) if noise else 1.0


@dataclass(frozen=True, eq=False)
class Profile:
    """The deviance and the shared variance at some `steps` of θ, for the nugget of `serial`."""

    serial: SerialNoise
    steps: Array
    deviances: Array
    shared: Sequence[float]
    ridges: Array

    @property
    def restart_step(self) -> int:
        """Where the profile for a larger nugget may start."""
        return int(np.clip(self.steps[self.deviances.argmin()] - 1, 0, MAX_STEPS - 1))

    @cached_property
    def _posterior(self) -> tuple[Array, Array, float]:
        """A grid of θ, its prior times its likelihood, and the deviance at which that is 1."""
        thetas = THETA_STEP * np.linspace(self.steps[0], self.steps[-1], QUADRATURE_POINTS)
        profile = CubicSpline(THETA_STEP * self.steps, self.deviances)(thetas)
        prior = np.gradient(np.tanh(thetas / 2))
        return thetas, prior * np.exp((profile.min() - profile) / 2), profile.min()

    @property
    def deviance(self) -> float:
        """-2 log of the likelihood, averaged over the prior."""
        return float(self._posterior[2] - 2 * np.log(self._posterior[1].sum()))

    def mean(self, probability: float) -> SerialNoise:
        r"""The noise at the posterior mean of θ, if it is correlated with this probability.

        .. math::

            \hat\rho = \tanh\bigl(\mathrm{E}[\theta] / 2\bigr), \qquad
            v = \operatorname{var} \log\bigl\{(1 - \eta) e^\theta + \eta\bigr\}

        The braces hold the factor by which the variance of a mean grows. v is
        `log_inflation_variance`.
        """
        thetas, masses, _ = self._posterior
        thetas = np.append(0, thetas)
        masses = np.append(1 - probability, probability * masses / masses.sum())
        theta = masses @ thetas
        nugget = self.serial.nugget
        log_inflations = np.log((1 - nugget) * np.exp(thetas) + nugget)
        return replace(
            self.serial,
            rho=np.tanh(theta / 2),
            shared=float(np.interp(theta / THETA_STEP, self.steps, self.shared)),
            log_inflation_variance=masses @ (log_inflations - masses @ log_inflations) ** 2,
        )


def _time_residuals(timeline: Timeline, curvature: Array, residuals: Array) -> Array:
    """Each time's weighted mean residual, scaled to the variance of the noise."""
    return np.asarray(timeline.sums(curvature * residuals) / np.sqrt(timeline.sums(curvature)))


def autocorrelation_z_score(
    timeline: Timeline, curvature: Array, residuals: Array, edf: float
) -> float:
    r"""The residuals' first autocovariance in standard errors, with the fit's effect taken back.

    .. math::

        \frac{\sum_t e_t e_{t-1} + 2\, \mathrm{edf} \cdot \overline{e^2}}{\sqrt{\sum_t (e_t
        e_{t-1})^2}}
    """
    noise = _time_residuals(timeline, curvature, residuals)
    products = (noise[1:] * noise[:-1])[np.isfinite(timeline.gaps[1:])]
    excess = products.sum() + 2 * edf * np.mean(noise**2)
    return float(excess / (np.sqrt(products @ products) or np.inf))


def seasonal_part(timeline: Timeline, curvature: Array, residuals: Array) -> Array:
    """The part of the residuals that is cycles, at each time."""
    seasonal = cycles(_time_residuals(timeline, curvature, residuals), timeline.gaps)[0]
    return np.asarray(seasonal / np.sqrt(timeline.sums(curvature)))


def longest_period(timeline: Timeline, curvature: Array, residuals: Array) -> float:
    """The period of the residuals' longest cycle, in usual gaps; 0 if they have none."""
    return max(
        cycles(_time_residuals(timeline, curvature, residuals), timeline.gaps)[1], default=0.0
    )


def looks_autoregressive(timeline: Timeline, curvature: Array, residuals: Array) -> bool:
    r"""Whether the residuals' AR(1) innovations pass Box and Pierce's test.

    .. math::

        n \sum_{l=1}^{10} r_l^2 \le \chi^2_{10}(0.999)

    rₗ is their autocorrelation at the lag l. Detail that a curve has missed fails this.
    """
    noise = _time_residuals(timeline, curvature, residuals)
    innovations = noise[1:] - noise[:-1] * (noise[1:] @ noise[:-1]) / (noise @ noise or 1.0)
    sums = np.array(
        [innovations[lag:] @ innovations[:-lag] for lag in range(1, PORTMANTEAU_LAGS + 1)]
    )
    return bool(
        len(innovations) * sums @ sums
        <= chdtri(PORTMANTEAU_LAGS, PORTMANTEAU_LEVEL) * (innovations @ innovations) ** 2
    )


def within_times(timeline: Timeline, curvature: Array, residuals: Array) -> float:
    """The residuals' sum of squares about their times' means."""
    return float(
        curvature @ residuals**2 - (_time_residuals(timeline, curvature, residuals) ** 2).sum()
    )
