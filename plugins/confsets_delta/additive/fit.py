"""The fit of a sum of terms, from tuning to covariance."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from confsets.core.sample import Sample
from confsets.toolkit import Array, one_thread, progress
from confsets_delta import diagnostics, solver
from confsets_delta.additive import findings, selection
from confsets_delta.additive.clustered import NestedCR3
from confsets_delta.additive.diagnostics import of_terms
from confsets_delta.additive.function import Additive, representatives
from confsets_delta.additive.term_tests import TermTests
from confsets_delta.additive.tuning import Tuning
from confsets_delta.covariance.estimator import CovarianceEstimator, Optimum, hat_values
from confsets_delta.covariance.independent import HC2, ModelBased
from confsets_delta.covariance.sandwich import Sandwich, estimator_for
from confsets_delta.covariance.serial import Prewhitened
from confsets_delta.linalg import cholesky_solve
from confsets_delta.loss import LossFunction
from confsets_delta.loss_fit import LossFit
from confsets_delta.memory import ones
from confsets_delta.noise.timeline import Timeline, timelines_for
from confsets_delta.options import FitOptions
from confsets_delta.terms import nesting
from confsets_delta.terms.blocks import Linear, Smooth, with_intercept
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.smooths import KernelSpec
from confsets_delta.terms.structure import Structure

# The share of a curve's prior variance that counts as bias. A prior fitted to the whole curve
# overstates the bias where it is straight, and `bias.curve_biases` adds the rest where it bends.
# Calibrated on kernel_problems.py.
PRIOR_SHARE = 0.35
# The features at the representative rows are kept if they have at most this many entries. A choice
# of speed or memory.
MAX_CACHED_ENTRIES = 2**18
# From this many rows, BLAS threads pay. A choice of speed or memory.
THREADED_ROWS = 200_000
# The tolerance of the last solve if no block is penalised, so that it agrees with a GLM's. A
# numerical tolerance.
GLM_TOLERANCE = 1e-12
# Ridges this close in ratio are the same. A numerical tolerance.
SAME_RIDGE = 1e-9


class AdditiveFit(LossFit):
    r"""The default fit: a sum of terms, whose j-th block of features has its own ridge ρⱼ.

    .. math::

        \hat\beta = \arg\min_\beta \sum_i w_i L(y_i, \varphi_i^\top \beta) + \frac12 \sum_j \rho_j
        \lVert \beta_j \rVert^2

    `Structure` builds the blocks, `Tuning` sets the ridges, and `selection.refine` improves the
    blocks. `final_optimum` solves, and `choose_estimator` and `Sandwich` give the covariance.

    `joint` is the position of the automatic model's surface among the blocks, if it has one.
    """

    function: Additive

    def __init__(self, loss: LossFunction, sample: Sample, options: FitOptions) -> None:
        self.small = len(sample.y) < THREADED_ROWS
        with one_thread(self.small):
            for _ in progress(self._stages(loss, sample, options), "kernel fit", total=4):
                pass

    def _stages(self, loss: LossFunction, sample: Sample, options: FitOptions) -> Iterator[None]:
        """Fit, pausing between the stages for the progress bar."""
        assert isinstance(sample.design, Inputs)
        plugin = options.cov_type == "plugin"
        unweighted = sample.weights is None and sample.importance is None
        weights = ones(len(sample.y)) if unweighted else sample.masses
        structure = Structure(sample.design, sample, weights, options)
        blocks = with_intercept(structure.blocks, options.intercept)
        rows = TermRows(sample.design, blocks, list(sample.X.T))
        timelines = timelines_for(sample, options)
        if options.time and sample.groups is not None and _are_series(rows, sample.groups):
            sample = replace(sample, groups=None)
        tuning = Tuning(loss, sample, weights)
        tuning.converge(rows)
        del rows  # frees the features of blocks that are replaced
        yield

        selection.refine(tuning, structure, timelines, bool(options.time))
        self.joint = selection.add_joint(tuning, structure)
        yield

        optimum = final_optimum(tuning, structure, plugin)
        assert isinstance(optimum.function, Additive)
        self.function = optimum.function
        yield

        self._estimate_covariance(optimum, tuning)
        self._describe(optimum, tuning, structure, timelines)
        yield

    def _estimate_covariance(self, optimum: Optimum, tuning: Tuning) -> None:
        estimator = choose_estimator(optimum, tuning)
        meat = estimator.meat(optimum)
        random, curves = [], []
        for block, span in tuning.tuned.items():
            if isinstance(block, Linear):
                random.append((span, max(tuning.edf[block], 1.0)))
            elif isinstance(block, Smooth):
                curves.append(span)
        prior = 0.0 if self.function.plugin else tuning.noise / optimum.ridge
        self.sandwich = Sandwich(optimum, meat, prior, random, curves)
        self._tests = TermTests(optimum, estimator, meat, tuning.noise, random)

    def _describe(
        self, optimum: Optimum, tuning: Tuning, structure: Structure, timelines: list[Timeline]
    ) -> None:
        """Keep what the summary and the table of terms need."""
        self.model_terms = structure.terms
        self.automatic = structure.automatic
        self._initial_blocks = {
            b: structure.blocks[b]
            for b, spec in structure.specs.items()
            if isinstance(spec, KernelSpec)
        }
        self.penalty = float(optimum.ridge / (2 * tuning.sample.nobs)) if tuning.edf else 0.0
        self.bandwidth = self.function.bandwidths()
        self.edf = optimum.edf
        self.target = _target(structure, self.function.plugin)
        self.breaks = findings.found_breaks(tuning.rows, structure)
        self.notes = [
            *findings.break_notes(self.breaks),
            *findings.serial_notes(tuning, timelines),
            *findings.cycle_notes(tuning, timelines),
        ]
        self.facts = tuning.loss.facts()
        self.checks = diagnostics.of_fit(optimum) + of_terms(tuning, structure)

    def term_table(self) -> pd.DataFrame:
        with one_thread(self.small):
            return self._tests.table(
                self.model_terms, self.automatic, self.joint, self._initial_blocks
            )


def final_optimum(tuning: Tuning, structure: Structure, plugin: bool) -> Optimum:
    """The fit at the tuned ridges, written as ρP: ρ is the least of them, and P is `rows.penalty`.

    It also sets the diagonal C, `rows.prior_scale`, of `bias.penalty_variance`. For a curve C is
    `prior_share`, times any `Tuning.inflation`. For the rest it is 1, but for a `Break`.
    """
    rows, sample, weights = tuning.rows, tuning.sample, tuning.weights
    ridge = min(tuning.optimum.ridges, default=1.0)
    rows.penalty = tuning.ridge / ridge
    _scale_priors(tuning)
    solution = _solution(tuning, ridge)
    if solution.hessian_chol is tuning.hessian_chol:
        forms = tuning.quadratic_forms
    else:
        forms = rows.quadratic_forms(solution.hessian_chol)
    leverages = hat_values(forms, solution.curvature, sample)
    cells, chosen = representatives(sample.X, weights, leverages, sample.groups)
    few = len(chosen) * rows.count <= MAX_CACHED_ENTRIES
    function = Additive(
        solution.coef,
        sample,
        weights,
        tuning.loss,
        rows.without_cache().with_limits(structure.limits()),
        cells,
        box=np.array([sample.X.min(axis=0), sample.X.max(axis=0)]),
        has_prior=not plugin,
        plugin=plugin,
        cached_cell_features=rows.products.matrix(chosen) if few else None,
        prior=tuning.noise / ridge,
        pseudo_events=tuning.events.rate,
    )
    return Optimum(function, rows, solution, ridge, leverages)


def _scale_priors(tuning: Tuning) -> None:
    """Set `rows.prior_scale`, and lower the ridge of a curve whose break is in doubt."""
    rows = tuning.rows
    share = prior_share(tuning)
    breaks = [block for block in rows.blocks if isinstance(block, Break)]
    for block, span in zip(rows.blocks, rows.spans, strict=True):
        if isinstance(block, Smooth):
            own = [k for k in breaks if (k.columns, k.by) == (block.columns, block.by)]
            rows.penalty[span] *= min((k.ridge_share for k in own), default=1)
            rows.prior_scale[span] = tuning.inflation.get(block, 1.0) * share
        elif isinstance(block, Break):  # its pinned columns have a prior variance of 1
            rows.prior_scale[span] = np.where(block.pinned, tuning.ridge[span] / tuning.noise, 1)


def prior_share(tuning: Tuning) -> float:
    r"""The share of a curve's prior variance that counts as bias.

    .. math::

        0.35 + 0.65\, \pi_0

    π₀ is the share of zeros in a count or an amount that is fitted through a link, and otherwise 0.
    Among zeros, the plug-in bias misses the troughs.
    """
    positive = tuning.loss.linked and not tuning.loss.binary
    zeros = np.average(tuning.sample.y == 0, weights=tuning.weights) if positive else 0.0
    return float(PRIOR_SHARE + (1 - PRIOR_SHARE) * zeros)


def _solution(tuning: Tuning, ridge: float) -> solver.Solution:
    loss, coef = tuning.loss, tuning.coef
    assert coef is not None
    if not loss.quadratic:
        return tuning.solved(ridge, solver.ACCURATE if tuning.edf else GLM_TOLERANCE)
    chol, fitted = tuning.hessian_chol, tuning.fitted
    ridges = ridge * tuning.rows.penalty
    if not np.allclose(ridges, tuning.ridge, rtol=SAME_RIDGE, atol=0):  # one Newton step to these
        chol = solver.penalised_cholesky(tuning.gram, ridges, 1.0)
        coef = coef + cholesky_solve(chol, (tuning.ridge - ridges) * coef)
        fitted = tuning.problem().fitted(coef)
    score, curvature = loss.derivatives(tuning.sample.y, fitted)
    return solver.Solution(coef, fitted, score, curvature, tuning.gram, chol, 1)


def _are_series(rows: TermRows, groups: Array) -> bool:
    """Whether the groups are too few to be clusters, and have levels of their own in the model."""
    return groups.max() + 1 < diagnostics.FEW_CLUSTERS and nesting.absorbs(rows, groups)


def choose_estimator(optimum: Optimum, tuning: Tuning) -> CovarianceEstimator:
    """The estimator of the meat for a sum of terms."""
    function = optimum.function
    if function.plugin:
        return estimator_for(function)
    serial = Prewhitened(tuning.serial, tuning.curvature) if tuning.serial else None
    if function.sample.groups is not None:
        return NestedCR3(optimum, tuning.noise, serial)
    if serial:
        return serial
    return ModelBased() if function.loss.exact_variance else HC2()


def _target(structure: Structure, plugin: bool) -> str:
    if plugin:
        return "the regularized function, not the true function"
    if not structure.design.explicit and not structure.automatic:
        return "the closest function that is linear in these terms, which may not be the true one"
    if not structure.automatic:
        return "the true function, if it is a sum of these terms"
    if structure.options.kernel.universal:
        return "the true function"
    return "the closest function that this kernel allows, which may not be the true one"
