"""Families built from the user's own functions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from confsets.errors import OptionError, PluginError, choice
from confsets.toolkit import Array, number
from confsets_resampling.families.base import IndexFamily, ParametricFamily

# The first and last candidates of a batch are also computed alone, to check that the user's formula
# has broadcast correctly.
CHECKED = [0, -1]


def _per_row(values: Any, X: Array, what: str) -> Array:
    result = np.asarray(values, dtype=float)
    if result.shape not in ((), (len(X),), (len(X), 1)):
        raise PluginError(f"{what} must map (n, d) inputs to shape (n,); got {result.shape}.")
    return result.ravel() if result.ndim else np.full(len(X), result)


class Basis(IndexFamily):
    r"""A linear model for the label on the ±1 scale, (5.18) of Tamás (2020).

    .. math:: 2\, P(Y = 1 \mid x) - 1 = \sum_j \theta_j\, \phi_j(x)

    The φ are `functions`. It admits the θ that keep this within [-1, 1] at the sample's inputs.
    """

    takes_intercept = False
    saturates = False

    def __init__(self, functions: Sequence[Callable[[Array], Any]]) -> None:
        if not (isinstance(functions, Sequence) and functions and all(map(callable, functions))):
            raise OptionError("functions must be a list of functions of the (n, d) inputs.")
        self.functions = list(functions)

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return [f"theta{j + 1}" for j in range(len(self.functions))]

    def design(self, X: Array) -> Array:
        return np.column_stack([_per_row(f(X), X, "A basis function") for f in self.functions])

    def mean(self, index: Array) -> Array:
        return np.asarray((1 + index) / 2)

    def slope(self, index: Array) -> Array:
        return np.full_like(index, 0.5)

    def link(self, mean: Array) -> Array:
        return np.asarray(2 * mean - 1)

    def admits(self, thetas: Array, X: Array) -> Array:
        return np.asarray(np.abs(self.index(thetas, X)).max(axis=1) <= 1)


class Custom(ParametricFamily):
    """P(Y=1 | x) = prob(theta, X), with theta in the order of `start`."""

    def __init__(
        self,
        prob: Callable[[Array, Array], Any],
        start: Mapping[str, float],
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    ) -> None:
        if not callable(prob) or not isinstance(start, Mapping):
            raise OptionError("Give prob as a function (theta, X), and start as {name: value}.")
        self.function = prob
        self.initial = {k: number(f"The start of {k}", v, -np.inf) for k, v in start.items()}
        self.limits = {choice("parameter", k, start): v for k, v in (bounds or {}).items()}

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return list(self.initial)

    def start(self, X: Array) -> Array:
        return np.array(list(self.initial.values()))

    def bounds(self, X: Array) -> tuple[Array, Array]:
        pairs = [self.limits.get(name, (None, None)) for name in self.initial]
        low, high = np.array(pairs, dtype=float).T  # None becomes NaN
        return np.fmax(low, -np.inf), np.fmin(high, np.inf)

    def prob(self, thetas: Array, X: Array) -> Array:
        if len(thetas) > 2 * len(CHECKED):
            # Most formulas broadcast, and then take all the candidates in one call.
            with suppress(Exception):
                prob = np.array(self.function(thetas.T[:, :, None].copy(), X), dtype=float)
                if prob.shape == (len(thetas), len(X)) and np.array_equal(
                    prob[CHECKED], self._one_by_one(thetas[CHECKED], X), equal_nan=True
                ):
                    return prob
        return self._one_by_one(thetas, X)

    def _one_by_one(self, thetas: Array, X: Array) -> Array:
        prob = np.empty((len(thetas), len(X)))
        for row, theta in zip(prob, thetas.copy(), strict=True):
            row[:] = _per_row(self.function(theta, X), X, "prob")
        return prob
