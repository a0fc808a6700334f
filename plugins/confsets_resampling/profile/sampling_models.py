"""The distributions from which label sets are drawn, each with the likelihood that fits them."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import betaln

from confsets.toolkit import Array, expit
from confsets_families.distributions import NegativeBinomial
from confsets_resampling.cells import Cells
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.families.counts import log_linear
from confsets_resampling.profile.conditional import ConditionalLikelihood
from confsets_resampling.profile.penalised import PenalisedLikelihood
from confsets_resampling.profile.penalties import penalised_likelihood

# Numerical: added to a variance or a dispersion before it divides. With TINY instead, Pearson's
# statistic could overflow.
VARIANCE_FLOOR = 1e-12
# Numerical: a beta distribution's shapes must be positive.
SHAPE_FLOOR = 1e-100


class SamplingModel:
    r"""Independent responses from the family's own distribution, summed within each cell.

    .. math:: \log P_\eta(y) = y^\top \eta - A(\eta) + \text{a term in } y

    Here η is `natural` and A is the cumulant function.

    Attributes
    ----------
    cells : Cells
        The observed data, in the units that `draw` gives.
    objective : PenalisedLikelihood
    relative_cost : int
        About how many binomial rows cost as much to simulate as one row of this model.
    error_factor : float
        Multiplies the Monte Carlo error that its tests aim at.
    """

    relative_cost = 1
    error_factor = 1.0

    def __init__(self, cells: Cells, objective: PenalisedLikelihood | None = None) -> None:
        self.cells = cells
        self.objective = objective or penalised_likelihood(cells.model)
        self._distribution = cells.model.family.response_distribution

    def draw(self, natural: Array, rows: Array, rng: np.random.Generator) -> Array:
        """One label set under each of `natural[rows]`."""
        mean = self._distribution.canonical_link.mean(natural)
        return self._distribution.totals(rng, mean[rows], self.cells.trials)

    def cumulants(self, natural: Array) -> tuple[Array, Array]:
        """A(η) and its gradient, the cells' means, for each row η of `natural`."""
        distribution, trials = self._distribution, self.cells.trials
        log_prob_of_zero = distribution.canonical_log_density(np.zeros(1), natural)
        return -log_prob_of_zero @ trials, trials * distribution.canonical_link.mean(natural)

    def log_masses(self, events: Array, natural: Array) -> Array:
        """Each set's log-probability under each row of `natural`, up to a term in the set alone."""
        return np.asarray(events @ natural.T - self.cumulants(natural)[0])

    def dispersions(self, events: Array, points: Array) -> Array | float:
        """The divisor φ of each set's likelihood ratio, given the set's unconstrained fit."""
        return 1.0

    def pearson(self, events: Array, points: Array) -> Array:
        r"""Pearson's statistic of each set, at that set's row of `points`.

        .. math:: X^2 = \sum_i (y_i - \mu_i)^2 / \operatorname{var}(y_i)
        """
        means, variances = self.objective.moments(points)
        return np.asarray(((events - means) ** 2 / (variances + VARIANCE_FLOOR)).sum(axis=1))


class Stratified(SamplingModel):
    """Binary responses, conditional on the number of events in each stratum; see `Strata`."""

    def __init__(self, cells: Cells) -> None:
        assert isinstance(cells.model.family, Conditional)
        super().__init__(cells, ConditionalLikelihood(cells.model))
        self._strata = cells.model.family.strata

    def draw(self, natural: Array, rows: Array, rng: np.random.Generator) -> Array:
        events = rng.random((len(rows), natural.shape[1]))  # uniforms, replaced in place
        for row in np.unique(rows):
            events[rows == row] = self._strata.draw(events[rows == row], natural[row])
        return events

    def cumulants(self, natural: Array) -> tuple[Array, Array]:
        return self._strata.moments(natural)


def sampling_model(cells: Cells) -> SamplingModel:
    """The model that the family states, with no extra variation."""
    if isinstance(cells.model.family, Conditional):
        return Stratified(cells)
    return SamplingModel(cells)


class Overdispersed(SamplingModel):
    r"""A model with extra variation, in which each set's ratio is divided by its own dispersion.

    .. math:: \phi(y) = X^2(y) / (n - k)

    :math:`X^2` is `pearson` at the set's unconstrained fit. With this divisor, an error in the
    estimated ρ or α changes the statistic's distribution little.
    """

    def dispersions(self, events: Array, points: Array) -> Array:
        dof = events.shape[1] - points.shape[1]
        return np.asarray(self.pearson(events, points) / dof + VARIANCE_FLOOR)


class BetaBinomial(Overdispersed):
    r"""A row's trials share one probability, which is drawn from a beta distribution.

    .. math:: \operatorname{var}(y_i) = t_i p_i (1 - p_i)\, \{1 + (t_i - 1)\rho\}

    Here t is the trials, and ρ is the `correlation` of two trials in a row. The likelihood is the
    binomial one, with events and trials divided by the factor in braces (Williams 1982).
    """

    def __init__(self, counts: Cells, correlation: float) -> None:
        self._trials = counts.trials
        self._concentration = 1 / correlation - 1
        self._inflation = 1 + (counts.trials - 1) * correlation
        model = replace(counts.model, trials=counts.trials / self._inflation)
        super().__init__(Cells(model, counts.events / self._inflation))

    def _beta_shapes(self, log_odds: Array) -> tuple[Array, Array]:
        a = self._concentration * expit(log_odds) + SHAPE_FLOOR
        b = self._concentration * expit(-log_odds) + SHAPE_FLOOR
        return a, b

    def draw(self, natural: Array, rows: Array, rng: np.random.Generator) -> Array:
        a, b = self._beta_shapes(natural)
        prob = rng.beta(a[rows], b[rows])
        return np.asarray(rng.binomial(self._trials.astype(int), prob) / self._inflation)

    def log_masses(self, events: Array, natural: Array) -> Array:
        events = np.round(events * self._inflation)
        log_masses = [
            (betaln(events + a, self._trials - events + b) - betaln(a, b)).sum(axis=1)
            for a, b in zip(*self._beta_shapes(natural), strict=True)
        ]
        return np.column_stack(log_masses)


class GammaPoisson(Overdispersed):
    r"""Negative binomial counts, with :math:`\operatorname{var}(y) = \mu + \alpha\mu^2`."""

    # Judgement: a count takes two draws, and screening spares few sets their refits.
    relative_cost = 10
    # Judgement, checked by tests/studies/exact_designs.py: the error of the estimated α moves a
    # confidence limit far more than the simulation's does.
    error_factor = 2.0

    def __init__(self, counts: Cells, alpha: float) -> None:
        family = log_linear(NegativeBinomial(alpha))
        super().__init__(replace(counts, model=replace(counts.model, family=family)))
