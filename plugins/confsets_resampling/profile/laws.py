"""How the events in each cell vary about their means."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import betaln

from confsets.toolkit import Array, expit
from confsets_families.distributions import NegativeBinomial
from confsets_resampling.cells import Cells
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.families.counts import log_linear
from confsets_resampling.profile.conditional import ConditionalLikelihood
from confsets_resampling.profile.penalised import Penalised, penalised


class Law:
    """The family's own independent responses. A cell is one draw, whatever its trials.

    Attributes
    ----------
    cells : Cells
        The observed data, in the units that `draw` gives.
    cost : int
        About how many binomial rows one of its own costs to simulate.
    laxity : float
        How many times the usual Monte Carlo error its tests may have.
    """

    cost, laxity = 1, 1.0

    def __init__(self, cells: Cells, objective: Penalised | None = None) -> None:
        self.cells, self.objective = cells, objective or penalised(cells.model)
        self._distribution = cells.model.family.response_distribution

    def draw(self, natural: Array, rows: Array, rng: np.random.Generator) -> Array:
        """A set of events for each of these rows of the natural parameters."""
        mean = self._distribution.canonical_link.mean(natural)
        return self._distribution.totals(rng, mean[rows], self.cells.trials)

    def cumulants(self, natural: Array) -> tuple[Array, Array]:
        """For each row of natural parameters, the log of the normaliser and the cells' means."""
        distribution, trials = self._distribution, self.cells.trials
        none = distribution.canonical_log_density(np.zeros(1), natural)
        return -none @ trials, trials * distribution.canonical_link.mean(natural)

    def log_masses(self, events: Array, natural: Array) -> Array:
        """Each set's log-probability under each row of `natural`, up to a term in the set alone."""
        return np.asarray(events @ natural.T - self.cumulants(natural)[0])

    def scales(self, events: Array, points: Array) -> Array | float:
        """What each set's likelihood ratio is divided by, given the set's own fit."""
        return 1.0

    def pearson(self, events: Array, points: Array) -> Array:
        """Pearson's χ² of each set at its own point."""
        means, variances = self.objective.moments(points)
        return np.asarray(((events - means) ** 2 / (variances + 1e-12)).sum(axis=1))


class Stratified(Law):
    """Binary responses, given the events in each stratum."""

    def __init__(self, cells: Cells) -> None:
        assert isinstance(cells.model.family, Conditional)
        super().__init__(cells, ConditionalLikelihood(cells.model))
        self._strata = cells.model.family.strata

    def draw(self, natural: Array, rows: Array, rng: np.random.Generator) -> Array:
        events = rng.random((len(rows), natural.shape[1]))
        for row in np.unique(rows):
            events[rows == row] = self._strata.draw(events[rows == row], natural[row])
        return events

    def cumulants(self, natural: Array) -> tuple[Array, Array]:
        return self._strata.moments(natural)


def law_of(cells: Cells) -> Law:
    return Stratified(cells) if isinstance(cells.model.family, Conditional) else Law(cells)


class Overdispersed(Law):
    """Each set's ratio is divided by its own dispersion, so that a wrong ρ or α matters little."""

    def scales(self, events: Array, points: Array) -> Array:
        return np.asarray(
            self.pearson(events, points) / (events.shape[1] - points.shape[1]) + 1e-12
        )


class BetaBinomial(Overdispersed):
    """A row's trials share one probability, drawn from a beta law; any two correlate by ρ.

    A row of t trials then weighs as t / (1 + (t - 1)ρ) independent ones (Williams 1982).
    """

    def __init__(self, counts: Cells, correlation: float) -> None:
        self._trials, self._concentration = counts.trials, 1 / correlation - 1
        self._inflation = 1 + (counts.trials - 1) * correlation
        model = replace(counts.model, trials=counts.trials / self._inflation)
        super().__init__(Cells(model, counts.events / self._inflation))

    def _shapes(self, log_odds: Array) -> tuple[Array, Array]:
        event, other = (self._concentration * expit(s * log_odds) + 1e-100 for s in (1, -1))
        return event, other

    def draw(self, natural: Array, rows: Array, rng: np.random.Generator) -> Array:
        prob = rng.beta(*(shape[rows] for shape in self._shapes(natural)))
        return np.asarray(rng.binomial(self._trials.astype(int), prob) / self._inflation)

    def log_masses(self, events: Array, natural: Array) -> Array:
        events = np.round(events * self._inflation)
        masses = [
            (betaln(events + a, self._trials - events + b) - betaln(a, b)).sum(axis=1)
            for a, b in zip(*self._shapes(natural), strict=True)
        ]
        return np.column_stack(masses)


class GammaPoisson(Overdispersed):
    """Negative binomial counts. Each takes two draws, and few sets are spared their refits.

    α is estimated, and its own error moves a bound far more than the simulation's does.
    """

    cost, laxity = 10, 2.0

    def __init__(self, counts: Cells, alpha: float) -> None:
        family = log_linear(NegativeBinomial(alpha))
        super().__init__(replace(counts, model=replace(counts.model, family=family)))
