"""The tests that one fit calls for, combined so that a value is accepted if either accepts it."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import fdtri

from confsets.toolkit import Array, one_thread
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.berger_boos import BergerBoosTest, MonteCarloValue
from confsets_resampling.profile.dispersion import fit_overdispersion
from confsets_resampling.profile.inversion import confidence_limit, profile_limit
from confsets_resampling.profile.likelihood_ratio import ObservedFit
from confsets_resampling.profile.null import Quantity
from confsets_resampling.profile.outcomes import list_outcomes
from confsets_resampling.profile.sampling_models import sampling_model

# The lower end of an interval, and the upper.
SIDES = -1, 1
# Judgement, to save time: where a test's p-value is under this fraction of α, its own limit lies
# well short of that value, and is not searched for.
CLEAR_REJECTION = 0.5
# Judgement: the standard errors past its finite limit at which a half-open set is tested for a
# second piece.
SECOND_PIECE_DISTANCES = 30, 3000


@dataclass(frozen=True)
class Refits:
    r"""The tests that refit every label set, and the intervals that invert them.

    .. math:: p(\psi_0) = \max\{p_\text{nominal}(\psi_0),\ p_\text{overdispersed}(\psi_0)\}

    Either test may be absent.

    Attributes
    ----------
    estimate : Estimate
    nominal : BergerBoosTest or None
        The test under the family's own distribution.
    overdispersed : BergerBoosTest or None
        The test that allows for extra variation.
    overdispersion : float
        Its beta-binomial ρ or negative binomial α, or 0.
    """

    estimate: Estimate
    nominal: BergerBoosTest | None
    overdispersed: BergerBoosTest | None
    overdispersion: float

    @classmethod
    def of(
        cls, estimate: Estimate, cells: Cells | None, counts: Cells | None, m: int, seed: int
    ) -> Refits:
        """The nominal test on the pooled `cells`, and the other on the rows of `counts`."""
        nominal = overdispersed = None
        overdispersion = 0.0
        with one_thread():
            if cells:
                observed = ObservedFit(sampling_model(cells), estimate.modes)
                nominal = BergerBoosTest(observed, list_outcomes(cells, m), m, seed)
            if counts:
                sampling, overdispersion = fit_overdispersion(counts, estimate)
                overdispersed = BergerBoosTest(ObservedFit(sampling, estimate.modes), None, m, seed)
        return cls(estimate, nominal, overdispersed, overdispersion)

    @property
    def tests(self) -> list[BergerBoosTest]:
        return [test for test in (self.nominal, self.overdispersed) if test]

    def pvalue(self, quantity: Quantity, target: Array, side: int = 0) -> MonteCarloValue:
        """The p-value of `quantity = target`; 0 if there is no test."""
        with one_thread():
            pvalues = [test.pvalue(quantity, target, side=side) for test in self.tests]
        return max(pvalues, key=lambda pvalue: pvalue.value, default=MonteCarloValue(0.0))

    def accepts(self, quantity: Quantity, target: float, alpha: float) -> bool:
        """Whether the p-value of `quantity = target` is above alpha."""
        with one_thread():
            return any(
                test.pvalue(quantity, np.array([target]), alpha).value > alpha
                for test in self.tests
            )

    def bound(
        self, quantity: Quantity, side: int, alpha: float, one_sided: bool = False
    ) -> MonteCarloValue:
        """The outermost of each test's `confidence_limit` and the maximum-likelihood estimate.

        It is infinite on a side that separation opens, and NaN if there is no test.
        """
        if not self.tests:
            return MonteCarloValue(np.nan)
        if self._is_open(quantity, side):
            return MonteCarloValue(side * np.inf)
        with one_thread():
            *others, widest = self.tests
            limits = [confidence_limit(widest, quantity, side, alpha, one_sided)]
            for test in others:
                if not _ends_before(test, quantity, side, limits[0].value, alpha, one_sided):
                    limits.append(confidence_limit(test, quantity, side, alpha, one_sided))
        limits.append(MonteCarloValue(float(quantity.estimate(self.estimate)[0])))
        return max(limits, key=lambda limit: side * limit.value)

    def _is_open(self, quantity: Quantity, side: int) -> bool:
        open_below, open_above = quantity.open_sides(self.estimate)
        return open_above if side > 0 else open_below

    def has_second_piece(self, quantity: Quantity, bounds: Array, alpha: float) -> bool:
        """Whether a half-open set resumes beyond its finite limit, as Fieller's set can."""
        if np.isinf(bounds).sum() != 1:
            return False
        lower, upper = bounds
        limit, side = (upper, 1) if np.isfinite(upper) else (lower, -1)
        observed = self.tests[0].observed
        error = observed.standard_errors(quantity, observed.modes[0])[0]
        beyond = limit + side * error * np.array(SECOND_PIECE_DISTANCES)
        return any(self.accepts(quantity, value, alpha) for value in beyond)

    def simultaneous(self, quantity: Quantity, alpha: float) -> Array:
        r"""Scheffé's bounds under extra variation; NaN if none is allowed for.

        .. math:: \{\psi_0 : T(y; \psi_0) \le k\, F_{k,\, n - k}(1 - \alpha)\}
        """
        test = self.overdispersed
        if test is None:
            return np.full(2, np.nan)
        n, k = test.observed.events.size, len(self.estimate.finite)
        return self.profile_bounds(test, quantity, k * fdtri(k, n - k, 1 - alpha))

    def profile_bounds(self, test: BergerBoosTest, quantity: Quantity, cutoff: float) -> Array:
        """The ends of the set of null values at which the observed T is at most `cutoff`."""
        with one_thread():
            bounds = [
                side * np.inf if is_open else profile_limit(test, quantity, side, cutoff)
                for side, is_open in zip(SIDES, quantity.open_sides(self.estimate), strict=True)
            ]
        return np.array(bounds)


def _ends_before(
    test: BergerBoosTest, quantity: Quantity, side: int, limit: float, alpha: float, one_sided: bool
) -> bool:
    """Whether the test's own limit clearly lies inside another test's `limit`."""
    modes = test.observed.modes
    if len(modes) > 1 or not side * (limit - test.observed.value(quantity, modes[0])[0]) > 0:
        return False
    if np.isinf(limit):
        return True
    level = CLEAR_REJECTION * alpha
    alternative = -side if one_sided else 0
    return test.pvalue(quantity, np.array([limit]), level, alternative).value < level
