"""What a ranker is told about the model under test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.errors import PluginError
from confsets.toolkit import Array, read_only
from confsets_resampling.families.base import IndexFamily, ParametricFamily, WithOffset


@dataclass(frozen=True, eq=False)
class Candidate:
    """One parameter vector of a family, or a stack of G of them, at the sample's inputs.

    For a stack, every array but `X`, `offset` and `trials` has a leading axis of length G.

    Attributes
    ----------
    theta : (k,) array
    X : (n, d) array
        The inputs, with the intercept if the family has one.
    family : ParametricFamily
    offset : (n,) array or None
    trials : (n,) array or None
        How many observations each row stands for. A ranker plugin always gets one row for each.

    Examples
    --------
    What a ranker sees of a logit model with the intercept 0 and the slope 1:

    >>> import numpy as np
    >>> import confsets as cs
    >>> X = np.array([[1.0, -1.0], [1.0, 0.0], [1.0, 2.0]])
    >>> cs.Candidate(np.array([0.0, 1.0]), X, cs.family("logit")).prob.round(2)
    array([0.27, 0.5 , 0.88])
    """

    theta: Array
    X: Array
    family: ParametricFamily
    offset: Array | None = None
    trials: Array | None = None

    @property
    def sizes(self) -> Array:
        """`trials`, or ones."""
        return np.ones(len(self.X)) if self.trials is None else self.trials

    def on_rows(self, rows: Array) -> Candidate:
        """The same θ at some of the rows, which may repeat."""
        offset = None if self.offset is None else self.offset[rows]
        trials = None if self.trials is None else self.trials[rows]
        return Candidate(self.theta, read_only(self.X[rows]), self.family, offset, trials)

    @cached_property
    def prob(self) -> Array:
        """P(Y=1 | x) at the sample's inputs, shape (n,)."""
        prob = self._prob(self.family.with_offset(self.offset), self.X)
        prob.flags.writeable = False
        return prob

    def prob_at(self, X: Array) -> Array:
        """P(Y=1 | x) at other inputs, laid out like `X`, with no offset."""
        return self._prob(self.family, X)

    def _prob(self, family: ParametricFamily | WithOffset, X: Array) -> Array:
        thetas = np.atleast_2d(self.theta)
        prob = np.asarray(family.prob(thetas, X), dtype=float)
        if prob.shape != (len(thetas), len(X)):
            raise PluginError(
                f"The family {type(self.family).__name__} must give one probability for each "
                f"candidate and row, shape {(len(thetas), len(X))}; it gave {prob.shape}."
            )
        return self._shaped_like_theta(prob)

    @cached_property
    def jacobian(self) -> Array:
        """∂prob/∂θ, shape (n, k)."""
        family = self.family.with_offset(self.offset)
        return self._shaped_like_theta(family.jacobian(np.atleast_2d(self.theta), self.X))

    @cached_property
    def index(self) -> Array:
        """The linear index with any offset, shape (n,), for an `IndexFamily`."""
        assert isinstance(self.family, IndexFamily)
        index = self._shaped_like_theta(self.family.index(np.atleast_2d(self.theta), self.X))
        return index if self.offset is None else index + self.offset

    def __getitem__(self, rows: int | slice | Array) -> Candidate:
        """Some of a stack's candidates."""
        part = Candidate(self.theta[rows], self.X, self.family, self.offset, self.trials)
        vars(part)["prob"] = self.prob[rows]  # fills the cached property, which is costly
        return part

    def stacked(self) -> Candidate:
        """A single candidate as a stack of one."""
        return self[np.newaxis]  # type: ignore[index]

    def _shaped_like_theta(self, stack: Array) -> Array:
        """The stack without its leading axis, if θ is a single vector."""
        return stack.reshape(self.theta.shape[:-1] + stack.shape[1:])
