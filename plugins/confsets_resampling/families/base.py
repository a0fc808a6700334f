"""Parametric models for P(Y=1 | x), or for the mean of a count."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confsets.core.family import Distribution, Family, Link
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI

# A probability nearer than this to 0 or 1 has lost its complement to rounding.
EDGE = 1e-15


class ParametricFamily(Family, ABC):
    """A family for `ExactModel`. Write `names` and `prob`; the rest is optional.

    Attributes
    ----------
    takes_intercept : bool
        Whether the model puts a column of ones in front of X.

    Examples
    --------
    >>> class Decay(cs.ParametricFamily):
    ...     def names(self, columns):
    ...         return ["rate"]
    ...     def prob(self, thetas, X):
    ...         return np.exp(-thetas * X[:, 0])
    ...     def start(self, X):
    ...         return np.ones(1)
    ...     def bounds(self, X):
    ...         return np.zeros(1), np.full(1, np.inf)
    >>> Decay().prob(np.array([[1.0]]), np.array([[0.0], [1.0]])).round(2)
    array([[1.  , 0.37]])
    """

    distribution: Distribution = BERNOULLI
    takes_intercept = False
    saturates = False
    log_odds = False

    @property
    def response_distribution(self) -> Distribution:
        """A binary family's author may use the name `distribution` for something else."""
        return BERNOULLI

    @property
    def mean_span(self) -> tuple[float, float]:
        """The least and the most that the mean can be."""
        return 0.0, 1.0 if self.response_distribution.binary else np.inf

    @abstractmethod
    def names(self, columns: Sequence[str]) -> Sequence[str]:
        """The parameters' names, given the names of X's columns."""

    @abstractmethod
    def prob(self, thetas: Array, X: Array) -> Array:
        """P(Y=1 | x), shape (G, n), for (G, k) parameter vectors and (n, d) inputs."""

    def start(self, X: Array) -> Array:
        """An admitted θ from which to look for the estimate."""
        return np.zeros(len(self.names([f"x{j + 1}" for j in range(X.shape[1])])))

    def bounds(self, X: Array) -> tuple[Array, Array]:
        """The lowest and highest value of each parameter."""
        endless = np.full(len(self.start(X)), np.inf)
        return -endless, endless

    def admits(self, thetas: Array, X: Array) -> Array:
        """Which θ belong to the family. Any other is outside every region."""
        low, high = self.bounds(X)
        return np.asarray(((low <= thetas) & (thetas <= high)).all(axis=1))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        """∂P/∂θ, shape (G, n, k); by default from differences that stay within the bounds."""
        low, high = self.bounds(X)
        typical = np.abs(self.start(X))
        steps = 1e-6 * np.maximum(np.abs(thetas), np.where(typical > 0, typical, 1e-3))
        count, k = thetas.shape
        # Axes: below and above; the parameter that moves; the candidate; its parameters.
        ends = np.clip(thetas + np.multiply.outer([-1, 1], np.eye(k)[:, None] * steps), low, high)
        below, above = np.reshape(self.prob(ends.reshape(-1, k), X), (2, k, count, len(X)))
        runs = (ends[1] - ends[0]).sum(axis=2, keepdims=True)
        return np.asarray(np.moveaxis((above - below) / runs, 0, 2))

    def sufficient(self, X: Array) -> Array | None:
        """(n, k) columns in which the log-odds are linear for every θ, if there are such."""
        return None

    def linear_columns(self, X: Array) -> Array | None:
        """(n, k) columns in which some link of the probability is linear, if there are such."""
        return self.sufficient(X)

    def with_offset(self, offset: Array | None) -> ParametricFamily | Shifted:
        """What gives `prob` and `jacobian` on rows that have these offsets."""
        if offset is not None:
            raise OptionError("An offset needs a family with a linear index, such as 'logit'.")
        return self


class IndexFamily(ParametricFamily, Link):
    """A family in which P(Y=1 | x) rises with a linear index, `design(X) @ θ`.

    Write the `Link`: `mean`, `slope` and `link`. Such a family takes offsets, and has sharp
    intervals for its predictions.

    Attributes
    ----------
    saturates : bool
        Whether the mean runs from 0 to 1 as the index runs over the whole line. If so, the
        data can be separated.
    log_odds : bool
        Whether the index is the log-odds.

    Examples
    --------
    >>> class Cauchit(cs.IndexFamily):
    ...     def mean(self, index):
    ...         return 0.5 + np.arctan(index) / np.pi
    ...     def slope(self, index):
    ...         return 1 / (np.pi * (1 + index**2))
    ...     def link(self, prob):
    ...         return np.tan(np.pi * (prob - 0.5))
    >>> Cauchit().prob(np.array([[1.0]]), np.array([[1.0]]))
    array([[0.75]])
    """

    takes_intercept = True
    saturates = True

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        """log P(Y=1) and log P(Y=0). Override it, and `hazards`, to be right in the far tails."""
        prob = np.clip(self.mean(index), EDGE, 1 - EDGE)
        return np.log(prob), np.log1p(-prob)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        """`slope` over P(Y=1), and over P(Y=0): how fast each of `log_probs` moves."""
        prob, slope = np.clip(self.mean(index), EDGE, 1 - EDGE), self.slope(index)
        return slope / prob, slope / (1 - prob)

    def index_information(self, index: Array) -> Array:
        """One response's information about its index."""
        return np.asarray(np.multiply(*self.hazards(index)))

    def design(self, X: Array) -> Array:
        """The (n, k) columns that θ multiplies."""
        return X

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return list(columns)

    def index(self, thetas: Array, X: Array) -> Array:
        # Unlike BLAS, einsum rounds a candidate alike in any batch.
        index: Array = np.einsum("gk,kn->gn", thetas, np.ascontiguousarray(self.design(X).T))
        return index

    def linear_columns(self, X: Array) -> Array:
        return self.design(X)

    def with_offset(self, offset: Array | None) -> ParametricFamily | Shifted:
        return self if offset is None else Shifted(self, offset)

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.mean(self.index(thetas, X))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        return np.asarray(self.slope(self.index(thetas, X))[:, :, None] * self.design(X))

    def sufficient(self, X: Array) -> Array | None:
        return self.design(X) if self.log_odds else None


@dataclass(frozen=True)
class Shifted:
    """An `IndexFamily` with an offset added to each row's index."""

    family: IndexFamily
    offset: Array

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.family.mean(self.family.index(thetas, X) + self.offset)

    def jacobian(self, thetas: Array, X: Array) -> Array:
        slope = self.family.slope(self.family.index(thetas, X) + self.offset)
        return np.asarray(slope[:, :, None] * self.family.design(X))
