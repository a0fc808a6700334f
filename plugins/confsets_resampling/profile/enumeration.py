"""Tail probabilities of a small design, from a list of all its outcomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import gammaln

from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.profile.newton import Tops
from confsets_resampling.profile.ratio import FINE, NullFit, Observed, best_tops
from confsets_resampling.profile.tail import Tail

# Up to m times so many outcomes, and outcomes times cells, a list is about as quick as simulating.
OUTCOMES, ENTRIES = 70, 600
# A family with no compiled link takes about this many times as long to refit.
UNCOMPILED = 10
# Past this m, the memory of a longer list would outweigh its gain.
MOST_M = 4000
# Outcomes that together are less likely than this are not refitted, and count as extreme.
NEGLIGIBLE = 1e-6
# An outcome whose ratio is this near the observed one may be the next to pass it.
NEXT = 1.0


@dataclass(frozen=True)
class Outcomes:
    """Sets of events; and in logs, the probability that each stands for over one sequence's."""

    events: Array
    log_counts: Array


def list_outcomes(cells: Cells, m: int) -> Outcomes | None:
    """All outcomes, or None if they are too many.

    Those with equal sufficient sums have equal fits and differ in probability by a constant, so
    one stands for all. Only whole numbers are trusted to add up alike in any order.
    """
    most = min(m, MOST_M) * min(OUTCOMES, ENTRIES / len(cells.trials))
    most /= 1 if cells.model.family.saturates else UNCOMPILED
    if cells.trials.sum() >= most:
        return None
    columns = cells.model.family.sufficient(cells.model.X)
    if columns is None or (columns % 1).any() or abs(columns).max() > 2**32:
        if np.log(cells.trials + 1).sum() > np.log(most):
            return None
        columns = np.eye(len(cells.trials))
    # A random linear hash, modulo 2⁶⁴, of the sums.
    keys = columns.astype(np.int64) @ np.random.default_rng(0).integers(
        2**63, size=columns.shape[1]
    )
    events, sums, log_counts = np.empty((1, 0)), np.zeros(1, dtype=np.int64), np.zeros(1)
    # Outcomes that are merged differ in what an offset adds to their log-odds.
    offset = np.zeros(len(keys)) if cells.model.offset is None else cells.model.offset
    for key, trials, shift in zip(keys, cells.trials, offset, strict=True):
        counts = np.arange(int(trials) + 1)
        if len(sums) * len(counts) > 50 * most:
            return None
        ways = gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)
        ways += shift * counts
        sums, first, place = np.unique(
            (sums[:, None] + key * counts).ravel(), return_index=True, return_inverse=True
        )
        if len(sums) > most:
            return None
        terms, log_counts = (log_counts[:, None] + ways).ravel(), np.full(len(sums), -np.inf)
        np.logaddexp.at(log_counts, place, terms)
        events = np.column_stack([events[first // len(counts)], first % len(counts)])
    return Outcomes(events, log_counts - events @ offset)


@dataclass(frozen=True, eq=False)
class Enumeration:
    """The outcomes, and their free fits, which every hypothesis shares."""

    observed: Observed
    outcomes: Outcomes

    @cached_property
    def free(self) -> Tops:
        return best_tops(self.observed.law, self.outcomes.events, list(self.observed.peaks), FINE)


class ExactTails:
    """The tails of one null hypothesis. An outcome is refitted when it first becomes likely."""

    def __init__(self, enumeration: Enumeration, fit: NullFit) -> None:
        self._enumeration, self._fit = enumeration, fit
        self._ratios = np.full(len(enumeration.outcomes.events), np.inf)

    def __call__(self, points: Array) -> list[Tail]:
        fit, outcomes, ratios = self._fit, self._enumeration.outcomes, self._ratios
        law, events = fit.observed.law, outcomes.events
        for_event, for_other = law.objective.log_probs(points).clip(-1e3)
        masses = (for_event - for_other) @ events.T
        masses += (for_other @ law.cells.trials)[:, None]
        masses += outcomes.log_counts
        likely = np.flatnonzero(masses.max(axis=0) > np.log(NEGLIGIBLE / len(events)))
        if len(new := likely[np.isinf(ratios[likely])]):
            # Among several tops, the free one is looked for from the null surface too.
            free = None if law.objective.rugged else self._enumeration.free[new]
            ratios[new] = fit.ratios(events[new], points[masses[:, new].argmax(axis=0)], free)
        masses, ratios = np.exp(masses[:, likely]), ratios[likely]
        extreme = ~(ratios < fit.threshold)
        tails = 1 - masses @ ~extreme
        drifts = masses @ (events[likely] * extreme[:, None])
        drifts -= tails[:, None] * law.cells.trials * np.exp(for_event)
        jumps = masses[:, ~extreme & (ratios > fit.ratio - NEXT)].max(axis=1, initial=0)
        rows = zip(points, tails, np.zeros(len(points)), drifts, jumps, strict=True)
        return [Tail(*row) for row in rows]
