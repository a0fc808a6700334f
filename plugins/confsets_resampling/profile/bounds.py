"""The ends of the interval that inverts a profile test."""

from functools import cache

import numpy as np
lazy from scipy.special import chdtrc, ndtri

from confsets.toolkit import Array
from confsets_resampling.profile.calibrated import BOUND_ERROR, Estimated, ProfileTest
from confsets_resampling.profile.crossing import Crossing, cross
from confsets_resampling.profile.null import Quantity
from confsets_resampling.profile.ratio import NullFit
from confsets_resampling.profile.tail import Tail

# A value accepted this many standard errors out shows that the interval has no end that way.
FAR = 1e5
# From within this much of the critical z, a last step is taken unchecked: on the profile, and on a
# simulated p-value. It errs by a tenth of that or less.
ON_PROFILE, SETTLED = 0.02, 0.08
# Shares of a bound's distance: how closely a jump is located in a simulated p-value and in an exact
# one, and the steps in which the exact one is watched for a leap back over α.
SIMULATED_WIDTH, EXACT_WIDTH, ISLAND_STEP = 5e-3, 1e-3, 0.01
MOST_ISLAND_STEPS = 40


def bound(
    test: ProfileTest, quantity: Quantity, side: int, alpha: float, one_sided: bool = False
) -> Estimated:
    """The lowest (`side` -1) or highest (1) value whose p-value is above alpha."""
    if alpha <= test.gamma:
        return Estimated(side * np.inf)
    against = -side * one_sided  # a lower bound is where "greater" stops rejecting
    top, *rivals = (Ray(test, quantity, side, p, alpha, against) for p in test.observed.peaks)
    for ray in sorted(rivals, key=lambda ray: -side * ray.origin):
        beyond = side * (ray.origin - top.origin) > 0
        if beyond and test.pvalue(quantity, np.array([ray.origin]), alpha, against).value > alpha:
            return ray.end()
    return top.end()


def profile_bound(test: ProfileTest, quantity: Quantity, side: int, ratio: float) -> float:
    """The lowest or highest value at which the observed ratio is at most `ratio`."""
    ray = Ray(test, quantity, side, test.observed.peaks[0], chdtrc(1, ratio))
    return ray.end(calibrated=False).value


class Ray:
    """The null values on one side of a peak, by their distance from it.

    `against` is the side of a one-sided test's alternative, or 0.
    """

    def __init__(
        self,
        test: ProfileTest,
        quantity: Quantity,
        side: int,
        peak: Array,
        alpha: float,
        against: int = 0,
    ) -> None:
        self._test, self._quantity, self._side, self._alpha = test, quantity, side, alpha
        self._against, self._tails = against, 1 if against else 2
        observed, objective = test.observed, test.observed.law.objective
        limits = quantity.limits(*objective.model.family.bounds(objective.model.X))
        value = float(observed.value(quantity, peak)[0])
        self.origin, self._limit = float(np.clip(value, *limits)), limits[int(side > 0)]
        # The top's error sets the reach, since a rival peak may lie far out on a ridge. Past its
        # limits a quantity has lost its error to rounding.
        errors = [float(observed.errors(quantity, point)[0]) for point in (peak, observed.peaks[0])]
        self._error, unit = errors if value == self.origin else (1.0, 1.0)
        self._room = side * (self._limit - self.origin)
        self._far = min(FAR * unit / objective.precision, self._room)
        self._fit, self._search = cache(self._fit_at), cache(self._search_at)

    def _z(self, pvalue: float) -> float:
        return float(-ndtri(np.clip(pvalue / self._tails, 1e-300, 1 - 1e-15)))

    def _fit_at(self, distance: float) -> NullFit | None:
        target = np.array([self.origin + self._side * distance])
        return self._test.observed.under(self._quantity, target, self._against)

    def _search_at(self, distance: float) -> Tail | None:
        fit = self._fit(distance)
        return self._test.search(fit) if fit else None

    def _excess(self, tail: Tail | None, errors: float = 0) -> float:
        """How far a tail's z is past the critical one; 0 within so many errors of it."""
        if tail is None:
            return np.inf
        pvalue = self._test.gamma + tail.probability
        return (
            0
            if abs(pvalue - self._alpha) < errors * tail.error
            else self._z(pvalue) - self._z(self._alpha)
        )

    def end(self, calibrated: bool = True) -> Estimated:
        if not self._error > 0:  # the parameters do not move the quantity
            return Estimated(self.origin)
        found, error = Crossing(np.inf, 1.0), 0.0
        if self._room > 0:
            found = self._on_profile()
            if calibrated and self._test.enumeration:
                found = self._exact(found)
            elif calibrated:
                found, error = self._simulated(found)
        if found.distance >= self._far:
            return Estimated(self._limit if self._far == self._room else self._side * np.inf)
        return Estimated(self.origin + self._side * found.distance, error)

    def _on_profile(self) -> Crossing:
        """Where the ratio reaches its large-sample critical value."""

        def excess(distance: float) -> float:
            fit = self._fit(distance)
            return np.sqrt(fit.ratio) - self._z(self._alpha) if fit else np.inf

        wald = Crossing(self._z(self._alpha) * self._error, 1 / self._error)
        return cross(excess, wald, self._far, ON_PROFILE, SIMULATED_WIDTH)

    def _exact(self, start: Crossing) -> Crossing:
        """A discrete p-value leaps when an outcome of the other tail passes the observed one."""

        def excess(distance: float) -> float:
            return self._excess(self._search(distance))

        found = cross(excess, start, self._far, EXACT_WIDTH, EXACT_WIDTH)
        distance = found.distance
        for _ in range(MOST_ISLAND_STEPS):
            distance *= 1 + ISLAND_STEP
            if distance >= self._far or not (tail := self._search(distance)):
                break
            if self._excess(tail) < 0:
                island = Crossing(distance, found.slope)
                found = cross(excess, island, self._far, EXACT_WIDTH, EXACT_WIDTH)
                distance = found.distance
            elif self._test.gamma + tail.probability + tail.jump <= self._alpha:
                break
        return found

    def _simulated(self, start: Crossing) -> tuple[Crossing, float]:
        """Pilots find the place and its worst nuisance; the seed's own sets then settle it."""
        shift, error, growth = np.zeros(1), 0.0, 1.0
        density = self._tails / np.sqrt(2 * np.pi) * np.exp(-(self._z(self._alpha) ** 2) / 2)

        def piloted(distance: float) -> float:
            nonlocal shift
            if (fit := self._fit(distance)) and (tail := self._search(distance)):
                shift = tail.point - fit.centre
            return self._excess(self._search(distance), errors=3)

        def settled(distance: float) -> float:
            nonlocal error
            fit = self._fit(distance)
            tail = self._test.final(fit, shift, growth) if fit else None
            error = tail.error / density if tail else error
            return self._excess(tail)

        near = cross(piloted, start, self._far, SETTLED, 10 * SIMULATED_WIDTH)
        if near.distance == np.inf:
            return near, 0.0
        found = cross(settled, near, self._far, SETTLED, SIMULATED_WIDTH)
        growth = self._test.growth(error / found.slope, BOUND_ERROR * found.distance)
        if growth > 1:
            found = cross(settled, found, self._far, SETTLED / 2, SIMULATED_WIDTH)
        return found, error / found.slope
