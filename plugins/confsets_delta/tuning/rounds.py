"""Tuning for any loss: replace it by a quadratic around a pilot fit, tune that, and repeat."""

from dataclasses import dataclass, replace

import numpy as np

import confsets as cs
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.cells import Cells, cells_of
from confsets_delta.family import Loss
from confsets_delta.layout import lay_out
from confsets_delta.rows import Features, Rows
from confsets_delta.tuning import caution
from confsets_delta.tuning import widths as bandwidths
from confsets_delta.tuning.evidence import Evidence, Working, best_ridge

MOST_ROUNDS = 5
# With fewer distinct inputs than this, the noise is also measured among rows that share one.
FEW_POINTS = 30
# Past this, the fixed share of the ridge already adds more than `caution.relaxed` asks for.
MANY_PARAMETERS = 25


@dataclass(frozen=True, eq=False)
class Tuned:
    """The prior that the data favour: f has covariance (noise / ridge) · kernel.

    `signal` is that variance over the variance of the mean of all the rows, and `pilot` is the
    last round's least-squares problem, unless the loss is that already.
    """

    loss: Loss
    kernel: cs.Kernel
    cells: Cells
    ridge: float
    fit_ridge: float
    noise: float
    signal: float
    edf: float
    stiffness: float
    pilot: Working | None
    too_narrow: bool
    noiseless: bool


def standardisation(X: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation; 1 for a constant column."""
    total = weights.sum()
    origin, scale = np.empty((2, X.shape[1]))
    for j, column in enumerate(X.T):
        shifted = column - column[0]
        mean = weights @ shifted / total
        shifted -= mean
        origin[j], scale[j] = column[0] + mean, np.sqrt(weights @ shifted**2 / total) or 1.0
    return origin, scale


def tune(
    loss: Loss, sample: cs.Sample, weights: Array, options: cs.FitOptions, cells: Cells
) -> Tuned:
    origin, scale = standardisation(sample.X, weights)
    tuned = _tune(loss, sample, weights, options, cells, origin, scale)
    for fineness in (2, 4) if sample.X.shape[1] == 2 else (4, 16):
        if not (tuned.cells.binned and tuned.too_narrow):
            break
        cells = cells_of(sample.X, weights, sample.groups, fineness)
        tuned = _tune(loss, sample, weights, options, cells, origin, scale)
    return tuned


def _tune(
    loss: Loss,
    sample: cs.Sample,
    weights: Array,
    options: cs.FitOptions,
    cells: Cells,
    origin: Array,
    scale: Array,
) -> Tuned:
    # The pilot fits run on the cells' means where the loss allows, and else on their rows.
    X, y, pilot_weights, pilot_cells = sample.X, sample.y, weights, cells
    if loss.exponential_family and len(cells.points) >= FEW_POINTS:
        X, y, pilot_weights = cells.points, cells.sums(weights * y) / cells.counts, cells.counts
        pilot_cells = replace(cells, place=np.arange(len(X)))
    elif cells.share < 1:
        held = cells.place < len(cells.points)
        X, y, pilot_weights = X[held], y[held], weights[held]
        pilot_cells = replace(cells, place=cells.place[held])

    loss = loss.adapted(y, pilot_weights)
    fitted = loss.start(y, pilot_weights)
    lowest = bandwidths.narrowest(cells.points, scale)
    widths, previous = None, 0.0
    for round_ in range(MOST_ROUNDS):
        working = _working(loss, y, pilot_weights, fitted, pilot_cells, options.intercept, round_)
        evidence = Evidence(working, options.kernel, origin, scale)
        # A first round of least squares can be misled by outliers, so the second starts afresh.
        afresh = round_ == 1 and not loss.exponential_family
        widths = bandwidths.search(evidence, lowest, None if afresh else widths)
        peak = evidence.peak(widths)
        kernel = options.kernel.scaled(origin, scale * widths)
        settled = (
            round_ >= 2 - loss.exponential_family and abs(np.log(evidence.signal / previous)) < 0.4
        )
        if loss.quadratic or settled:
            break
        previous = evidence.signal
        tolerance = max(min(0.1 / previous, 1e-4), 1e-13)
        rows = lay_out(X, cells.points, kernel, options, previous / 100, tolerance).rows
        problem = solver.Problem(loss, rows, y, pilot_weights)
        start = start_from(working, rows.features, peak.ridge)
        fitted = solver.solve(problem, peak.ridge, start, 0.1).fitted
        loss = loss.adapted(y - fitted, pilot_weights)
    assert widths is not None
    narrow = options.kernel.free and bool(((widths < 2.5 * lowest) & (lowest < 0.2)).any())
    if (
        options.kernel.free
        and ((cautious := caution.narrowed(widths, peak.edf + 1, evidence.signal)) < widths).any()
    ):
        widths = np.maximum(cautious, lowest)
        peak, kernel = evidence.peak(widths), options.kernel.scaled(origin, scale * widths)
    fit_ridge = caution.ridge_share(len(widths)) * peak.ridge
    if peak.edf < MANY_PARAMETERS:
        # Where every label is alike, a far smaller ridge would only send the log-odds off.
        least = max(1e-2 if loss.binary else 1e-5, evidence.signal * 1e-12)
        spread, lines = evidence.spread(widths, least), int(evidence.varying.sum())
        fit_ridge = caution.relaxed(
            peak.ridge, spread, lines, pilot_weights.sum() - 1, min(least, 0.5)
        )
    pilot = None if loss.quadratic else working
    signal = working.weights.sum() / cells.share / peak.ridge
    stiffness = evidence.stiffness(widths)[0]
    noise = peak.noise if evidence.size or working.within[0] else 0.0
    return Tuned(
        loss,
        kernel,
        cells,
        peak.ridge,
        fit_ridge,
        noise,
        signal,
        peak.edf,
        stiffness,
        pilot,
        narrow,
        peak.at_edge,
    )


def _quadratic(loss: Loss, y: Array, weights: Array, fitted: Array) -> tuple[Array, Array]:
    """The weights and responses of the least-squares problem with the same local behaviour."""
    first, second = loss.derivatives(y, fitted)
    if loss.exponential_family:
        second = np.maximum(second, 1e-8 * second.max())
    else:  # a row's own curvature can vanish; the average is what governs the estimate
        second = np.average(second, weights=weights)
    return weights * second, fitted - first / second


def _working(
    loss: Loss, y: Array, weights: Array, fitted: Array, cells: Cells, intercept: bool, round_: int
) -> Working:
    curvature, response = _quadratic(loss, y, weights, fitted)
    if not (round_ or loss.exponential_family):  # least squares on the rough values
        curvature, response = (
            _quadratic(loss, y, weights, np.full(len(y), np.median(fitted)))[0],
            fitted,
        )
    totals = cells.sums(curvature)
    means = response[0] + cells.sums(curvature * (response - response[0])) / totals
    within = 0.0, 0.0
    if len(totals) < FEW_POINTS:
        within = (
            float(curvature @ (response - means[cells.place]) ** 2),
            weights.sum() - len(totals),
        )
    known = 1.0 if loss.exact_variance else None
    return Working(cells.points, totals, means, intercept, known, within, cells.groups)


def start_from(working: Working, features: Features, ridge: float) -> Array:
    """Coefficients near the optimum: those of a round's least-squares problem."""
    rows = Rows(features, working.points).remember()
    root = solver.hessian_root(rows, working.weights, ridge)
    return solver.solve_with(root, rows.project(working.weights * working.response))


def retuned(tuned: Tuned, rows: Rows, y: Array, weights: Array, fitted: Array) -> Tuned:
    """Choose the ridge again on all the rows, after a subset has chosen the bandwidths."""
    curvature, response = _quadratic(tuned.loss, y, weights, fitted)
    information, rank = float(curvature.sum()), rows.features.factor.rank
    if rows.features.intercept:
        response = response - curvature @ response / information
    gram, pulls = rows.gram(curvature), rows.project(curvature * response)[:rank]
    means = gram[:rank, rank:]
    spread, turn = np.linalg.eigh(gram[:rank, :rank] - means @ means.T / information)
    known = 1.0 if tuned.loss.exact_variance else None
    total, count = float(curvature @ response**2), weights.sum() - rows.features.intercept
    peak = best_ridge(
        spread.clip(0), pulls @ turn, total, count, known, information, tuned.stiffness
    )
    fit_ridge = peak.ridge * tuned.fit_ridge / tuned.ridge
    return replace(
        tuned,
        ridge=peak.ridge,
        fit_ridge=fit_ridge,
        noise=peak.noise,
        signal=information / peak.ridge,
    )
