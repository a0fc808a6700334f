"""The point estimate of an exact model, which separation can send to infinity."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.estimation import likelihood, peaks, separation
from confsets_resampling.families.base import IndexFamily


class Estimate:
    """The maximum-likelihood estimate: a finite part, and the directions that run off.

    Attributes
    ----------
    anchor : (k,) array
        A penalised estimate, always finite, from which searches start.
    rivals : list of (k,) arrays
        The same at other peaks of the likelihood that are nearly as high.
    """

    def __init__(self, model: Candidate, y: Array) -> None:
        self.model = model
        self.anchor, *self.rivals = peaks.find(model, y)
        theta = self.anchor
        self.separation: separation.Separation | None = None
        if not model.family.saturates:
            # A fading pull is a barrier method: it reaches an optimum on the family's edge.
            for pull in 10.0 ** -np.arange(2, 10):
                theta, self.converged = likelihood.maximise(model, y, theta, pull)
            self.finite = theta
            return
        self.finite, self.converged = likelihood.maximise(model, y, theta, pull=0)
        # A stationary point with no negligible residual proves that nothing is separated.
        if self.converged and np.abs(y - replace(model, theta=self.finite).prob).min() > 1e-9:
            return
        assert isinstance(model.family, IndexFamily)
        self.separation = separation.find(model.family.design(model.X), y, self.anchor)
        if self.separation:
            rest, free = self._unseparated()
            y = y[~self.separation.rows]
            self.finite, self.converged = (
                likelihood.maximise(rest, y, self.anchor, 0, free) if len(y) else (theta, True)
            )

    def _unseparated(self) -> tuple[Candidate, Array]:
        """The model on the rows that are not predicted perfectly, and what they identify."""
        model = self.model
        if not self.separation:
            return model, np.eye(len(self.finite))
        rows = ~self.separation.rows
        rest = replace(model, X=model.X[rows])
        if model.offset is not None:
            rest = replace(rest, offset=model.offset[rows])
        return rest, self.separation.basis @ self.separation.rest

    def of(self, combinations: Array) -> Array:
        """The estimate of each row of `combinations @ θ`."""
        limits = self.separation.limits(combinations) if self.separation else 0.0
        return np.asarray(combinations @ self.finite + limits)

    @cached_property
    def params(self) -> Array:
        return self.of(np.eye(len(self.finite)))

    @property
    def on_edge(self) -> bool:
        """Whether a probability is pinned at 0 or 1, where the information is infinite."""
        prob = replace(self.model, theta=self.finite).prob
        return not self.model.family.saturates and bool((np.abs(prob - 0.5) > 0.5 - 1e-7).any())

    @cached_property
    def root_covariance(self) -> Array:
        """A root of the inverse information: the Wald approximation, kept for comparison."""
        rest, free = self._unseparated()
        if not len(rest.X) or not free.shape[1]:
            return np.zeros((len(free), 0))
        root = likelihood.root_information(replace(rest, theta=self.finite))
        return np.asarray(free @ likelihood.whitened(root @ free)[1])

    @property
    def errors(self) -> Array:
        return np.where(np.isinf(self.params), np.inf, np.linalg.norm(self.root_covariance, axis=1))
