"""The test statistic: twice the penalised log-likelihood that the null hypothesis costs a set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from confsets import seeds
from confsets.toolkit import Array
from confsets_resampling.estimation.likelihood import whitened
from confsets_resampling.estimation.peaks import scattered
from confsets_resampling.profile.laws import Law
from confsets_resampling.profile.newton import Tops, climb
from confsets_resampling.profile.null import Null, Quantity

# Every set is fitted to the first tolerance, and to each next one if its ratio is then within
# SAFETY times its fits' doubt of the threshold.
ROUGH, MIDDLING, FINE = 0.2, 2e-3, 1e-10
SAFETY = 1.5
# Ratios this close, relative to 1 + the observed, are equal but for the fits' tolerance.
TIE = 1e-6
# Tops within this many standard errors of each other are one.
SAME_PEAK = 0.01
# A null fit is approached in stages. The first is this many standard errors long.
FIRST_STAGE, MOST_STAGES = 6.0, 60
# In a nonlinear family, a stage that leaves a plausible fit and raises the ratio by more than this
# may have stepped off a bending ridge, as any may have over a pole. It is shortened, though not
# below this share of the way.
LEAP, SHORTEST_STAGE = 10.0, 1e-9
# Such a family's null fit is also climbed from the highest few of many scattered points.
SCATTERED, CLIMBED = 200, 3


def best_tops(
    law: Law,
    events: Array,
    starts: Sequence[Array],
    tolerance: float,
    null: Null | None = None,
) -> Tops:
    """Each set's highest top from any of the starts, which are a point each or one for all."""
    best, *others = (
        climb(law.objective, events, np.atleast_2d(start), tolerance, null) for start in starts
    )
    for other in others:
        higher = other.heights > best.heights
        best[higher] = other[higher]
    return best


class Observed:
    """The observed labels' fits: free, and under any null hypothesis.

    Attributes
    ----------
    peaks : (P, k) array
        The tops that were reached from `thetas`, the highest first.
    """

    def __init__(self, law: Law, thetas: Array) -> None:
        self.law, self.events = law, law.cells.events[None]
        starts = np.linalg.solve(law.objective.basis, thetas.T).T
        tops = climb(law.objective, np.repeat(self.events, len(starts), axis=0), starts, FINE)
        points = tops.points[np.argsort(-tops.heights, kind="stable")]
        shifts = (points[:, None] - points) @ law.objective.root_information(points[0]).T
        repeated = np.tril(np.linalg.norm(shifts, axis=2) < SAME_PEAK, -1).any(axis=1)
        self.peaks, self.height = points[~repeated], float(tops.heights.max())
        self._nonlinear = law.objective.nonlinear
        self.scale = float(np.squeeze(law.scales(self.events, self.peaks[:1])))

    def root(self, point: Array) -> Array:
        """Columns that are one standard error long at a point."""
        return whitened(self.law.objective.root_information(point))[1]

    def value(self, quantity: Quantity, point: Array) -> Array:
        return np.asarray(quantity.values((self.law.objective.basis @ point)[None])[0])

    def errors(self, quantity: Quantity, point: Array) -> Array:
        """The quantity's large-sample standard errors at a point."""
        basis = self.law.objective.basis
        gradients = np.nan_to_num(quantity.gradients((basis @ point)[None])[0])
        return np.asarray(np.linalg.norm(gradients @ basis @ self.root(point), axis=1))

    def under(self, quantity: Quantity, target: Array, side: int = 0) -> NullFit | None:
        """The fit at which `quantity` equals `target`; None if the family has no such θ."""
        fits = [self._approach(quantity, target, peak) for peak in self.peaks]
        if self._nonlinear:
            fits.append(self._from_afar(quantity, target))
        best = min(filter(None, fits), key=lambda fit: round(fit.ratio, 7), default=None)
        # A climb on a table of the link can pass the largest mean that can be drawn from.
        if not best or np.isnan(self.law.objective.logliks(best.centre[None], self.events[0])[0]):
            return None
        return replace(best, side=side)

    def _fit(self, null: Null, starts: Array, tolerance: float) -> NullFit | None:
        events = np.repeat(self.events, len(starts), axis=0)
        tops = climb(self.law.objective, events, starts, tolerance, null)
        best = np.argmax(tops.heights)
        ratio = max(2 * (self.height - tops.heights[best]) / self.scale, 0)
        return NullFit(self, null, tops.points[best], ratio) if ratio < np.inf else None

    def _approach(self, quantity: Quantity, target: Array, point: Array) -> NullFit | None:
        start, root = self.value(quantity, point), self.root(point)
        distance = np.max(abs(target - start) / (self.errors(quantity, point) + 1e-300))
        if distance > 3.0**MOST_STAGES:  # here the quantity does not move
            return None
        ratio, done, stage = 0.0, 0.0, FIRST_STAGE / max(distance, 1)
        for _ in range(MOST_STAGES):
            last = done + stage >= 1
            goal = target if last else start + (done + stage) * (target - start)
            null = Null(self.law.objective, quantity, goal, root)
            fit = self._fit(null, null.retract(point[None]), FINE if last else ROUGH)
            bends = self._nonlinear or quantity.has_poles
            wary = bends and (ratio < 2 * LEAP or quantity.has_poles) and stage > SHORTEST_STAGE
            if not fit or (wary and fit.ratio > ratio + LEAP):
                stage = min(stage, 1 - done) / 3
            elif last:
                return fit
            else:
                ratio, done, stage, point = fit.ratio, done + stage, 3 * stage, fit.centre
                root = self.root(point)
        return None

    def _from_afar(self, quantity: Quantity, target: Array) -> NullFit | None:
        """The way from a peak can end on a plateau, or on a lower top of the null surface."""
        objective = self.law.objective
        # In these units a move is alike in every parameter, and so leaves the points scattered.
        root = np.diag(np.linalg.norm(self.root(self.peaks[0]), axis=1))
        null = Null(objective, quantity, target, root)
        points = scattered(objective.model, SCATTERED)
        starts = np.vstack([null.retract(points), *self._crossings(null, points)])
        heights = objective(starts, np.repeat(self.events, len(starts), axis=0))[0]
        fit = self._fit(null, starts[np.argsort(-heights, kind="stable")[:CLIMBED]], MIDDLING)
        return fit and self._fit(replace(null, root=self.root(fit.centre)), fit.centre[None], FINE)

    def _crossings(self, null: Null, points: Array) -> list[Array]:
        """Where lines from the peak cross a curved surface, which rounding can hide from slopes."""
        if null.quantity.linear:
            return []
        peak, k = self.peaks[0], self.peaks.shape[1]
        nearby = (
            peak + seeds.stream(0, "crossings").normal(0, 4, (SCATTERED, k)) @ self.root(peak).T
        )
        return [null.between(peak, np.vstack([points, nearby]))]


@dataclass(frozen=True, eq=False)
class NullFit:
    """The observed labels' fit under a null hypothesis, and their ratio.

    For a one-sided test, `side` is 1 or -1. A set's statistic is then its ratio if its own estimate
    lies on that side of the null, and otherwise minus its ratio.
    """

    observed: Observed
    null: Null
    centre: Array
    ratio: float
    side: int = 0

    def _signs(self, points: Array) -> Array:
        if not self.side:
            return np.ones(len(points))
        with np.errstate(all="ignore"):
            values = self.null.quantity.values(points @ self.null.objective.basis.T)
        return np.where(self.side * (values - self.null.target)[:, 0] < 0, -1.0, 1.0)

    @cached_property
    def statistic(self) -> float:
        return self.ratio * float(self._signs(self.observed.peaks[:1])[0])

    @property
    def threshold(self) -> float:
        """The least statistic that is as extreme as the observed one."""
        return self.statistic - TIE * (1 + self.ratio)

    @cached_property
    def _peaks(self) -> list[Array]:
        """The observed peaks as further starts, if a climb from the centre misses the highest."""
        observed = self.observed
        reached = best_tops(observed.law, observed.events, [self.centre], MIDDLING).heights[0]
        plain = len(observed.peaks) == 1 and reached > observed.height - ROUGH / 4
        return [] if plain else list(observed.peaks)

    def statistics(self, events: Array, sources: Array, free: Tops | None = None) -> Array:
        """Each set's statistic, from its own two fits.

        `sources` are points of the surface at which the sets are likely, and `free` the free fits
        if they are known.
        """
        law, starts = self.observed.law, [sources]
        objective = law.objective
        if objective.rugged and (sources != self.centre).any():
            starts.append(self.centre)
        held = best_tops(law, events, starts, ROUGH, self.null)
        if free is None:
            free = best_tops(law, events, [*starts, *self._peaks], ROUGH)
        scales = np.broadcast_to(law.scales(events, free.points), len(events)).copy()
        for tolerance in MIDDLING, FINE:
            gaps = 2 * (free.heights - held.heights) - scales * abs(self.threshold)
            near = abs(gaps) < SAFETY * (free.doubts + held.doubts) + tolerance
            for tops, null in (free, None), (held, self.null):
                if (sets := near & (tops.doubts > tolerance)).any():
                    tops[sets] = climb(objective, events[sets], tops.points[sets], tolerance, null)
            if near.any():
                scales[near] = law.scales(events[near], free.points[near])
        ratios = np.maximum(2 * (free.heights - held.heights) / scales, 0)
        return np.asarray(ratios * self._signs(free.points))
