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


@dataclass(frozen=True)
class DegreesOfFreedom:
    """How well a covariance is known: here, by one number for every combination.

    Examples
    --------
    >>> cs.DegreesOfFreedom(12).joint()
    12
    """

    value: float = np.inf

    def each(self) -> Array | float:
        """For each coordinate's t quantile."""
        return self.value

    def joint(self) -> float:
        """For Hotelling's quantile over all the coordinates."""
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
    >>> cs.Inference(np.zeros(2), 2 * np.eye(2), ["a", "b"]).variance
    array([4., 4.])
    """

    estimate: Array
    root: Array
    names: Sequence[str]
    df: DegreesOfFreedom = field(default_factory=DegreesOfFreedom)
    independent: Array | float = 0.0
    scale: Scale | None = None
    resolution: float = 1e-10
    checks: Sequence[Check] = ()

    @classmethod
    def of(
        cls, linear: Linearisation, coef_root: Array, sample: Sample, df: float = np.inf
    ) -> Self:
        """The delta method, given the coefficients' covariance `coef_root @ coef_root.T`.

        For a population average it adds the sampling of the inputs.
        """
        root = linear.derivative @ coef_root
        if linear.row_terms is not None:
            root = np.hstack([root, matrix_sqrt(input_variance(linear, sample))])
        return cls(
            linear.value, root, value_names(linear), DegreesOfFreedom(df), scale=linear.scale
        )

    @property
    def variance(self) -> Array:
        return np.asarray(np.einsum("ij,ij->i", self.root, self.root) + self.independent)

    @property
    def covariance(self) -> Array:
        return np.asarray(self.root @ self.root.T + np.diag(self.independent + 0 * self.estimate))

    def mapped(self, estimate: Array, jacobian: Array, names: Sequence[str]) -> "Inference":
        """The delta method: inference for a function of the estimate."""
        root = jacobian @ self.root
        if np.any(self.independent):
            root = np.hstack([root, jacobian * np.sqrt(self.independent)])
        df = self.df.mapped(jacobian)
        return replace(
            self, estimate=estimate, root=root, names=names, df=df, independent=0.0, scale=None
        )


def cluster_sums(linear: Linearisation, sample: Sample) -> Array:
    """Each cluster's part of a population average's deviation from its value, shape (k, G)."""
    assert linear.row_terms is not None and sample.groups is not None
    rows, count = averaged_rows(linear), sample.groups.max() + 1
    shares = sample.frequencies[rows] / sample.frequencies[rows].sum()
    return np.array(
        [np.bincount(sample.groups[rows], shares * t, count) for t in linear.row_terms.T]
    )


def averaged_rows(linear: Linearisation) -> Array | slice:
    return slice(None) if linear.rows is None else linear.rows


def input_variance(linear: Linearisation, sample: Sample) -> Array:
    """Σ tᵢtᵢᵀ: the covariance of a population average over samples of inputs, at a fixed fit."""
    assert linear.row_terms is not None
    if sample.groups is not None:
        sums = cluster_sums(linear, sample)
        return np.asarray(sums @ sums.T)
    weights = sample.frequencies[averaged_rows(linear)]
    return np.asarray((linear.row_terms.T * weights) @ linear.row_terms / weights.sum() ** 2)


def value_names(linear: Linearisation) -> Sequence[str]:
    return linear.names or [f"value {j + 1}" for j in range(len(linear.value))]
