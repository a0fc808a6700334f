"""The kinds of ranker that the engine speeds up."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from confsets.core.ranker import Ranker
from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate


class LinearRanker(Ranker):
    """A ranker that sees the labels only through their sums against fixed features.

    The engine then updates the sums label by label instead of forming the label matrix.

    Examples
    --------
    >>> class Largest(cs.LinearRanker):
    ...     def features(self, X):
    ...         return X
    ...     def scores_from_sums(self, sums, candidates):
    ...         return abs(sums - (candidates.prob @ candidates.X)[:, None]).max(axis=2)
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
    """The fastest kind: the score is ‖A (Φᵀy − c)‖². Only `features` is required.

    Attributes
    ----------
    centre_on_mean : bool
        Whether c is the mean of the m rows' sums.

    Examples
    --------
    >>> class Moments(cs.QuadraticRanker):
    ...     def features(self, X):
    ...         return X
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
        gaps = sums - centre[:, None]
        if (metric := self.metric(candidates)) is not None:
            gaps = gaps @ metric.swapaxes(1, 2)
        return np.asarray((gaps**2).sum(axis=2))


class ResidualRanker(Ranker):
    """The score is ‖Wᵀ(y − p)‖², with weights W that may change with the candidate.

    Examples
    --------
    >>> class Sensitivity(cs.ResidualRanker):
    ...     def weights(self, candidates):
    ...         return candidates.jacobian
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
    >>> class Total(cs.StreamingRanker):
    ...     def scores_from_blocks(self, blocks, candidate):
    ...         return sum((y - candidate.prob[part]).sum(axis=1) for part, y in blocks) ** 2
    """

    @abstractmethod
    def scores_from_blocks(
        self, blocks: Iterable[tuple[slice, Array]], candidate: Candidate
    ) -> Array:
        """(m,) scores from one pass over `(columns, labels[:, columns])` pairs."""

    def scores(self, labels: Array, candidate: Candidate) -> Array:
        return self.scores_from_blocks([(slice(0, labels.shape[1]), labels)], candidate)
