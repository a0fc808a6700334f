"""The test statistic: a penalised likelihood ratio, for the observed labels and for any others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from confsets import seeds
from confsets.toolkit import Array
from confsets_resampling.estimation.likelihood import whiten
from confsets_resampling.estimation.modes import random_starts
from confsets_resampling.profile.fisher_scoring import Maxima, best_maxima, maximise
from confsets_resampling.profile.null import NullSurface, Quantity
from confsets_resampling.profile.sampling_models import SamplingModel
from confsets_resampling.tolerances import TINY

# Numerical tolerances on the squared Newton decrement, which estimates a fit's error in T. Every
# set is fitted to the first. It is fitted to each next one only if its T is then within
# DECREMENT_MARGIN times its two fits' decrements of the threshold.
COARSE = 0.2
MEDIUM = 2e-3
FINE = 1e-10
DECREMENT_MARGIN = 1.5
# Numerical: statistics this close, relative to 1 + the observed one, are ties.
TIE = 1e-6
# Numerical: null fits whose ratios agree to this many decimals are equally good.
RATIO_DECIMALS = 7
# Numerical: maxima within this many standard errors of each other are the same mode.
SAME_MODE = 0.01
# Numerical: a fit that ends this near the highest penalised log-likelihood has reached that mode.
SAME_VALUE = COARSE / 4

# The rest are safeguards of the search for the null fit. They are a judgement, checked by
# tests/studies/exact_families.py. The null value is approached in stages. The first is this many
# standard errors long, and a stage grows after a success, or shrinks after a failure, by a factor.
FIRST_STAGE = 6.0
STAGE_FACTOR = 3.0
MAX_STAGES = 60
# In a nonlinear family, a stage that raises T by more than this from a plausible fit may have left
# a curved ridge, and any stage may have crossed a pole. It is then shortened, but not below
# MIN_STAGE of the whole way.
MAX_RISE = 10.0
MIN_STAGE = 1e-9
# A nonlinear family's null fit is also started from the best few of many random points. For a
# curved surface, as many again are normal about the mode, with this many standard errors.
RANDOM_STARTS = 200
REFINED_STARTS = 3
START_SPREAD = 4


class ObservedFit:
    r"""The penalised fit of the observed labels y, unconstrained and under any null hypothesis.

    Attributes
    ----------
    sampling : SamplingModel
    objective : PenalisedLikelihood
        :math:`\ell^*`.
    events : (1, n) array
        y.
    modes : (P, k) array
        The distinct local maxima reached from `thetas`, the highest first.
    maximum : float
        :math:`\max_\theta \ell^*(\theta; y)`.
    dispersion : float
        φ(y), which is 1 unless the model allows for extra variation.
    """

    def __init__(self, sampling: SamplingModel, thetas: Array) -> None:
        self.sampling = sampling
        self.objective = sampling.objective
        self.events = sampling.cells.events[None]
        starts = self.objective.points_of(thetas)
        maxima = maximise(self.objective, self._repeated_events(starts), starts, FINE)
        points = maxima.points[np.argsort(-maxima.values, kind="stable")]
        differences = (points[:, None] - points) @ self.objective.information_sqrt(points[0]).T
        repeated = np.tril(np.linalg.norm(differences, axis=2) < SAME_MODE, -1).any(axis=1)
        self.modes = points[~repeated]
        self.maximum = float(maxima.values.max())
        self.dispersion = float(np.squeeze(sampling.dispersions(self.events, self.modes[:1])))

    def _repeated_events(self, points: Array) -> Array:
        return np.repeat(self.events, len(points), axis=0)

    def covariance_sqrt(self, point: Array) -> Array:
        """A (k, k) matrix B with BBᵀ equal to the inverse information at the point."""
        return whiten(self.objective.information_sqrt(point))[1]

    def value(self, quantity: Quantity, point: Array) -> Array:
        """ψ at the point, shape (q,)."""
        return np.asarray(quantity.values((self.objective.basis @ point)[None])[0])

    def standard_errors(self, quantity: Quantity, point: Array) -> Array:
        """The delta method's standard errors of ψ at the point. They only scale searches."""
        basis = self.objective.basis
        gradients = np.nan_to_num(quantity.gradients((basis @ point)[None])[0])
        return np.asarray(np.linalg.norm(gradients @ basis @ self.covariance_sqrt(point), axis=1))

    def null_fit(self, quantity: Quantity, target: Array, side: int = 0) -> NullFit | None:
        r"""The constrained fit, or None if the family has no θ that satisfies the null.

        .. math:: \tilde\theta = \arg\max_{\psi(\theta) = \psi_0} \ell^*(\theta; y)

        Here ψ is `quantity` and :math:`\psi_0` is `target`. `side` is as in `NullFit`.
        """
        fits = [self._fit_by_continuation(quantity, target, mode) for mode in self.modes]
        if self.objective.nonlinear:
            fits.append(self._fit_from_random_starts(quantity, target))
        found = [fit for fit in fits if fit]
        if not found:
            return None
        best = min(found, key=lambda fit: round(fit.ratio, RATIO_DECIMALS))
        # A fit on the tabulated link can pass the largest mean that can be drawn from.
        if np.isnan(self.objective.logliks(best.point[None], self.events[0])[0]):
            return None
        return replace(best, side=side)

    def _fit_on(self, surface: NullSurface, starts: Array, tolerance: float) -> NullFit | None:
        maxima = maximise(self.objective, self._repeated_events(starts), starts, tolerance, surface)
        best = np.argmax(maxima.values)
        ratio = max(2 * (self.maximum - maxima.values[best]) / self.dispersion, 0)
        return NullFit(self, surface, maxima.points[best], ratio) if ratio < np.inf else None

    def _fit_by_continuation(
        self, quantity: Quantity, target: Array, point: Array
    ) -> NullFit | None:
        """Move the null value from its value at `point` to `target`, refitting at each stage."""
        start = self.value(quantity, point)
        metric = self.covariance_sqrt(point)
        distance = np.max(abs(target - start) / (self.standard_errors(quantity, point) + TINY))
        if distance > STAGE_FACTOR**MAX_STAGES:  # the quantity does not move at this point
            return None
        ratio = 0.0
        done = 0.0  # like `stage`, a fraction of the whole way
        stage = FIRST_STAGE / max(distance, 1)
        for _ in range(MAX_STAGES):
            last = done + stage >= 1
            goal = target if last else start + (done + stage) * (target - start)
            surface = NullSurface(self.objective, quantity, goal, metric)
            fit = self._fit_on(surface, surface.project(point[None]), FINE if last else COARSE)
            at_risk = quantity.has_poles or (self.objective.nonlinear and ratio < 2 * MAX_RISE)
            if fit is None or (at_risk and stage > MIN_STAGE and fit.ratio > ratio + MAX_RISE):
                stage = min(stage, 1 - done) / STAGE_FACTOR
                continue
            if last:
                return fit
            ratio, point = fit.ratio, fit.point
            metric = self.covariance_sqrt(point)
            done += stage
            stage *= STAGE_FACTOR
        return None

    def _fit_from_random_starts(self, quantity: Quantity, target: Array) -> NullFit | None:
        """Continuation from a mode can end on a plateau, or at a lower maximum of the surface."""
        # A diagonal metric projects every parameter alike, and so leaves the starts spread out.
        metric = np.diag(np.linalg.norm(self.covariance_sqrt(self.modes[0]), axis=1))
        surface = NullSurface(self.objective, quantity, target, metric)
        points = random_starts(self.objective.model, RANDOM_STARTS)
        starts = surface.project(points)
        if not quantity.linear:
            starts = np.vstack([starts, self._intersections(surface, points)])
        values, _, _ = self.objective(starts, self._repeated_events(starts))
        best_starts = starts[np.argsort(-values, kind="stable")[:REFINED_STARTS]]
        fit = self._fit_on(surface, best_starts, MEDIUM)
        if fit is None:
            return None
        surface = replace(surface, metric=self.covariance_sqrt(fit.point))
        return self._fit_on(surface, fit.point[None], FINE)

    def _intersections(self, surface: NullSurface, points: Array) -> Array:
        """Where lines from the mode cross a curved surface, whose gradient may round to 0."""
        mode = self.modes[0]
        noise = seeds.stream(0, "crossings").normal(0, START_SPREAD, (RANDOM_STARTS, len(mode)))
        nearby = mode + noise @ self.covariance_sqrt(mode).T
        return surface.intersections(mode, np.vstack([points, nearby]))


@dataclass(frozen=True, eq=False)
class NullFit:
    r"""The observed labels' fit under a null hypothesis, and the statistic of any label set.

    .. math::

        T(y) = \frac{2}{\phi(y)} \Big[\max_\theta \ell^*(\theta; y)
        - \max_{\psi(\theta) = \psi_0} \ell^*(\theta; y)\Big]

    Every label set y gets its own two fits, so T depends on y and :math:`\psi_0` alone. The
    dispersion φ is 1 unless the model allows for extra variation.

    Attributes
    ----------
    observed : ObservedFit
    surface : NullSurface
    point : (k,) array
        The observed labels' constrained fit.
    ratio : float
        T of the observed labels.
    side : int
        0 for a two-sided test. For a one-sided test it is s = ±1, and the statistic is
        :math:`\operatorname{sign}\{s(\hat\psi(y) - \psi_0)\}\, T(y)`, with each set's own
        unconstrained penalised estimate.
    """

    observed: ObservedFit
    surface: NullSurface
    point: Array
    ratio: float
    side: int = 0

    def _signs(self, points: Array) -> Array:
        if not self.side:
            return np.ones(len(points))
        differences = (self.surface.values(points) - self.surface.target)[:, 0]
        return np.where(self.side * differences < 0, -1.0, 1.0)

    @cached_property
    def statistic(self) -> float:
        """The observed statistic: `ratio`, with its sign in a one-sided test."""
        return self.ratio * float(self._signs(self.observed.modes[:1])[0])

    @property
    def threshold(self) -> float:
        """The smallest statistic that counts as at least as extreme as the observed one."""
        return self.statistic - TIE * (1 + self.ratio)

    @cached_property
    def _extra_starts(self) -> list[Array]:
        """The observed modes, unless there is one and a fit from the null reaches it."""
        observed = self.observed
        reached = best_maxima(observed.objective, observed.events, [self.point], MEDIUM).values[0]
        if len(observed.modes) == 1 and reached > observed.maximum - SAME_VALUE:
            return []
        return list(observed.modes)

    def statistics(self, events: Array, start: Array, unconstrained: Maxima | None = None) -> Array:
        r"""The statistic of each label set, only as precisely as places it against `threshold`.

        .. math:: T = 2\,(\text{unconstrained.values} - \text{constrained.values}) / \phi

        Parameters
        ----------
        events : (G, n) array
        start : (k,) or (G, k) array
            Points of the null surface under which the sets are likely.
        unconstrained : Maxima, optional
            The sets' unconstrained fits, if they are known.
        """
        sampling, objective = self.observed.sampling, self.observed.objective
        starts = [start]
        if objective.multimodal and (start != self.point).any():
            starts.append(self.point)
        constrained = best_maxima(objective, events, starts, COARSE, self.surface)
        if unconstrained is None:
            unconstrained = best_maxima(objective, events, [*starts, *self._extra_starts], COARSE)
        dispersions = np.full(len(events), sampling.dispersions(events, unconstrained.points))

        for tolerance in MEDIUM, FINE:
            deviances = 2 * (unconstrained.values - constrained.values)
            uncertainty = DECREMENT_MARGIN * (unconstrained.decrements + constrained.decrements)
            undecided = abs(deviances - dispersions * abs(self.threshold)) < uncertainty + tolerance
            for maxima, surface in (unconstrained, None), (constrained, self.surface):
                refit = undecided & (maxima.decrements > tolerance)
                if refit.any():
                    points = maxima.points[refit]
                    maxima[refit] = maximise(objective, events[refit], points, tolerance, surface)
            if undecided.any():
                points = unconstrained.points[undecided]
                dispersions[undecided] = sampling.dispersions(events[undecided], points)

        ratios = np.maximum(2 * (unconstrained.values - constrained.values) / dispersions, 0)
        return np.asarray(ratios * self._signs(unconstrained.points))
