"""The profile tests that one fit calls for, joined so that whatever either accepts stands."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import fdtri

from confsets.toolkit import Array, one_thread
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.bounds import bound, profile_bound
from confsets_resampling.profile.calibrated import Estimated, ProfileTest
from confsets_resampling.profile.dispersion import correlation
from confsets_resampling.profile.enumeration import list_outcomes
from confsets_resampling.profile.laws import BetaBinomial, Binomial
from confsets_resampling.profile.null import Combinations, Quantity
from confsets_resampling.profile.ratio import Observed

SIDES = -1, 1


@dataclass(frozen=True)
class Refits:
    """The binomial test, the beta-binomial one, both or neither.

    Attributes
    ----------
    correlation : float
        ρ in the beta-binomial test, or 0.
    """

    estimate: Estimate
    binomial: ProfileTest | None
    overdispersed: ProfileTest | None
    correlation: float

    @classmethod
    def of(
        cls, estimate: Estimate, cells: Cells | None, counts: Cells | None, m: int, seed: int
    ) -> Refits:
        """The binomial test on the pooled `cells`, and the other on the user's rows of `counts`."""
        binomial, overdispersed, rho = None, None, 0.0
        with one_thread():
            if cells:
                observed = Observed(Binomial(cells), estimate.peaks)
                binomial = ProfileTest(observed, list_outcomes(cells, m), m, seed)
            if counts:
                rho = correlation(counts, estimate.peaks)
                observed = Observed(BetaBinomial(counts, rho), estimate.peaks)
                overdispersed = ProfileTest(observed, None, m, seed)
        return cls(estimate, binomial, overdispersed, rho)

    @property
    def tests(self) -> list[ProfileTest]:
        return [test for test in (self.binomial, self.overdispersed) if test]

    def pvalue(self, quantity: Quantity, target: Array) -> Estimated:
        """The p-value of `quantity = target`; 0 if there is no test."""
        with one_thread():
            found = [test.pvalue(quantity, target) for test in self.tests]
        return max(found, key=lambda one: one.value, default=Estimated(0.0))

    def accepts(self, quantity: Quantity, target: float, alpha: float) -> bool:
        """Whether the p-value of `quantity = target` is above alpha."""
        with one_thread():
            return any(
                test.pvalue(quantity, np.array([target]), alpha).value > alpha
                for test in self.tests
            )

    def _open(self, quantity: Quantity) -> tuple[bool, bool]:
        separation = self.estimate.separation
        if not (separation and isinstance(quantity, Combinations)):
            return False, False
        return separation.open_sides(quantity.matrix[0])

    def bound(self, quantity: Quantity, side: int, alpha: float) -> Estimated:
        """One end of an interval that holds the estimate; NaN if there is no test."""
        if not self.tests:
            return Estimated(np.nan)
        opened = self._open(quantity)
        if opened[side > 0]:
            return Estimated(side * np.inf)
        with one_thread():
            found = [bound(test, quantity, side, alpha) for test in self.tests]
        if not any(opened):  # otherwise the estimate is at the other, infinite end
            found.append(Estimated(float(quantity.values(self.estimate.finite[None])[0, 0])))
        return max(found, key=lambda one: side * one.value)

    def simultaneous(self, quantity: Quantity, alpha: float) -> Array:
        """Scheffé's bounds under extra variation, from the F law; NaN if there is none."""
        if not (test := self.overdispersed):
            return np.full(2, np.nan)
        k = len(self.estimate.finite)
        ratio = k * fdtri(k, test.observed.events.size - k, 1 - alpha)
        with one_thread():
            bounds = [
                side * np.inf if opened else profile_bound(test, quantity, side, ratio)
                for side, opened in zip(SIDES, self._open(quantity), strict=True)
            ]
        return np.array(bounds)
