"""The fit of a sum of terms, from tuning to covariance."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from confsets.core.design import two_valued
from confsets.core.sample import Sample
from confsets.toolkit import one_thread, progress
from confsets_delta import diagnostics, solver
from confsets_delta.additive import refinement
from confsets_delta.additive.clustered import NestedCR3
from confsets_delta.additive.diagnostics import of_terms
from confsets_delta.additive.function import Additive, stand_ins
from confsets_delta.additive.term_tests import TermTests
from confsets_delta.additive.tuning import Tuning
from confsets_delta.covariance.estimator import CovarianceEstimator, Optimum
from confsets_delta.covariance.independent import HC2
from confsets_delta.covariance.sandwich import Sandwich, estimator_for
from confsets_delta.linalg import solve_with
from confsets_delta.loss import LossFunction
from confsets_delta.loss_fit import LossFit
from confsets_delta.options import FitOptions
from confsets_delta.terms.blocks import Block, Linear, Smooth
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.smooths import Searched, Spline
from confsets_delta.terms.structure import Structure, is_linear

# The share of REML's ridge that a kernel with searched bandwidths is fitted at. Its prior is too
# smooth to allow for the bias by itself, as a spline's does.
RIDGE_SHARE = 0.7
# Each refinement may double a spline's knots.
MOST_REFINEMENTS = 4
# The joint surface is dropped if it has fewer degrees of freedom than this.
LEAST_JOINT_EDF = 0.2
MOST_KEPT_STAND_INS = 2**18


def has_terms(sample: Sample, options: FitOptions) -> bool:
    """Whether the model is more than the one curve, which a single kernel fits best."""
    design = sample.design
    if not isinstance(design, Inputs):
        return False
    if design.explicit or design.levels or sample.offset is not None or is_linear(options.kernel):
        return True
    varying = [x for x in sample.X.T if x.min() < x.max()]
    return len(varying) > 1 or any(map(two_valued, varying))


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
        weights = np.ones(len(X)) if sample.weights is None else sample.weights
        structure = Structure(sample.design, sample, weights, options)
        self.model_terms, self.automatic = structure.terms, structure.automatic
        tuning, constant = Tuning(loss, sample, weights), [Linear()] * options.intercept
        tuning.settle(TermRows(sample.design, structure.blocks + constant, list(X.T)))
        yield

        _refine(tuning, structure)
        self.joint = _add_joint(tuning, structure)
        yield

        optimum = _optimum(tuning, plain)
        assert isinstance(optimum.function, Additive)
        self.function, rows, ridge = optimum.function, tuning.rows, optimum.ridge
        yield

        estimator = _estimator(optimum, tuning.noise)
        meat = estimator.meat(optimum)
        random = [
            (span, max(tuning.edf[block], 1.0))
            for block, span in zip(rows.blocks, rows.spans, strict=True)
            if block.penalised and isinstance(block, Linear)
        ]
        self.sandwich = Sandwich(optimum, meat, 0.0 if plain else tuning.noise / ridge, random)
        self._tests = TermTests(optimum, estimator, meat, tuning.noise, random)
        self._first_blocks = {
            b: structure.blocks[b] for b, r in structure.recipes.items() if isinstance(r, Searched)
        }
        self.penalty = float(ridge / (2 * sample.nobs)) if len(tuning.edf) else 0.0
        self.bandwidth, self.edf = self.function.bandwidths(), float(weights @ optimum.leverages)
        self.target = _target(structure, plain)
        self.checks = diagnostics.of_fit(optimum) + of_terms(tuning, structure)
        yield

    def term_table(self) -> pd.DataFrame:
        with one_thread(self.small):
            return self._tests.table(
                self.model_terms, self.automatic, self.joint, self._first_blocks
            )


def _refine(tuning: Tuning, structure: Structure) -> None:
    for done in range(MOST_REFINEMENTS):
        blocks = list(tuning.rows.blocks)
        for place, recipe in structure.recipes.items():
            block = blocks[place]
            assert isinstance(block, Smooth)
            if isinstance(recipe, Spline):
                blocks[place] = refinement.more_knots(recipe, block, tuning) or block
            elif isinstance(recipe, Searched) and not done:
                blocks[place] = refinement.searched(recipe, block, tuning)
                tuning.pool(blocks[place])
        if blocks == tuning.rows.blocks:
            return
        tuning.settle(tuning.rows.with_blocks(blocks))


def _add_joint(tuning: Tuning, structure: Structure) -> int | None:
    surface = structure.joint and refinement.joint(structure.joint, tuning)
    if not surface:
        return None
    additive, place = vars(tuning).copy(), len(structure.blocks)
    blocks: list[Block] = list(tuning.rows.blocks)
    blocks.insert(place, surface)
    tuning.unfloored.add(surface)
    tuning.pool(surface)
    tuning.settle(tuning.rows.with_blocks(blocks))
    if tuning.edf[surface] >= LEAST_JOINT_EDF:
        return place
    vars(tuning).update(additive)
    return None


def _optimum(tuning: Tuning, plain: bool) -> Optimum:
    """The fit at the tuned ridges. The least of them is its own, and the rest are multiples."""
    rows, sample, weights = tuning.rows, tuning.sample, tuning.weights
    ridge = min(tuning.optimum.ridges, default=1.0)
    searched = [isinstance(b, Smooth) and b.knots is None for b in rows.blocks]
    shares = np.repeat(np.where(searched, RIDGE_SHARE, 1), [b.count for b in rows.blocks])
    rows.penalty = shares * tuning.ridge / ridge
    found = _solution(tuning, ridge)
    leverages = np.clip(rows.leverages(found.root) * found.second, 0, 1)
    cells, chosen = stand_ins(sample.X, weights, leverages, sample.groups)
    few = len(chosen) * rows.count <= MOST_KEPT_STAND_INS
    function = Additive(
        found.coef,
        sample,
        weights,
        tuning.loss,
        rows.forget(),
        cells,
        box=np.array([sample.X.min(axis=0), sample.X.max(axis=0)]),
        has_prior=not plain,
        plain=plain,
        stand_ins=rows.products.matrix(chosen) if few else None,
    )
    return Optimum(function, rows, found, ridge, leverages)


def _solution(tuning: Tuning, ridge: float) -> solver.Solution:
    loss, coef = tuning.loss, tuning.coef
    assert coef is not None
    if not loss.quadratic:
        return solver.solve(tuning.problem(), ridge, coef, 1e-3 if len(tuning.edf) else 1e-12)
    root, fitted, ridges = tuning.root, tuning.fitted, ridge * tuning.rows.penalty
    if not np.allclose(ridges, tuning.ridge, rtol=1e-9, atol=0):  # one Newton step to these ridges
        root = solver.penalised_root(tuning.gram, ridges, 1.0)
        coef = coef + solve_with(root, (tuning.ridge - ridges) * coef)
        fitted = tuning.problem().fitted(coef)
    scores = loss.derivatives(tuning.sample.y, fitted)
    return solver.Solution(coef, fitted, *scores, tuning.gram, root, 1)


def _estimator(optimum: Optimum, noise: float) -> CovarianceEstimator:
    function = optimum.function
    if function.plain:
        return estimator_for(function)
    if function.sample.groups is not None:
        return NestedCR3(optimum, noise)
    return estimator_for(function) if function.loss.exact_variance else HC2()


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
