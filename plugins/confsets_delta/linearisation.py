"""A functional's linear approximation at a fit, which the delta method works from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from confsets.toolkit import Array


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
    trends : sequence of int or None, optional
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
    trends: Sequence[int | None] | None = None
