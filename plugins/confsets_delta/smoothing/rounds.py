"""Tuning for any loss: replace it by a quadratic around a pilot fit, tune that, and repeat."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from confsets.core.kernel import Kernel
from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.design.cells import Cells, cells_of
from confsets_delta.design.layout import lay_out
from confsets_delta.loss import LossFunction
from confsets_delta.options import FitOptions
from confsets_delta.smoothing import caution
from confsets_delta.smoothing import widths as bandwidths
from confsets_delta.smoothing.evidence import Evidence
from confsets_delta.smoothing.ridge import Peak, best_ridge
from confsets_delta.smoothing.working import FEW_POINTS, Working, pooled, quadratic

MOST_ROUNDS = 5
# Past this, the fixed share of the ridge already adds more than `caution.relaxed` asks for.
MANY_PARAMETERS = 25


@dataclass(frozen=True, eq=False)
class Tuned:
    """The prior that the data favour: f has covariance (noise / ridge) · kernel, as in `peak`.

    Attributes
    ----------
    share : float
        The part of the peak's ridge to fit at.
    signal : float
        The prior's variance over that of the mean of all the rows.
    pilot : Working
        The last round's problem.
    """

    loss: LossFunction
    kernel: Kernel
    cells: Cells
    peak: Peak
    share: float
    signal: float
    stiffness: float
    pilot: Working
    too_narrow: bool


def tune(
    loss: LossFunction, sample: Sample, weights: Array, options: FitOptions, cells: Cells
) -> Tuned:
    """Tune on the cells, and again on finer ones if these cannot resolve the function."""
    units = _standardisation(sample.X, weights, options.intercept)
    tuned = Tuner(sample, weights, options, cells, *units).run(loss)
    for fineness in (2, 4) if sample.X.shape[1] == 2 else (4, 16):
        if not (tuned.cells.binned and tuned.too_narrow):
            break
        cells = cells_of(sample.X, weights, sample.groups, fineness)
        tuned = Tuner(sample, weights, options, cells, *units).run(loss)
    return tuned


def _standardisation(X: Array, weights: Array, centred: bool) -> tuple[Array, Array]:
    """Each column's mean and standard deviation; 1 for a constant column.

    With no intercept the user's origin stays, or a line would be forced through the inputs' mean.
    """
    total = weights.sum()
    origin, scale = np.empty((2, X.shape[1]))
    for j, column in enumerate(X.T):
        shifted = column - column[0]
        mean = weights @ shifted / total
        shifted -= mean
        origin[j], scale[j] = column[0] + mean, np.sqrt(weights @ shifted**2 / total) or 1.0
    return origin * centred, scale


@dataclass(frozen=True, eq=False)
class Tuner:
    sample: Sample
    weights: Array
    options: FitOptions
    cells: Cells
    origin: Array
    scale: Array

    def _kernel(self, widths: Array) -> Kernel:
        return self.options.kernel.scaled(self.origin, self.scale * widths)

    @cached_property
    def _lowest(self) -> Array:
        return bandwidths.narrowest(self.cells.points, self.scale)

    def _search(self, working: Working, start: Array | None) -> tuple[Evidence, Array]:
        evidence = Evidence(working, self.options.kernel, self.origin, self.scale)
        return evidence, bandwidths.search(evidence, self._lowest, start)

    def _pilot_data(self, loss: LossFunction) -> tuple[Array, Array, Array, Array, Cells]:
        """X, y, weights, offset and cells of the pilot fits: the cells' means, if these do."""
        X, y, weights, cells = self.sample.X, self.sample.y, self.weights, self.cells
        offset = self.sample.offset
        pooling = loss.exponential_family and not loss.adapts and offset is None
        if pooling and len(cells.points) >= FEW_POINTS:
            means = y[0] + cells.sums(weights * (y - y[0])) / cells.counts
            own = replace(cells, place=np.arange(len(means)))
            return cells.points, means, cells.counts, np.zeros(len(means)), own
        held = cells.place < len(cells.points) if cells.share < 1 else slice(None)
        offset = np.broadcast_to(0.0, y.shape) if offset is None else offset
        return (
            X[held],
            y[held],
            weights[held],
            offset[held],
            replace(cells, place=cells.place[held]),
        )

    def run(self, given: LossFunction) -> Tuned:
        X, y, weights, offset, cells = self._pilot_data(given)
        loss = given.adapted(y, weights)
        fitted = loss.start(y, weights)
        curvature, response = quadratic(loss, y, weights, fitted)
        if not loss.exponential_family:  # begin with least squares on the rough values
            middle = np.full(len(y), solver.middle(loss, y, weights))
            curvature, response = quadratic(loss, y, weights, middle)[0], fitted
        start, previous = None, np.nan
        for done in range(MOST_ROUNDS):
            working = pooled(loss, curvature, response - offset, cells, self.options.intercept)
            evidence, widths = self._search(working, start)
            peak = evidence.peak(widths)
            settled = abs(np.log(peak.signal / previous)) < 0.4 and (done > 1 or start is not None)
            if loss.quadratic or settled or done == MOST_ROUNDS - 1:
                break
            # Outliers can mislead that first round, so the second searches afresh.
            start, previous = widths if done or loss.exponential_family else None, peak.signal
            tolerance = max(min(0.1 / peak.signal, 1e-4), 1e-13)
            kernel = self._kernel(widths)
            rows = lay_out(X, cells.points, kernel, self.options, peak.signal / 100, tolerance).rows
            problem = solver.Problem(loss, rows, y, weights, offset)
            fitted = solver.solve(
                problem, peak.ridge, working.coef(rows.features, peak.ridge), 0.1
            ).fitted
            loss = loss.suited(y, fitted, weights, 1 - min(peak.edf / weights.sum(), 0.5))
            curvature, response = quadratic(loss, y, weights, fitted)
        return self._with_caution(loss, working, evidence, widths)

    def _with_caution(
        self, loss: LossFunction, working: Working, evidence: Evidence, widths: Array
    ) -> Tuned:
        lowest = self._lowest
        peak, free = evidence.peak(widths), self.options.kernel.free
        too_narrow = free and bool(((widths < 2.5 * lowest) & (lowest < 0.2)).any())
        too_narrow |= free and self.cells.binned and evidence.misses_detail(peak)
        lines = int(evidence.varying.sum())
        share = caution.ridge_share(lines)
        if peak.edf < MANY_PARAMETERS:
            # Where every label is alike, a far smaller ridge would only send the log-odds off.
            least = min(max(1e-2 if loss.binary else 1e-5, peak.signal * 1e-12), 0.5)
            spread, count = evidence.spread(widths, least), self.cells.counts.sum() - 1
            share = min(share, caution.relaxed(spread / peak.ridge, lines, count, least))
        if not (evidence.size or working.within[0] or working.noise):
            peak = replace(peak, noise=0.0, at_edge=True)
        signal = working.weights.sum() / self.cells.share / peak.ridge
        stiffness = evidence.stiffness(widths)[0]
        kernel = self._kernel(widths)
        return Tuned(loss, kernel, self.cells, peak, share, signal, stiffness, working, too_narrow)


def retuned(tuned: Tuned, problem: solver.Problem, fitted: Array) -> Tuned:
    """Choose the ridge again on all the rows, after a subset has chosen the bandwidths."""
    rows, weights = problem.rows, problem.weights
    curvature, response = quadratic(tuned.loss, problem.y, weights, fitted)
    if problem.offset is not None:
        response = response - problem.offset
    information, rank = float(curvature.sum()), rows.count - rows.intercept
    if rows.intercept:
        response = response - curvature @ response / information
    gram, pulls = rows.gram(curvature), rows.project(curvature * response)[:rank]
    means = gram[:rank, rank:]
    spread, turn = np.linalg.eigh(gram[:rank, :rank] - means @ means.T / information)
    known = 1.0 if tuned.loss.exact_variance else None
    total, count = float(curvature @ response**2), weights.sum() - rows.intercept
    peak = best_ridge(
        spread.clip(0), pulls @ turn, total, count, known, information, tuned.stiffness
    )
    return replace(tuned, peak=peak, signal=peak.signal)
