"""Whether rows of counts vary more than their family allows, and by how much."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
lazy from scipy.optimize import brentq

from confsets import seeds
from confsets.toolkit import Array, blocks
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.berger_boos import MAX_GAMMA
from confsets_resampling.profile.efficient_score import ScoreDecomposition
from confsets_resampling.profile.fisher_scoring import maximise
from confsets_resampling.profile.importance_sampling import BLOCK_ENTRIES
from confsets_resampling.profile.likelihood_ratio import TIE, ObservedFit
from confsets_resampling.profile.nuisance import NuisanceSet, SearchEffort
from confsets_resampling.profile.null import Combinations, NullSurface
from confsets_resampling.profile.sampling_models import (
    BetaBinomial,
    GammaPoisson,
    Overdispersed,
    SamplingModel,
)
from confsets_resampling.profile.tail import Tail

# The level of the preliminary test. Variation that it misses costs coverage, and a false alarm only
# width. It is calibrated: intervals for beta-binomial counts covered 92.9% at a level of 0.05,
# 94.1% at 0.2, and 94.9% with no test. No script repeats that comparison; the "overdispersed"
# designs of tests/studies/exact_families.py check this level.
PRETEST_LEVEL = 0.15
# Judgement: the label sets of the test, the observed one included, and its search for θ. Near the
# level, the p-value's Monte Carlo error is 0.011.
PRETEST_SETS = 1000
PRETEST_EFFORT = SearchEffort(rays=2, points_per_ray=1, ascent_rounds=0)
# Numerical: Pearson's χ² moves with a fit's error at first order, so these fits are finer than most
# of a likelihood ratio's, and ties are wider.
FIT_TOLERANCE = 1e-8
PEARSON_TIE = np.sqrt(TIE)

# The range searched for ρ or α, a judgement. It starts where the largest row's variance grows by
# this fraction. It ends where a row's trials are all but identical, or where nearly all the events
# fall in one row of a thousand.
MIN_INFLATION = 1e-3
MAX_CORRELATION = 0.98
MAX_ALPHA = 1e3
# Numerical: the grid that brackets the root in log ρ or log α, and the root's tolerance.
GRID_POINTS = 16
LOG_TOLERANCE = 1e-4


@dataclass(frozen=True)
class DispersionTest:
    """Pearson's χ², its degrees of freedom, and its p-value under the family."""

    pearson: float
    dof: int
    pvalue: float

    @property
    def rejects(self) -> bool:
        return self.pvalue <= PRETEST_LEVEL


def pearson_test(counts: Cells, estimate: Estimate) -> DispersionTest:
    r"""A Monte Carlo test for extra variation, maximised over a confidence set for θ.

    .. math::

        p = \gamma + \sup_{\theta \in C_\gamma}
        \frac{1 + \#\{b : X^2(Y_b) \ge X^2(y)\}}{1000}, \qquad \gamma = 10^{-4}

    Each of the 999 sets :math:`Y_b` is drawn at θ, and its :math:`X^2` is taken at its own
    penalised fit. :math:`C_\gamma` is the `NuisanceSet` with no constraint. The random stream is
    fixed, so that the seed does not decide which intervals are given.
    """
    sampling = SamplingModel(counts)
    objective = sampling.objective
    observed = ObservedFit(sampling, estimate.modes)
    mode = observed.modes[0]
    n, k = len(counts.trials), len(mode)
    no_constraints = np.empty((0, k))
    pearson = float(sampling.pearson(observed.events, mode[None])[0])
    threshold = pearson * (1 - PEARSON_TIE)

    def tail_at(point: Array) -> Tail:
        natural = ScoreDecomposition(objective, point, no_constraints).natural[None]
        rng = seeds.stream(0, "dispersion")
        n_as_extreme = 1
        for part in blocks(PRETEST_SETS - 1, n, BLOCK_ENTRIES):
            events = sampling.draw(natural, np.zeros(part.stop - part.start, dtype=int), rng)
            fits = maximise(objective, events, mode[None], FIT_TOLERANCE).points
            n_as_extreme += int(np.count_nonzero(sampling.pearson(events, fits) >= threshold))
        return Tail(point, n_as_extreme / PRETEST_SETS, 0.0, np.zeros(n))

    metric = observed.covariance_sqrt(mode)
    whole_space = NullSurface(objective, Combinations(no_constraints), np.empty(0), metric)
    nuisance = NuisanceSet(whole_space, mode, counts.events, MAX_GAMMA)
    _, largest = nuisance.search(lambda points: list(map(tail_at, points)), PRETEST_EFFORT)
    if not estimate.separation:  # report the χ² that other programs give
        unpenalised = objective.points_of(estimate.finite)
        pearson = float(sampling.pearson(observed.events, unpenalised[None])[0])
    return DispersionTest(pearson, n - k, min(largest.probability + MAX_GAMMA, 1))


def fit_overdispersion(counts: Cells, estimate: Estimate) -> tuple[Overdispersed, float]:
    r"""The beta-binomial or negative binomial model, and its ρ or α by the method of moments.

    .. math:: \sum_i \frac{(y_i - \hat\mu_i)^2}{\operatorname{var}_{\rho}(y_i)} = n - k

    The penalised fit :math:`\hat\mu` is renewed for each ρ or α (Williams 1982). If the equation
    has no root in the range searched, the nearer end of the range is returned.
    """
    model_with: Callable[[float], Overdispersed]
    if counts.model.family.response_distribution.binary:
        model_with = partial(BetaBinomial, counts)
        largest_size = counts.trials.max()
        maximum = MAX_CORRELATION
    else:
        model_with = partial(GammaPoisson, counts)
        largest_size = replace(counts.model, theta=estimate.penalised_mle).prob.max()
        maximum = MAX_ALPHA

    def log_dispersion(log_parameter: float) -> float:
        fit = ObservedFit(model_with(np.exp(log_parameter)), estimate.modes)
        return float(np.log(fit.dispersion))

    low, high = np.log([min(MIN_INFLATION / largest_size, maximum), maximum])
    # The first root is wanted: with very many trials, the penalty swamps the likelihood long before
    # ρ reaches 1.
    parameter = maximum
    for end in np.linspace(low, high, GRID_POINTS):
        if log_dispersion(end) <= 0:
            root = low if end == low else brentq(log_dispersion, low, end, xtol=LOG_TOLERANCE)
            parameter = float(np.exp(root))
            break
    return model_with(parameter), parameter
