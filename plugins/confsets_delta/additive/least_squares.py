"""One round of the tuning: a weighted least-squares problem, with its ridges chosen by REML."""

import copy

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.additive import ridges
from confsets_delta.additive.correlation import PooledProblem
from confsets_delta.additive.reml import PRIOR_WEIGHT, REML, NormalEquations, REMLOptimum
from confsets_delta.design.cells import distinct
from confsets_delta.linalg import cholesky_solve
from confsets_delta.loss import LossFunction
from confsets_delta.noise.serial import SerialNoise
from confsets_delta.smoothing.working import MIN_DISTINCT_INPUTS
from confsets_delta.terms import nesting
from confsets_delta.terms.blocks import Block, Smooth
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.rows import TermRows

# With fewer residual degrees of freedom than this there are none, but for rounding.
MIN_RESIDUAL_DF = 0.5
# With this many distinct inputs for each feature, a block cannot interpolate them. A judgement.
AMPLE_INPUTS_PER_FEATURE = 50


class LeastSquares:
    """What is known of the noise, and the last round's problem and optimum.

    Attributes
    ----------
    curvature, response : (n,) array
        The working weights W and the working response z, without the offset.
    design_effect, min_noise : float
        As in `NormalEquations`.
    diverging : dict
        For each block that has any, the coefficients that were diverging.
    ridge : (r,) array
        Every coefficient's ridge.
    gram, hessian_chol : (r, r) array
        The Gram matrix, and the Hessian's Cholesky factor.
    inflation : dict
        For each smooth block, its ridge under correlated noise over the whitened fit's. It is the
        factor by which the correlation raises the noise at the block's frequencies.
    """

    rows: TermRows
    curvature: Array
    response: Array
    ridge: Array
    _quadratic_forms: Array | None

    def __init__(self, loss: LossFunction, sample: Sample, weights: Array) -> None:
        self.loss, self.sample, self.weights = loss, sample, weights
        self.block_ridges: dict[Block, float] = {}
        self.without_prior: set[Block] = set()
        self.diverging: dict[Block, Array] = {}
        self.noise = self.design_effect = 1.0
        if sample.importance is not None and not sample.response.averaged:  # Kish's design effect
            self.design_effect = float(np.average(sample.importance, weights=weights))
        self.whole_counts = loss.counts and not (sample.y % 1).any()
        self.min_noise = float(self.whole_counts)
        self.serial: SerialNoise | None = None
        self.inflation: dict[Block, float] = {}
        self._distinct_index: Array | None = None

    def pool_repeats(self, block: Block) -> None:
        """From now on, measure the noise between distinct inputs, if there are enough of them.

        Repeated rows agree, so a `block` that passed through them all would seem to leave no noise.
        """
        if (
            self.loss.exact_variance
            or len(np.unique(self.sample.X[:, 0])) > AMPLE_INPUTS_PER_FEATURE * block.count
        ):
            return
        firsts, place = distinct(self.sample.X)
        spare = len(firsts) - sum(block.count for block in self.rows.blocks if not block.penalised)
        if (
            self.sample.groups is None
            and spare >= MIN_DISTINCT_INPUTS
            and len(firsts) < self.sample.nobs
        ):
            self._distinct_index = place

    @property
    def noise_is_white(self) -> bool:
        """Whether the noise is uncorrelated, and has no design effect."""
        return self.design_effect == 1 and self.serial is None and not self.inflation

    @property
    def long_run_noise(self) -> float:
        """σ² times the largest `inflation`."""
        return self.noise * max([1.0, *self.inflation.values()])

    @property
    def unexplained(self) -> float:
        """The share of the response's sum of squares that is noise."""
        return (
            float(self.optimum.rss / self.normal.response_ss)
            if self.normal.response_ss > 0
            else 0.0
        )

    @property
    def quadratic_forms(self) -> Array:
        """Each row's φᵀH⁻¹φ."""
        if self._quadratic_forms is None:
            self._quadratic_forms = self.rows.quadratic_forms(self.hessian_chol)
        return self._quadratic_forms

    @property
    def tuned(self) -> dict[Block, slice]:
        rows = self.rows
        return {b: span for b, span in zip(rows.blocks, rows.spans, strict=True) if b.penalised}

    def _tune(self) -> None:
        rows, curvature = self.rows, self.curvature
        shifted = self.response - self.response[0]
        self._centre = 0.0
        if rows.intercept:
            self._centre = self.response[0] + curvature @ shifted / curvature.sum()
        del shifted
        self.gram = rows.gram(curvature)
        self.normal = self._normal_equations()
        self.ridge = self._untuned_ridges()
        self.optimum = self._optimum()

    def run_round(self) -> Array:
        r"""Tune the ridges by `REML`, and return the penalised least-squares coefficients.

        .. math::

            \hat\beta = \bigl(\Phi^\top W \Phi + \operatorname{diag}(\rho)\bigr)^{-1} \Phi^\top W z
        """
        self._tune()
        tuned = self.tuned
        for (block, span), ridge in zip(tuned.items(), self.optimum.ridges, strict=True):
            self.block_ridges[block] = ridge
            self.ridge[span] = ridge * self.inflation.get(block, 1.0)
        self.edf = dict(zip(tuned, self.optimum.edf, strict=True))
        self.noise = self.optimum.noise
        self.hessian_chol = solver.penalised_cholesky(self.gram, self.ridge, 1.0)
        self._quadratic_forms = None
        coef = cholesky_solve(self.hessian_chol, self.normal.rhs)
        coef[-1] += self._centre
        return coef

    def deviance_with(self, rows: TermRows) -> float:
        """REML's least deviance for other rows, on the last round's problem.

        New blocks keep the ridges found, from which to start.
        """
        trial = copy.copy(self)
        trial.design_effect = self.normal.design_effect
        trial.min_noise = self.normal.min_noise
        trial.rows = rows
        trial._tune()
        trial_ridges = dict(zip(trial.tuned, trial.optimum.ridges, strict=True))
        self.block_ridges = trial_ridges | self.block_ridges
        return trial.optimum.deviance

    def _normal_equations(self) -> NormalEquations:
        response = self.response - self._centre
        weighted = self.curvature * response
        response_ss = float(weighted @ response)
        count = self.weights.sum()
        if self._distinct_index is not None and self.serial is None:
            sums = np.bincount(self._distinct_index, weighted)
            response_ss = float(sums @ (sums / np.bincount(self._distinct_index, self.curvature)))
            count = len(sums)
        noise = 1.0 if self.loss.exact_variance else None
        rhs = self.rows.project(weighted)
        return NormalEquations(
            self.gram, rhs, response_ss, count, noise, self.design_effect, self.min_noise
        )

    def _untuned_ridges(self) -> Array:
        rows = self.rows
        information = self.gram.diagonal()
        weak = [ridges.precisions(self.diverging.get(b, np.zeros(b.count))) for b in rows.blocks]
        ridge = ridges.untuned(information, np.concatenate(weak), self.noise, rows.intercept)
        if not self.loss.exponential_family:
            ridge *= ridges.ROBUST_JITTER_FACTOR
        for block, span in zip(rows.blocks, rows.spans, strict=True):
            if isinstance(block, Break):
                pinned = ridges.PINNED_RIDGE * (information[span] + self.noise)
                ridge[span] = np.where(
                    block.pinned, pinned, np.maximum(ridge[span], block.ridge or 0)
                )
        return ridge

    def _reml(self, normal: NormalEquations, start: Array) -> REMLOptimum:
        tuned = self.tuned
        prior_weights = np.array([0.0 if b in self.without_prior else PRIOR_WEIGHT for b in tuned])
        reml = REML(normal, list(tuned.values()), self.ridge, prior_weights)
        if reml.residual_df < MIN_RESIDUAL_DF and not self.diverging:
            raise DataError(
                f"The unpenalised terms use up all {normal.count:.0f} rows, so nothing is left to "
                "measure the noise. Leave a term out, or put a factor in re()."
            )
        return reml.optimum(start, np.array([isinstance(b, Smooth) for b in tuned], dtype=bool))

    def pooled(self, cells: Array) -> PooledProblem:
        weighted = self.curvature * (self.response - self._centre)
        return PooledProblem.of(self.normal, self._reml, self.rows, cells, self.curvature, weighted)

    def _optimum(self) -> REMLOptimum:
        """The best of REML under white noise, with random intercepts, and under serial noise."""
        tuned, groups = self.tuned, self.sample.groups
        start = np.array([self.block_ridges.get(block, np.nan) for block in tuned])
        best = white = self._reml(self.normal, start)
        # Without the clusters' own intercepts, a curve would take their effects for signal.
        if groups is not None and tuned and not nesting.absorbs(self.rows, groups):
            best = self.pooled(groups).clustered(white, self.weights.sum())
        if self.serial is not None:
            serial = self.pooled(self.serial.timeline.place).serial(self.serial, start)
            if best is white or serial.deviance < best.deviance:
                best = serial
        self.inflation = {}
        if best is not white:  # the fit is not whitened, so it needs the ridge that smooths as much
            ratios = white.signals * white.ridges / (best.signals * best.ridges)
            pairs = zip(tuned, ratios, strict=True)
            self.inflation = {block: ratio for block, ratio in pairs if isinstance(block, Smooth)}
        return best
