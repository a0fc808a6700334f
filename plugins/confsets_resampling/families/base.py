"""Parametric models for P(Y=1 | x), or for the mean of a count."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confsets.core.family import Distribution, Family, Link
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI

# Numerical: probabilities are kept this far from 0 and 1, where 1 - p is lost to rounding.
PROBABILITY_FLOOR = 1e-15
# Numerical: a finite difference steps by this fraction of a parameter's size. The size is at least
# that of its start, or DEFAULT_SCALE if it starts at 0.
RELATIVE_STEP = 1e-6
DEFAULT_SCALE = 1e-3


class ParametricFamily(Family, ABC):
    """A family for `ExactModel`. Write `names` and `prob`; the rest is optional.

    Attributes
    ----------
    takes_intercept : bool
        Whether the model puts a column of ones in front of X.

    Examples
    --------
    Survival that falls exponentially with the dose:

    >>> import numpy as np
    >>> import confsets as cs
    >>> class Decay(cs.ParametricFamily):
    ...     def names(self, columns):
    ...         return ["rate"]
    ...     def prob(self, thetas, X):
    ...         return np.exp(-thetas * X[:, 0])
    ...     def start(self, X):
    ...         return np.ones(1)
    ...     def bounds(self, X):
    ...         return np.zeros(1), np.full(1, np.inf)
    >>> trial = {"alive": [15, 12, 7, 3], "dead": [5, 8, 13, 17], "dose": [0.5, 1, 2, 4]}
    >>> model = cs.ExactModel.from_formula("alive + dead ~ dose", trial, Decay())
    >>> model.fit(rng=0).params.round(2).to_dict()
    {'rate': 0.51}
    """

    distribution: Distribution = BERNOULLI
    takes_intercept = False
    saturates = False
    log_odds = False

    @property
    def response_distribution(self) -> Distribution:
        """The distribution that is drawn from. A binary family's `distribution` is not read."""
        return BERNOULLI

    @property
    def mean_span(self) -> tuple[float, float]:
        """The range of the mean."""
        return (0.0, 1.0) if self.response_distribution.binary else (0.0, np.inf)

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
        k = len(self.start(X))
        return np.full(k, -np.inf), np.full(k, np.inf)

    def admits(self, thetas: Array, X: Array) -> Array:
        """Which θ belong to the family. Any other is outside every region."""
        low, high = self.bounds(X)
        return np.asarray(((low <= thetas) & (thetas <= high)).all(axis=1))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        """∂P/∂θ, shape (G, n, k); by default from differences that stay within the bounds."""
        low, high = self.bounds(X)
        typical = np.abs(self.start(X))
        sizes = np.maximum(np.abs(thetas), np.where(typical > 0, typical, DEFAULT_SCALE))
        steps = RELATIVE_STEP * sizes
        count, k = thetas.shape
        # Axes: below and above; the parameter that moves; the candidate; its parameters.
        ends = np.clip(thetas + np.multiply.outer([-1, 1], np.eye(k)[:, None] * steps), low, high)
        below, above = np.reshape(self.prob(ends.reshape(-1, k), X), (2, k, count, len(X)))
        widths = (ends[1] - ends[0]).sum(axis=2, keepdims=True)
        return np.asarray(np.moveaxis((above - below) / widths, 0, 2))

    def sufficient(self, X: Array) -> Array | None:
        """(n, k) columns in which the log-odds are linear for every θ, if there are such."""
        return None

    def linear_columns(self, X: Array) -> Array | None:
        """(n, k) columns in which some link of the probability is linear, if there are such."""
        return self.sufficient(X)

    def with_offset(self, offset: Array | None) -> ParametricFamily | WithOffset:
        """What gives `prob` and `jacobian` on rows that have these offsets."""
        if offset is not None:
            raise OptionError("An offset needs a family with a linear index, such as 'logit'.")
        return self


class IndexFamily(ParametricFamily, Link):
    r"""A family in which P(Y=1 | x) increases with a linear index.

    .. math:: P(Y = 1 \mid x) = h(\eta), \qquad \eta = \text{design}(x)^\top \theta + \text{offset}

    Write the `Link`: h is `mean`, its derivative is `slope`, and its inverse is `link`. Such a
    family takes offsets, and the interval for a prediction is that for its index.

    Attributes
    ----------
    saturates : bool
        Whether the mean runs from 0 to 1 as the index runs over the whole line. If so, the
        data can be separated.
    log_odds : bool
        Whether the index is the log-odds.

    Examples
    --------
    >>> import numpy as np
    >>> import confsets as cs
    >>> class Cauchit(cs.IndexFamily):
    ...     def mean(self, index):
    ...         return 0.5 + np.arctan(index) / np.pi
    ...     def slope(self, index):
    ...         return 1 / (np.pi * (1 + index**2))
    ...     def link(self, prob):
    ...         return np.tan(np.pi * (prob - 0.5))
    >>> trial = {"dead": [5, 15], "alive": [15, 5], "treated": [0, 1]}
    >>> model = cs.ExactModel.from_formula("dead + alive ~ treated", trial, Cauchit())
    >>> model.fit(rng=0).params.round(2).to_dict()
    {'Intercept': -1.0, 'treated': 2.0}
    """

    takes_intercept = True
    saturates = True

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        """log P(Y=1) and log P(Y=0). Override it, and `hazards`, to be right in the far tails."""
        prob = np.clip(self.mean(index), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        return np.log(prob), np.log1p(-prob)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        """h′/h and h′/(1 - h): the derivatives of `log_probs`, the second with its sign changed."""
        prob = np.clip(self.mean(index), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        slope = self.slope(index)
        return slope / prob, slope / (1 - prob)

    def index_information(self, index: Array) -> Array:
        """One response's Fisher information about its index, h′² / h(1 - h)."""
        event_hazard, zero_hazard = self.hazards(index)
        return np.asarray(event_hazard * zero_hazard)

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

    def with_offset(self, offset: Array | None) -> ParametricFamily | WithOffset:
        return self if offset is None else WithOffset(self, offset)

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.mean(self.index(thetas, X))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        return np.asarray(self.slope(self.index(thetas, X))[:, :, None] * self.design(X))

    def sufficient(self, X: Array) -> Array | None:
        return self.design(X) if self.log_odds else None


@dataclass(frozen=True)
class WithOffset:
    """An `IndexFamily` with an offset added to each row's index."""

    family: IndexFamily
    offset: Array

    def prob(self, thetas: Array, X: Array) -> Array:
        return self.family.mean(self.family.index(thetas, X) + self.offset)

    def jacobian(self, thetas: Array, X: Array) -> Array:
        slope = self.family.slope(self.family.index(thetas, X) + self.offset)
        return np.asarray(slope[:, :, None] * self.family.design(X))
