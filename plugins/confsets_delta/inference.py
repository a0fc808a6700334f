"""A functional's estimate, with its covariance and its degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from confsets.core.check import Check
from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.linalg import matrix_sqrt
from confsets_delta.linearisation import Linearisation, Scale
from confsets_delta.population import (
    averaged_rows,
    cluster_sums,
    input_variance,
    row_shares,
    subset_dof,
)

# The default `Inference.resolution`. A numerical tolerance.
ROUNDING_RESOLUTION = 1e-10


@dataclass(frozen=True)
class DegreesOfFreedom:
    """The degrees of freedom of an estimated covariance: here, one `value` throughout."""

    value: float = np.inf

    def each(self) -> Array | float:
        """The degrees of freedom of each coordinate's t quantile."""
        return self.value

    def skews(self) -> Array | float:
        """Each coordinate's skewness, which moves its interval."""
        return 0.0

    def joint(self) -> float:
        """The degrees of freedom of Hotelling's quantile over all the coordinates."""
        return self.value

    def mapped(self, matrix: Array) -> Self:
        """The same for the combinations `matrix @ estimate`."""
        return self


@dataclass(frozen=True)
class Inference:
    """An estimate, its covariance `root @ root.T + diag(independent)`, and degrees of freedom.

    `resolution` is the share of the largest eigenvalue of the correlation matrix below which the
    covariance is not to be believed; the ellipsoid is taken to be flat in those directions.

    Examples
    --------
    Two means with the errors 0.3 and 0.4, and their difference:

    >>> import numpy as np
    >>> import confsets as cs
    >>> means = cs.Inference(np.array([5.0, 3.0]), np.diag([0.3, 0.4]), ["a", "b"])
    >>> gap = means.mapped(np.array([2.0]), np.array([[1.0, -1.0]]), ["a - b"])
    >>> np.sqrt(gap.variance)
    array([0.5])
    """

    estimate: Array
    root: Array
    names: Sequence[str]
    df: DegreesOfFreedom = field(default_factory=DegreesOfFreedom)
    independent: Array | float = 0.0
    scale: Scale | None = None
    resolution: float = ROUNDING_RESOLUTION
    checks: Sequence[Check] = ()

    @classmethod
    def of(cls, linear: Linearisation, influence: Array, sample: Sample) -> Self:
        r"""The delta method with a sandwich covariance, for any way of fitting.

        .. math::

            \Sigma = \sum_i (D u_i + t_i)(D u_i + t_i)^\top

        D is `linear.derivative`. Column uᵢ of the (r, n) `influence` is what one occurrence of row
        i adds to the error of the coefficients, and tᵢ is the row's own term in a population
        average, or else 0. Frequency weights repeat rows. With clusters, the rows of each are
        summed before the product.
        """
        linear = linear.checked(len(influence), "A functional")
        weights = sample.frequencies
        terms = linear.row_terms
        if sample.groups is None:
            units = influence * np.sqrt(weights)
            dof = sample.nobs - 1
        else:
            units = np.array([np.bincount(sample.groups, weights * row) for row in influence])
            dof = int(sample.groups.max())
        root = linear.derivative @ matrix_sqrt(units @ units.T)
        if terms is not None:
            if sample.groups is None:
                cross = (influence[:, averaged_rows(linear)] * row_shares(linear, sample)) @ terms
            else:
                cross = units @ cluster_sums(linear, sample).T
            cross = linear.derivative @ cross
            root = matrix_sqrt(root @ root.T + input_variance(linear, sample) + cross + cross.T)
        df = DegreesOfFreedom(min(dof, subset_dof(linear, sample)))
        checks = linear.checks(np.array([sample.X.min(axis=0), sample.X.max(axis=0)]), False)
        return cls(linear.value, root, linear.names or [], df, scale=linear.scale, checks=checks)

    @property
    def variance(self) -> Array:
        return np.asarray(np.einsum("ij,ij->i", self.root, self.root) + self.independent)

    @property
    def covariance(self) -> Array:
        return np.asarray(self.root @ self.root.T + np.diag(self.independent + 0 * self.estimate))

    def mapped(self, estimate: Array, jacobian: Array, names: Sequence[str]) -> Inference:
        """The delta method: a function of the estimate has the covariance JΣJᵀ."""
        root = jacobian @ self.root
        if np.any(self.independent):
            root = np.hstack([root, jacobian * np.sqrt(self.independent)])
        df = self.df.mapped(jacobian)
        return replace(
            self, estimate=estimate, root=root, names=names, df=df, independent=0.0, scale=None
        )
