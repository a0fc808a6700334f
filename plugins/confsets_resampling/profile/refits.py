"""The profile tests that one fit calls for, joined so that whatever either accepts stands."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import fdtri

from confsets.toolkit import Array, one_thread
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.bounds import bound, profile_bound
from confsets_resampling.profile.calibrated import Estimated, ProfileTest
from confsets_resampling.profile.dispersion import overdispersed
from confsets_resampling.profile.enumeration import list_outcomes
from confsets_resampling.profile.laws import law_of
from confsets_resampling.profile.null import Quantity
from confsets_resampling.profile.ratio import Observed

SIDES = -1, 1
# A test with less than this share of alpha at some value has its own bound well short of there.
PLAINLY = 0.5
# How many errors past its closed end a set is looked for again.
BEYOND = 30, 3000


@dataclass(frozen=True)
class Refits:
    """The family's own test, one that allows for extra variation, both or neither.

    Attributes
    ----------
    extra : float
        The second test's beta-binomial ρ or negative binomial α, or 0.
    """

    estimate: Estimate
    own: ProfileTest | None
    overdispersed: ProfileTest | None
    extra: float

    @classmethod
    def of(
        cls, estimate: Estimate, cells: Cells | None, counts: Cells | None, m: int, seed: int
    ) -> Refits:
        """The family's own test on the pooled `cells`, and the other on the rows of `counts`."""
        own, wider, extra = None, None, 0.0
        with one_thread():
            if cells:
                observed = Observed(law_of(cells), estimate.peaks)
                own = ProfileTest(observed, list_outcomes(cells, m), m, seed)
            if counts:
                law, extra = overdispersed(counts, estimate)
                wider = ProfileTest(Observed(law, estimate.peaks), None, m, seed)
        return cls(estimate, own, wider, extra)

    @property
    def tests(self) -> list[ProfileTest]:
        return [test for test in (self.own, self.overdispersed) if test]

    def pvalue(self, quantity: Quantity, target: Array, side: int = 0) -> Estimated:
        """The p-value of `quantity = target`; 0 if there is no test."""
        with one_thread():
            found = [test.pvalue(quantity, target, side=side) for test in self.tests]
        return max(found, key=lambda one: one.value, default=Estimated(0.0))

    def accepts(self, quantity: Quantity, target: float, alpha: float) -> bool:
        """Whether the p-value of `quantity = target` is above alpha."""
        with one_thread():
            return any(
                test.pvalue(quantity, np.array([target]), alpha).value > alpha
                for test in self.tests
            )

    def bound(
        self, quantity: Quantity, side: int, alpha: float, one_sided: bool = False
    ) -> Estimated:
        """One end of an interval that holds the estimate; NaN if there is no test."""
        if not self.tests:
            return Estimated(np.nan)
        if quantity.open_sides(self.estimate)[side > 0]:
            return Estimated(side * np.inf)
        with one_thread():
            *others, widest = self.tests
            found = [bound(widest, quantity, side, alpha, one_sided)]
            for test in others:
                if not _falls_short(test, quantity, side, found[0].value, alpha, one_sided):
                    found.append(bound(test, quantity, side, alpha, one_sided))
        found.append(Estimated(float(quantity.estimate(self.estimate)[0])))
        return max(found, key=lambda one: side * one.value)

    def wraps_around(self, quantity: Quantity, bounds: Array, alpha: float) -> bool:
        """Whether a set with one open side comes back from the other, as Fieller's can."""
        if np.isinf(bounds).sum() != 1:
            return False
        observed, closed = self.tests[0].observed, int(np.isfinite(bounds[1]))
        error = observed.errors(quantity, observed.peaks[0])[0]
        beyond = bounds[closed] + SIDES[closed] * error * np.array(BEYOND)
        return any(self.accepts(quantity, value, alpha) for value in beyond)

    def simultaneous(self, quantity: Quantity, alpha: float) -> Array:
        """Scheffé's bounds under extra variation, from the F law; NaN if there is none."""
        if not (test := self.overdispersed):
            return np.full(2, np.nan)
        k = len(self.estimate.finite)
        ratio = k * fdtri(k, test.observed.events.size - k, 1 - alpha)
        return self.profile_bounds(test, quantity, ratio)

    def profile_bounds(self, test: ProfileTest, quantity: Quantity, ratio: float) -> Array:
        """The values at which the observed labels' ratio is at most `ratio`."""
        with one_thread():
            bounds = [
                side * np.inf if opened else profile_bound(test, quantity, side, ratio)
                for side, opened in zip(SIDES, quantity.open_sides(self.estimate), strict=True)
            ]
        return np.array(bounds)


def _falls_short(
    test: ProfileTest, quantity: Quantity, side: int, end: float, alpha: float, one_sided: bool
) -> bool:
    """Whether the test's own bound cannot pass another's `end`, which spares the search for it."""
    (peak, *rivals), least = test.observed.peaks, PLAINLY * alpha
    if rivals or not side * (end - test.observed.value(quantity, peak)[0]) > 0:
        return False
    if np.isinf(end):
        return True
    return test.pvalue(quantity, np.array([end]), least, -side * one_sided).value < least
