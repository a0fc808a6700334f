"""An exact fit as a confidence set. Each search is made when it is first needed."""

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
from confsets_resampling.profile.dispersion import DispersionTest, pearson_test
from confsets_resampling.profile.null import Combinations, Quantity
from confsets_resampling.profile.refits import Refits
from confsets_resampling.rankers.score import Score
from confsets_resampling.specification import Specification

# Each quantity with its null value.
type Hypotheses = Sequence[tuple[Quantity, float]]

REFIT_METHOD = (
    "Finite-sample tests of a penalised likelihood ratio, not Wald tests: each p-value is "
    "the largest that a search finds over the plausible values of the other parameters."
)
PROJECTION_METHOD = (
    "Finite-sample rank tests, not Wald tests: each p-value is the largest that a numerical "
    "search finds under the null hypothesis."
)
OVERDISPERSION_NOTE = (
    " They also allow for extra variation, approximately; dispersion=False rules it out."
)
# For speed only: a parallel scan is cut into about this many tasks.
SCAN_TASKS = 32


class RankSet(ConfidenceSet):
    r"""The joint region of the rank test, and the intervals and tests that go with it.

    .. math:: \{\theta : p \le R(\theta) \le q\}, \qquad \text{level} = (q - p + 1) / m

    Here (p, q) is `ranks`, and R(θ) is the rank of the observed labels' score among those of the m
    label sets. Under the true θ that rank is uniform on 1, ..., m (Tamás 2020).

    With the default ranker, intervals and tests come from `refits`. With another, and for
    simultaneous intervals, they come from projecting the region.

    Attributes
    ----------
    region : Region
    projected : Region or None
        The region, if the table's intervals are its projections.
    """

    def __init__(
        self,
        model: Specification,
        region: Region,
        ranks: tuple[int, int],
        dispersion: bool | None,
        n_jobs: int,
    ) -> None:
        self.names = model.exog_names
        self.region, self.ranks, self.n_jobs = region, ranks, n_jobs
        self.projected = None if isinstance(model.ranker, Score) else region
        self.m = region.labels.m
        self.least_pvalue = 1 / self.m
        self.level = (ranks[1] - ranks[0] + 1) / self.m
        self._model = model
        self._dispersion_option = dispersion
        self._identity = np.eye(len(self.names))
        self._tables: dict[int, list[Interval]] = {}
        self._projections: dict[int, Array] = {}

    @property
    def method(self) -> str:  # type: ignore[override]
        return (PROJECTION_METHOD if self.projected else REFIT_METHOD) + self.overdispersion_note

    @property
    def overdispersion_note(self) -> str:
        """What to add to a description of the tests."""
        return OVERDISPERSION_NOTE if self.refits.overdispersion else ""

    def critical_count(self, alpha: float | None) -> int:
        """⌊αm⌋ + 1: θ is accepted if so many sets, the observed included, are as extreme as it."""
        highest_rank = self.ranks[1] if alpha is None else top_rank(alpha, self.m)
        return self.m + 1 - highest_rank

    def alpha(self, critical_count: int) -> float:
        """The largest p-value that rejects."""
        return (critical_count - 1) / self.m

    @cached_property
    def dispersion_test(self) -> DispersionTest | None:
        counts = self._model.counts
        return pearson_test(counts, self.region.estimate) if counts else None

    def _refits(self, cells: Cells | None) -> Refits:
        overdispersed = self._dispersion_option
        if overdispersed is None:
            overdispersed = bool(self.dispersion_test and self.dispersion_test.rejects)
        counts = self._model.counts if overdispersed else None
        return Refits.of(self.region.estimate, cells, counts, self.m, self.region.labels.seed)

    @cached_property
    def refits(self) -> Refits:
        """The tests behind the table. A projection, if there is one, replaces the nominal test."""
        return self._refits(None) if self.projected else self.full_refits

    @cached_property
    def full_refits(self) -> Refits:
        """The tests with the nominal one included, for what no projection gives."""
        return self._refits(self._model.cells)

    @cached_property
    def estimate(self) -> Array:  # type: ignore[override]
        return self.region.estimate.params

    def ranks_of(self, thetas: Array, n_jobs: int = 1) -> Array:
        """R(θ) for each row, or m + 1 where the family does not admit it."""
        return _ranks(self.region, thetas, n_jobs)

    def accepts(self, ranks: Array) -> Array:
        return np.asarray((self.ranks[0] <= ranks) & (ranks <= self.ranks[1]))

    def contains(self, values: Array) -> Array:
        return self.accepts(self.ranks_of(values))

    def pvalue(self, values: Array) -> Array:
        """(m + 1 - R(θ)) / m for each row."""
        return np.asarray((self.m + 1 - self.ranks_of(values)) / self.m)

    def refit_intervals(
        self, hypotheses: Hypotheses, critical_count: int, side: int
    ) -> list[Interval]:
        """The interval and the p-value for each hypothesis, from refits whatever the ranker."""
        work = partial(interval, None, self.full_refits, critical_count, self.m, side)
        return parallel.run(work, hypotheses, self.n_jobs, "intervals")

    def _intervals(
        self, hypotheses: Hypotheses, critical_count: int, n_jobs: int
    ) -> list[Interval]:
        if self.projected:
            self.projected.precompute(critical_count)
        work = partial(interval, self.projected, self.refits, critical_count, self.m, 0)
        return parallel.run(work, hypotheses, n_jobs, "intervals")

    def _table(self, critical_count: int, n_jobs: int) -> list[Interval]:
        """Each parameter's interval, and its test against 0."""
        if critical_count not in self._tables:
            hypotheses = _one_for_each_row(self._identity, np.zeros(len(self.names)))
            self._tables[critical_count] = self._intervals(hypotheses, critical_count, n_jobs)
        return self._tables[critical_count]

    def bounds(self, alpha: float | None, simultaneous: bool, n_jobs: int | None = None) -> Array:
        """The (k, 2) intervals: `interval` for each parameter, or else the region's projections."""
        critical_count = self.critical_count(alpha)
        n_jobs = n_jobs or self.n_jobs
        if not simultaneous:
            return np.array([row.bounds for row in self._table(critical_count, n_jobs)])
        if critical_count not in self._projections:
            self._projections[critical_count] = self._simultaneous_bounds(critical_count, n_jobs)
        return self._projections[critical_count]

    def _simultaneous_bounds(self, critical_count: int, n_jobs: int) -> Array:
        """Each parameter's range over the region, widened to Scheffé's under extra variation."""
        region = self.region
        if self.projected and not region.focuses:  # the table is this projection already
            rows = [row.bounds for row in self._table(critical_count, n_jobs)]
        else:
            region.precompute(critical_count)
            project = partial(region.project, critical_count=critical_count, focused=False)
            projections = parallel.run(project, list(self._identity), n_jobs, "intervals")
            rows = [projection.bounds for projection in projections]
        alpha = self.alpha(critical_count)
        scheffe = [self.refits.simultaneous(Combinations(e[None]), alpha) for e in self._identity]
        return hull(np.array(rows), np.array(scheffe))

    def pvalues(self) -> Array:
        return np.array([row.pvalue for row in self._table(self.critical_count(None), self.n_jobs)])

    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        hypotheses = _one_for_each_row(matrix, targets)
        critical_count = self.critical_count(alpha)
        if side:
            intervals = self.refit_intervals(hypotheses, critical_count, side)
        else:
            intervals = self._intervals(hypotheses, critical_count, self.n_jobs)
        rows = [[*row.bounds, row.pvalue] for row in intervals]
        return np.column_stack([self.region.estimate.of_combinations(matrix), rows])

    def test_jointly(self, matrix: Array, targets: Array) -> float:
        pvalue = self.refits.pvalue(Combinations(matrix), targets).value
        if not self.projected:
            return max(pvalue, self.least_pvalue)
        hints = self.region.centre.theta[None]
        n_as_extreme = self.region.max_count_under_null(
            matrix, targets, self.critical_count(None), hints
        )
        return max(pvalue, n_as_extreme / self.m)

    def axes(self) -> tuple[Array, Array]:
        return self.region.axes(self.critical_count(None))

    @cached_property
    def model_checks(self) -> list[Check]:
        """The checks of the model itself, which anything derived from it shares."""
        overdispersion = self.refits.overdispersion
        binary = self._model.family.response_distribution.binary
        return [
            *diagnostics.dispersion(self.dispersion_test, overdispersion, binary),
            diagnostics.lack_of_fit(self.region, self.critical_count(None), overdispersion > 0),
        ]

    @cached_property
    def checks(self) -> Sequence[Check]:  # type: ignore[override]
        estimate = self.region.estimate
        critical_count = self.critical_count(None)
        table = self._table(critical_count, self.n_jobs)
        half_widths = ndtri((1 + self.level) / 2) * estimate.errors
        wald = estimate.finite[:, None] + np.outer(half_widths, [-1, 1])
        return [
            diagnostics.separation(estimate, self.names),
            *diagnostics.search(
                self.region, critical_count, self.names, table, self.refits.nominal
            ),
            *self.model_checks,
            *diagnostics.small_levels(self._model),
            *diagnostics.comparisons(estimate, self.names, wald),
        ]


def _one_for_each_row(matrix: Array, targets: Array) -> Hypotheses:
    return [(Combinations(row[None]), target) for row, target in zip(matrix, targets, strict=True)]


def _ranks(region: Region, thetas: Array, n_jobs: int = 1) -> Array:
    if n_jobs != 1:
        task_size = max(1, len(thetas) // SCAN_TASKS)
        tasks = [thetas[part] for part in blocks(len(thetas), 1, task_size)]
        return np.concatenate(parallel.run(partial(_ranks, region), tasks, n_jobs, "scanning"))
    engine = region.engine()
    batches = [thetas[part] for part in blocks(len(thetas), 1, engine.batch_size)]
    return np.concatenate([np.empty(0, int), *map(engine.ranks, progress(batches, "scanning"))])
