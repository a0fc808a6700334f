"""Functionals of a kernel fit, and the view of the fit that they are given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from confsets.data.sample import Sample
from confsets.toolkit import Array


class FittedFunction(ABC):
    """A fitted f(x) = features(x) @ coef, on the scale of the loss.

    Attributes
    ----------
    coef : (r,) array
        The weights of the features; the intercept, if there is one, is the last.
    sample : Sample
        The data.

    Examples
    --------
    >>> f = kernel_fit.fitted_function
    >>> at = f.encode([1.0, 2.0])
    >>> np.allclose(f.mean(f.features(at) @ f.coef), kernel_fit.predict([1.0, 2.0]))
    True
    """

    coef: Array
    sample: Sample

    def encode(self, at: Any) -> Array:
        """Points given as raw columns, as a (q, d) matrix of inputs."""
        return self.sample.design.encode(at)

    @abstractmethod
    def features(self, X: Array) -> Array:
        """The features at each row, shape (q, r)."""

    @abstractmethod
    def feature_slopes(self, X: Array) -> Array:
        """Their derivatives along each input column, shape (q, d, r)."""

    @abstractmethod
    def mean(self, index: Array, order: int = 0) -> Array:
        """The response-scale mean at values of f, or its first or second derivative."""

    @abstractmethod
    def unseen(self, A: Array, B: Array) -> Array:
        """The part of the kernel that the features do not span, shape (len(A), len(B))."""

    @abstractmethod
    def with_coef(self, coef: Array) -> Self:
        """The same features with other weights."""


@dataclass(frozen=True)
class Scale:
    """An increasing map from the scale on which a set is an ellipsoid to the one reported.

    Attributes
    ----------
    forward, backward, slope : callable
        The map, its inverse and its derivative.
    regular_at_zero : bool
        False if the delta method fails where the reported value is zero, as for a norm.

    Examples
    --------
    >>> cs.Scale(np.exp, np.log, np.exp).regular_at_zero
    True
    """

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    regular_at_zero: bool = True


@dataclass(frozen=True)
class Linearisation:
    """A functional's value and its derivative at the fit.

    Attributes
    ----------
    value : (k,) array
    derivative : (k, r) array
        With respect to `FittedFunction.coef`.
    names : sequence of str, optional
    unseen : (k, k) or (k,) array, optional
        The functional applied to both arguments of `FittedFunction.unseen`, or the diagonal of
        that. It widens the set where the data say nothing.
    row_terms : (n, k) array, optional
        For an average over the population: each row's own term, less the average.
    rows : int array, optional
        The rows of `row_terms`, if the average is over only some of them.
    trends : sequence of int, optional
        For each value, the input column whose effect it measures. Its error then allows for the
        shrinkage of that effect.
    scale : Scale, optional
    points : (q, d) array, optional
        Where the functional looks at the fit; the diagnostics count those outside the data.

    Examples
    --------
    >>> cs.Linearisation(np.zeros(1), np.ones((1, 3)), names=["total"]).names
    ['total']
    """

    value: Array
    derivative: Array
    names: Sequence[str] | None = None
    unseen: Array | None = None
    row_terms: Array | None = None
    rows: Array | None = None
    scale: Scale | None = None
    points: Array | None = None
    trends: Sequence[int] | None = None


class Functional(ABC):
    """A finite list of numbers that depend smoothly on the fitted function. Write `linearise`.

    Examples
    --------
    >>> class Ratio(cs.Functional):
    ...     def linearise(self, fit):
    ...         top, bottom = fit.features(fit.encode([1.0, 2.0]))
    ...         a, b = top @ fit.coef, bottom @ fit.coef
    ...         return cs.Linearisation(np.array([a / b]), np.array([top / b - a * bottom / b**2]))
    >>> kernel_fit.conf_set(Ratio()).conf_int().shape
    (1, 2)
    """

    @abstractmethod
    def linearise(self, fit: FittedFunction) -> Linearisation:
        """The value and the derivative at `fit`."""
