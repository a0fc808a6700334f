"""The fit of one kernel, from tuning to covariance."""

from collections.abc import Iterator

import numpy as np

from confsets.core.kernel import Kernel
from confsets.core.sample import Sample
from confsets.toolkit import Array, one_thread, progress
from confsets_delta import diagnostics, solver
from confsets_delta.covariance.estimator import Optimum, hat_values
from confsets_delta.covariance.sandwich import Sandwich, estimator_for
from confsets_delta.design.cells import cells_of
from confsets_delta.design.layout import EXACT_ROWS, Layout, lay_out
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.loss import LossFunction
from confsets_delta.loss_fit import LossFit
from confsets_delta.options import FitOptions
from confsets_delta.smoothing import cross_validation, tuning
from confsets_kernels.factor import FULL_ACCURACY

# BLAS threads pay only with many features, which need more than two inputs and this many rows. A
# choice of speed or memory.
THREADED_ROWS = 1500
# With a given penalty, the signal that sets the features' accuracy is at most this for each row. A
# numerical tolerance.
MAX_SIGNAL_PER_ROW = 1e4
# The rest trade speed against accuracy. Directions that the penalty would remove anyway are
# dropped, up to this many edf: for few rows, and for many.
DROPPED_EDF_FEW_ROWS = 1e-5
DROPPED_EDF = 0.01
# With more than two inputs, so is this share of the edf, which moves estimates by about a tenth of
# their error. It is scaled by n · edf over a typical value, within a range.
DROPPED_EDF_SHARE = 0.06
TYPICAL_WORK = 1.8e5
WORK_RANGE = (0.5, 3)
# The factor's tolerance is set as if the signal were at least this.
MIN_SIGNAL = 10


class Fit(LossFit):
    r"""One kernel over all the inputs, with an unpenalised intercept.

    .. math::

        \hat f = \arg\min_f \frac{1}{n} \sum_i L\bigl(y_i, f(x_i)\bigr) + \lambda \lVert f \rVert^2

    λ is `penalty`. Unless it is given, it is REML's times `Tuned.share`. A bandwidth that is left
    out is tuned by `KernelREML` either way, at REML's own ridge and not at a given λ.
    """

    function: Expansion

    def __init__(self, loss: LossFunction, sample: Sample, options: FitOptions) -> None:
        self.small = sample.X.shape[1] <= 2 or len(sample.X) < THREADED_ROWS
        with one_thread(self.small):
            for _ in progress(self._stages(loss, sample, options), "kernel fit", total=5):
                pass

    def _stages(self, loss: LossFunction, sample: Sample, options: FitOptions) -> Iterator[None]:
        """Fit, pausing between the stages for the progress bar."""
        X, y = sample.X, sample.y
        weights = np.ascontiguousarray(sample.masses)
        cells = cells_of(X, weights, sample.groups)
        kernel = options.kernel
        automatic = options.penalty == "auto"
        plugin = options.cov_type == "plugin"
        tuned = None
        if automatic or kernel.free or loss.adapts:
            with one_thread():
                tuned = tuning.tune(loss, sample, weights, options, cells)
            loss, kernel, cells = tuned.loss, tuned.kernel, tuned.cells
        yield

        start = None
        prior = 0.0
        if tuned and automatic:
            layout, tuned, start = _for_prior(tuned, sample, weights, options)
            self.penalty = float(tuned.share * tuned.optimum.ridge / (2 * sample.nobs))
            target_penalty = self.penalty
            if not plugin:
                prior = tuned.optimum.noise / tuned.optimum.ridge
        else:
            penalties = np.atleast_1d(options.penalty).tolist()
            # Hable's theorem needs λ to converge, and its limit is taken to be the smallest.
            self.penalty = target_penalty = min(penalties)
            signal = min(1 / target_penalty, MAX_SIGNAL_PER_ROW * sample.nobs)
            layout = lay_out(X, cells.points, kernel, options, signal, FULL_ACCURACY)
            if len(penalties) > 1:
                problem = solver.Problem(loss, layout.rows, y, weights, sample.offset)
                self.penalty = cross_validation.best_penalty(
                    problem, penalties, _units(sample), options.rng
                )
        self.target = _target(automatic and not plugin, kernel, target_penalty)
        yield

        rows = layout.rows
        ridge = 2 * sample.nobs * self.penalty
        tolerance = solver.ACCURATE if len(y) > EXACT_ROWS else solver.EXACT
        problem = solver.Problem(loss, rows, y, weights, sample.offset)
        solution = solver.solve(problem, ridge, start, tolerance)
        self.bandwidth = np.ones(X.shape[1]) * kernel.narrowest
        box = np.array([[column.min(), column.max()] for column in X.T]).T
        self.function = Expansion(
            solution.coef,
            sample,
            weights,
            loss,
            rows.without_cache(),
            cells,
            box,
            prior > 0,
            plugin,
        )
        yield

        forms = rows.quadratic_forms(solution.hessian_chol)
        leverages = hat_values(forms, solution.curvature, sample)
        del forms
        yield

        optimum = Optimum(self.function, rows, solution, ridge, leverages)
        self.sandwich = Sandwich(optimum, estimator_for(self.function).meat(optimum), prior)
        self.edf = optimum.edf
        self.facts = loss.facts()
        self.checks = diagnostics.of_fit(optimum) + diagnostics.of_kernel(optimum, layout, tuned)
        yield


def _target(has_prior: bool, kernel: Kernel, penalty: float) -> str:
    if not has_prior:
        return f"the regularized function at penalty {penalty:.4g}, not the true function"
    if kernel.universal:
        return "the true function"
    return "the closest function that this kernel allows, which may not be the true one"


def _units(sample: Sample) -> Array | None:
    """What must stay within one fold: clusters, or rows whose weight is no frequency."""
    if sample.groups is not None or sample.importance is None:
        return sample.groups
    if sample.rows is None:
        return np.arange(len(sample.y))
    return np.unique(sample.rows, return_inverse=True)[1]


def _for_prior(
    tuned: tuning.Tuned, sample: Sample, weights: Array, options: FitOptions
) -> tuple[Layout, tuning.Tuned, Array | None]:
    """The features that the tuned prior needs, the prior as all the rows see it, and a start."""
    X, y, cells = sample.X, sample.y, tuned.cells
    dropped = DROPPED_EDF_FEW_ROWS if len(X) <= EXACT_ROWS else DROPPED_EDF
    if X.shape[1] > 2:
        edf = tuned.optimum.edf
        work = np.clip(len(X) * edf / TYPICAL_WORK, *WORK_RANGE)
        dropped = DROPPED_EDF + DROPPED_EDF_SHARE * edf * work
    tolerance = max(dropped * tuned.share / max(tuned.signal, MIN_SIGNAL), FULL_ACCURACY)
    layout = lay_out(X, cells.points, tuned.kernel, options, tuned.signal, tolerance)
    rows = layout.rows
    start = None
    problem = solver.Problem(tuned.loss, rows, y, weights, sample.offset)
    if not tuned.loss.quadratic:
        start = tuned.pilot.coef(rows.features, tuned.share * tuned.optimum.ridge)
    if cells.share < 1 and sample.groups is None and tuned.optimum.noise:
        fitted = y
        if not tuned.loss.quadratic:
            fitted = solver.solve(problem, tuned.optimum.ridge, start, solver.ROUGH).fitted
        tuned = tuning.retuned(tuned, problem, fitted)
    return layout, tuned, start
