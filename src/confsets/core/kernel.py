"""The kernel base class."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from confsets.errors import OptionError, listed
from confsets.toolkit import Array, blocks


class Kernel(ABC):
    """A positive definite kernel. Write `matrix`, and `gradient` if it has one.

    Parameters
    ----------
    bandwidth : float or (d,) array, optional
        What the inputs are divided by, in their own units. Left out, the inputs are standardised
        and the model chooses the width.

    Attributes
    ----------
    smoothness : float
        The kernel's Matérn ν, if its functions have only so many derivatives.
    universal : bool
        Whether its functions can approach any smooth one, which polynomials of one degree cannot.

    Examples
    --------
    >>> class Cauchy(cs.Kernel):
    ...     def matrix(self, U, V):
    ...         return 1 / (1 + ((U[:, None] - V) ** 2).sum(axis=2))
    >>> (Cauchy(bandwidth=2) + cs.kernel("linear", bandwidth=1))([[1.0]], [[3.0]])
    array([[3.5]])
    """

    bandwidth: Any = None
    origin: Array | float = 0.0
    smoothness = np.inf
    universal = True
    _labels: Sequence[str] = ()

    def __init__(self, bandwidth: Any = None) -> None:
        if bandwidth is not None:
            if hasattr(bandwidth, "keys"):  # a dict or a Series
                self._labels = [str(label) for label in dict(bandwidth)]
                bandwidth = list(dict(bandwidth).values())
            widths = np.array(bandwidth)
            numeric = widths.dtype.kind in "iuf" and widths.ndim < 2
            if not (numeric and (np.isfinite(widths) & (widths > 0)).all()):
                raise OptionError(
                    f"bandwidth must be a positive number, or one a column; got {bandwidth!r}."
                )
            self.bandwidth = widths.astype(float) if widths.ndim else float(widths)

    @abstractmethod
    def matrix(self, U: Array, V: Array) -> Array:
        """The (n, q) kernel values between inputs already divided by the bandwidth."""

    def gradient(self, U: Array, V: Array) -> Array:
        """∂k(u, v)/∂u, shape (n, q, d), for inputs already divided by the bandwidth."""
        raise OptionError(
            f"The {type(self).__name__} kernel is not differentiable, so the fit has no gradient. "
            "Use a smooth kernel, or a contrast between two points."
        )

    @property
    def differentiable(self) -> bool:
        return type(self).gradient is not Kernel.gradient

    @property
    def free(self) -> bool:
        """Whether a bandwidth is left for the model to choose."""
        return self.bandwidth is None

    @property
    def fixed(self) -> bool:
        """Whether the user gave a bandwidth. A sum or product can be both free and fixed."""
        return self.bandwidth is not None

    @property
    def narrowest(self) -> Any:
        """The bandwidth or, for a sum or product, the smallest of its parts'."""
        return 1.0 if self.free else self.bandwidth

    def scaled(self, origin: Array, bandwidth: Array) -> Self:
        """A copy in which each bandwidth that was left out is set, and its inputs centred."""
        if not self.free:
            return self
        twin = copy.copy(self)
        twin.origin, twin.bandwidth = origin, bandwidth
        return twin

    def aligned(self, columns: Sequence[str]) -> Self:
        """A copy in which bandwidths that were given by name follow the order of `columns`."""
        if all(label.isdigit() for label in self._labels):
            return self
        if sorted(self._labels) != sorted(columns):
            raise OptionError(
                f"The bandwidths are for {listed(self._labels)}, "
                f"but the input columns are {listed(columns)}."
            )
        twin = copy.copy(self)
        twin._labels, twin.bandwidth = (
            columns,
            self.bandwidth[[self._labels.index(c) for c in columns]],
        )
        return twin

    def divided(self, X: Any) -> Array:
        """Inputs in their own units, as `matrix` takes them."""
        X = np.asarray(X, dtype=float).reshape(len(X), -1)
        if np.size(self.bandwidth) not in (1, X.shape[1]):
            raise OptionError(
                f"There are {np.size(self.bandwidth)} bandwidths for {X.shape[1]} input columns."
            )
        return np.asarray((X - self.origin) / self.narrowest)

    def __call__(self, A: Any, B: Any) -> Array:
        """The kernel values between inputs in their own units."""
        return self.matrix(self.divided(A), self.divided(B))

    def slopes(self, A: Array, B: Array) -> Array:
        """∂k(a, b)/∂a, shape (n, q, d), in the inputs' own units."""
        gradient = self.gradient(self.divided(A), self.divided(B))
        return np.asarray(gradient / self.narrowest)

    def diagonal(self, X: Array) -> Array:
        """k(x, x) for each row."""
        return np.concatenate([self(X[part], X[part]).diagonal() for part in blocks(len(X), 1, 64)])

    def width_derivative(
        self, origin: Array, bandwidth: Array, A: Array, B: Array, weights: Array
    ) -> Array:
        """∂ Σ weights ∘ k(A, B) / ∂ log bandwidth, shape (d,), for `scaled(origin, bandwidth)`."""
        totals = [
            np.vdot(weights, self.scaled(origin, bandwidth * np.exp(step))(A, B))
            for step in 1e-4 * np.vstack([np.eye(len(bandwidth)), -np.eye(len(bandwidth))])
        ]
        return np.asarray(np.subtract(*np.split(np.array(totals), 2)) / 2e-4)

    def factor(self, X: Array, tolerance: float = 1e-12, max_rank: int = 2000) -> Any:
        """A `Factor`: features whose inner products match the kernel on X, to a relative error."""
        return _supplied("Factor").of(self, X, self.diagonal(X), tolerance, max_rank)

    def __add__(self, other: Kernel) -> Kernel:
        return self._combined("Sum", other)

    def __mul__(self, other: Kernel) -> Kernel:
        return self._combined("Product", other)

    def _combined(self, how: str, other: Kernel) -> Kernel:
        pair: Kernel = _supplied(how)(self, other) if isinstance(other, Kernel) else NotImplemented
        return pair


def _supplied(name: str) -> Any:
    """A class that a plugin holds. Only the facade knows which plugin."""
    return resolve_name(f"confsets:{name}")
