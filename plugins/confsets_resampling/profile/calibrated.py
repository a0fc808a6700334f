"""The profile test, calibrated by the distribution of its ratio."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from confsets import seeds
from confsets.toolkit import Array
from confsets_resampling.profile.enumeration import Enumeration, ExactTails, Outcomes
from confsets_resampling.profile.nuisance import Effort, NuisanceSet
from confsets_resampling.profile.null import Quantity
from confsets_resampling.profile.ratio import NullFit, Observed
from confsets_resampling.profile.simulation import simulate
from confsets_resampling.profile.tail import Tail

# γ, the chance that the nuisance set misses, as a share of the least p-value: it then adds a
# fiftieth to a p-value of 0.005.
GAMMA_SHARE, MOST_GAMMA = 0.1, 1e-4
# A smaller m would leave the pilots blind.
LEAST_M = 100
# At m = 1000, the Monte Carlo errors aimed at: a bound's as a share of its distance from the peak,
# and a p-value's as a share of itself, or of USUAL_ALPHA if that is more.
BOUND_ERROR, PVALUE_ERROR, USUAL_ALPHA = 0.008, 0.032, 0.05
# A sample that misses its aim is drawn again, at most this many times as large.
MOST_GROWTH = 12.0
THOROUGH = Effort(rays=6, stops=3, rounds=4)


@dataclass(frozen=True)
class Budget:
    """The label sets behind a p-value, and behind each point of the search before it."""

    sets: int
    pilot: int
    effort: Effort

    @classmethod
    def of(cls, rows: int, k: int, m: int) -> Budget:
        """Small designs get more: their sets are cheap, and their tails vary most."""
        work = rows * (k * k + 30)  # a refit's multiplications, and the link's cost in those
        if work < 5_000:
            return cls(4 * m, m, Effort(rays=2, stops=1, rounds=2))
        if work < 50_000:
            return cls(5 * m // 2, 2 * m // 5, Effort(rays=2, stops=1, rounds=1))
        return cls(5 * m // 2, m // 5, Effort(rays=1, stops=1, rounds=0))


@dataclass(frozen=True)
class Estimated:
    """A p-value or a bound, and its Monte Carlo standard error."""

    value: float
    error: float = 0.0


class ProfileTest:
    """p = γ + the largest tail probability of the ratio over a 1 - γ set for the nuisance.

    With `outcomes` the tails are exact. Otherwise pilot samples look for the worst nuisance, from
    a fixed stream, and only the final sample depends on the seed.
    """

    def __init__(self, observed: Observed, outcomes: Outcomes | None, m: int, seed: int) -> None:
        self.observed, self._seed = observed, seed
        self.enumeration = outcomes and Enumeration(observed, outcomes)
        self.gamma = min(GAMMA_SHARE / m, MOST_GAMMA)
        self._laxity = np.sqrt(1000 / m) * observed.law.laxity
        rows = observed.events.size * observed.law.cost
        self.budget = Budget.of(rows, observed.peaks.shape[1], max(m, LEAST_M))

    def nuisance(self, fit: NullFit) -> NuisanceSet:
        return NuisanceSet(fit.null, fit.centre, self.observed.events[0], self.gamma)

    def search(self, fit: NullFit) -> Tail:
        """The worst tail; that at the centre, if no other is larger by more than its error."""
        if self.enumeration:
            return self.nuisance(fit).search(ExactTails(self.enumeration, fit), THOROUGH)[1]
        pilots = partial(self._simulate, fit, self.budget.pilot, 0, "nuisance search")
        central, worst = self.nuisance(fit).search(pilots, self.budget.effort)
        gain = worst.probability - central.probability
        return (
            worst if gain > max(np.hypot(central.error, worst.error), self.gamma / 10) else central
        )

    def _simulate(
        self, fit: NullFit, sets: int, seed: int, purpose: str, points: Array
    ) -> list[Tail]:
        return [simulate(fit, point, sets, seeds.stream(seed, purpose)) for point in points]

    def growth(self, error: float, aim: float) -> float:
        """How many times as large a sample must be for this error to meet its aim; 1 if it does."""
        excess = error / (aim * self._laxity)
        return float(min(1.25 * excess**2, MOST_GROWTH)) if excess > 1 else 1.0

    def final(self, fit: NullFit, shift: Array, growth: float = 1.0) -> Tail:
        """The larger of the tails at the centre and at that shift from it, from the user's seed."""
        points = [fit.centre, self.nuisance(fit).like(shift)] if shift.any() else [fit.centre]
        # Tilts along a few axes help a joint test less, so it needs more sets.
        sets = round(growth * self.budget.sets * min(len(fit.null.target), 5))
        tails = self._simulate(fit, sets, self._seed, "refits", np.array(points))
        return max(tails, key=lambda tail: tail.probability)

    def pvalue(
        self, quantity: Quantity, target: Array, alpha: float | None = None, side: int = 0
    ) -> Estimated:
        """The p-value of `quantity = target`; given `alpha`, only as finely as decides the test."""
        if not (fit := self.observed.under(quantity, target, side)):
            return Estimated(0.0)
        tail = self.search(fit)
        spread = 5 * tail.error + self.gamma / 10
        decided = alpha is not None and abs(self.gamma + tail.probability - alpha) > spread
        if not (self.enumeration or decided or tail.probability + spread < self.gamma):
            shift = tail.point - fit.centre
            tail = self.final(fit, shift)
            growth = self.growth(tail.error, PVALUE_ERROR * max(tail.probability, USUAL_ALPHA))
            tail = self.final(fit, shift, growth) if growth > 1 else tail
        return Estimated(min(self.gamma + tail.probability, 1.0), tail.error)
