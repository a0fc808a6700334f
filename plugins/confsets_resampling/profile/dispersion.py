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
from confsets_resampling.profile.calibrated import MOST_GAMMA
from confsets_resampling.profile.laws import BetaBinomial, GammaPoisson, Law, Overdispersed
from confsets_resampling.profile.newton import climb
from confsets_resampling.profile.nuisance import Effort, NuisanceSet
from confsets_resampling.profile.null import Combinations, Null
from confsets_resampling.profile.ratio import TIE, Observed
from confsets_resampling.profile.simulation import BLOCK_ENTRIES
from confsets_resampling.profile.tail import Tail
from confsets_resampling.profile.tangent import Tangent

# Variation that the test misses costs coverage, and a false alarm only width. Intervals for
# beta-binomial counts covered 92.9% at a level of 0.05, 94.1% at 0.2, and 94.9% with no test.
LEVEL = 0.15
SETS = 1000
EFFORT = Effort(rays=2, stops=1, rounds=0)
# Pearson's χ² moves with a fit's error at first order, so these fits are finer than a ratio's.
TOLERANCE = 1e-8
# ρ runs from where it adds this share to the largest row's variance, to where trials are all alike.
LEAST_INFLATION, MOST_CORRELATION = 1e-3, 0.98
# At this α, nearly all of a Poisson rate's mass lies in one row of a thousand.
MOST_ALPHA = 1e3


@dataclass(frozen=True)
class Dispersion:
    """Pearson's χ², its degrees of freedom, and its exact p-value under the family."""

    pearson: float
    dof: int
    pvalue: float

    @property
    def excessive(self) -> bool:
        return self.pvalue <= LEVEL


def measure(counts: Cells, estimate: Estimate) -> Dispersion:
    """Refit each set for its own χ², and take the largest tail over a confidence set for θ.

    The stream is fixed, so that the seed does not decide which intervals are given.
    """
    law = Law(counts)
    observed = Observed(law, estimate.peaks)
    top, objective = observed.peaks[0], law.objective
    pearson, nothing = float(law.pearson(observed.events, top[None])[0]), np.empty((0, len(top)))

    def tail(point: Array) -> Tail:
        natural = Tangent(objective, point, nothing).natural[None]
        rng, count = seeds.stream(0, "dispersion"), 1
        for part in blocks(SETS - 1, len(counts.trials), BLOCK_ENTRIES):
            events = law.draw(natural, np.zeros(part.stop - part.start, dtype=int), rng)
            points = climb(objective, events, top[None], TOLERANCE).points
            count += int(
                np.count_nonzero(law.pearson(events, points) >= pearson * (1 - np.sqrt(TIE)))
            )
        return Tail(point, count / SETS, 0.0, np.zeros(len(counts.trials)))

    everywhere = Null(objective, Combinations(nothing), np.empty(0), observed.root(top))
    nuisance = NuisanceSet(everywhere, top, counts.events, MOST_GAMMA)
    worst = nuisance.search(lambda points: [tail(point) for point in points], EFFORT)[1]
    if not estimate.separation:  # report the χ² that other programs give
        unpenalised = np.linalg.solve(objective.basis, estimate.finite)
        pearson = float(law.pearson(observed.events, unpenalised[None])[0])
    return Dispersion(
        pearson, len(counts.trials) - len(top), min(worst.probability + MOST_GAMMA, 1)
    )


def overdispersed(counts: Cells, estimate: Estimate) -> tuple[Overdispersed, float]:
    """The law, with its ρ or α, whose weighted χ² equals its degrees of freedom (Williams 1982)."""
    law: Callable[[float], Overdispersed] = partial(BetaBinomial, counts)
    sizes, most = counts.trials, MOST_CORRELATION
    if not counts.model.family.response_distribution.binary:
        sizes, most = replace(counts.model, theta=estimate.anchor).prob, MOST_ALPHA
        law = partial(GammaPoisson, counts)

    def log_scale(log_extra: float) -> float:
        return float(np.log(Observed(law(np.exp(log_extra)), estimate.peaks).scale))

    low, high = np.log([min(LEAST_INFLATION / sizes.max(), most), most])
    # Where rows have very many trials, the penalty swamps the likelihood long before ρ is 1.
    for end in np.linspace(low, high, 16):
        if log_scale(end) <= 0:
            most = float(np.exp(end if end == low else brentq(log_scale, low, end, xtol=1e-4)))
            break
    return law(most), most
