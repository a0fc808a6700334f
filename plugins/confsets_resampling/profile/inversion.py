"""Confidence limits, by inverting the test."""

from functools import cache

import numpy as np
lazy from scipy.special import chdtrc, ndtri

from confsets.toolkit import Array
from confsets_resampling.profile.berger_boos import LIMIT_ERROR, BergerBoosTest, MonteCarloValue
from confsets_resampling.profile.likelihood_ratio import NullFit
from confsets_resampling.profile.null import Quantity
from confsets_resampling.profile.root_finding import Root, find_root
from confsets_resampling.profile.tail import Tail
from confsets_resampling.tolerances import TINY, UNBOUNDED_ERRORS

# Numerical tolerances on the normal scale of the p-value. From this near the critical z, a last
# secant step is taken unchecked, and errs by a tenth of the tolerance or less.
PROFILE_TOLERANCE = 0.02
SIMULATED_TOLERANCE = 0.08
ENUMERATED_TOLERANCE = 1e-3
# Numerical tolerances: how closely a jump of the p-value is located, as a fraction of the limit's
# distance from the estimate.
PILOT_WIDTH = 0.05
SIMULATED_WIDTH = 5e-3
ENUMERATED_WIDTH = 1e-3
# Judgement: a pilot's p-value within this many standard errors of α counts as equal to it.
PILOT_ERRORS = 3
# Judgement: past a limit, an enumerated p-value is checked for a return above α in steps of this
# fraction of the distance, and for at most so many steps.
SCAN_STEP = 0.01
MAX_SCAN_STEPS = 40
# Numerical: keeps a normal quantile finite.
MAX_PROBABILITY = 1 - 1e-15


def confidence_limit(
    test: BergerBoosTest, quantity: Quantity, side: int, alpha: float, one_sided: bool = False
) -> MonteCarloValue:
    r"""The lower (`side` -1) or upper (`side` 1) end of the set that the test accepts.

    .. math::

        L = \inf\{\psi_0 : p(\psi_0) > \alpha\}, \qquad U = \sup\{\psi_0 : p(\psi_0) > \alpha\}

    Here p is `test.pvalue`. The search runs outwards from the outermost mode of the penalised
    likelihood that the test accepts. With `one_sided`, p is that of the one-sided test.
    """
    if alpha <= test.gamma:
        return MonteCarloValue(side * np.inf)
    # A lower limit is where the test against "greater" stops rejecting.
    alternative = -side if one_sided else 0
    highest, *others = (
        LimitSearch(test, quantity, side, mode, alpha, alternative) for mode in test.observed.modes
    )
    for search in sorted(others, key=lambda search: -side * search.origin):
        further_out = side * (search.origin - highest.origin) > 0
        origin = np.array([search.origin])
        if further_out and test.pvalue(quantity, origin, alpha, alternative).value > alpha:
            return search.limit()
    return highest.limit()


def profile_limit(test: BergerBoosTest, quantity: Quantity, side: int, cutoff: float) -> float:
    r"""One end of the profile interval :math:`\{\psi_0 : T(y; \psi_0) \le c\}`; c is `cutoff`."""
    search = LimitSearch(test, quantity, side, test.observed.modes[0], chdtrc(1, cutoff))
    return search.limit(profile_only=True).value


class LimitSearch:
    r"""The search for a confidence limit on one side of one mode.

    It solves, for the distance d > 0 of the null value from the mode's value `origin`,

    .. math:: z\{p(\text{origin} + \text{side} \cdot d)\} = z(\alpha)

    where z(p) is the upper normal quantile of p/2, or of p for a one-sided test. On that scale the
    left side is nearly linear in d. The search starts at the limit of the penalised profile
    likelihood. `alternative` is the side of a one-sided test's alternative, or 0.
    """

    def __init__(
        self,
        test: BergerBoosTest,
        quantity: Quantity,
        side: int,
        mode: Array,
        alpha: float,
        alternative: int = 0,
    ) -> None:
        self._test, self._quantity, self._side = test, quantity, side
        self._alpha, self._alternative = alpha, alternative
        self._n_tails = 1 if alternative else 2
        self._critical_z = self._z(alpha)

        observed = test.observed
        model = observed.objective.model
        lowest, highest = quantity.limits(*model.family.bounds(model.X))
        value = float(observed.value(quantity, mode)[0])
        self.origin = float(np.clip(value, lowest, highest))
        self._range_end = highest if side > 0 else lowest
        self._distance_to_range_end = side * (self._range_end - self.origin)

        if value == self.origin:
            self._standard_error = float(observed.standard_errors(quantity, mode)[0])
            # A lower mode may lie far out on a ridge, so the highest sets the scale of "unbounded".
            scale = float(observed.standard_errors(quantity, observed.modes[0])[0])
        else:  # outside its range, a quantity has lost its standard error to rounding
            self._standard_error = scale = 1.0
        unbounded = UNBOUNDED_ERRORS * scale / observed.objective.tolerance_factor
        self._max_distance = min(unbounded, self._distance_to_range_end)
        self._fit_at = cache(self._compute_fit)
        self._supremum_at = cache(self._compute_supremum)

    def limit(self, profile_only: bool = False) -> MonteCarloValue:
        """The test's confidence limit or, with `profile_only`, its large-sample approximation."""
        if not self._standard_error > 0:  # the parameters do not move the quantity
            return MonteCarloValue(self.origin)
        root, error = Root(np.inf, 1.0), 0.0
        if self._distance_to_range_end > 0:
            root = self._profile_root()
            if not profile_only and self._test.enumeration:
                root = self._enumerated_root(root)
            elif not profile_only:
                root, error = self._simulated_root(root)
        if root.distance >= self._max_distance:
            at_range_end = self._max_distance == self._distance_to_range_end
            return MonteCarloValue(self._range_end if at_range_end else self._side * np.inf)
        return MonteCarloValue(self.origin + self._side * root.distance, error)

    def _z(self, pvalue: float) -> float:
        return float(-ndtri(np.clip(pvalue / self._n_tails, TINY, MAX_PROBABILITY)))

    def _compute_fit(self, distance: float) -> NullFit | None:
        target = np.array([self.origin + self._side * distance])
        return self._test.observed.null_fit(self._quantity, target, self._alternative)

    def _compute_supremum(self, distance: float) -> Tail | None:
        fit = self._fit_at(distance)
        return self._test.supremum(fit) if fit else None

    def _z_excess(self, tail: Tail | None, errors: float = 0) -> float:
        """z(p) - z(α), which is positive where the test rejects; 0 within `errors` errors of α."""
        if tail is None:
            return np.inf
        pvalue = self._test.gamma + tail.probability
        if abs(pvalue - self._alpha) < errors * tail.error:
            return 0
        return self._z(pvalue) - self._critical_z

    def _profile_root(self) -> Root:
        """Where √T reaches the critical z, searched from the Wald limit."""

        def excess(distance: float) -> float:
            fit = self._fit_at(distance)
            return np.sqrt(fit.ratio) - self._critical_z if fit else np.inf

        wald = Root(self._critical_z * self._standard_error, 1 / self._standard_error)
        return find_root(excess, wald, self._max_distance, PROFILE_TOLERANCE, SIMULATED_WIDTH)

    def _enumerated_root(self, start: Root) -> Root:
        """The outermost crossing of α that is found.

        A discrete p-value jumps up when an outcome in the other tail overtakes the observed one,
        and so can return above α.
        """

        def excess(distance: float) -> float:
            return self._z_excess(self._supremum_at(distance))

        def solve(guess: Root) -> Root:
            return find_root(
                excess, guess, self._max_distance, ENUMERATED_TOLERANCE, ENUMERATED_WIDTH
            )

        root = solve(start)
        distance = root.distance
        for _ in range(MAX_SCAN_STEPS):
            distance *= 1 + SCAN_STEP
            if distance >= self._max_distance or not (tail := self._supremum_at(distance)):
                break
            if self._z_excess(tail) < 0:
                root = solve(Root(distance, root.slope))
                distance = root.distance
            elif self._test.gamma + tail.probability + tail.jump <= self._alpha:
                break
        return root

    def _simulated_root(self, start: Root) -> tuple[Root, float]:
        """The crossing of α, and its Monte Carlo standard error by the delta method.

        Pilots find the place roughly, and the worst nuisance there. Final samples then refine it.
        """
        shift = np.zeros(1)  # of the worst nuisance from the null fit
        z_error = 0.0
        enlargement = 1.0
        density = self._n_tails / np.sqrt(2 * np.pi) * np.exp(-(self._critical_z**2) / 2)

        def pilot_excess(distance: float) -> float:
            nonlocal shift
            fit, tail = self._fit_at(distance), self._supremum_at(distance)
            if fit and tail:
                shift = tail.point - fit.point
            return self._z_excess(tail, PILOT_ERRORS)

        def final_excess(distance: float) -> float:
            nonlocal z_error
            fit = self._fit_at(distance)
            if fit is None:
                return np.inf
            tail = self._test.final_tail(fit, shift, enlargement)
            z_error = tail.error / density
            return self._z_excess(tail)

        farthest = self._max_distance
        rough = find_root(pilot_excess, start, farthest, SIMULATED_TOLERANCE, PILOT_WIDTH)
        if rough.distance == np.inf:
            return rough, 0.0
        root = find_root(final_excess, rough, farthest, SIMULATED_TOLERANCE, SIMULATED_WIDTH)
        enlargement = self._test.enlargement(z_error / root.slope, LIMIT_ERROR * root.distance)
        if enlargement > 1:
            root = find_root(final_excess, root, farthest, SIMULATED_TOLERANCE / 2, SIMULATED_WIDTH)
        return root, z_error / root.slope
