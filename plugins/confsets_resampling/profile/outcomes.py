"""The sample space of a small binary design, with equivalent outcomes merged."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import gammaln

from confsets.core.design import two_valued
from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.families.strata import Strata

# These decide only between enumerating and simulating, and are a judgement on time and memory.
# Enumeration is about as quick up to m times this many outcomes, and outcomes times cells.
OUTCOMES_PER_SET = 70
ENTRIES_PER_SET = 600
# A family with no tabulated link takes about this many times as long to refit.
UNTABULATED_COST = 10
# Past this m, the memory of a longer list would outweigh its gain.
MAX_M = 4000
# Before merging, a step of the listing may hold this many times the outcomes that it may keep.
PAIRS_PER_OUTCOME = 50
# Numerical: larger entries of the design are not hashed as whole numbers.
MAX_HASHED_ENTRY = 2**32


@dataclass(frozen=True)
class Outcomes:
    r"""One outcome y for each value of the sufficient statistic.

    The probability of that value is :math:`M(y) \exp\{y^\top\eta - A(\eta)\}`.

    Attributes
    ----------
    events : (outcomes, cells) array
    log_multiplicities : (outcomes,) array
        log M(y). Without an offset, M counts the sequences of labels that give the value.
    two_by_two : bool
        Whether the data are stratified 2 by 2 tables, so that the sufficient statistic is the
        number of exposed cases.
    """

    events: Array
    log_multiplicities: Array
    two_by_two: bool


@dataclass(frozen=True)
class PartialOutcomes:
    """The outcomes of some of the cells, each with a hash of its sufficient statistic."""

    events: Array
    hashes: Array
    log_weights: Array

    def convolved(
        self, other: PartialOutcomes, limit: float, total_range: tuple[float, float] | None = None
    ) -> PartialOutcomes | None:
        """The outcomes of both groups of cells together, or None if they exceed `limit`.

        With `total_range`, only outcomes whose number of events lies in it are kept.
        """
        if len(self.hashes) * len(other.hashes) > PAIRS_PER_OUTCOME * limit:
            return None
        pairs = np.arange(len(self.hashes) * len(other.hashes))
        if total_range:
            fewest, most = total_range
            totals = np.add.outer(self.events.sum(axis=1), other.events.sum(axis=1)).ravel()
            pairs = pairs[(fewest <= totals) & (totals <= most)]
        left, right = np.divmod(pairs, len(other.hashes))
        hashes, first, classes = np.unique(
            self.hashes[left] + other.hashes[right], return_index=True, return_inverse=True
        )
        if len(hashes) > limit:
            return None
        log_weights = np.full(len(hashes), -np.inf)
        np.logaddexp.at(log_weights, classes, self.log_weights[left] + other.log_weights[right])
        events = np.hstack([self.events[left[first]], other.events[right[first]]])
        return PartialOutcomes(events, hashes, log_weights)


NO_CELLS = PartialOutcomes(np.empty((1, 0)), np.zeros(1, dtype=np.int64), np.zeros(1))


def list_outcomes(cells: Cells, m: int) -> Outcomes | None:
    r"""All outcomes of a binary design, or None if there are too many.

    For c cells, the most that are listed is

    .. math:: \min(m, 4000) \cdot \min(70,\ 600 / c),

    or a tenth of that in a family with pseudo-counts. Outcomes with the same sufficient statistic
    have the same fits, and probabilities in a fixed ratio, so one stands for all.
    """
    family, X, trials = cells.model.family, cells.model.X, cells.trials
    strata = family.strata if isinstance(family, Conditional) else None
    limit = min(m, MAX_M) * min(OUTCOMES_PER_SET, ENTRIES_PER_SET / len(trials))
    if not (family.saturates or strata):
        limit /= UNTABULATED_COST
    if trials.sum() >= limit or not family.response_distribution.binary:
        return None

    two_by_two = strata is not None and X.shape[1] == 1 and two_valued(X)
    if two_by_two:
        X = (X.min() < X).astype(float)
    columns = np.column_stack([X, np.ones(len(X))]) if strata else family.sufficient(X)
    # Only sums of whole numbers are the same in any order, so no other outcomes are merged.
    if columns is None or (columns % 1).any() or abs(columns).max() > MAX_HASHED_ENTRY:
        # Conditioning discards most outcomes, so with strata the square of the limit is tried.
        if np.log(trials + 1).sum() > np.log(limit) * (2 if strata else 1):
            return None
        columns = np.eye(len(trials))

    offset = np.zeros(len(trials)) if cells.model.offset is None else cells.model.offset
    lister = _Lister(trials, _hash_rows(columns), offset, limit)
    listed = lister.within(strata) if strata else lister.of_cells(0, len(trials))
    if listed is None:
        return None
    return Outcomes(listed.events, listed.log_weights - listed.events @ offset, two_by_two)


def _hash_rows(columns: Array) -> Array:
    """A random linear hash modulo 2⁶⁴, so that a sum of rows hashes to the sum of their hashes."""
    multipliers = np.random.default_rng(0).integers(2**63, size=columns.shape[1])
    return np.asarray(columns.astype(np.int64) @ multipliers)


@dataclass(frozen=True)
class _Lister:
    """Builds the outcomes a cell at a time, and gives None as soon as they exceed `limit`."""

    trials: Array
    row_hashes: Array
    offset: Array
    limit: float

    def _of_cell(self, c: int) -> PartialOutcomes:
        trials = self.trials[c]
        counts = np.arange(int(trials) + 1)
        log_binomials = gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)
        # Merged outcomes differ in what an offset adds, so it is part of their weights.
        log_weights = log_binomials + self.offset[c] * counts
        events = counts[:, None].astype(float)
        return PartialOutcomes(events, self.row_hashes[c] * counts, log_weights)

    def of_cells(self, start: int, stop: int, total: float | None = None) -> PartialOutcomes | None:
        """The outcomes of these cells; with `total`, those that have so many events."""
        listed = NO_CELLS
        for c in range(start, stop):
            total_range = None
            if total is not None:
                total_range = total - self.trials[c + 1 : stop].sum(), total
            longer = listed.convolved(self._of_cell(c), self.limit, total_range)
            if longer is None:
                return None
            listed = longer
        return listed

    def within(self, strata: Strata) -> PartialOutcomes | None:
        """The outcomes that have the observed total in every stratum."""
        listed = NO_CELLS
        for s, total in enumerate(strata.totals):
            stratum = self.of_cells(strata.ends[s], strata.ends[s + 1], total)
            longer = listed.convolved(stratum, self.limit) if stratum else None
            if longer is None:
                return None
            listed = longer
        return listed
