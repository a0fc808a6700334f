"""A functional's linear approximation at a fit, which the delta method works from."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from confsets.core.check import Check, verdict
from confsets.errors import PluginError
from confsets.toolkit import Array
from confsets_delta.linalg import RANK_TOLERANCE


@dataclass(frozen=True)
class Scale:
    """An increasing map from the scale on which a set is an ellipsoid to the one reported.

    Attributes
    ----------
    forward, backward, slope : callable
        The map, its inverse and its derivative.
    regular_at_zero : bool
        False if the delta method fails where the reported value is zero, as for a norm.
    null : float
        The reported value that `pvalues` test: 1 for a ratio.
    pseudo_events : float or (k,) array
        What a fit added to the mean where it saw no events. The bounds are widened by it.

    Examples
    --------
    The scale of a ratio, whose interval is formed for its logarithm:

    >>> import numpy as np
    >>> import confsets as cs
    >>> ratio = cs.Scale(np.exp, np.log, np.exp, null=1.0)
    >>> ratio.forward(np.log(2) + np.array([-1.96, 1.96]) * 0.25).round(2)
    array([1.23, 3.26])
    """

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    regular_at_zero: bool = True
    null: float = 0.0
    pseudo_events: Array | float = 0.0

    def at(self, offset: Array | float) -> Scale:
        """The same for values with these offsets."""
        if not np.any(self.pseudo_events) or np.isfinite(self.forward(np.array([np.inf]))):
            return self
        return replace(self, pseudo_events=self.pseudo_events * np.exp(offset))


@dataclass(frozen=True)
class Linearisation:
    r"""A functional's value and its derivative at the fitted coefficients.


    .. math::

        \psi(\beta) \approx \psi(\hat\beta) + D(\beta - \hat\beta)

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
    trends : sequence, optional
        For each value, the input column whose effect it measures, or a list of them. Its error
        then allows for the shrinkage of the one that is shrunk most.
    sampled : float
        The share of the population's rows that `rows` are, if they were drawn at random.
    scale : Scale, optional
    points : (q, d) array, optional
        Where the functional looks at the fit; the diagnostics count those outside the data.

    Examples
    --------
    The square of the fit at one income:

    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> class Square(cs.Functional):
    ...     def linearise(self, fit):
    ...         features = fit.features(fit.encode([1000.0]))
    ...         f = features @ fit.coef
    ...         return cs.Linearisation(f**2, 2 * f * features, names=["square"])
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> res.conf_set(Square()).conf_int().round(-3)
               lower     upper
    square  396000.0  444000.0
    """

    value: Array
    derivative: Array
    names: Sequence[str] | None = None
    unseen: Array | None = None
    row_terms: Array | None = None
    rows: Array | None = None
    scale: Scale | None = None
    points: Array | None = None
    trends: Sequence[int | Sequence[int]] | None = None
    sampled: float = 1.0

    def checked(self, count: int, source: str) -> Linearisation:
        """A copy with float arrays and names, if it suits `count` coefficients."""
        value = np.atleast_1d(np.asarray(self.value, dtype=float))
        derivative = np.atleast_2d(np.asarray(self.derivative, dtype=float))
        if value.ndim != 1 or derivative.shape != (len(value), count):
            raise PluginError(
                f"{source} must give k values and a derivative of shape (k, {count}); it gave "
                f"{value.shape} and {derivative.shape}."
            )
        if not (np.isfinite(value).all() and np.isfinite(derivative).all()):
            raise PluginError(f"{source} is not finite at this fit.")
        names = [f"value {j + 1}" for j in range(len(value))] if self.names is None else self.names
        if isinstance(names, str) or len(names) != len(value):
            raise PluginError(f"{source} must give a list of names, one for each of its values.")
        return replace(self, value=value, derivative=derivative, names=list(names))

    def checks(self, box: Array, has_prior: bool) -> list[Check]:
        """Its diagnostics, given the (2, d) range of the inputs."""
        # The representers at the inputs are Φ Dᵀ, and Φ has full column rank: D decides.
        sizes = np.linalg.norm(self.derivative, axis=1, keepdims=True)
        unit = self.derivative / np.where(sizes > 0, sizes, 1)
        gram = unit @ unit.T if len(unit) < unit.shape[1] else unit.T @ unit
        rank = int(np.count_nonzero(np.linalg.eigvalsh(gram) > RANK_TOLERANCE))
        checks = [
            verdict(
                "rank condition (10)",
                f"{rank} of {len(unit)}",
                rank == len(unit),
                "The data move each value separately, as the paper's condition (10) asks.",
                "The values depend on one another through the fit, so the joint set is flat. "
                "Intervals and bands are not affected.",
            )
        ]
        if self.points is not None:
            checks.append(outside_the_data(self.points, box, has_prior))
        return checks

    def mapped(self, matrix: Array) -> Linearisation:
        """The combinations `matrix @ value`, without names."""
        unseen, trends = self.unseen, self.trends
        if unseen is not None:
            unseen = matrix @ unseen @ matrix.T if unseen.ndim == 2 else matrix**2 @ unseen
        if trends is not None:
            columns = [set(np.ravel(trend).tolist()) for trend in trends]
            trends = [sorted(set().union(*itertools.compress(columns, row))) for row in matrix]
        return replace(
            self,
            value=matrix @ self.value,
            derivative=matrix @ self.derivative,
            names=None,
            unseen=unseen,
            row_terms=None if self.row_terms is None else self.row_terms @ matrix.T,
            trends=trends,
        )


def outside_the_data(points: Array, box: Array, has_prior: bool) -> Check:
    """The check on how many of the points lie outside the (2, d) range of the inputs."""
    outside = int(((points < box[0]) | (points > box[1])).any(axis=1).sum())
    reliance = "rest on the fitted prior" if has_prior else "ignore the bias"
    trouble = f"{outside} of the points lie outside the data, where the intervals {reliance}."
    fine = "Every point lies within the range of the data."
    return verdict("outside the data", outside, not outside, fine, trouble)
