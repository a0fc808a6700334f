"""A ranker for any kind of miscalibration: the largest of several standardised score statistics."""

from collections.abc import Iterable

import numpy as np

from confsets.core import registry
from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.rankers.base import StreamingRanker
from confsets_resampling.rankers.geometry import column_scales, kernel_factor, nonconstant

# These affect power, not the level. They are a judgement; tests/studies/calibration_power.py
# measures the power. The number of cosines along the prediction:
COSINES = 16
# For each scale of departure, the order s and the power b of its cosines' weights exp(-(j/s)^b).
TAPERS = [(3, 2), (7, 4), (14, 4)]
# Where the factor of the kernel on the inputs stops.
INPUT_RANK = 48
INPUT_TOLERANCE = 1e-3
# To save time, the features are defined on about this many rows at most.
MAX_DESIGN_ROWS = 20_000

# Numerical: probabilities are kept this far from 0 and 1 for their log-odds.
PROBABILITY_MARGIN = 1e-12
# Numerical: a feature is collinear with earlier ones if less of its variance than this is left,
# relative and absolute. PINV_TOLERANCE decides that for the shift and the slope.
RELATIVE_VARIANCE = 1e-8
ABSOLUTE_VARIANCE = 1e-14
PINV_TOLERANCE = 1e-10
# Numerical: a statistic with a smaller coefficient of variation over the sets is constant.
MIN_VARIATION = 1e-6


class Calibration(StreamingRanker):
    r"""The most extreme of several score statistics, along the prediction and along any inputs.

    .. math::

        Z(y) = \max_l
        \frac{Q_l(y)^{1/3} - \operatorname{mean} Q_l^{1/3}}{\operatorname{sd} Q_l^{1/3}}

    The mean and the standard deviation are over the m label sets. Let z be the sums of y - p
    against the `Features`, orthonormalised in order under the null. The statistics Q are:

    - a shift of the log-odds, :math:`z_0^2`; a wrong slope, :math:`z_1^2`; and their sum;
    - for each of three `TAPERS` (s, b), :math:`(z_0^2 + z_1^2)/2 + \sum_j e^{-(j/s)^b} z_{j+1}^2`;
    - with inputs, the sum of their :math:`z^2`, and the squared norm of the kernel features' sums
      once the shift and the slope are regressed out.

    A set with an outcome whose probability is 0 scores infinity.
    """

    def scores_from_blocks(
        self, blocks: Iterable[tuple[slice, Array]], candidate: Candidate
    ) -> Array:
        return self.scores_and_components(blocks, candidate)[0]

    def scores_and_components(
        self, blocks: Iterable[tuple[slice, Array]], candidate: Candidate
    ) -> tuple[Array, dict[str, Array]]:
        """The scores, and for each kind of miscalibration the scores that look for it alone."""
        prob, X = candidate.prob, candidate.X
        features = Features(prob, X)
        sums: Array | float = 0.0
        information: Array | float = 0.0
        n_impossible: Array | float = 0.0
        for part, labels in blocks:
            p = prob[part]
            columns = features(p, X[part])
            sums = sums + (labels @ columns - p @ columns)
            information = information + (columns.T * (p * (1 - p))) @ columns
            certain = (p == 0) | (p == 1)
            if certain.any():
                n_impossible = n_impossible + np.abs(labels[:, certain] - p[certain]).sum(axis=1)
        scores, components = _scores(np.asarray(sums), np.asarray(information), features.n_inputs)
        impossible = np.where(np.asarray(n_impossible) > 0, np.inf, np.full(len(scores), -np.inf))
        components["an outcome that was given no chance"] = impossible
        return np.maximum(scores, impossible), components


class Features:
    r"""The columns 1, the log-odds, cosines, the standardised inputs, and a kernel's features.

    The cosines are :math:`\cos(\pi j u)` for j = 1, ..., 16, where u is the prediction's mid-rank
    over n. So every stretch of the data gets as many oscillations.
    """

    def __init__(self, prob: Array, X: Array) -> None:
        rows = slice(None, None, 1 + len(prob) // MAX_DESIGN_ROWS)
        log_odds = np.sort(_log_odds(prob[rows]))
        self._knots, first, counts = np.unique(log_odds, return_index=True, return_counts=True)
        self._mid_ranks = (first + counts / 2) / len(log_odds)
        self._inputs = nonconstant(X)
        self.n_inputs = int(self._inputs.sum())
        if self.n_inputs:
            self._means = X[:, self._inputs].mean(axis=0)
            self._scales = column_scales(X)[self._inputs]
            kernel = registry.kernel("gaussian", bandwidth=np.sqrt(self.n_inputs))
            standardised = self._standardised(X[rows])
            self._factor = kernel_factor(kernel, standardised, INPUT_TOLERANCE, INPUT_RANK)

    def _standardised(self, X: Array) -> Array:
        return np.asarray((X[:, self._inputs] - self._means) / self._scales)

    def __call__(self, prob: Array, X: Array) -> Array:
        log_odds = _log_odds(prob)
        ranks = np.interp(log_odds, self._knots, self._mid_ranks)
        # The Chebyshev polynomial of order j turns cos(a) into cos(ja).
        cosines = np.polynomial.chebyshev.chebvander(np.cos(np.pi * ranks), COSINES)
        columns = [cosines[:, :1], log_odds[:, None], cosines[:, 1:]]
        if self.n_inputs:
            standardised = self._standardised(X)
            columns += [standardised, self._factor.features(standardised)]
        return np.hstack(columns)


def _log_odds(prob: Array) -> Array:
    prob = np.clip(prob, PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)
    return np.asarray(np.log(prob / (1 - prob)))


def _scores(sums: Array, information: Array, n_inputs: int) -> tuple[Array, dict[str, Array]]:
    """The scores and their components, from the (m, r) sums and their null covariance."""
    first_input = 2 + COSINES
    first_kernel = first_input + n_inputs
    leading = slice(first_kernel)
    squares = _orthonormalised(sums[:, leading], information[leading, leading]) ** 2
    shift, slope, cosines = squares[:, 0], squares[:, 1], squares[:, 2:first_input]
    orders = np.arange(1, COSINES + 1)
    curvatures = [cosines @ np.exp(-((orders / scale) ** power)) for scale, power in TAPERS]

    statistics = [shift, slope, shift + slope]
    statistics += [(shift + slope) / 2 + curvature for curvature in curvatures]
    components = {
        "too many or too few events overall": [shift],
        "a wrong slope": [slope],
        "a bend along the prediction": curvatures,
    }
    if n_inputs:
        inverse = np.linalg.pinv(information[:2, :2], PINV_TOLERANCE, hermitian=True)
        coefficients = inverse @ information[:2, first_kernel:]
        kernel_sums = sums[:, first_kernel:] - sums[:, :2] @ coefficients
        of_inputs = [squares[:, first_input:].sum(axis=1), (kernel_sums**2).sum(axis=1)]
        statistics += of_inputs
        components["an effect of the inputs that the predictions miss"] = of_inputs
    return _largest(statistics), {name: _largest(parts) for name, parts in components.items()}


def _largest(statistics: list[Array]) -> Array:
    return np.asarray(np.max([_normal_scale(statistic) for statistic in statistics], axis=0))


def _orthonormalised(sums: Array, covariance: Array) -> Array:
    """Gram-Schmidt under the null covariance. A column that adds nothing new becomes zero."""
    sums, remaining = sums.copy(), covariance.copy()
    for a in range(len(remaining)):
        if remaining[a, a] > RELATIVE_VARIANCE * covariance[a, a] + ABSOLUTE_VARIANCE:
            coefficients = remaining[a, a + 1 :] / remaining[a, a]
            sums[:, a + 1 :] -= np.outer(sums[:, a], coefficients)
            remaining[a + 1 :, a + 1 :] -= np.outer(remaining[a, a + 1 :], coefficients)
            sums[:, a] /= np.sqrt(remaining[a, a])
        else:
            sums[:, a] = 0
    return sums


def _normal_scale(statistic: Array) -> Array:
    """Wilson and Hilferty's cube root of a sum of squares, standardised over the label sets."""
    root = np.cbrt(statistic)
    if root.std() <= MIN_VARIATION * root.mean():
        return np.zeros_like(root)
    return np.asarray((root - root.mean()) / root.std())
