"""Tail probabilities by importance sampling.

Most sets are drawn with their natural parameters tilted, so that they fall near the edge of the
tail, and are weighted back. Near 0.05, one such set is worth about seven plain ones.
"""

import numpy as np

from confsets.toolkit import Array, blocks, progress
from confsets_resampling.profile.laws import Law
from confsets_resampling.profile.ratio import NullFit
from confsets_resampling.profile.tail import Tail
from confsets_resampling.profile.tangent import LARGEST, Tangent

# One set in so many is drawn untilted, so that no weight is larger than this.
PLAIN_EVERY = 5
# A tilt to a larger ratio would only refine a p-value that is far below its floor.
LARGEST_TILT = 20.0
# So many sets are refitted whatever their one-step ratios, to learn how far off those can be.
PROBES = 64
# The range of those gaps is widened each way by this share, and a set within it is refitted.
MARGIN = 0.3
# Gaps count where the root of either ratio is this near the threshold's, or they lie either side.
NEAR = 1.0
# Until a tail has shown so many gaps, any as large as that is taken to be possible.
FEWEST_GAPS = 12
BLOCK_ENTRIES = 2**21


def simulate(fit: NullFit, point: Array, sets: int, rng: np.random.Generator) -> Tail:
    """The chance, at a point of the null surface, of a ratio as large as the observed one."""
    law = fit.observed.law
    tangent = Tangent(law.objective, point, fit.null.normals(point[None])[0])
    signs = [fit.side * tangent.rising] if fit.side else [1, -1]
    natural = _tilted(law, tangent, fit.statistic, signs)
    order = np.arange(sets)
    tilts = 1 + (order - order // PLAIN_EVERY) % (len(natural) - 1)
    tilts[::PLAIN_EVERY] = 0
    counts = np.bincount(tilts, minlength=len(natural))
    screen, terms = Screen(fit, tangent, point), np.empty(sets)
    drift = np.zeros(len(tangent.means))
    for part in progress(blocks(sets, len(drift), BLOCK_ENTRIES), "refitting"):
        events = law.draw(natural, tilts[part], rng)
        masses = law.log_masses(events, natural)
        mixture = np.exp(np.minimum(masses - masses[:, :1], 700)) @ (counts / sets)
        terms[part] = screen.extreme(events) / mixture
        drift += terms[part] @ events
    # Each tilt has a fixed number of sets, so only the variance within tilts counts.
    means = np.bincount(tilts, terms, len(counts)) / np.maximum(counts, 1)
    error = np.linalg.norm(terms - means[tilts]) / sets
    return Tail(point, terms.mean(), float(error), (drift - terms.sum() * tangent.means) / sets)


def _tilted(law: Law, tangent: Tangent, ratio: float, signs: list[int]) -> Array:
    """The natural parameters, and then those tilted with these signs along each tested direction.

    Twice a tilt's Kullback-Leibler divergence is the ratio that its sets typically gain.
    """
    base, q = tangent.natural, tangent.tested.shape[1]
    directions = np.vstack([sign * tangent.tested.T for sign in signs])
    gain, normaliser = np.clip(ratio - (q - 1), 0, LARGEST_TILT), law.cumulants(base[None])[0]
    log_sizes, found = np.full((len(directions), 1), 8.0), np.tile(base, (len(directions), 1))
    for step in 2.0 ** np.arange(3, -7, -1):  # bisection between 2⁻⁸ and 2²⁴
        tilted = np.clip(base + 2**log_sizes * directions, -LARGEST, LARGEST)
        with np.errstate(all="ignore"):  # a distribution may not exist that far out
            cumulants, means = law.cumulants(tilted)
        divergences = (means * (tilted - base)).sum(axis=1) - cumulants + normaliser
        exists = np.isfinite(divergences) & (means >= 0).all(axis=1)
        log_sizes += np.where(exists & (2 * divergences < gain), step, -step)[:, None]
        found[exists] = tilted[exists]
    return np.vstack([base, found])


def _root(statistics: Array | float) -> Array:
    return np.asarray(np.copysign(np.sqrt(np.abs(statistics)), statistics))


class Screen:
    """Spares the refits of sets whose one-step ratio leaves no doubt about their side."""

    def __init__(self, fit: NullFit, tangent: Tangent, point: Array) -> None:
        self._fit, self._weights, self._point = fit, tangent.tested, point
        pull = fit.observed.law.objective(point[None], tangent.means[None])[1][0]
        self._shift = pull @ tangent.tested_axes - tangent.means @ tangent.tested
        self._side = fit.side * tangent.rising
        self._refitted, self._counts = 0, np.zeros(2, dtype=int)
        # The least and the most by which the root of a ratio passed its guess, in each tail.
        self._least, self._most = np.full(2, np.inf), np.full(2, -np.inf)

    def extreme(self, events: Array) -> Array:
        """Which sets have a ratio as large as the observed one."""
        fit, scores = self._fit, events @ self._weights + self._shift
        tails, edge = (scores[:, 0] > 0).astype(int), _root(fit.statistic)
        guesses = self._side * scores[:, 0] if self._side else np.linalg.norm(scores, axis=1)
        needed = edge - guesses
        extreme, waiting = np.zeros(len(events), dtype=bool), np.ones(len(events), dtype=bool)
        chosen = np.arange(len(events)) < PROBES - self._refitted
        while True:
            if chosen.any():
                ratios = fit.statistics(events[chosen], self._point)
                extreme[chosen], waiting[chosen] = ~(ratios < fit.threshold), False
                self._learn(tails[chosen], needed[chosen], _root(ratios) - edge)
            above, below = self._sure(tails, needed)
            if not (chosen := waiting & ~above & ~below).any():
                return np.where(waiting, above, extreme)

    def _learn(self, tails: Array, needed: Array, past: Array) -> None:
        telling = (abs(needed) < NEAR) | (abs(past) < NEAR) | (needed * past > 0)
        gaps = (needed + past)[telling]
        np.fmin.at(self._least, tails[telling], gaps)
        np.fmax.at(self._most, tails[telling], gaps)
        self._counts += np.bincount(tails[telling], minlength=2)
        self._refitted += len(tails)

    def _sure(self, tails: Array, needed: Array) -> tuple[Array, Array]:
        """Which sets are surely extreme, and which surely not, given the gap that each needs."""
        known = self._counts >= FEWEST_GAPS
        margins = MARGIN * np.where(known, self._most - self._least, 0)
        least = np.where(known, self._least - margins, np.minimum(self._least, 0) - NEAR)
        most = np.where(known, self._most + margins, np.maximum(self._most, 0) + NEAR)
        return needed < least[tails], needed > most[tails]
