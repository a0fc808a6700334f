"""A ranker for any kind of miscalibration: the largest of several standardised scores."""

from collections.abc import Iterable

import numpy as np

from confsets.core import registry
from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.rankers.base import StreamingRanker
from confsets_resampling.rankers.geometry import factor_on, spread, varying

WAVES = 16
# For each kind of bend, the order at which its waves fade, and how sharply.
BENDS = [(3, 2), (7, 4), (14, 4)]
INPUT_RANK = 48
DESIGN_ROWS = 20_000


class Calibration(StreamingRanker):
    """The most surprising of several scores on the prediction, and on the inputs if there are any.

    The scores look for a shift in the log-odds, for a wrong slope, for bends at three scales,
    and for linear and smooth effects of the inputs. Each is weighed by the labels' variance.
    """

    def scores_from_blocks(
        self, blocks: Iterable[tuple[slice, Array]], candidate: Candidate
    ) -> Array:
        return self.explained(blocks, candidate)[0]

    def explained(
        self, blocks: Iterable[tuple[slice, Array]], candidate: Candidate
    ) -> tuple[Array, dict[str, Array]]:
        """The scores, and for each kind of miscalibration a score that looks for it alone."""
        prob, X = candidate.prob, candidate.X
        features = Features(prob, X)
        sums: Array | float = 0.0
        impossible: Array | float = 0.0
        information: Array | float = 0.0
        for part, labels in blocks:
            p, columns = prob[part], features(prob[part], X[part])
            sums = sums + (labels @ columns - p @ columns)
            information = information + (columns.T * (p * (1 - p))) @ columns
            if (sure := (p == 0) | (p == 1)).any():
                impossible = impossible + np.abs(labels[:, sure] - p[sure]).sum(axis=1)
        scores, signs = _largest(np.asarray(sums), np.asarray(information), features.linear)
        never = np.where(np.asarray(impossible) > 0, np.inf, np.full(len(scores), -np.inf))
        return np.maximum(scores, never), signs | {"an outcome that was given no chance": never}


class Features:
    """The columns 1, log-odds, waves along the log-odds, inputs, and a kernel on the inputs."""

    def __init__(self, prob: Array, X: Array) -> None:
        rows = slice(None, None, 1 + len(prob) // DESIGN_ROWS)
        odds = np.sort(_log_odds(prob[rows]))
        # Waves are even in the predictions' rank: every stretch of the data gets as many.
        self.knots, first, counts = np.unique(odds, return_index=True, return_counts=True)
        self.shares = (first + counts / 2) / len(odds)
        self.inputs = varying(X)
        self.linear = int(self.inputs.sum())
        if self.linear:
            self.origin, self.scale = X[:, self.inputs].mean(axis=0), spread(X)[self.inputs]
            kernel = registry.kernel("gaussian", bandwidth=np.sqrt(self.linear))
            self.factor = factor_on(kernel, self._standard(X[rows]), 1e-3, INPUT_RANK)

    def _standard(self, X: Array) -> Array:
        return np.asarray((X[:, self.inputs] - self.origin) / self.scale)

    def __call__(self, prob: Array, X: Array) -> Array:
        odds = _log_odds(prob)
        position = np.cos(np.pi * np.interp(odds, self.knots, self.shares))
        waves = np.polynomial.chebyshev.chebvander(position, WAVES)
        columns = [waves[:, :1], odds[:, None], waves[:, 1:]]
        if self.linear:
            columns += [self._standard(X), self.factor.features(self._standard(X))]
        return np.hstack(columns)


def _log_odds(prob: Array) -> Array:
    prob = np.clip(prob, 1e-12, 1 - 1e-12)
    return np.asarray(np.log(prob / (1 - prob)))


def _largest(sums: Array, information: Array, linear: int) -> tuple[Array, dict[str, Array]]:
    end = WAVES + 2
    # In order, each column keeps only what the earlier ones lack, at unit variance.
    ordered = (
        _innovations(sums[:, : end + linear], information[: end + linear, : end + linear]) ** 2
    )
    shift, slope, waves = ordered[:, 0], ordered[:, 1], ordered[:, 2:end]
    order = np.arange(1, WAVES + 1)
    bends = [waves @ np.exp(-((order / scale) ** power)) for scale, power in BENDS]
    parts = [shift, slope, shift + slope, *((shift + slope) / 2 + bend for bend in bends)]
    signs = {
        "too many or too few events overall": [shift],
        "a wrong slope": [slope],
        "a bend along the prediction": bends,
    }
    if linear:
        known = (
            np.linalg.pinv(information[:2, :2], 1e-10, hermitian=True)
            @ information[:2, end + linear :]
        )
        smooth = sums[:, end + linear :] - sums[:, :2] @ known
        inputs = [ordered[:, end:].sum(axis=1), (smooth**2).sum(axis=1)]
        parts += inputs
        signs["an effect of the inputs that the predictions miss"] = inputs
    return _most(parts), {name: _most(scores) for name, scores in signs.items()}


def _most(scores: list[Array]) -> Array:
    return np.asarray(np.max([_standardised(score) for score in scores], axis=0))


def _innovations(sums: Array, information: Array) -> Array:
    """Gram-Schmidt under the null; a column that adds nothing new becomes zero."""
    sums, left = sums.copy(), information.copy()
    for a in range(len(left)):
        if left[a, a] > 1e-8 * information[a, a] + 1e-14:
            shares = left[a, a + 1 :] / left[a, a]
            sums[:, a + 1 :] -= np.outer(sums[:, a], shares)
            left[a + 1 :, a + 1 :] -= np.outer(left[a, a + 1 :], shares)
            sums[:, a] /= np.sqrt(left[a, a])
        else:
            sums[:, a] = 0
    return sums


def _standardised(score: Array) -> Array:
    """A sum of squares on the normal scale: its cube root, standardised over the label sets."""
    root = np.cbrt(score)
    if root.std() <= 1e-6 * root.mean():
        return np.zeros_like(root)
    return np.asarray((root - root.mean()) / root.std())
