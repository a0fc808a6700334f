"""Tunes a sum of terms: replace the loss by a quadratic, choose the ridges by REML, and repeat."""

from dataclasses import replace

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.additive import ridges
from confsets_delta.additive.reml import REML, Normal, REMLOptimum
from confsets_delta.design.cells import distinct
from confsets_delta.linalg import solve_with
from confsets_delta.loss import LossFunction
from confsets_delta.smoothing.widths import CORRELATIONS
from confsets_delta.smoothing.working import FEW_POINTS, quadratic
from confsets_delta.terms import nesting
from confsets_delta.terms.blocks import Block, Smooth
from confsets_delta.terms.rows import TermRows

# The deviance that a block pays for a signal of 1; see `REML`.
FLOOR = 1.0
MOST_ROUNDS, MOST_ROBUST_ROUNDS = 25, 5
# A row that is left out is taken to have at least this share of the information from the others.
LEAST_FREE = 0.3
# The rounds end when one moves the fit by this many squared standard errors, and the linear index
# of no row by this much.
SETTLED, SETTLED_INDEX = 1.0, 0.5
# Newton's method has converged by this round, unless some coefficient is running off. Such a one
# moves by about 1 a round, of which an aliased column may take a part.
PATIENCE, RUNNING = 6, 0.2
# A round that moves some index this far is checked against the loss itself.
LONG_STEP = 6.0
FEWEST_RESIDUAL_DF = 0.5
# With this many distinct inputs for each feature, a block comes nowhere near them all.
AMPLE = 50


class Tuning:
    """The state of the rounds. `settle` takes it to the optimum for some blocks.

    Attributes
    ----------
    curvature, response : (n,) array
        The least-squares problem of the last round, without the offset.
    fitted : (n,) array
        The fit that it gave, with the offset.
    ridge : (r,) array
        Every coefficient's ridge.
    gram, root : (r, r) array
        That problem's Gram matrix, and its Hessian's Cholesky factor.
    running : dict
        For each block that has any, the coefficients that were running off.
    """

    ridge: Array
    root: Array
    _left_out: Array

    def __init__(self, loss: LossFunction, sample: Sample, weights: Array) -> None:
        self.sample, self.weights = sample, weights
        self.offset = 0.0 if sample.offset is None else sample.offset
        y = sample.y
        self.loss = loss.adapted(y - self.offset, weights)
        self.fitted = self.loss.start(y, weights)
        self.coef: Array | None = None
        self.block_ridges: dict[Block, float] = {}
        self.unfloored: set[Block] = set()
        self.running: dict[Block, Array] = {}
        self.noise = 1.0
        self._place: Array | None = None

    def pool(self, block: Block) -> None:
        """From now on, measure the noise between distinct inputs, if there are enough of them.

        Repeated rows agree, so a `block` that passed through them all would seem to leave no noise.
        """
        if self.loss.exact_variance or len(np.unique(self.sample.X[:, 0])) > AMPLE * block.count:
            return
        firsts, place = distinct(self.sample.X)
        spare = len(firsts) - sum(block.count for block in self.rows.blocks if not block.penalised)
        if self.sample.groups is None and spare >= FEW_POINTS and len(firsts) < self.sample.nobs:
            self._place = place

    def _quadratic(self) -> None:
        loss, y, weights = self.loss, self.sample.y, self.weights
        if loss.exponential_family:
            self.curvature, response = quadratic(loss, y, weights, self.fitted)
        elif self.coef is not None:
            self.curvature = quadratic(loss, y, weights, self._left_out)[0]
            response = self.fitted - weights * loss.derivatives(y, self.fitted)[0] / self.curvature
        else:  # begin with least squares on the rough values
            middle = np.full(len(y), solver.middle(loss, y, weights))
            self.curvature, response = quadratic(loss, y, weights, middle)[0], self.fitted
        self.response = response - self.offset

    def residuals(self) -> Array:
        """Those of the last round's least-squares problem."""
        return np.asarray(self.response + self.offset - self.fitted)

    def problem(self) -> solver.Problem:
        return solver.Problem(self.loss, self.rows, self.sample.y, self.weights, self.sample.offset)

    def settle(self, rows: TermRows) -> None:
        self.rows, previous, patience = rows, None, PATIENCE
        for done in range(MOST_ROUNDS if self.loss.exponential_family else MOST_ROBUST_ROUNDS):
            self._quadratic()
            self.coef, before = self._round(), self.fitted
            if self.loss.quadratic:
                self.fitted = self.problem().fitted(self.coef)
                return
            self._step(previous)
            change = self.fitted - before
            still = np.abs(change).max() < SETTLED_INDEX or not self.loss.exponential_family
            if still and self.curvature @ change**2 < SETTLED * self.noise and done:
                return
            if not still and done >= patience and previous is not None:
                self._hold_back(np.abs(self.coef - previous) > RUNNING)
                patience = done + PATIENCE
            previous = self.coef

    def _step(self, previous: Array | None) -> None:
        """Take the round's coefficients, or the loss's own optimum where they are not near it."""
        assert self.coef is not None
        problem, before, self.rows.penalty = self.problem(), self.fitted, self.ridge
        with np.errstate(over="ignore"):
            self.fitted = problem.fitted(self.coef)
            overshot = np.abs(self.fitted - before).max() > LONG_STEP and (
                previous is None
                or not problem.total(self.fitted) + self.ridge @ self.coef**2 / 2
                <= problem.total(before) + self.ridge @ previous**2 / 2
            )
        if not self.loss.exponential_family:
            found = solver.solve(problem, 1.0, self.coef, 0.1)
            self.coef, self.fitted = found.coef, found.fitted
            # Residuals pile up on a loss's corner, and it would sharpen on them round after round.
            reach = self.rows.leverages(self.root)
            free = np.maximum(1 - reach * self.curvature / self.weights, LEAST_FREE)
            self._left_out = self.fitted + found.first * reach / free
            self.loss = self.loss.adapted(self.sample.y - self._left_out, self.weights)
        elif overshot:
            found = solver.solve(problem, 1.0, previous, 1.0)
            self.coef, self.fitted = found.coef, found.fitted

    def _hold_back(self, moving: Array) -> None:
        for block, span in zip(self.rows.blocks, self.rows.spans, strict=True):
            if block.columns and not block.penalised and moving[span].any():
                self.running[block] = moving[span] | self.running.get(block, False)

    def _round(self) -> Array:
        rows, curvature = self.rows, self.curvature
        shifted = self.response - self.response[0]
        centre = (self.response[0] + curvature @ shifted / curvature.sum()) * rows.intercept
        response = self.response - centre
        self.gram = rows.gram(curvature)
        known = 1.0 if self.loss.exact_variance else None
        weighted = curvature * response
        normal = Normal(
            self.gram, rows.project(weighted), weighted @ response, self.weights.sum(), known
        )
        if self._place is not None:
            sums, totals = (np.bincount(self._place, v) for v in (weighted, curvature))
            normal = replace(normal, total=float(sums @ (sums / totals)), count=len(sums))
        weak = np.concatenate(
            [ridges.precisions(self.running.get(b, np.zeros(b.count))) for b in rows.blocks]
        )
        self.ridge = ridges.untuned(self.gram.diagonal(), weak, self.noise, rows.intercept)
        if not self.loss.exponential_family:
            self.ridge *= ridges.UNEVEN
        tuned = [(b, span) for b, span in zip(rows.blocks, rows.spans, strict=True) if b.penalised]
        self.optimum = self._optimum(normal, tuned, weighted)
        for (block, span), ridge in zip(tuned, self.optimum.ridges, strict=True):
            self.block_ridges[block] = self.ridge[span] = ridge
        self.edf = dict(zip((block for block, _ in tuned), self.optimum.edf, strict=True))
        self.noise = self.optimum.noise
        self.root = solver.penalised_root(self.gram, self.ridge, 1.0)
        coef = solve_with(self.root, normal.pulls)
        coef[-1] += centre
        return coef

    def _optimum(
        self, normal: Normal, tuned: list[tuple[Block, slice]], weighted: Array
    ) -> REMLOptimum:
        spans = [span for _, span in tuned]
        floors = np.array([FLOOR * (block not in self.unfloored) for block, _ in tuned])
        start = np.array([self.block_ridges.get(block, np.nan) for block, _ in tuned])
        smooth = np.array([isinstance(block, Smooth) for block, _ in tuned], dtype=bool)
        reml, groups = REML(normal, spans, self.ridge, floors), self.sample.groups
        if reml.residual_df < FEWEST_RESIDUAL_DF and not self.running:
            raise DataError(
                f"The unpenalised terms use up all {normal.count:.0f} rows, so nothing is left to "
                "measure the noise. Leave a term out, or put a factor in re()."
            )
        best = reml.optimum(start, smooth)
        if groups is None or not tuned or nesting.absorbs(self.rows, groups):
            return best
        # Without the clusters' own intercepts, a curve would take their effects for signal.
        sums = self.rows.products.group_sums(groups, self.curvature)
        totals = np.bincount(groups, weighted)
        sizes = np.bincount(groups, self.curvature)
        for correlation in np.array(CORRELATIONS[1:]) * self.weights.sum() / sizes.sum():
            shares = correlation / (1 + correlation * sizes)
            within = replace(
                normal,
                gram=normal.gram - (sums.T * shares) @ sums,
                pulls=normal.pulls - (totals * shares) @ sums,
                total=normal.total - shares @ totals**2,
            )
            found = REML(within, spans, self.ridge, floors).optimum(best.ridges, smooth)
            deviance = found.deviance + np.log1p(correlation * sizes).sum()
            if deviance > best.deviance:
                break
            best = replace(found, deviance=deviance)
        return best
