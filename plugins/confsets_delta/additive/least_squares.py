"""One round of the tuning: a weighted least-squares problem, with its ridges chosen by REML."""

import copy

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.additive import ridges
from confsets_delta.additive.correlation import Pooled
from confsets_delta.additive.reml import FLOOR, REML, Normal, REMLOptimum
from confsets_delta.design.cells import distinct
from confsets_delta.linalg import solve_with
from confsets_delta.loss import LossFunction
from confsets_delta.noise.serial import Serial
from confsets_delta.smoothing.working import FEW_POINTS
from confsets_delta.terms import nesting
from confsets_delta.terms.blocks import Block, Smooth
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.rows import TermRows

FEWEST_RESIDUAL_DF = 0.5
# With this many distinct inputs for each feature, a block comes nowhere near them all.
AMPLE = 50


class LeastSquares:
    """What is known of the noise, and the last round's problem and optimum.

    Attributes
    ----------
    curvature, response : (n,) array
        The problem, without the offset.
    design_effect, least_noise : float
        As in `Normal`.
    running : dict
        For each block that has any, the coefficients that were running off.
    ridge : (r,) array
        Every coefficient's ridge.
    gram, root : (r, r) array
        The Gram matrix, and the Hessian's Cholesky factor.
    inflation : dict
        For each smooth block, how many times more of correlated noise it meets than of white.
    """

    rows: TermRows
    curvature: Array
    response: Array
    ridge: Array
    _reach: Array | None

    def __init__(self, loss: LossFunction, sample: Sample, weights: Array) -> None:
        self.loss, self.sample, self.weights = loss, sample, weights
        self.block_ridges: dict[Block, float] = {}
        self.unfloored: set[Block] = set()
        self.running: dict[Block, Array] = {}
        self.noise = self.design_effect = 1.0
        if sample.importance is not None and not sample.response.averaged:  # Kish's
            self.design_effect = float(np.average(sample.importance, weights=weights))
        self.whole = loss.counts and not (sample.y % 1).any()
        self.least_noise = float(self.whole)
        self.serial: Serial | None = None
        self.inflation: dict[Block, float] = {}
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

    @property
    def plain_noise(self) -> bool:
        """Whether the residuals' mean square is the noise that a smooth function meets."""
        return self.design_effect == 1 and self.serial is None and not self.inflation

    @property
    def slow_noise(self) -> float:
        """The most noise that one meets."""
        return self.noise * max([1.0, *self.inflation.values()])

    @property
    def unexplained(self) -> float:
        """The share of the response's sum of squares that is noise."""
        return float(self.optimum.left / self.normal.total) if self.normal.total > 0 else 0.0

    @property
    def reach(self) -> Array:
        """Each row's φᵀH⁻¹φ."""
        if self._reach is None:
            self._reach = self.rows.leverages(self.root)
        return self._reach

    @property
    def tuned(self) -> dict[Block, slice]:
        rows = self.rows
        return {b: span for b, span in zip(rows.blocks, rows.spans, strict=True) if b.penalised}

    def _tune(self) -> None:
        rows, curvature = self.rows, self.curvature
        shifted = self.response - self.response[0]
        self._centre = (self.response[0] + curvature @ shifted / curvature.sum()) * rows.intercept
        del shifted
        self.gram = rows.gram(curvature)
        self.normal, self.ridge = self._normal_equations(), self._untuned_ridges()
        self.optimum = self._optimum()

    def round(self) -> Array:
        """Tune the ridges, and return the coefficients."""
        self._tune()
        tuned = self.tuned
        for (block, span), ridge in zip(tuned.items(), self.optimum.ridges, strict=True):
            self.block_ridges[block] = ridge
            self.ridge[span] = ridge * self.inflation.get(block, 1.0)
        self.edf, self.noise = dict(zip(tuned, self.optimum.edf, strict=True)), self.optimum.noise
        self.root, self._reach = solver.penalised_root(self.gram, self.ridge, 1.0), None
        coef = solve_with(self.root, self.normal.pulls)
        coef[-1] += self._centre
        return coef

    def deviance_with(self, rows: TermRows) -> float:
        """REML's least deviance for other rows, on the last round's problem.

        New blocks keep the ridges found, from which to start.
        """
        trial = copy.copy(self)
        trial.design_effect, trial.least_noise = self.normal.design_effect, self.normal.least_noise
        trial.rows = rows
        trial._tune()
        found = dict(zip(trial.tuned, trial.optimum.ridges, strict=True))
        self.block_ridges = found | self.block_ridges
        return trial.optimum.deviance

    def _normal_equations(self) -> Normal:
        response = self.response - self._centre
        weighted, known = self.curvature * response, 1.0 if self.loss.exact_variance else None
        pulls, total, count = self.rows.project(weighted), weighted @ response, self.weights.sum()
        if self._place is not None and self.serial is None:
            sums, totals = (np.bincount(self._place, v) for v in (weighted, self.curvature))
            total, count = sums @ (sums / totals), len(sums)
        return Normal(self.gram, pulls, total, count, known, self.design_effect, self.least_noise)

    def _untuned_ridges(self) -> Array:
        rows, information = self.rows, self.gram.diagonal()
        weak = [ridges.precisions(self.running.get(b, np.zeros(b.count))) for b in rows.blocks]
        found = ridges.untuned(information, np.concatenate(weak), self.noise, rows.intercept)
        if not self.loss.exponential_family:
            found *= ridges.UNEVEN
        for block, span in zip(rows.blocks, rows.spans, strict=True):
            if isinstance(block, Break):
                held = ridges.HELD * (information[span] + self.noise)
                found[span] = np.where(block.held, held, np.maximum(found[span], block.ridge or 0))
        return found

    def _reml(self, normal: Normal, start: Array) -> REMLOptimum:
        tuned = self.tuned
        floors = np.array([FLOOR * (block not in self.unfloored) for block in tuned])
        reml = REML(normal, list(tuned.values()), self.ridge, floors)
        if reml.residual_df < FEWEST_RESIDUAL_DF and not self.running:
            raise DataError(
                f"The unpenalised terms use up all {normal.count:.0f} rows, so nothing is left to "
                "measure the noise. Leave a term out, or put a factor in re()."
            )
        return reml.optimum(start, np.array([isinstance(b, Smooth) for b in tuned], dtype=bool))

    def pooled(self, cells: Array) -> Pooled:
        weighted = self.curvature * (self.response - self._centre)
        return Pooled.of(self.normal, self._reml, self.rows, cells, self.curvature, weighted)

    def _optimum(self) -> REMLOptimum:
        tuned, groups, self.inflation = self.tuned, self.sample.groups, {}
        start = np.array([self.block_ridges.get(block, np.nan) for block in tuned])
        best = plain = self._reml(self.normal, start)
        # Without the clusters' own intercepts, a curve would take their effects for signal.
        if groups is not None and tuned and not nesting.absorbs(self.rows, groups):
            best = self.pooled(groups).clustered(plain, self.weights.sum())
        if self.serial is not None:
            found = self.pooled(self.serial.timeline.place).serial(self.serial, start)
            best = found if best is plain or found.deviance < best.deviance else best
        if best is not plain:  # the fit is not whitened, so it needs the ridge that smooths as much
            ratios = plain.signals * plain.ridges / (best.signals * best.ridges)
            pairs = zip(tuned, ratios, strict=True)
            self.inflation = {block: ratio for block, ratio in pairs if isinstance(block, Smooth)}
        return best
