"""The penalties for independent responses: Jeffreys' prior, or else pseudo-counts."""

import numpy as np
lazy from scipy.linalg import qr

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.profile.information import PairProducts, invert
from confsets_resampling.profile.link_table import evaluate_table, tabulate
from confsets_resampling.profile.penalised import PenalisedLikelihood

# A row is far if its outlyingness exceeds this, which is 4.6 standard deviations of a normal input.
# The choice affects power, not validity. It is a judgement, checked by the "far" and "skewed"
# designs of tests/studies/exact_coverage.py.
FAR_OUTLYINGNESS = 4.0
SCALE_QUANTILE = 0.75
# Judgement, checked likewise: past this outlyingness, a row can still create a second mode.
MULTIMODAL_OUTLYINGNESS = 8.0
# Numerical: Newton's method stalls on a row further out than this, so it is scaled back to here.
MAX_OUTLYINGNESS = 1e6

# Judgement, checked by tests/studies/exact_families.py: with pseudo-counts, probabilities are kept
# this many events in the whole sample from 0 and 1, so that a row on a plateau has a bounded cost.
MARGIN_EVENTS = 0.01
# Numerical: multiplies the information of a parameter at an active bound, which then stays there.
ACTIVE_BOUND_FACTOR = 1e12


def penalised_likelihood(model: Candidate) -> PenalisedLikelihood:
    """Jeffreys' penalty if the link maps the whole line onto the means; else pseudo-counts."""
    return JeffreysPenalised(model) if model.family.saturates else PseudoCountPenalised(model)


def outlyingness(design: Array) -> Array:
    r"""How far each row's most extreme value lies from its column's median.

    .. math:: o_i = \max_j\, |x_{ij} - \operatorname{median}_j| \,/\, s_j

    The scale :math:`s_j` is the upper quartile of the column's nonzero absolute deviations.
    """
    deviations = np.abs(design - np.median(design, axis=0))
    scales = [
        np.quantile(column[column > 0], SCALE_QUANTILE, method="lower") if column.any() else 1
        for column in deviations.T
    ]
    return np.asarray((deviations / scales).max(axis=1))


class JeffreysPenalised(PenalisedLikelihood):
    r"""Firth's penalised log-likelihood, with far rows given less weight in the penalty.

    .. math::

        \ell^*(\theta; y) = \ell(\theta; y)
        + \tfrac12 \log\det \sum_i c_i^2\, w_i(\theta)\, x_i x_i^\top,
        \qquad c_i = \min(1,\ 4 / o_i)

    Here :math:`w_i` (`weights`) is cell i's Fisher information about its linear index,
    :math:`o_i` is its `outlyingness`, and :math:`c_i` is `shrinkage`. At full weight, a far row
    would create a second mode near a slope of 0. Without `downweight_far_rows` every :math:`c_i`
    is 1, as in Firth (1993).
    """

    def __init__(self, model: Candidate, downweight_far_rows: bool = True) -> None:
        super().__init__(model)
        assert isinstance(model.family, IndexFamily)
        design = model.family.design(model.X)
        distance = np.maximum(outlyingness(design), FAR_OUTLYINGNESS)
        design = design * np.minimum(MAX_OUTLYINGNESS / distance, 1)[:, None]
        distance = np.minimum(distance, MAX_OUTLYINGNESS)
        self.tolerance_factor = float(FAR_OUTLYINGNESS / distance.max())
        self.multimodal = bool(distance.max() > MULTIMODAL_OUTLYINGNESS)

        # Pivoting puts a far value's column first, so that it swamps no other.
        scales = np.linalg.norm(design / distance[:, None], axis=0)
        _, triangle, order = qr(design / scales, mode="raw", pivoting=True)
        self.basis = np.linalg.inv(triangle)[np.argsort(order)] / scales[:, None]
        self._design = design @ self.basis
        self._table = tabulate(model.family)
        self._trials = model.sizes

        shrinkage = np.where(downweight_far_rows, FAR_OUTLYINGNESS / distance, 1)[:, None]
        self._far_rows = np.flatnonzero(shrinkage < 1)
        self._penalty_products = PairProducts(self._design * shrinkage)
        # What the penalty's matrix lacks of the Fisher information.
        remainder = self._design * np.sqrt(1 - shrinkage**2)
        self._remainder_products = PairProducts(remainder[self._far_rows])

    def evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        r"""The value, its gradient, and the inverse Fisher information.

        With J the matrix in the penalty, and primes for derivatives in the linear index,

        .. math::

            \nabla\ell^* =
            \sum_i \big(\ell_i' + \tfrac12 w_i'\, c_i^2\, x_i^\top J^{-1} x_i\big) x_i
        """
        k = len(self.basis)
        index = points @ self._design.T
        if self.model.offset is not None:
            index += self.model.offset
        logliks, scores = np.empty(len(events)), np.empty(events.shape)
        weights, weight_slopes = np.empty((2, *index.shape))
        binary = self.model.family.response_distribution.binary
        evaluate_table(
            self._table,
            index,
            events,
            self._trials,
            binary,
            logliks,
            scores,
            weights,
            weight_slopes,
        )

        penalty_matrices = self._penalty_products.weighted_gram(weights)
        covariances, log_dets = invert(penalty_matrices, k)
        weight_slopes *= self._penalty_products.quadratic_forms(covariances / 2)
        scores += weight_slopes
        if len(self._far_rows):
            remainders = self._remainder_products.weighted_gram(weights[:, self._far_rows])
            covariances, _ = invert(penalty_matrices + remainders, k)
        if len(points) < len(events):
            covariances = np.repeat(covariances, len(events), axis=0)
        return logliks + log_dets / 2, scores @ self._design, covariances


class PseudoCountPenalised(PenalisedLikelihood):
    r"""The log-likelihood with k/2 events and k/2 non-events added, spread evenly over the trials.

    .. math::

        \ell^*(\theta; y) = \sum_i (y_i + a_i) \log \bar p_i
        + (t_i - y_i + a_i) \log(1 - \bar p_i), \qquad a_i = \frac{k\, t_i}{2N}

    Here t is the trials, N is their total, a is `pseudo_counts`, and
    :math:`\bar p = \epsilon + (1 - 2\epsilon)\, p(\theta)` with the `margin` ε = 0.01/N.

    It serves families in which Jeffreys' prior would vanish or diverge: where a parameter ceases
    to be identified, or a probability reaches 0 or 1.
    """

    clips = True

    def __init__(self, model: Candidate) -> None:
        super().__init__(model)
        k, total = len(model.theta), model.sizes.sum()
        self.basis = np.eye(k)
        self.multimodal = self.nonlinear = not isinstance(model.family, IndexFamily)
        self._pseudo_counts = model.sizes * k / (2 * total)
        self._margin = MARGIN_EVENTS / total
        self._low, self._high = model.family.bounds(model.X)

    def clip_to_bounds(self, points: Array) -> Array:
        return np.asarray(np.clip(points, self._low, self._high))

    def evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        keep, candidates = admitted(self.model, points)
        if not keep.all():  # the start stands in for the others, and its values are dropped
            substitutes = np.where(keep[:, None], points, self.model.theta)
            values, gradients, covariances = self.evaluate(substitutes, events)
            return np.where(keep, values, -np.inf), gradients, covariances

        prob = self._margin + (1 - 2 * self._margin) * candidates.prob
        jacobian = np.nan_to_num(candidates.jacobian, posinf=0, neginf=0) * (1 - 2 * self._margin)
        events = events + self._pseudo_counts
        trials = self.model.sizes + 2 * self._pseudo_counts
        values = (events * np.log(prob) + (trials - events) * np.log1p(-prob)).sum(axis=1)
        precisions = 1 / (prob * (1 - prob))
        gradients = (((events - trials * prob) * precisions)[:, None] @ jacobian)[:, 0]
        information = jacobian.swapaxes(1, 2) * (trials * precisions)[:, None] @ jacobian

        k = len(self.basis)
        at_bound = np.where(gradients < 0, points <= self._low, points >= self._high)
        rows, columns = np.tril_indices(k)
        factors = np.where(at_bound[:, rows] & (rows == columns), ACTIVE_BOUND_FACTOR, 1)
        covariances, _ = invert(information[:, rows, columns] * factors, k)
        return values, gradients, covariances
