"""The point estimate of an exact model, which separation can send to infinity."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.estimation import likelihood, peaks, separation
from confsets_resampling.families.base import IndexFamily

# In the anchor's standard errors, for each parameter.
FAR_OFF = 3.0


def _by_label(model: Candidate, y: Array) -> tuple[Candidate, Array]:
    """A row for each row's events and one for its others, since separation goes by the label."""
    if not model.family.response_distribution.binary:
        return model, y
    counts = np.column_stack([1 - y, y]) * model.sizes[:, None]
    rows, labels = np.nonzero(counts)
    return replace(model.on_rows(rows), trials=counts[rows, labels]), labels.astype(float)


class Estimate:
    """The maximum-likelihood estimate: a finite part, and the directions that run off.

    Attributes
    ----------
    anchor : (k,) array
        Always finite, and as a rule a penalised estimate; searches start there.
    rivals : list of (k,) arrays
        The same at other peaks of the likelihood that are nearly as high.
    """

    def __init__(self, model: Candidate, y: Array) -> None:
        model, y = _by_label(model, y)
        self.model, self._y, self._top = model, y, -np.inf
        self._implausible_peaks: list[Array] = []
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
        self._top = self._loglik(self.finite)
        self.separation = self._separation()
        if self.separation:
            rest, free = self._unseparated()
            y = y[~self.separation.rows]
            self.finite, self.converged = (
                likelihood.maximise(rest, y, self.anchor, 0, free) if len(y) else (theta, True)
            )
        self._anchor_at_top()

    def _loglik(self, theta: Array) -> float:
        others = likelihood.others_of(self.model, self._y)
        return float(likelihood.loglik(replace(self.model, theta=theta), self._y, others))

    def _separation(self) -> separation.Separation | None:
        model, y, family = self.model, self._y, self.model.family
        assert isinstance(family, IndexFamily)
        up, down = family.hazards(replace(model, theta=self.finite).index)
        rows, labels, scores = np.arange(len(y)), y, model.sizes * np.where(y == 1, up, down)
        if not family.response_distribution.binary:
            # Every count pulls down, and a positive one up too.
            rows = np.append(rows, np.flatnonzero(y))
            labels = 1.0 * (np.arange(len(rows)) >= len(y))
            scores = np.append(model.sizes * down, (model.sizes * y * up)[y > 0])
        # A stationary point with no negligible score proves that nothing is separated.
        if self.converged and scores.min() > separation.NEGLIGIBLE:
            return None
        found = separation.find(family.design(model.X)[rows], labels, self.anchor, scores)
        return found and replace(found, rows=found.rows[: len(y)])

    @property
    def separated(self) -> str:
        """What the separation is, in words."""
        assert self.separation
        count = self.model.sizes[self.separation.rows].sum()
        return f"The model can predict {count:.0f} observations perfectly"

    def _anchor_at_top(self) -> None:
        """Search from the top of the likelihood, if the penalty has held the anchor far from it.

        A far row can give the penalised likelihood a peak whose errors suit no other place.
        """
        root = likelihood.root_information(replace(self.model, theta=self.anchor))
        if np.linalg.norm(root @ (self.finite - self.anchor)) > FAR_OFF * np.sqrt(len(self.anchor)):
            held, self.anchor = self.anchor, self.finite
            (self.rivals if self._plausible(held) else self._implausible_peaks).append(held)

    @property
    def peaks(self) -> Array:
        """The anchor and its rivals, as a stack."""
        return np.array([self.anchor, *self.rivals])

    @cached_property
    def remote(self) -> list[Array]:
        """Where a far row may leave a piece of the region, however low the likelihood."""
        if not (self.model.family.saturates and self.model.family.response_distribution.binary):
            return []
        return self._implausible_peaks + peaks.under_far_rows(self.model, self._y, self.anchor)

    def _plausible(self, theta: Array) -> bool:
        """Whether the likelihood is near enough its top for θ to be true."""
        return bool(self._loglik(theta) > self._top - peaks.plausible_drop(self.model))

    def _unseparated(self) -> tuple[Candidate, Array]:
        """The model on the rows that are not predicted perfectly, and what they identify."""
        model = self.model
        if not self.separation:
            return model, np.eye(len(self.finite))
        return model.on_rows(~self.separation.rows), self.separation.basis @ self.separation.rest

    def of(self, combinations: Array) -> Array:
        """The estimate of each row of `combinations @ θ`."""
        limits = self.separation.limits(combinations) if self.separation else 0.0
        return np.asarray(combinations @ self.finite + limits)

    def means(self, X: Array, offset: Array) -> Array:
        """The fitted mean at rows of inputs."""
        family = self.model.family
        if isinstance(family, IndexFamily):
            means = family.mean(self.of(family.design(X)) + offset)
        else:
            means = family.prob(self.finite[None], X)[0]
        return np.asarray(np.clip(means, *family.mean_span))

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
