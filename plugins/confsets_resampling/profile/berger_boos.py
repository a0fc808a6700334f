"""The p-value of the penalised likelihood ratio, maximised over the nuisance parameters."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from confsets import seeds
from confsets.toolkit import Array
from confsets_resampling.profile.enumeration import EnumeratedTails, Enumeration
from confsets_resampling.profile.importance_sampling import simulate_tail
from confsets_resampling.profile.likelihood_ratio import NullFit, ObservedFit
from confsets_resampling.profile.nuisance import NuisanceSet, SearchEffort
from confsets_resampling.profile.null import Quantity
from confsets_resampling.profile.outcomes import Outcomes
from confsets_resampling.profile.tail import Tail

# γ = min(GAMMA_TIMES_M / m, MAX_GAMMA). Any γ gives a valid test; these are a judgement, so that γ
# is at most a tenth of the smallest p-value shown, and adds a fiftieth to a p-value of 0.005.
GAMMA_TIMES_M = 0.1
MAX_GAMMA = 1e-4
# Judgement: a difference between tail probabilities below γ over this does not matter.
GAMMA_DIVISOR = 10

# The Monte Carlo standard errors aimed at when m is REFERENCE_M: a confidence limit's as a fraction
# of its distance from the estimate, and a p-value's as a fraction of max(p, USUAL_ALPHA). They are
# a judgement; tests/studies/exact_seeds.py measures the errors reached.
REFERENCE_M = 1000
LIMIT_ERROR = 0.008
PVALUE_ERROR = 0.032
USUAL_ALPHA = 0.05
# Judgement: a sample that misses its aim is drawn again, this much larger than its error calls
# for, but at most MAX_ENLARGEMENT times as large as before.
ENLARGEMENT_MARGIN = 1.25
MAX_ENLARGEMENT = 12.0
# Judgement: a pilot this many standard errors from α decides a test without a final sample.
DECISIVE_ERRORS = 5
# Judgement: tilting along a few axes helps a test of q constraints less, so it draws q times the
# sets, up to this factor.
MAX_JOINT_FACTOR = 5

# The budgets trade time against the chance of missing the supremum. They are a judgement, checked
# by tests/studies/exact_search.py. Budgets are for at least this m, or a pilot would show nothing.
MIN_M = 100
# One evaluation of the likelihood costs about rows × (k² + LINK_COST) multiplications.
LINK_COST = 30
SMALL_DESIGN_COST = 5_000
MEDIUM_DESIGN_COST = 50_000
ENUMERATION_EFFORT = SearchEffort(rays=6, points_per_ray=3, ascent_rounds=4)


@dataclass(frozen=True)
class Budget:
    """How many label sets the final sample has, how many each pilot, and where pilots are run."""

    final_sets: int
    pilot_sets: int
    effort: SearchEffort

    @classmethod
    def for_design(cls, rows: int, k: int, m: int) -> Budget:
        """Small designs get more: their sets are cheap, and their tails vary most."""
        cost = rows * (k * k + LINK_COST)
        if cost < SMALL_DESIGN_COST:
            return cls(4 * m, m, SearchEffort(rays=2, points_per_ray=1, ascent_rounds=2))
        if cost < MEDIUM_DESIGN_COST:
            effort = SearchEffort(rays=2, points_per_ray=1, ascent_rounds=1)
            return cls(5 * m // 2, 2 * m // 5, effort)
        return cls(5 * m // 2, m // 5, SearchEffort(rays=1, points_per_ray=1, ascent_rounds=0))


@dataclass(frozen=True)
class MonteCarloValue:
    """A p-value or a confidence limit, and its Monte Carlo standard error."""

    value: float
    error: float = 0.0


class BergerBoosTest:
    r"""The test of :math:`\psi(\theta) = \psi_0` by the p-value of Berger and Boos (1994).

    .. math::

        p(\psi_0) = \gamma + \sup_{\theta \in C_\gamma} P_\theta\{T(Y) \ge T(y)\},
        \qquad \gamma = \min(10^{-4},\ 0.1 / m)

    T is the statistic of `NullFit`, :math:`C_\gamma` is the `NuisanceSet`, and γ is `gamma`.

    Given `outcomes`, the tail probabilities are enumerated. Otherwise pilot samples from a fixed
    random stream look for the supremum, and only the final sample depends on `seed`.
    """

    def __init__(self, observed: ObservedFit, outcomes: Outcomes | None, m: int, seed: int) -> None:
        self.observed = observed
        self.enumeration = Enumeration(observed, outcomes) if outcomes else None
        self.gamma = min(GAMMA_TIMES_M / m, MAX_GAMMA)
        self._seed = seed
        self._error_factor = np.sqrt(REFERENCE_M / m) * observed.sampling.error_factor
        rows = observed.events.size * observed.sampling.relative_cost
        self.budget = Budget.for_design(rows, observed.modes.shape[1], max(m, MIN_M))

    def pvalue(
        self, quantity: Quantity, target: Array, alpha: float | None = None, side: int = 0
    ) -> MonteCarloValue:
        r"""The p-value of `quantity = target`.

        .. math:: p = \min\{1,\ \gamma + \sup_{\theta \in C_\gamma} \pi(\theta)\}

        Here :math:`\pi` is `tail.probability`. It is 0 if no θ of the family satisfies the null.

        Parameters
        ----------
        quantity : Quantity
        target : (q,) array
        alpha : float, optional
            If given, the p-value is only as precise as is needed to compare it with `alpha`.
        side : int
            1 or -1 for an alternative above or below the target; 0 for a two-sided test.
        """
        fit = self.observed.null_fit(quantity, target, side)
        if fit is None:
            return MonteCarloValue(0.0)
        tail = self.supremum(fit)
        margin = DECISIVE_ERRORS * tail.error + self.gamma / GAMMA_DIVISOR
        decided = alpha is not None and abs(self.gamma + tail.probability - alpha) > margin
        negligible = tail.probability + margin < self.gamma
        if not (self.enumeration or decided or negligible):
            shift = tail.point - fit.point
            tail = self.final_tail(fit, shift)
            aim = PVALUE_ERROR * max(tail.probability, USUAL_ALPHA)
            enlargement = self.enlargement(tail.error, aim)
            if enlargement > 1:
                tail = self.final_tail(fit, shift, enlargement)
        return MonteCarloValue(min(self.gamma + tail.probability, 1.0), tail.error)

    def nuisance_set(self, fit: NullFit) -> NuisanceSet:
        return NuisanceSet(fit.surface, fit.point, self.observed.events[0], self.gamma)

    def supremum(self, fit: NullFit) -> Tail:
        """The largest tail that a search of the nuisance set finds, enumerated or from pilots.

        The largest of several noisy pilots is biased upwards. So the tail at the null fit is
        returned, unless another exceeds it by more than the standard error of their difference.
        """
        nuisance = self.nuisance_set(fit)
        if self.enumeration:
            _, largest = nuisance.search(EnumeratedTails(self.enumeration, fit), ENUMERATION_EFFORT)
            return largest
        pilots = partial(self._simulate, fit, self.budget.pilot_sets, 0, "nuisance search")
        central, largest = nuisance.search(pilots, self.budget.effort)
        noise = max(np.hypot(central.error, largest.error), self.gamma / GAMMA_DIVISOR)
        return largest if largest.probability - central.probability > noise else central

    def final_tail(self, fit: NullFit, shift: Array, enlargement: float = 1.0) -> Tail:
        """The larger of the tails at the null fit and at `shift` from it, from the user's seed."""
        points = [fit.point]
        if shift.any():
            points.append(self.nuisance_set(fit).shifted_centre(shift))
        joint_factor = min(len(fit.surface.target), MAX_JOINT_FACTOR)
        sets = round(enlargement * self.budget.final_sets * joint_factor)
        tails = self._simulate(fit, sets, self._seed, "refits", np.array(points))
        return max(tails, key=lambda tail: tail.probability)

    def enlargement(self, error: float, aim: float) -> float:
        """How many times as large a sample must be for its error to meet the aim; at least 1."""
        ratio = error / (aim * self._error_factor)
        return float(min(ENLARGEMENT_MARGIN * ratio**2, MAX_ENLARGEMENT)) if ratio > 1 else 1.0

    def _simulate(
        self, fit: NullFit, sets: int, seed: int, purpose: str, points: Array
    ) -> list[Tail]:
        # Every point restarts the stream: common random numbers make their tails comparable.
        return [simulate_tail(fit, point, sets, seeds.stream(seed, purpose)) for point in points]
