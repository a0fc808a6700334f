"""The fit of one kernel, from tuning to covariance."""

from collections.abc import Iterator

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array, one_thread, progress
from confsets_delta import diagnostics, solver
from confsets_delta.covariance.estimator import Optimum, leverages_of
from confsets_delta.covariance.sandwich import Sandwich, estimator_for
from confsets_delta.design.cells import cells_of
from confsets_delta.design.layout import EXACT_ROWS, Layout, lay_out
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.loss import LossFunction
from confsets_delta.loss_fit import LossFit
from confsets_delta.options import FitOptions
from confsets_delta.smoothing import cross_validation, rounds
from confsets_kernels.factor import FULL_ACCURACY


class Fit(LossFit):
    """One kernel over all the inputs."""

    function: Expansion

    def __init__(self, loss: LossFunction, sample: Sample, options: FitOptions) -> None:
        # Many inputs mean many features, and only then do threads pay.
        self.small = sample.X.shape[1] <= 2 or len(sample.X) < 1500
        with one_thread(self.small):
            for _ in progress(self._stages(loss, sample, options), "kernel fit", total=5):
                pass

    def _stages(self, loss: LossFunction, sample: Sample, options: FitOptions) -> Iterator[None]:
        """Fit, pausing between the stages for the progress bar."""
        X, y = sample.X, sample.y
        weights = np.ascontiguousarray(sample.masses)
        cells, kernel = cells_of(X, weights, sample.groups), options.kernel
        automatic, plain = options.penalty == "auto", options.cov_type == "plugin"
        tuned = None
        if automatic or kernel.free or loss.adapts:
            with one_thread():
                tuned = rounds.tune(loss, sample, weights, options, cells)
            loss, kernel, cells = tuned.loss, tuned.kernel, tuned.cells
        yield

        start, prior = None, 0.0
        if tuned and automatic:
            layout, tuned, start = _for_prior(tuned, sample, weights, options)
            self.penalty = aim = float(tuned.share * tuned.peak.ridge / (2 * sample.nobs))
            prior = 0.0 if plain else tuned.peak.noise / tuned.peak.ridge
        else:
            penalties = np.atleast_1d(options.penalty).tolist()
            self.penalty = aim = min(penalties)  # the paper needs λ to settle, at the smallest
            signal = min(1 / aim, 1e4 * sample.nobs)
            layout = lay_out(X, cells.points, kernel, options, signal, FULL_ACCURACY)
            if len(penalties) > 1:
                problem = solver.Problem(loss, layout.rows, y, weights, sample.offset)
                self.penalty = cross_validation.best_penalty(
                    problem, penalties, _units(sample), options.rng
                )
        self.target = f"the regularized function at penalty {aim:.4g}, not the true function"
        if automatic and not plain:
            self.target = "the true function"
            if not kernel.universal:
                self.target = (
                    "the closest function that this kernel allows, which may not be the true one"
                )
        yield

        rows, ridge = layout.rows, 2 * sample.nobs * self.penalty
        tolerance = 1e-3 if len(y) > EXACT_ROWS else 1e-15
        found = solver.solve(
            solver.Problem(loss, rows, y, weights, sample.offset), ridge, start, tolerance
        )
        self.bandwidth = np.ones(X.shape[1]) * kernel.narrowest
        box = np.array([[column.min(), column.max()] for column in X.T]).T
        self.function = Expansion(
            found.coef, sample, weights, loss, rows.forget(), cells, box, prior > 0, plain
        )
        yield

        leverages = leverages_of(rows.leverages(found.root), found.second, sample)
        yield

        optimum = Optimum(self.function, rows, found, ridge, leverages)
        self.sandwich = Sandwich(optimum, estimator_for(self.function).meat(optimum), prior)
        self.edf, self.facts = optimum.edf, loss.facts()
        self.checks = diagnostics.of_fit(optimum) + diagnostics.of_kernel(optimum, layout, tuned)
        yield


def _units(sample: Sample) -> Array | None:
    """What must stay within one fold: clusters, or rows whose weight is no frequency."""
    if sample.groups is not None or sample.importance is None:
        return sample.groups
    return (
        np.arange(len(sample.y))
        if sample.rows is None
        else np.unique(sample.rows, return_inverse=True)[1]
    )


def _for_prior(
    tuned: rounds.Tuned, sample: Sample, weights: Array, options: FitOptions
) -> tuple[Layout, rounds.Tuned, Array | None]:
    """The features that the tuned prior needs, the prior as all the rows see it, and a start."""
    X, y, cells = sample.X, sample.y, tuned.cells
    # Directions that the penalty would remove anyway are dropped, up to about `margin` degrees of
    # freedom. What they would add is noise, and the more flexible the fit, the less that shows.
    margin = 1e-5 if len(X) <= EXACT_ROWS else 0.01
    if X.shape[1] > 2:
        # Where the rank is dear, up to the point at which estimates move by a tenth of their error.
        margin = 0.01 + 0.06 * tuned.peak.edf * np.clip(len(X) * tuned.peak.edf / 1.8e5, 0.5, 3)
    tolerance = max(margin * tuned.share / max(tuned.signal, 10), FULL_ACCURACY)
    layout = lay_out(X, cells.points, tuned.kernel, options, tuned.signal, tolerance)
    rows, start = layout.rows, None
    problem = solver.Problem(tuned.loss, rows, y, weights, sample.offset)
    if not tuned.loss.quadratic:
        start = tuned.pilot.coef(rows.features, tuned.share * tuned.peak.ridge)
    if cells.share < 1 and sample.groups is None and tuned.peak.noise:
        fitted = (
            y
            if tuned.loss.quadratic
            else solver.solve(problem, tuned.peak.ridge, start, 1.0).fitted
        )
        tuned = rounds.retuned(tuned, problem, fitted)
    return layout, tuned, start
