"""The ranker base class."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from confsets.toolkit import Array


class Ranker(ABC):
    """Scores label sets against a candidate. Write `scores`; the rest is optional.

    The region is exact for any ranker that keeps no state between calls. A ranker is never told
    which row is the observed one.

    Attributes
    ----------
    fewest_sets : int
        The smallest m at which the scores mean something.

    Examples
    --------
    >>> import confsets as cs
    >>> class Moments(cs.Ranker):
    ...     def scores(self, labels, candidate):
    ...         return (((labels - candidate.prob) @ candidate.X) ** 2).sum(axis=1)
    >>> res = cs.ExactModel([0, 1, 0, 1, 1], [1, 2, 3, 4, 5], ranker=Moments()).fit(rng=0)
    >>> res.contains([0, 0])
    True
    """

    fewest_sets = 2

    @abstractmethod
    def scores(self, labels: Array, candidate: Any) -> Array:
        """The (m,) test statistics of the sets against a `Candidate`. Larger is a worse fit.

        `labels` is a read-only (m, n) array with a set in each row: 0.0 and 1.0, or counts.
        """

    def bind(self, family: Any, X: Array) -> Ranker:
        """A new ranker for a `ParametricFamily` and inputs `X`. Called once, before `prepare`."""
        return self

    def prepare(self, X: Array, rng: np.random.Generator) -> Ranker:
        """A new ranker that holds what depends on the inputs `X` alone, or on draws by `rng`."""
        return self

    def focus(self, direction: Array) -> Ranker:
        """A new ranker whose region is narrow along a (k,) `direction` of θ, or a (j, k) stack."""
        return self
