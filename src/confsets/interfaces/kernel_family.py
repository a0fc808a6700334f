"""What `KernelModel` asks of a family, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from confsets.data.sample import Sample
from confsets.interfaces.check import Check
from confsets.interfaces.functional import FittedFunction, Functional, Scale
from confsets.interfaces.kernel import Kernel
from confsets.toolkit import Array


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


@dataclass(frozen=True)
class FitOptions:
    """The user's choices for a kernel fit; see `KernelModel`.

    Examples
    --------
    >>> cs.FitOptions(cs.kernel("gaussian")).penalty
    'auto'
    """

    kernel: Kernel
    penalty: str | float | tuple[float, ...] = "auto"
    intercept: bool = True
    cov_type: str = "robust"
    max_rank: int | None = None
    rng: np.random.Generator = field(default_factory=np.random.default_rng)


class KernelFit(ABC):
    """A finished kernel fit.

    Attributes
    ----------
    function : FittedFunction
    penalty : float
    bandwidth : (d,) array
    target : str
        What the sets cover, in a few words.
    checks : sequence of Check

    Examples
    --------
    >>> fit = cs.family("squared").fit(kernel_fit.model.sample, cs.FitOptions(cs.kernel("linear")))
    >>> fit.infer(cs.functional("values", at=[1.0])).estimate.shape
    (1,)
    """

    function: FittedFunction
    penalty: float
    bandwidth: Array
    target: str
    checks: Sequence[Check]

    @abstractmethod
    def infer(self, functional: Functional) -> Inference:
        """The functional's estimate, covariance and degrees of freedom."""


class KernelFamily(ABC):
    """A family for `KernelModel`. Most authors extend `confsets_delta.Loss` instead.

    Attributes
    ----------
    binary : bool
        Whether the response is coded as 0 and 1 before the family sees it.

    Examples
    --------
    >>> cs.family("logistic").binary
    True
    """

    binary = False

    @abstractmethod
    def fit(self, sample: Sample, options: FitOptions) -> KernelFit:
        """Tune and fit."""
