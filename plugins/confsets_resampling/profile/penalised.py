"""Penalised log-likelihoods of many label sets at once. Each has a finite top for any labels."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
lazy from scipy.linalg import qr

from confsets.toolkit import Array, blocks
from confsets_families.distributions import LARGEST_MEAN
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.estimation import likelihood
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.profile.information import PairProducts, invert
from confsets_resampling.profile.link_table import look_up, tabulate

# A value is far if it is this many times further from its column's median than three quarters of
# the others are: 4.6 standard deviations of a normal input.
FAR = 4.0
# A row further than this can still raise a second top.
RUGGED = 8.0
# Newton's steps cannot see past a row further than this, so it is scored as if it were here.
FARTHEST = 1e6
# Sets are evaluated in groups of about this many entries, which stay in the cache, but of no fewer
# sets than a matrix product needs to run at speed.
GROUP_ENTRIES, GROUP_SETS = 2**15, 32
# A row with less variance than this always draws the same label, and is given no weight.
SURE = 1e-14
# A lower log-probability would only cost a sum its precision.
IMPOSSIBLE = -1e3


class Penalised(ABC):
    """A penalised log-likelihood at points z, which stand for θ = basis @ z.

    Attributes
    ----------
    precision : float
        At most 1; a climb's tolerance is multiplied by it.
    rugged : bool
        Whether a set is apt to have several tops, so that it needs several starts.
    nonlinear : bool
        Whether the family has no linear index, so that the way to a null fit may be lost.
    """

    basis: Array
    rugged = nonlinear = False
    precision = 1.0

    def __init__(self, model: Candidate) -> None:
        self.model = model

    def __call__(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        """Each set's height, gradient and packed inverse information, at a point each or at one.

        The height is -inf at a point that the family does not admit.
        """
        size = max(GROUP_SETS, GROUP_ENTRIES // events.shape[1])
        # A step too far can make the information singular; its low height then refuses it.
        with np.errstate(all="ignore"):
            groups = [
                self._evaluate(points[part] if len(points) > 1 else points, events[part])
                for part in blocks(len(events), 1, size)
            ]
        if len(groups) == 1:
            return groups[0]
        heights, gradients, covariances = map(np.concatenate, zip(*groups, strict=True))
        return heights, gradients, covariances

    @abstractmethod
    def _evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]: ...

    def confine(self, points: Array) -> Array:
        """The nearest points within the family's bounds."""
        return points

    def candidate(self, points: Array) -> Candidate:
        return replace(self.model, theta=points @ self.basis.T)

    def _log_probs(self, points: Array) -> Array:
        """The family's `log_probs`, shape (2, G, n); NaN where a point is not admitted."""
        keep, candidates = admitted(self.model, points @ self.basis.T)
        logs = np.full((2, len(points), len(self.model.X)), np.nan)
        if keep.any():
            logs[:, keep] = likelihood.log_probs(candidates)
        return logs

    def logliks(self, points: Array, events: Array) -> Array:
        """One set's log-likelihood at each point, with no penalty."""
        for_event, for_other = self._log_probs(points)
        others = likelihood.others_of(self.model, events, self.model.sizes)
        return np.asarray(for_event @ events + for_other @ others)

    def natural(self, points: Array) -> tuple[Array, Array]:
        """The (G, n) natural parameters η and (G,) cumulants c, in the log-likelihood y·η - c."""
        for_event, for_other = logs = self._log_probs(points)
        if self.model.family.response_distribution.binary:
            for_event, for_other = logs.clip(IMPOSSIBLE)
            for_event = for_event - for_other
        return for_event, -for_other @ self.model.sizes

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The mean and the variance of each row's events, shape (G, n)."""
        distribution, sizes = self.model.family.response_distribution, self.model.sizes
        if not distribution.binary:
            mean = np.minimum(self.candidate(points).prob, LARGEST_MEAN)
            return sizes * mean, sizes * distribution.variance(mean)
        prob, other = np.exp(self._log_probs(points))
        return sizes * prob, sizes * prob * other

    def root_information(self, point: Array) -> Array:
        return np.asarray(likelihood.root_information(self.candidate(point)) @ self.basis)

    def standardised(self, point: Array, variances: Array) -> tuple[Array, Array]:
        """(n, k) weights that turn residuals into the whitened score, and its unit moves."""
        columns, basis = likelihood.whitened(self.root_information(point))
        return columns / np.sqrt(np.where(variances > SURE, variances, np.inf))[:, None], basis


def outlyingness(design: Array) -> Array:
    """How far each row's farthest value is from its column's median, in upper quartiles of that."""
    gaps = np.abs(design - np.median(design, axis=0))
    scales = [np.quantile(gap[gap > 0], 0.75, method="lower") if gap.any() else 1 for gap in gaps.T]
    return np.asarray((gaps / scales).max(axis=1))


class Jeffreys(Penalised):
    """Firth's ℓ(θ) + ½ log det Σ cᵢwᵢxᵢxᵢᵀ, where wᵢ is row i's weight in the information.

    cᵢ is 1 but for a far row, which it makes count as if it were `FAR`. In full, such a row would
    raise a second peak near a slope of 0. Without `damped` it does count in full, as Firth has it.
    """

    def __init__(self, model: Candidate, damped: bool = True) -> None:
        super().__init__(model)
        assert isinstance(model.family, IndexFamily)
        design = model.family.design(model.X)
        distance = np.maximum(outlyingness(design), FAR)
        design = design * np.minimum(FARTHEST / distance, 1)[:, None]
        distance = np.minimum(distance, FARTHEST)
        self.precision = float(FAR / distance.max())

        # Pivoting puts a far value's column first, so that it swamps no other.
        sizes = np.linalg.norm(design / distance[:, None], axis=0)
        _, triangle, order = qr(design / sizes, mode="raw", pivoting=True)
        self.basis = np.linalg.inv(triangle)[np.argsort(order)] / sizes[:, None]
        self._columns = design @ self.basis
        self._table, self._trials = tabulate(model.family), model.sizes

        damping = np.where(damped, FAR / distance, 1)[:, None]
        self._far = np.flatnonzero(damping < 1)
        self.rugged = bool(distance.max() > RUGGED)
        self._damped = PairProducts(self._columns * damping)
        self._rest = PairProducts((self._columns * np.sqrt(1 - damping**2))[self._far])

    def _evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        index, k = points @ self._columns.T, len(self.basis)
        if self.model.offset is not None:
            index += self.model.offset
        logliks, scores = np.empty(len(events)), np.empty(events.shape)
        weights, slopes = np.empty((2, *index.shape))
        binary = self.model.family.response_distribution.binary
        look_up(self._table, index, events, self._trials, binary, logliks, scores, weights, slopes)
        information = self._damped.gram(weights)
        covariances, log_dets = invert(information, k)
        slopes *= self._damped.forms(covariances / 2)
        scores += slopes
        if len(self._far):
            covariances = invert(information + self._rest.gram(weights[:, self._far]), k)[0]
        if len(points) < len(events):
            covariances = np.repeat(covariances, len(events), axis=0)
        return logliks + log_dets / 2, scores @ self._columns, covariances


class Augmented(Penalised):
    """ℓ(θ) with k/2 more events and k/2 more non-events, spread evenly over the trials.

    For a family in which Jeffreys' prior would vanish or blow up: where a parameter is lost, or a
    probability reaches 0 or 1.
    """

    # Probabilities are kept this many events in the whole sample from 0 and 1, so that a row far
    # out on a plateau pays a bounded penalty.
    MARGIN = 0.01
    # Multiplies the information of a parameter that presses on its bound, which then stays there.
    PINNED = 1e12

    def __init__(self, model: Candidate) -> None:
        super().__init__(model)
        self.basis, total = np.eye(len(model.theta)), model.sizes.sum()
        self._added, self._margin = model.sizes * len(self.basis) / (2 * total), self.MARGIN / total
        self._low, self._high = model.family.bounds(model.X)
        self.rugged = self.nonlinear = not isinstance(model.family, IndexFamily)

    def confine(self, points: Array) -> Array:
        return np.asarray(np.clip(points, self._low, self._high))

    def _evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        keep, k = admitted(self.model, points), len(self.basis)
        if not keep[0].all():  # any admitted point can stand in, and its results are dropped
            standing = np.where(keep[0][:, None], points, self.model.theta)
            heights, gradients, covariances = self._evaluate(standing, events)
            return np.where(keep[0], heights, -np.inf), gradients, covariances
        jacobian = np.nan_to_num(keep[1].jacobian, posinf=0, neginf=0) * (1 - 2 * self._margin)
        prob = self._margin + (1 - 2 * self._margin) * keep[1].prob
        events, trials = events + self._added, self.model.sizes + 2 * self._added
        heights = (events * np.log(prob) + (trials - events) * np.log1p(-prob)).sum(axis=1)
        precisions = 1 / (prob * (1 - prob))
        gradients = (((events - trials * prob) * precisions)[:, None] @ jacobian)[:, 0]
        information = jacobian.swapaxes(1, 2) * (trials * precisions)[:, None] @ jacobian
        pinned = np.where(gradients < 0, points <= self._low, points >= self._high)
        rows, columns = np.tril_indices(k)
        stiffness = np.where(pinned[:, rows] & (rows == columns), self.PINNED, 1)
        return heights, gradients, invert(information[:, rows, columns] * stiffness, k)[0]


def penalised(model: Candidate) -> Penalised:
    return Jeffreys(model) if model.family.saturates else Augmented(model)
