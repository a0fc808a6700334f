"""The ridges of several blocks that maximise the restricted likelihood (REML)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from confsets.toolkit import Array
from confsets_delta.linalg import RSS_TOLERANCE, TINY, cholesky, lower_inverse
from confsets_delta.solver import penalised_cholesky

# The weight of the prior 1/s that keeps a block's signal s from zero. Calibrated on
# kernel_terms.py.
PRIOR_WEIGHT = 1.0
# Kernels may use this share of the residual degrees of freedom. With few rows the likelihood often
# peaks where a kernel interpolates them all. A judgement, checked by kernel_problems.py.
MAX_KERNEL_DOF_SHARE = 0.5

# The rest are numerical. The signal at which the search starts, and its range.
INITIAL_SIGNAL = 100.0
MIN_SIGNAL = 1e-3
MAX_SIGNAL = 1e12
# A ridge below this share of its block's information would be lost to rounding.
MIN_RIDGE = 1e-14
# A block that the unpenalised columns span keeps this share of its information, and at least this
# much, in place of rounding error.
SPANNED_SHARE = 1e-9
MIN_INFORMATION = 1e-100
# Newton's method in the log signals: its most steps, its longest, the divisor of one that fails,
# and the least curvature.
MAX_STEPS = 40
MAX_STEP_LENGTH = 4.0
BACKTRACK = 3
MIN_CURVATURE = 1e-9
# It ends when a step promises less deviance than this.
MIN_GAIN = 0.002
# The step in the log signals back towards `MAX_KERNEL_DOF_SHARE`.
RETREAT_STEP = 0.25


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """A weighted least-squares problem with the response z and the weights W.

    Attributes
    ----------
    gram, rhs, response_ss
        ΦᵀWΦ, ΦᵀWz and zᵀWz.
    count : float
        The number of rows.
    noise : float or None
        The variance σ² at unit weight, if it is known.
    design_effect : float
        The factor by which the weights overstate the information, as sampling weights do.
    min_noise : float
        A lower bound on σ².
    """

    gram: Array
    rhs: Array
    response_ss: float
    count: float
    noise: float | None
    design_effect: float = 1.0
    min_noise: float = 0.0


@dataclass(frozen=True, eq=False)
class REMLOptimum:
    """The best ridges, and there each block's effective degrees of freedom and its signal.

    `noise` is σ², and `rss` the residual sum of squares with its penalty.
    """

    ridges: Array
    edf: Array
    signals: Array
    noise: float
    deviance: float
    rss: float


class _Evaluation(NamedTuple):
    """The criterion at some signals. The arrays are for coefficients scaled to a ridge of 1."""

    deviance: float
    noise: float
    inverse_chol: Array
    coef: Array


class REML:
    r"""The criterion that sets the ridge ρⱼ of each penalised block.

    .. math::

        \mathcal{D}(\rho) = m \log \mathrm{RSS} + \log\lvert G + R \rvert - \log\lvert R \rvert
        + \sum_j \frac{c_j}{s_j}

        \mathrm{RSS} = z^\top W z - b^\top (G + R)^{-1} b, \qquad
        s_j = \frac{\operatorname{tr} G_j^2}{\rho_j \operatorname{tr} G_j}, \qquad
        \hat\sigma^2 = \frac{\mathrm{RSS}}{m}

    G is `gram`, b is `rhs` and zᵀWz is `response_ss`, all with the p unpenalised columns projected
    out. R holds the ridges on its diagonal, and m = (n - p) / design effect is `count`. If σ² is
    known, or at its lower bound, the first term is RSS/σ².

    The signal sⱼ is a block's prior variance over that of its estimate, in a typical direction. The
    likelihood alone would set a weak bend's variance to zero, and the interval would then exclude
    it. The last term, with the `prior_weights` cⱼ, prevents that.

    `spans` are the penalised blocks' columns. The other columns have the `fixed_ridges`.
    """

    def __init__(
        self,
        normal: NormalEquations,
        spans: Sequence[slice],
        fixed_ridges: Array,
        prior_weights: Array,
    ) -> None:
        self.prior_weights = prior_weights
        self.known_noise = normal.noise
        self.min_noise = normal.min_noise
        self.min_rss = RSS_TOLERANCE * normal.response_ss + TINY
        self.sizes = np.array([span.stop - span.start for span in spans], dtype=int)
        self.starts = np.cumsum(self.sizes) - self.sizes
        tuned = np.zeros(len(fixed_ridges), dtype=bool)
        for span in spans:
            tuned[span] = True

        # The other columns are projected out once, however many levels they hold.
        fixed_rows = normal.gram[~tuned]
        tuned_gram = normal.gram[tuned][:, tuned]
        whitener = np.empty((0, 0))
        if len(fixed_rows):
            chol = penalised_cholesky(fixed_rows[:, ~tuned], fixed_ridges[~tuned], 1.0)
            whitener = lower_inverse(chol)
        cross = whitener @ fixed_rows[:, tuned]
        fixed_rhs = whitener @ normal.rhs[~tuned]
        self.gram = tuned_gram - cross.T @ cross
        self.rhs = normal.rhs[tuned] - fixed_rhs @ cross
        self.response_ss = float(normal.response_ss - fixed_rhs @ fixed_rhs)
        rank = len(fixed_rows) - fixed_ridges[~tuned] @ (whitener**2).sum(axis=0)
        self.residual_df = float(normal.count - rank)
        self.count = max(self.residual_df / normal.design_effect, 1.0)
        self.log_determinant = -2 * np.log(whitener.diagonal()).sum()

        self.typical_eigenvalues = self.max_signals = np.ones(0)
        if len(spans):
            floor = SPANNED_SHARE * self._block_sums(tuned_gram.diagonal()) + MIN_INFORMATION
            traces = np.maximum(self._block_sums(self.gram.diagonal()), floor)
            traces_of_squares = self._block_sums(self._block_sums(self.gram**2).T).diagonal()
            self.typical_eigenvalues = np.maximum(traces_of_squares / traces, floor)
            min_ridges = MIN_RIDGE / SPANNED_SHARE * floor
            self.max_signals = (self.typical_eigenvalues / min_ridges).clip(1, MAX_SIGNAL)

    def _block_sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def _scales(self, log_signals: Array) -> Array:
        """1/√ρ for each coefficient."""
        return np.repeat(np.sqrt(np.exp(log_signals) / self.typical_eigenvalues), self.sizes)

    def _misfit(self, rss: float) -> tuple[float, float]:
        """The criterion's first term, and σ²."""
        rss = max(rss, self.min_rss)
        if self.known_noise:
            return rss / self.known_noise, self.known_noise
        noise = max(rss / self.count, self.min_noise)
        return self.count * (np.log(noise * self.count) - 1) + rss / noise, noise

    def _evaluate(self, log_signals: Array) -> _Evaluation | None:
        """None if the signals are so large that G + R is singular to rounding."""
        scales = self._scales(log_signals)
        hessian = self.gram * scales * scales[:, None]
        hessian.flat[:: len(scales) + 1] += 1
        chol = cholesky(hessian)
        if chol is None:
            return None
        inverse_chol = lower_inverse(chol)
        whitened = inverse_chol @ (scales * self.rhs)
        misfit, noise = self._misfit(float(self.response_ss - whitened @ whitened))
        log_determinant = 2 * np.log(chol.diagonal()).sum()
        prior = self.prior_weights @ np.exp(-log_signals)
        deviance = misfit + log_determinant + prior + self.log_determinant
        return _Evaluation(deviance, noise, inverse_chol, whitened @ inverse_chol)

    def _derivatives(self, log_signals: Array, at: _Evaluation) -> tuple[Array, Array, Array]:
        r"""The edf, and the criterion's gradient and Hessian in the log signals.

        .. math::

            \frac{\partial \mathcal{D}}{\partial \log s_j} = \mathrm{edf}_j - \frac{\rho_j \lVert
            \hat\beta_j \rVert^2}{\sigma^2} - \frac{c_j}{s_j}
        """
        covariance = at.inverse_chol.T @ at.inverse_chol
        coef = at.coef / np.sqrt(at.noise)
        traces = self._block_sums(covariance.diagonal())
        norms = self._block_sums(coef**2)
        prior = self.prior_weights * np.exp(-log_signals)
        pairs = covariance * (covariance + 2 * coef * coef[:, None])
        hessian = np.diag(norms + traces + prior) - self._block_sums(self._block_sums(pairs).T)
        if not self.known_noise and at.noise > self.min_noise:
            hessian -= np.outer(norms, norms) / self.count
        edf = self.sizes - traces
        return edf, edf - norms - prior, hessian

    def optimum(self, ridges: Array, is_kernel: Array) -> REMLOptimum:
        """Newton's method from these ridges, which may be NaN.

        If σ² is unknown, the ridges of the blocks marked `is_kernel` are then raised until those
        use at most half of the degrees of freedom that the other blocks leave.
        """
        if not len(self.sizes):
            misfit, noise = self._misfit(self.response_ss)
            deviance = misfit + self.log_determinant
            return REMLOptimum(ridges, ridges, ridges, noise, deviance, self.response_ss)
        signals = np.where(np.isnan(ridges), INITIAL_SIGNAL, self.typical_eigenvalues / ridges)
        log_signals, best, edf = self._minimise(np.log(signals))
        while not self.known_noise and self._too_flexible(edf, is_kernel):
            log_signals = log_signals - RETREAT_STEP * is_kernel
            best = self._evaluate(log_signals) or best
            edf = self._derivatives(log_signals, best)[0]
            if log_signals[is_kernel].max() < np.log(MIN_SIGNAL):
                break
        signals = np.exp(log_signals)
        rss = float(self.response_ss - best.coef @ (self._scales(log_signals) * self.rhs))
        ridges = self.typical_eigenvalues / signals
        return REMLOptimum(ridges, edf, signals, best.noise, best.deviance, rss)

    def _too_flexible(self, edf: Array, is_kernel: Array) -> bool:
        available = max(self.residual_df, 1) - edf @ ~is_kernel
        return bool(edf @ is_kernel > MAX_KERNEL_DOF_SHARE * available)

    def _minimise(self, log_signals: Array) -> tuple[Array, _Evaluation, Array]:
        """Projected Newton steps. Returns the log signals, their evaluation and the edf."""
        low, high = np.log(MIN_SIGNAL), np.log(self.max_signals)
        log_signals = log_signals.clip(low, high)
        while (best := self._evaluate(log_signals)) is None:
            log_signals = log_signals - MAX_STEP_LENGTH
        for _ in range(MAX_STEPS):
            edf, gradient, hessian = self._derivatives(log_signals, best)
            held_low = (log_signals <= low) & (gradient > 0)
            held_high = (log_signals >= high) & (gradient < 0)
            free = ~(held_low | held_high)
            step = _newton_step(gradient * free, hessian * free * free[:, None])
            while -gradient @ step > 2 * MIN_GAIN:
                moved = (log_signals + step).clip(low, high)
                trial = self._evaluate(moved)
                if trial is not None and trial.deviance < best.deviance:
                    log_signals, best = moved, trial
                    break
                step /= BACKTRACK
            else:  # no step gains enough
                break
        return log_signals, best, edf


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """Downhill, also where the deviance is concave, and no longer than `MAX_STEP_LENGTH`."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    along = gradient @ eigenvectors
    curvature = np.maximum(np.abs(eigenvalues), np.abs(along) / MAX_STEP_LENGTH + MIN_CURVATURE)
    return np.asarray(-eigenvectors @ (along / curvature))
