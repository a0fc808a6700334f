"""The weighted least-squares problem that stands in for a loss near a pilot fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from confsets.toolkit import Array
from confsets_delta import solver
from confsets_delta.design.cells import Cells
from confsets_delta.design.rows import Features, Rows
from confsets_delta.linalg import cholesky_solve
from confsets_delta.loss import LossFunction
from confsets_delta.memory import rowwise

# With fewer distinct inputs than this, the noise is also measured among rows that share one. A
# judgement.
MIN_DISTINCT_INPUTS = 30
# A direction of the background with less variance than this, over the noise, is left out. A choice
# of speed or memory.
MIN_BACKGROUND_VARIANCE = 0.05
# A row is given at least this share of the greatest curvature, or its response would be infinite. A
# numerical tolerance.
MIN_CURVATURE = 1e-8


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """Weighted responses at a few points.

    Attributes
    ----------
    noise : float or None
        The variance at unit weight, if it is known.
    within : (float, float)
        A sum of squares that the points' means leave out, and its degrees of freedom.
    groups, correlation
        Clusters, and the variance of their random intercepts over the noise.
    background : (q, p) array or None
        Other terms' features, scaled so that at the mean weight their coefficients have the
        noise's variance. They are integrated out.
    """

    points: Array
    weights: Array
    response: Array
    intercept: bool
    noise: float | None = None
    within: tuple[float, float] = (0.0, 0.0)
    groups: Array | None = None
    correlation: float = 0.0
    background: Array | None = None

    @cached_property
    def _clusters(self) -> tuple[Array, Array, float]:
        assert self.groups is not None
        members = csr_array((np.sqrt(self.weights), (self.groups, np.arange(len(self.groups)))))
        totals = np.bincount(self.groups, self.weights)
        inflation = 1 + self.correlation * totals
        return members, (1 - inflation**-0.5) / totals, float(np.log(inflation).sum())

    def _decorrelated(self, values: Array) -> Array:
        if not self.correlation:
            return values
        members, shrinkage, _ = self._clusters
        return np.asarray(values - members.T @ (shrinkage[:, None] * (members @ values)))

    @cached_property
    def _constant(self) -> Array:
        return self._decorrelated(np.sqrt(self.weights)[:, None])[:, 0]

    @cached_property
    def information(self) -> float:
        """The precision of the mean of all the responses, at unit noise."""
        return float(self._constant @ self._constant)

    @property
    def log_determinant(self) -> float:
        clusters = self._clusters[2] if self.correlation else 0.0
        return clusters + float(np.log(self.information)) if self.intercept else clusters

    def _centred(self, values: Array) -> Array:
        values = self._decorrelated(values * np.sqrt(self.weights)[:, None])
        if self.intercept:
            values -= self._constant[:, None] * (self._constant @ values / self.information)
        return values

    @cached_property
    def _background_whitener(self) -> Array:
        """D such that I - DDᵀ whitens the background."""
        assert self.background is not None
        features = self._centred(self.background / np.sqrt(self.weights.mean()))
        eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
        kept = eigenvalues > MIN_BACKGROUND_VARIANCE
        root = np.sqrt(1 + eigenvalues[kept])
        return np.asarray(features @ (eigenvectors[:, kept] / np.sqrt(root * (1 + root))))

    def _without_background(self, values: Array) -> Array:
        if self.background is None:
            return values
        whitener = self._background_whitener
        return np.asarray(values - whitener @ (whitener.T @ values))

    def whitened(self, values: Array) -> Array:
        """(q, k) values in coordinates where the noise is white and the intercept is gone."""
        return self._without_background(self._centred(values))

    def whitened_back(self, values: Array) -> Array:
        """The transpose of `whitened`, for values that are already free of the intercept."""
        values = self._decorrelated(self._without_background(values))
        return np.asarray(values * np.sqrt(self.weights)[:, None])

    def coef(self, features: Features, ridge: float) -> Array:
        """This problem's solution, a start for the real one."""
        rows = Rows(features, self.points).with_cache()
        chol = solver.penalised_cholesky(rows.gram(self.weights), rows.penalty, ridge)
        return cholesky_solve(chol, rows.project(self.weights * self.response))


def working_response(
    loss: LossFunction, y: Array, weights: Array, fitted: Array
) -> tuple[Array, Array]:
    r"""The working weights and response: the least-squares problem that matches the loss at f.

    .. math::

        W_i = w_i L''_i, \qquad z_i = f_i - L'_i / L''_i

    L″ is `loss.scoring`'s. If the loss is no likelihood, it is the mean over the rows.
    """
    score, row_curvature = rowwise(loss.scoring, y, fitted)
    if loss.exponential_family:
        least = MIN_CURVATURE * row_curvature.max()
    else:  # a row's own curvature can vanish; the average is what governs the estimate
        least = np.average(row_curvature, weights=weights)
        row_curvature = np.broadcast_to(least, y.shape)
        if not least > 0:
            raise solver.convergence_error(loss)
    curvature = np.maximum(row_curvature, least)
    del row_curvature
    response = np.divide(score, curvature, dtype=float)
    curvature *= weights
    return curvature, np.subtract(fitted, response, out=response)


def pooled(
    loss: LossFunction, curvature: Array, response: Array, cells: Cells, intercept: bool
) -> WorkingModel:
    """The rows' problem, with one point a cell."""
    totals = cells.sums(curvature)
    means = response[0] + cells.sums(curvature * (response - response[0])) / totals
    within = 0.0, 0.0
    if len(totals) < MIN_DISTINCT_INPUTS:
        squares = float(curvature @ (response - means[cells.place]) ** 2)
        within = squares, cells.counts.sum() - len(totals)
    known = 1.0 if loss.exact_variance else None
    return WorkingModel(cells.points, totals, means, intercept, known, within, cells.groups)
