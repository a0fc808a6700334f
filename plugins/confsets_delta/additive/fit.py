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
from confsets_delta.additive.function import Additive, stand_ins
from confsets_delta.additive.term_tests import TermTests
from confsets_delta.additive.tuning import Tuning
from confsets_delta.covariance.estimator import CovarianceEstimator, Optimum, leverages_of
from confsets_delta.covariance.independent import HC2
from confsets_delta.covariance.sandwich import Sandwich, estimator_for
from confsets_delta.covariance.serial import Prewhitened
from confsets_delta.lean import ones
from confsets_delta.linalg import solve_with
from confsets_delta.loss import LossFunction
from confsets_delta.loss_fit import LossFit
from confsets_delta.noise.timeline import timelines_for
from confsets_delta.options import FitOptions
from confsets_delta.terms import nesting
from confsets_delta.terms.blocks import Linear, Smooth
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.smooths import Searched
from confsets_delta.terms.structure import Structure

# The share of a curve's prior that counts as bias. A prior fitted to the whole curve overstates it
# where the curve is straight, and the fit's own bias adds the rest where it bends.
PRIOR_SHARE = 0.35
MOST_KEPT_STAND_INS = 2**18


class AdditiveFit(LossFit):
    """`joint` is the place of the automatic model's surface among the blocks, if it has one."""

    function: Additive

    def __init__(self, loss: LossFunction, sample: Sample, options: FitOptions) -> None:
        self.small = len(sample.y) < 200_000
        with one_thread(self.small):
            for _ in progress(self._stages(loss, sample, options), "kernel fit", total=4):
                pass

    def _stages(self, loss: LossFunction, sample: Sample, options: FitOptions) -> Iterator[None]:
        """Fit, pausing between the stages for the progress bar."""
        assert isinstance(sample.design, Inputs)
        X, plain = sample.X, options.cov_type == "plugin"
        even = sample.weights is None and sample.importance is None
        weights = ones(len(X)) if even else sample.masses
        structure = Structure(sample.design, sample, weights, options)
        rows = TermRows(sample.design, structure.blocks + [Linear()] * options.intercept, list(X.T))
        timelines = timelines_for(sample, options)
        if options.time and sample.groups is not None and _are_series(rows, sample.groups):
            sample = replace(sample, groups=None)
        tuning = Tuning(loss, sample, weights)
        tuning.settle(rows)
        yield

        selection.refine(tuning, structure, timelines, bool(options.time))
        self.model_terms, self.automatic = structure.terms, structure.automatic
        self.joint = selection.add_joint(tuning, structure)
        yield

        del rows
        optimum = _optimum(tuning, structure, plain)
        assert isinstance(optimum.function, Additive)
        self.function, rows, ridge = optimum.function, tuning.rows, optimum.ridge
        yield

        estimator = _estimator(optimum, tuning)
        meat = estimator.meat(optimum)
        random = [
            (span, max(tuning.edf[block], 1.0))
            for block, span in zip(rows.blocks, rows.spans, strict=True)
            if block.penalised and isinstance(block, Linear)
        ]
        curves = [s for b, s in zip(rows.blocks, rows.spans, strict=True) if isinstance(b, Smooth)]
        prior = 0.0 if plain else tuning.noise / ridge
        self.sandwich = Sandwich(optimum, meat, prior, random, curves)
        self._tests = TermTests(optimum, estimator, meat, tuning.noise, random)
        self._first_blocks = {
            b: structure.blocks[b] for b, r in structure.recipes.items() if isinstance(r, Searched)
        }
        self.penalty = float(ridge / (2 * sample.nobs)) if len(tuning.edf) else 0.0
        self.bandwidth, self.edf = self.function.bandwidths(), optimum.edf
        self.target = _target(structure, plain)
        self.breaks = findings.found_breaks(rows, structure)
        self.notes = findings.break_notes(self.breaks) + findings.serial_notes(tuning, timelines)
        self.notes += findings.cycle_notes(tuning, timelines)
        self.facts = tuning.loss.facts()
        self.checks = diagnostics.of_fit(optimum) + of_terms(tuning, structure)
        yield

    def term_table(self) -> pd.DataFrame:
        with one_thread(self.small):
            return self._tests.table(
                self.model_terms, self.automatic, self.joint, self._first_blocks
            )


def _optimum(tuning: Tuning, structure: Structure, plain: bool) -> Optimum:
    """The fit at the tuned ridges. The least of them is its own, and the rest are multiples."""
    rows, sample, weights = tuning.rows, tuning.sample, tuning.weights
    ridge = min(tuning.optimum.ridges, default=1.0)
    rows.penalty = tuning.ridge / ridge
    prior_share = _prior_share(tuning)
    breaks = [block for block in rows.blocks if isinstance(block, Break)]
    for block, span in zip(rows.blocks, rows.spans, strict=True):
        if isinstance(block, Smooth):
            shares = [k.share for k in breaks if (k.columns, k.by) == (block.columns, block.by)]
            rows.penalty[span] *= min(shares, default=1)
            rows.inflation[span] = tuning.inflation.get(block, 1.0) * prior_share
        elif isinstance(block, Break):  # its deviations have a prior variance of 1
            rows.inflation[span] = np.where(block.held, tuning.ridge[span] / tuning.noise, 1)
    found = _solution(tuning, ridge)
    reach = tuning.reach if found.root is tuning.root else rows.leverages(found.root)
    leverages = leverages_of(reach, found.second, sample)
    cells, chosen = stand_ins(sample.X, weights, leverages, sample.groups)
    few = len(chosen) * rows.count <= MOST_KEPT_STAND_INS
    function = Additive(
        found.coef,
        sample,
        weights,
        tuning.loss,
        rows.forget().levelled(structure.horizons()),
        cells,
        box=np.array([sample.X.min(axis=0), sample.X.max(axis=0)]),
        has_prior=not plain,
        plain=plain,
        stand_ins=rows.products.matrix(chosen) if few else None,
        prior=tuning.noise / ridge,
        pseudo_events=tuning.events.rate,
    )
    return Optimum(function, rows, found, ridge, leverages)


def _prior_share(tuning: Tuning) -> float:
    """It rises to 1 with the share of zeros, among which a fit's own bias misses the troughs."""
    positive = tuning.loss.linked and not tuning.loss.binary
    zeros = np.average(tuning.sample.y == 0, weights=tuning.weights) if positive else 0.0
    return float(PRIOR_SHARE + (1 - PRIOR_SHARE) * zeros)


def _solution(tuning: Tuning, ridge: float) -> solver.Solution:
    loss, coef = tuning.loss, tuning.coef
    assert coef is not None
    if not loss.quadratic:
        return tuning.solved(ridge, 1e-3 if len(tuning.edf) else 1e-12)
    root, fitted, ridges = tuning.root, tuning.fitted, ridge * tuning.rows.penalty
    if not np.allclose(ridges, tuning.ridge, rtol=1e-9, atol=0):  # one Newton step to these ridges
        root = solver.penalised_root(tuning.gram, ridges, 1.0)
        coef = coef + solve_with(root, (tuning.ridge - ridges) * coef)
        fitted = tuning.problem().fitted(coef)
    scores = loss.derivatives(tuning.sample.y, fitted)
    return solver.Solution(coef, fitted, *scores, tuning.gram, root, 1)


def _are_series(rows: TermRows, groups: Array) -> bool:
    """Whether the groups are too few to be clusters, and have levels of their own in the model."""
    return groups.max() + 1 < diagnostics.FEW_CLUSTERS and nesting.absorbs(rows, groups)


def _estimator(optimum: Optimum, tuning: Tuning) -> CovarianceEstimator:
    function = optimum.function
    if function.plain:
        return estimator_for(function)
    serial = Prewhitened(tuning.serial, tuning.curvature) if tuning.serial else None
    if function.sample.groups is not None:
        return NestedCR3(optimum, tuning.noise, serial)
    return serial or (estimator_for(function) if function.loss.exact_variance else HC2())


def _target(structure: Structure, plain: bool) -> str:
    if plain:
        return "the regularized function, not the true function"
    if not structure.design.explicit and not structure.automatic:
        return "the closest function that is linear in these terms, which may not be the true one"
    if not structure.automatic:
        return "the true function, if it is a sum of these terms"
    if structure.options.kernel.universal:
        return "the true function"
    return "the closest function that this kernel allows, which may not be the true one"
