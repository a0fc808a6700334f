"""Tail probabilities of a small design, from a list of all its outcomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import gammaln

from confsets.core.design import two_valued
from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.families.conditional import Conditional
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
# A step of the listing may pair up this many times as many outcomes as it may keep.
MERGED = 50


@dataclass(frozen=True)
class Outcomes:
    """Sets of events; and in logs, the probability that each stands for over one sequence's.

    If they are `tabular`, each is one count of the exposed cases in some 2 by 2 tables.
    """

    events: Array
    log_counts: Array
    tabular: bool


@dataclass(frozen=True)
class Listed:
    """The outcomes of some cells, with a hash of their sums, and in logs the ways to get them."""

    events: Array
    sums: Array
    log_ways: Array

    def joined(self, other: Listed, most: float, span: tuple[float, float] | None) -> Listed | None:
        """With these further cells; only outcomes whose events add up to within `span` stay."""
        if len(self.sums) * len(other.sums) > MERGED * most:
            return None
        pairs = np.arange(len(self.sums) * len(other.sums))
        if span:
            totals = np.add.outer(self.events.sum(axis=1), other.events.sum(axis=1)).ravel()
            pairs = pairs[(span[0] <= totals) & (totals <= span[1])]
        own, new = np.divmod(pairs, len(other.sums))
        sums, first, place = np.unique(
            self.sums[own] + other.sums[new], return_index=True, return_inverse=True
        )
        if len(sums) > most:
            return None
        log_ways = np.full(len(sums), -np.inf)
        np.logaddexp.at(log_ways, place, self.log_ways[own] + other.log_ways[new])
        return Listed(
            np.hstack([self.events[own[first]], other.events[new[first]]]), sums, log_ways
        )


NOTHING = Listed(np.empty((1, 0)), np.zeros(1, dtype=np.int64), np.zeros(1))


def list_outcomes(cells: Cells, m: int) -> Outcomes | None:
    """All outcomes, or None if they are too many.

    Those with equal sufficient sums have equal fits and differ in probability by a constant, so
    one stands for all. Only whole numbers are trusted to add up alike in any order.
    """
    family, X, trials = cells.model.family, cells.model.X, cells.trials
    strata = family.strata if isinstance(family, Conditional) else None
    most = min(m, MOST_M) * min(OUTCOMES, ENTRIES / len(trials))
    most /= 1 if family.saturates or strata else UNCOMPILED
    if trials.sum() >= most or not family.response_distribution.binary:
        return None
    tabular = bool(strata) and X.shape[1] == 1 and two_valued(X)
    X = 1.0 * (X.min() < X) if tabular else X
    columns = np.column_stack([X, np.ones(len(X))]) if strata else family.sufficient(X)
    if columns is None or (columns % 1).any() or abs(columns).max() > 2**32:
        if np.log(trials + 1).sum() > np.log(most) * (1 + bool(strata)):
            return None
        columns = np.eye(len(trials))
    # A random linear hash, modulo 2⁶⁴, of the sums.
    keys = columns.astype(np.int64) @ np.random.default_rng(0).integers(
        2**63, size=columns.shape[1]
    )
    # Outcomes that are merged differ in what an offset adds to their log-odds.
    offset = np.zeros(len(keys)) if cells.model.offset is None else cells.model.offset

    def listed(first: int, last: int, total: float | None) -> Listed | None:
        found: Listed | None = NOTHING
        for c in range(first, last):
            counts = np.arange(int(trials[c]) + 1)
            ways = gammaln(trials[c] + 1) - gammaln(counts + 1) - gammaln(trials[c] - counts + 1)
            cell = Listed(1.0 * counts[:, None], keys[c] * counts, ways + offset[c] * counts)
            span = None if total is None else (total - trials[c + 1 : last].sum(), total)
            if not (found := found and found.joined(cell, most, span)):
                break
        return found

    whole = NOTHING if strata else listed(0, len(trials), None)
    for s, total in enumerate(strata.totals) if strata else []:
        assert strata
        part = whole and listed(strata.ends[s], strata.ends[s + 1], total)
        whole = whole and part and whole.joined(part, most, None)
    return (
        Outcomes(whole.events, whole.log_ways - whole.events @ offset, tabular) if whole else None
    )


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
        natural, cumulants = law.objective.natural(points)
        masses = natural @ events.T
        masses -= cumulants[:, None]
        masses += outcomes.log_counts
        likely = np.flatnonzero(masses.max(axis=0) > np.log(NEGLIGIBLE / len(events)))
        if outcomes.tabular and not fit.side:
            # The exact Mantel-Haenszel test takes the less likely outcomes as the more extreme.
            observed = abs((events - fit.observed.events) @ law.cells.model.X).argmin()
            ratios = fit.statistic + 2 * (masses[0, observed] - masses[0])
        elif len(new := likely[np.isinf(ratios[likely])]):
            # Among several tops, the free one is looked for from the null surface too.
            free = None if law.objective.rugged else self._enumeration.free[new]
            ratios[new] = fit.statistics(events[new], points[masses[:, new].argmax(axis=0)], free)
        masses, ratios = np.exp(masses[:, likely]), ratios[likely]
        extreme = ~(ratios < fit.threshold)
        tails = 1 - masses @ ~extreme
        drifts = masses @ (events[likely] * extreme[:, None])
        drifts -= tails[:, None] * law.objective.moments(points)[0]
        jumps = masses[:, ~extreme & (ratios > fit.statistic - NEXT)].max(axis=1, initial=0)
        rows = zip(points, tails, np.zeros(len(points)), drifts, jumps, strict=True)
        return [Tail(*row) for row in rows]
