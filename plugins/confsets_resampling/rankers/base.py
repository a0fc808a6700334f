"""The kinds of ranker that the engine speeds up."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from confsets.core.ranker import Ranker
from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate


class LinearRanker(Ranker):
    r"""A ranker that uses the labels only through their sums against fixed features.

    .. math:: Z(y) = g(\Phi^\top y;\ \theta)

    Φ is `features`, and g is `scores_from_sums`. The engine then updates the sums label by label,
    and never forms the label matrix.

    Examples
    --------
    >>> import confsets as cs
    >>> class Largest(cs.LinearRanker):
    ...     def features(self, X):
    ...         return X
    ...     def scores_from_sums(self, sums, candidates):
    ...         return abs(sums - (candidates.prob @ candidates.X)[:, None]).max(axis=2)
    >>> y, x = [0, 0, 0, 1, 0, 1, 1, 1], [-4, -3, -2, -1, 1, 2, 3, 4]
    >>> res = cs.ExactModel(y, x, ranker=Largest()).fit(rng=0)
    >>> res.contains([0, 0.7]), res.contains([0, -0.7])
    (True, False)
    """

    @abstractmethod
    def features(self, X: Array) -> Array:
        """Φ, shape (n, r), for the sample's inputs."""

    @abstractmethod
    def scores_from_sums(self, sums: Array, candidates: Candidate) -> Array:
        """(G, m) scores from the (G, m, r) sums `labels @ Φ` of a stack of candidates."""

    def scores(self, labels: Array, candidate: Candidate) -> Array:
        sums = labels @ self.features(candidate.X)
        return np.asarray(self.scores_from_sums(sums[None], candidate.stacked())[0])


class QuadraticRanker(LinearRanker):
    r"""The fastest kind of ranker: a quadratic form in the sums. Only `features` is required.

    .. math:: Z(y) = \|A\,(\Phi^\top y - c)\|^2

    Φ is `features`, c is `centre`, and A is `metric`.

    Attributes
    ----------
    centre_on_mean : bool
        Whether c is the mean of the m label sets' sums.

    Examples
    --------
    >>> import confsets as cs
    >>> class Moments(cs.QuadraticRanker):
    ...     def features(self, X):
    ...         return X
    >>> y, x = [0, 0, 0, 1, 0, 1, 1, 1], [-4, -3, -2, -1, 1, 2, 3, 4]
    >>> res = cs.ExactModel(y, x, ranker=Moments()).fit(rng=0)
    >>> res.contains([0, 0.7]), res.contains([0, -0.7])
    (True, False)
    """

    centre_on_mean = False

    def centre(self, candidates: Candidate) -> Array | None:
        """c, shape (G, r). None means the sums' expectation, Φᵀp."""
        return None

    def metric(self, candidates: Candidate) -> Array | None:
        """A, shape (G, q, r). None means the identity."""
        return None

    def scores_from_sums(self, sums: Array, candidates: Candidate) -> Array:
        centre = sums.mean(axis=1) if self.centre_on_mean else self.centre(candidates)
        if centre is None:
            centre = candidates.prob @ self.features(candidates.X)
        centred = sums - centre[:, None]
        metric = self.metric(candidates)
        if metric is not None:
            centred = centred @ metric.swapaxes(1, 2)
        return np.asarray((centred**2).sum(axis=2))


class ResidualRanker(Ranker):
    r"""A ranker that weights the residuals, with `weights` W that may change with the candidate.

    .. math:: Z(y) = \|W(\theta)^\top (y - p_\theta)\|^2

    Examples
    --------
    >>> import confsets as cs
    >>> class Sensitivity(cs.ResidualRanker):
    ...     def weights(self, candidates):
    ...         return candidates.jacobian
    >>> y, x = [0, 0, 0, 1, 0, 1, 1, 1], [-4, -3, -2, -1, 1, 2, 3, 4]
    >>> res = cs.ExactModel(y, x, ranker=Sensitivity()).fit(rng=0)
    >>> res.contains([0, 0.7]), res.contains([0, -0.7])
    (True, False)
    """

    @abstractmethod
    def weights(self, candidates: Candidate) -> Array:
        """W, shape (G, n, r), for a stack of candidates."""

    def scores(self, labels: Array, candidate: Candidate) -> Array:
        sums = (labels - candidate.prob) @ self.weights(candidate.stacked())[0]
        return np.asarray((sums**2).sum(axis=1))


class StreamingRanker(Ranker):
    """A ranker that can take the labels a few columns at a time, for very large n.

    Examples
    --------
    >>> import confsets as cs
    >>> class Total(cs.StreamingRanker):
    ...     def scores_from_blocks(self, blocks, candidate):
    ...         return sum((y - candidate.prob[part]).sum(axis=1) for part, y in blocks) ** 2
    >>> y = [1] * 15 + [0] * 5
    >>> cs.calibration_test(y, [0.2] * 20, ranker=Total(), rng=0).pvalue
    0.001
    """

    @abstractmethod
    def scores_from_blocks(
        self, blocks: Iterable[tuple[slice, Array]], candidate: Candidate
    ) -> Array:
        """(m,) scores from one pass over `(columns, labels[:, columns])` pairs."""

    def scores(self, labels: Array, candidate: Candidate) -> Array:
        return self.scores_from_blocks([(slice(0, labels.shape[1]), labels)], candidate)
