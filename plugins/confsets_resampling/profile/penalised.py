"""The base class of the penalised log-likelihoods, which evaluate many label sets at once."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from confsets.toolkit import Array, blocks
from confsets_families.distributions import LARGEST_MEAN
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.estimation import likelihood

# For speed only: sets are evaluated in batches of about this many entries, which stay in the cache,
# but of no fewer sets than a matrix product needs to be efficient.
BATCH_ENTRIES = 2**15
MIN_BATCH_SETS = 32
# Numerical: a cell with less variance than this always draws the same label, and gets no weight.
DEGENERATE_VARIANCE = 1e-14
# Numerical: a lower log-probability would only cost a sum its precision.
MIN_LOG_PROBABILITY = -1e3


class PenalisedLikelihood(ABC):
    r"""A penalised log-likelihood :math:`\ell^*(\theta; y)`, whose maximum is finite for every y.

    It is evaluated at *points* z, well-conditioned coordinates with `θ = basis @ z`.

    Attributes
    ----------
    model : Candidate
    basis : (k, k) array
    tolerance_factor : float
        At most 1. It multiplies the tolerance of a fit.
    multimodal : bool
        Whether a label set is likely to have several local maxima, and so needs several starts.
    nonlinear : bool
        Whether the family has no linear index.
    clips : bool
        Whether `clip_to_bounds` can move a point.
    """

    basis: Array
    tolerance_factor = 1.0
    multimodal = False
    nonlinear = False
    clips = False

    def __init__(self, model: Candidate) -> None:
        self.model = model

    def __call__(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        """Each label set's value, gradient, and inverse information as a packed lower triangle.

        `points` has a row for each row of `events`, or one for all. The value is -inf at a point
        that the family does not admit.
        """
        size = max(MIN_BATCH_SETS, BATCH_ENTRIES // events.shape[1])
        # Too long a step can make the information singular. Its low value then rejects the step.
        with np.errstate(all="ignore"):
            batches = [
                self.evaluate(points[part] if len(points) > 1 else points, events[part])
                for part in blocks(len(events), 1, size)
            ]
        if len(batches) == 1:
            return batches[0]
        values, gradients, covariances = map(np.concatenate, zip(*batches, strict=True))
        return values, gradients, covariances

    @abstractmethod
    def evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        """As calling the object, for one batch."""

    def points_of(self, thetas: Array) -> Array:
        """The point of one θ, or of each row of a stack."""
        return np.asarray(np.linalg.solve(self.basis, thetas.T).T)

    def clip_to_bounds(self, points: Array) -> Array:
        """The nearest points within the family's bounds."""
        return points

    def _candidates(self, points: Array) -> Candidate:
        return replace(self.model, theta=points @ self.basis.T)

    def _log_probs(self, points: Array) -> Array:
        """The family's `log_probs`, shape (2, G, n); NaN where a point is not admitted."""
        keep, candidates = admitted(self.model, points @ self.basis.T)
        log_probs = np.full((2, len(points), len(self.model.X)), np.nan)
        if keep.any():
            log_probs[:, keep] = likelihood.log_probs(candidates)
        return log_probs

    def logliks(self, points: Array, events: Array) -> Array:
        """One label set's log-likelihood at each point, with no penalty."""
        log_event, log_zero = self._log_probs(points)
        zeros = likelihood.zero_weights(self.model, events, self.model.sizes)
        return np.asarray(log_event @ events + log_zero @ zeros)

    def natural(self, points: Array) -> tuple[Array, Array]:
        """The (G, n) natural parameters η and (G,) cumulants A of the log-likelihood y·η - A."""
        log_probs = self._log_probs(points)
        if self.model.family.response_distribution.binary:
            log_event, log_zero = log_probs.clip(MIN_LOG_PROBABILITY)
            natural = log_event - log_zero
        else:
            natural, log_zero = log_probs
        return natural, -log_zero @ self.model.sizes

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The mean and the variance of each cell's events, shape (G, n)."""
        distribution, trials = self.model.family.response_distribution, self.model.sizes
        if distribution.binary:  # from logarithms, so that 1 - p keeps its precision
            prob, complement = np.exp(self._log_probs(points))
            return trials * prob, trials * prob * complement
        mean = np.minimum(self._candidates(points).prob, LARGEST_MEAN)
        return trials * mean, trials * distribution.variance(mean)

    def information_sqrt(self, point: Array) -> Array:
        """A matrix R with k columns, such that RᵀR is the Fisher information at the point."""
        return np.asarray(likelihood.information_sqrt(self._candidates(point)) @ self.basis)

    def score_weights(self, point: Array, variances: Array) -> tuple[Array, Array]:
        """The (n, k) weights W and a square root B of the inverse information.

        For the likelihood score u, `(events - means) @ W` is Bᵀu, which has unit covariance.
        """
        orthonormal, whitener = likelihood.whiten(self.information_sqrt(point))
        deviations = np.sqrt(np.where(variances > DEGENERATE_VARIANCE, variances, np.inf))
        return orthonormal / deviations[:, None], whitener
