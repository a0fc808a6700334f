"""The region of a rank test as a confidence set. Each search is made when first needed."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
lazy from scipy.special import ndtri

from confsets import parallel
from confsets.core.check import Check
from confsets.core.confidence_set import ConfidenceSet
from confsets.toolkit import Array, blocks, progress
from confsets_resampling import diagnostics
from confsets_resampling.cells import Cells
from confsets_resampling.engine.labels import top_rank
from confsets_resampling.intervals.combination import Interval, hull, interval
from confsets_resampling.intervals.region import Region
from confsets_resampling.profile.dispersion import Dispersion, measure
from confsets_resampling.profile.null import Combinations, Quantity
from confsets_resampling.profile.refits import Refits
from confsets_resampling.rankers.score import Score
from confsets_resampling.specification import Specification

type Hypotheses = Sequence[tuple[Quantity, float]]

REFITTED = (
    "Finite-sample tests of a penalised likelihood ratio, not Wald tests: each p-value is "
    "the largest that a search finds over the plausible values of the other parameters."
)
ALLOWANCE = " They also allow for extra variation, approximately; dispersion=False rules it out."
PROJECTED = (
    "Finite-sample rank tests, not Wald tests: each p-value is the largest that a numerical "
    "search finds under the null hypothesis."
)


class RankSet(ConfidenceSet):
    """The θ at which the observed labels rank between `ranks`.

    The default ranker's intervals and tests come from refits; another's, from projecting the set.
    """

    def __init__(
        self,
        model: Specification,
        region: Region,
        ranks: tuple[int, int],
        dispersion: bool | None,
        n_jobs: int,
    ) -> None:
        self._model, self._allows, self.names = model, dispersion, model.exog_names
        self.region, self.ranks, self.n_jobs = region, ranks, n_jobs
        self.projected = None if isinstance(model.ranker, Score) else region
        self.m = region.labels.m
        self.least_pvalue = 1 / self.m
        self.level = (ranks[1] - ranks[0] + 1) / self.m
        self._unit = np.eye(len(self.names))
        self._tables: dict[int, list[Interval]] = {}
        self._projections: dict[int, Array] = {}

    @property
    def method(self) -> str:  # type: ignore[override]
        return (PROJECTED if self.projected else REFITTED) + self.allowance

    @property
    def allowance(self) -> str:
        """What to add to a description of the tests."""
        return ALLOWANCE if self.refits.extra else ""

    def critical_count(self, alpha: float | None) -> int:
        """How many label sets must score as badly as the observed one, for a search to accept."""
        return self.m + 1 - (self.ranks[1] if alpha is None else top_rank(alpha, self.m))

    def alpha(self, need: int) -> float:
        """The largest p-value that rejects."""
        return (need - 1) / self.m

    @cached_property
    def dispersion(self) -> Dispersion | None:
        counts = self._model.counts
        return measure(counts, self.region.estimate) if counts else None

    def _refits(self, cells: Cells | None) -> Refits:
        allows = self._allows
        if allows is None:
            allows = bool(self.dispersion and self.dispersion.excessive)
        counts = self._model.counts if allows else None
        return Refits.of(self.region.estimate, cells, counts, self.m, self.region.labels.seed)

    @cached_property
    def refits(self) -> Refits:
        """The tests behind the table, beside any projection."""
        return self._refits(None) if self.projected else self.own_refits

    @cached_property
    def own_refits(self) -> Refits:
        """The tests for what no projection gives, whatever the ranker."""
        return self._refits(self._model.cells)

    @cached_property
    def estimate(self) -> Array:  # type: ignore[override]
        return self.region.estimate.params

    def ranks_of(self, thetas: Array, n_jobs: int = 1) -> Array:
        """The rank of each θ, or m + 1 where the family does not admit it."""
        return _ranks(self.region, thetas, n_jobs)

    def accepts(self, ranks: Array) -> Array:
        return np.asarray((self.ranks[0] <= ranks) & (ranks <= self.ranks[1]))

    def contains(self, values: Array) -> Array:
        return self.accepts(self.ranks_of(values))

    def pvalue(self, values: Array) -> Array:
        return np.asarray((self.m + 1 - self.ranks_of(values)) / self.m)

    def refitted(self, hypotheses: Hypotheses, need: int, side: int) -> list[Interval]:
        """For each quantity and its null value, from refits alone."""
        work = partial(interval, None, self.own_refits, need, self.m, side)
        return parallel.run(work, hypotheses, self.n_jobs, "intervals")

    def _intervals(self, hypotheses: Hypotheses, need: int, n_jobs: int) -> list[Interval]:
        if self.projected:
            self.projected.warm_up(need)
        work = partial(interval, self.projected, self.refits, need, self.m, 0)
        return parallel.run(work, hypotheses, n_jobs, "intervals")

    def _table(self, need: int, n_jobs: int | None = None) -> list[Interval]:
        if need not in self._tables:
            hypotheses = _each(self._unit, np.zeros(len(self._unit)))
            self._tables[need] = self._intervals(hypotheses, need, n_jobs or self.n_jobs)
        return self._tables[need]

    def bounds(self, alpha: float | None, simultaneous: bool, n_jobs: int | None = None) -> Array:
        need, region = self.critical_count(alpha), self.region
        if not simultaneous:
            return np.array([row.bounds for row in self._table(need, n_jobs)])
        if need not in self._projections:
            if self.projected and not region.focuses:  # the table is the projection already
                bounds = self.bounds(alpha, False, n_jobs)
            else:
                region.warm_up(need)
                project = partial(region.project, need=need, focused=False)
                found = parallel.run(project, list(self._unit), n_jobs or self.n_jobs, "intervals")
                bounds = np.array([projection.bounds for projection in found])
            quantities = [Combinations(unit[None]) for unit in self._unit]
            allowance = [self.refits.simultaneous(one, self.alpha(need)) for one in quantities]
            self._projections[need] = hull(bounds, np.array(allowance))
        return self._projections[need]

    def pvalues(self) -> Array:
        return np.array([row.pvalue for row in self._table(self.critical_count(None))])

    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        each, need = _each(matrix, targets), self.critical_count(alpha)
        rows = self.refitted(each, need, side) if side else self._intervals(each, need, self.n_jobs)
        found = [[*row.bounds, row.pvalue] for row in rows]
        return np.column_stack([self.region.estimate.of(matrix), found])

    def test_jointly(self, matrix: Array, targets: Array) -> float:
        pvalue = self.refits.pvalue(Combinations(matrix), targets).value
        if not (region := self.projected):
            return max(pvalue, self.least_pvalue)
        support = region.support(matrix, targets, self.critical_count(None), region.centre[0][None])
        return max(pvalue, support / self.m)

    def axes(self) -> tuple[Array, Array]:
        return self.region.axes(self.critical_count(None))

    @cached_property
    def model_checks(self) -> list[Check]:
        """Those on which anything derived from the model rests."""
        extra, binary = self.refits.extra, self._model.family.response_distribution.binary
        return [
            *diagnostics.variation(self.dispersion, extra, binary),
            diagnostics.lack_of_fit(self.region, self.critical_count(None), extra > 0),
        ]

    @cached_property
    def checks(self) -> Sequence[Check]:  # type: ignore[override]
        estimate, need = self.region.estimate, self.critical_count(None)
        half = ndtri((1 + self.level) / 2) * estimate.errors
        wald = estimate.finite[:, None] + np.outer(half, [-1, 1])
        table, region = self._table(need), self.region
        return [
            diagnostics.separation(estimate, self.names),
            *diagnostics.search(region, need, self.names, table, self.refits.own),
            *self.model_checks,
            *diagnostics.small_levels(self._model),
            *diagnostics.comparisons(estimate, self.names, wald),
        ]


def _each(matrix: Array, targets: Array) -> Hypotheses:
    return [(Combinations(row[None]), target) for row, target in zip(matrix, targets, strict=True)]


def _ranks(region: Region, thetas: Array, n_jobs: int = 1) -> Array:
    if n_jobs != 1:
        parts = [thetas[part] for part in blocks(len(thetas), 1, max(1, len(thetas) // 32))]
        return np.concatenate(parallel.run(partial(_ranks, region), parts, n_jobs, "scanning"))
    engine = region.engine()
    parts = [thetas[part] for part in blocks(len(thetas), 1, engine.batch)]
    return np.concatenate([np.empty(0, int), *map(engine.ranks, progress(parts, "scanning"))])
