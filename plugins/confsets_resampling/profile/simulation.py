"""Tail probabilities by importance sampling.

Most sets are drawn with their log-odds tilted, so that they fall near the edge of the tail, and
are weighted back. Near 0.05, one such set is worth about seven plain ones.
"""

import numpy as np

from confsets.toolkit import Array, blocks, expit, progress
from confsets_families.distributions import softplus
from confsets_resampling.profile.ratio import NullFit
from confsets_resampling.profile.tail import Tail
from confsets_resampling.profile.tangent import LARGEST, Tangent

# One set in so many is drawn untilted, so that no weight is larger than this.
PLAIN_EVERY = 5
# A tilt to a larger ratio would only refine a p-value that is far below its floor.
LARGEST_TILT = 20.0
# So many sets are refitted whatever their one-step ratios, to learn how far off those can be.
PROBES = 48
# A set is refitted if it is within this many times the largest such gap of the threshold.
MARGIN = 1.5
BLOCK_ENTRIES = 2**21


def simulate(fit: NullFit, point: Array, sets: int, rng: np.random.Generator) -> Tail:
    """The chance, at a point of the null surface, of a ratio as large as the observed one."""
    law = fit.observed.law
    tangent = Tangent(law.objective, point, fit.null.normals(point[None])[0])
    log_odds = _tilted(tangent, law.cells.trials, fit.ratio)
    order = np.arange(sets)
    tilts = 1 + (order - order // PLAIN_EVERY) % (len(log_odds) - 1)
    tilts[::PLAIN_EVERY] = 0
    counts = np.bincount(tilts, minlength=len(log_odds))
    screen, terms = Screen(fit, tangent, point), np.empty(sets)
    drift = np.zeros(len(tangent.means))
    for part in progress(blocks(sets, len(drift), BLOCK_ENTRIES), "refitting"):
        events = law.draw(log_odds, tilts[part], rng)
        masses = law.log_masses(events, log_odds)
        mixture = np.exp(np.minimum(masses - masses[:, :1], 700)) @ (counts / sets)
        terms[part] = screen.extreme(events) / mixture
        drift += terms[part] @ events
    # Each tilt has a fixed number of sets, so only the variance within tilts counts.
    means = np.bincount(tilts, terms, len(counts)) / np.maximum(counts, 1)
    error = np.linalg.norm(terms - means[tilts]) / sets
    return Tail(point, terms.mean(), float(error), (drift - terms.sum() * tangent.means) / sets)


def _tilted(tangent: Tangent, trials: Array, ratio: float) -> Array:
    """The log-odds, and then those tilted each way along each tested direction.

    Twice a tilt's Kullback-Leibler divergence is the ratio that its sets typically gain.
    """
    base, q = tangent.log_odds, tangent.tested.shape[1]
    directions = np.vstack([tangent.tested.T, -tangent.tested.T])
    gain, normaliser = np.clip(ratio - (q - 1), 0, LARGEST_TILT), softplus(base) @ trials
    log_sizes = np.full((2 * q, 1), 8.0)
    for step in 2.0 ** np.arange(3, -7, -1):  # bisection between 2⁻⁸ and 2²⁴
        tilted = np.clip(base + 2**log_sizes * directions, -LARGEST, LARGEST)
        divergences = (expit(tilted) * (tilted - base) - softplus(tilted)) @ trials + normaliser
        log_sizes += np.where(2 * divergences < gain, step, -step)[:, None]
    return np.vstack([base, tilted])


class Screen:
    """Spares the refits of sets whose one-step ratio leaves no doubt about their side."""

    def __init__(self, fit: NullFit, tangent: Tangent, point: Array) -> None:
        self._fit, self._weights, self._point = fit, tangent.tested, point
        pull = fit.observed.law.objective(point[None], tangent.means[None])[1][0]
        self._shift = pull @ tangent.tested_axes - tangent.means @ tangent.tested
        self._gap, self._refitted = 0.0, 0

    def extreme(self, events: Array) -> Array:
        """Which sets have a ratio as large as the observed one."""
        fit = self._fit
        guesses = np.linalg.norm(events @ self._weights + self._shift, axis=1)
        distances = guesses - np.sqrt(fit.ratio)
        extreme, waiting = distances > 0, np.ones(len(events), dtype=bool)
        chosen = np.arange(len(events)) < PROBES - self._refitted
        while (chosen := waiting & (chosen | ~(abs(distances) > MARGIN * self._gap))).any():
            ratios = fit.ratios(events[chosen], self._point)
            extreme[chosen], waiting[chosen] = ~(ratios < fit.threshold), False
            self._gap = np.max(abs(np.sqrt(ratios) - guesses[chosen]), initial=self._gap)
            self._refitted += len(ratios)
        return np.asarray(extreme)
