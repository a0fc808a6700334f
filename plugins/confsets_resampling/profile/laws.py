"""How the events in each cell vary about their means."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import betaln

from confsets.toolkit import Array, expit
from confsets_families.distributions import softplus
from confsets_resampling.cells import Cells
from confsets_resampling.profile.penalised import Penalised, penalised


class Binomial:
    """Independent trials. A cell is one draw, whatever its trials.

    Attributes
    ----------
    cells : Cells
        The observed data, in the units that `draw` gives.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.objective: Penalised = penalised(cells.model)

    def draw(self, log_odds: Array, rows: Array, rng: np.random.Generator) -> Array:
        """A set of events for each of these rows of the log-odds."""
        prob, trials = expit(log_odds), self.cells.trials
        events = rng.random((len(rows), len(trials)))
        np.less(events, prob[rows], out=events)
        if (several := np.flatnonzero(trials > 1)).size:
            events[:, several] = rng.binomial(trials[several].astype(int), prob[:, several][rows])
        return events

    def log_masses(self, events: Array, log_odds: Array) -> Array:
        """Each set's log-probability under each row of log-odds, up to a term in the set alone."""
        return np.asarray(events @ log_odds.T - softplus(log_odds) @ self.cells.trials)

    def scales(self, events: Array, points: Array) -> Array | float:
        """What each set's likelihood ratio is divided by, given the set's own fit."""
        return 1.0

    def pearson(self, events: Array, points: Array) -> Array:
        """Pearson's χ² of each set at its own point."""
        prob, other = np.exp(self.objective.log_probs(points))
        gaps = events - self.cells.trials * prob
        return np.asarray((gaps**2 / (self.cells.trials * prob * other + 1e-12)).sum(axis=1))


class BetaBinomial(Binomial):
    """A row's trials share one probability, drawn from a beta law; any two correlate by ρ.

    A row of t trials then weighs as t / (1 + (t - 1)ρ) independent ones (Williams 1982). Each
    set's ratio is divided by its own dispersion, so that a wrong ρ matters little.
    """

    def __init__(self, counts: Cells, correlation: float) -> None:
        self._trials, self._concentration = counts.trials, 1 / correlation - 1
        self._inflation = 1 + (counts.trials - 1) * correlation
        model = replace(counts.model, trials=counts.trials / self._inflation)
        super().__init__(Cells(model, counts.events / self._inflation))

    def _shapes(self, log_odds: Array) -> tuple[Array, Array]:
        event, other = (self._concentration * expit(s * log_odds) + 1e-100 for s in (1, -1))
        return event, other

    def draw(self, log_odds: Array, rows: Array, rng: np.random.Generator) -> Array:
        prob = rng.beta(*(shape[rows] for shape in self._shapes(log_odds)))
        return np.asarray(rng.binomial(self._trials.astype(int), prob) / self._inflation)

    def log_masses(self, events: Array, log_odds: Array) -> Array:
        events = np.round(events * self._inflation)
        masses = [
            (betaln(events + a, self._trials - events + b) - betaln(a, b)).sum(axis=1)
            for a, b in zip(*self._shapes(log_odds), strict=True)
        ]
        return np.column_stack(masses)

    def scales(self, events: Array, points: Array) -> Array:
        return np.asarray(
            self.pearson(events, points) / (events.shape[1] - points.shape[1]) + 1e-12
        )
