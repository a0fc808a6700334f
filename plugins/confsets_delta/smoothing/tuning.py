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
from confsets_delta.design.rows import Rows
from confsets_delta.loss import LossFunction
from confsets_delta.options import FitOptions
from confsets_delta.smoothing import bandwidths, undersmoothing
from confsets_delta.smoothing.reml import MIN_TOLERANCE, KernelREML
from confsets_delta.smoothing.ridge import RidgeOptimum, optimal_ridge
from confsets_delta.smoothing.working import (
    MIN_DISTINCT_INPUTS,
    WorkingModel,
    pooled,
    working_response,
)

# The constants of this module are judgements.
# The rounds end after this many, or when the logarithm of the signal moves by less than this.
MAX_ROUNDS = 5
CONVERGED_SIGNAL = 0.4
# A pilot fit may leave out this many edf, at a tolerance of at most this. Its grid is laid out as
# for a signal so many times smaller.
PILOT_OMITTED_EDF = 0.1
PILOT_MAX_TOLERANCE = 1e-4
PILOT_SIGNAL_DIVISOR = 100
# A bandwidth is at its edge within this factor of the least, if that is below this many deviations.
EDGE_FACTOR = 2.5
EDGE_WIDTH = 0.2
# Past this many edf, `share_for_inputs` already adds more than `share_for_extra_edf` asks for.
MANY_PARAMETERS = 25
# The least share of REML's ridge. Where all labels are alike, a smaller one would only let the
# log-odds diverge. The share also keeps the signal below one over the last number.
MIN_SHARE = 1e-5
MIN_BINARY_SHARE = 1e-2
MIN_INVERSE_SIGNAL = 1e-12
# If the bins hide detail, they are made this many times finer in turn: for one input, and two.
REFINEMENTS = {1: (4, 16), 2: (2, 4)}


@dataclass(frozen=True, eq=False)
class Tuned:
    """The prior that the data favour: f has covariance (noise / ridge) · kernel, as in `optimum`.

    Attributes
    ----------
    share : float
        c, the share of REML's ridge to fit at; see `undersmoothing`.
    signal : float
        The prior's variance over that of the mean of all the rows.
    pilot : Working
        The last round's problem.
    """

    loss: LossFunction
    kernel: Kernel
    cells: Cells
    optimum: RidgeOptimum
    share: float
    signal: float
    prior_weight: float
    pilot: WorkingModel
    too_narrow: bool


def tune(
    loss: LossFunction, sample: Sample, weights: Array, options: FitOptions, cells: Cells
) -> Tuned:
    """Tune on the cells, and again on finer ones if these cannot resolve the function."""
    units = _standardisation(sample.X, weights, options.intercept)
    tuned = Tuner(sample, weights, options, cells, *units).run(loss)
    for fineness in REFINEMENTS.get(sample.X.shape[1], ()):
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
        origin[j] = column[0] + mean if centred else 0.0
        scale[j] = np.sqrt(weights @ shifted**2 / total) or 1.0
    return origin, scale


@dataclass(frozen=True, eq=False)
class Tuner:
    """Tunes one kernel on some cells. `origin` and `scale` standardise the inputs."""

    sample: Sample
    weights: Array
    options: FitOptions
    cells: Cells
    origin: Array
    scale: Array

    def _kernel(self, widths: Array) -> Kernel:
        return self.options.kernel.scaled(self.origin, self.scale * widths)

    @cached_property
    def _min_widths(self) -> Array:
        return bandwidths.narrowest(self.cells.points, self.scale)

    def _search(self, working: WorkingModel, start: Array | None) -> tuple[KernelREML, Array]:
        reml = KernelREML(working, self.options.kernel, self.origin, self.scale)
        return reml, bandwidths.search(reml, self._min_widths, start)

    def _pilot_data(self, loss: LossFunction) -> tuple[Array, Array, Array, Array, Cells]:
        """X, y, weights, offset and cells of the pilot fits: the cells' means, if sufficient."""
        X, y, weights, cells = self.sample.X, self.sample.y, self.weights, self.cells
        offset = self.sample.offset
        pooling = loss.exponential_family and not loss.adapts and offset is None
        if pooling and len(cells.points) >= MIN_DISTINCT_INPUTS:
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
        curvature, response = working_response(loss, y, weights, fitted)
        if not loss.exponential_family:  # begin with least squares on the starting values
            constant = np.full(len(y), solver.central_value(loss, y, weights))
            curvature = working_response(loss, y, weights, constant)[0]
            response = fitted
        start = None
        previous = np.nan
        for done in range(MAX_ROUNDS):
            working = pooled(loss, curvature, response - offset, cells, self.options.intercept)
            reml, widths = self._search(working, start)
            optimum = reml.optimum_at(widths)
            change = abs(np.log(optimum.signal / previous))
            converged = change < CONVERGED_SIGNAL and (done > 1 or start is not None)
            if loss.quadratic or converged or done == MAX_ROUNDS - 1:
                break
            # Outliers can mislead that first round, so the second searches afresh.
            start = widths if done or loss.exponential_family else None
            previous = optimum.signal
            rows = self._pilot_rows(X, cells, widths, optimum.signal)
            problem = solver.Problem(loss, rows, y, weights, offset)
            coef = working.coef(rows.features, optimum.ridge)
            fitted = solver.solve(problem, optimum.ridge, coef, solver.PILOT).fitted
            loss = loss.suited(y, fitted, weights, 1 - min(optimum.edf / weights.sum(), 0.5))
            curvature, response = working_response(loss, y, weights, fitted)
        return self._undersmoothed(loss, working, reml, widths)

    def _pilot_rows(self, X: Array, cells: Cells, widths: Array, signal: float) -> Rows:
        tolerance = max(min(PILOT_OMITTED_EDF / signal, PILOT_MAX_TOLERANCE), MIN_TOLERANCE)
        signal /= PILOT_SIGNAL_DIVISOR
        return lay_out(X, cells.points, self._kernel(widths), self.options, signal, tolerance).rows

    def _too_narrow(self, reml: KernelREML, widths: Array, optimum: RidgeOptimum) -> bool:
        """Whether the function may have detail that these cells cannot resolve."""
        if not self.options.kernel.free:
            return False
        at_edge = (widths < EDGE_FACTOR * self._min_widths) & (self._min_widths < EDGE_WIDTH)
        return bool(at_edge.any()) or (self.cells.binned and reml.residuals_correlated(optimum))

    def _undersmoothed(
        self, loss: LossFunction, working: WorkingModel, reml: KernelREML, widths: Array
    ) -> Tuned:
        optimum = reml.optimum_at(widths)
        too_narrow = self._too_narrow(reml, widths, optimum)
        inputs = int(reml.varying.sum())
        share = undersmoothing.share_for_inputs(inputs)
        if optimum.edf < MANY_PARAMETERS:
            least = MIN_BINARY_SHARE if loss.binary else MIN_SHARE
            least = min(max(least, optimum.signal * MIN_INVERSE_SIGNAL), 0.5)
            eigenvalues = reml.eigenvalues(widths, least) / optimum.ridge
            count = self.cells.counts.sum() - 1
            share = min(
                share, undersmoothing.share_for_extra_edf(eigenvalues, inputs, count, least)
            )
        if not (reml.size or working.within[0] or working.noise):
            optimum = replace(optimum, noise=0.0, at_edge=True)
        signal = working.weights.sum() / self.cells.share / optimum.ridge
        prior_weight = reml.weak_effect_prior(widths)[0]
        kernel = self._kernel(widths)
        return Tuned(
            loss, kernel, self.cells, optimum, share, signal, prior_weight, working, too_narrow
        )


def retuned(tuned: Tuned, problem: solver.Problem, fitted: Array) -> Tuned:
    """Choose the ridge again on all the rows, after a subset has chosen the bandwidths."""
    rows, weights = problem.rows, problem.weights
    curvature, response = working_response(tuned.loss, problem.y, weights, fitted)
    if problem.offset is not None:
        response = response - problem.offset
    information = float(curvature.sum())
    rank = rows.count - rows.intercept
    if rows.intercept:
        response = response - curvature @ response / information
    gram = rows.gram(curvature)
    rhs = rows.project(curvature * response)[:rank]
    means = gram[:rank, rank:]
    eigenvalues, eigenvectors = np.linalg.eigh(gram[:rank, :rank] - means @ means.T / information)
    known = 1.0 if tuned.loss.exact_variance else None
    total = float(curvature @ response**2)
    count = weights.sum() - rows.intercept
    optimum = optimal_ridge(
        eigenvalues.clip(0),
        rhs @ eigenvectors,
        total,
        count,
        known,
        information,
        tuned.prior_weight,
    )
    return replace(tuned, optimum=optimum, signal=optimum.signal)
