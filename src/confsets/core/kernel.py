"""The kernel base class."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, Self, cast

import numpy as np

from confsets.errors import OptionError, listed
from confsets.toolkit import Array, blocks

LOG_BANDWIDTH_STEP = 1e-4  # numerical: the step of a central difference
DIAGONAL_BLOCK_ROWS = 64  # a judgement about speed: fewer calls, against more values thrown away


class Kernel(ABC):
    r"""A positive definite kernel. Write `matrix`, and `gradient` if it has one.

    .. math:: k(a, b) = k_0(u, v), \qquad u = (a - c) / h, \quad v = (b - c) / h

    Here k₀ is `matrix` and h is `bandwidth`. The centre c, `origin`, is 0 unless the model sets h.

    Parameters
    ----------
    bandwidth : float, (d,) array or dict by column, optional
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
    >>> import confsets as cs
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
        """The (n, q) values k₀(u, v), for (n, d) `U` and (q, d) `V` divided by the bandwidth."""

    def gradient(self, U: Array, V: Array) -> Array:
        """∂k₀(u, v)/∂u, shape (n, q, d), for the same arguments as `matrix`."""
        raise OptionError(
            f"The {type(self).__name__} kernel is not differentiable, so the fit has no gradient. "
            "Use a smooth kernel, or a contrast between two points."
        )

    @property
    def differentiable(self) -> bool:
        """Whether the class defines `gradient`."""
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
        """The bandwidth, or 1 if it is `free`. For a sum or product, the least of its parts'."""
        return 1.0 if self.free else self.bandwidth

    def scaled(self, origin: Array, bandwidth: Array) -> Self:
        """A copy in which each `free` part takes this (d,) `origin` and `bandwidth`."""
        if not self.free:
            return self
        kernel = copy.copy(self)
        kernel.origin, kernel.bandwidth = origin, bandwidth
        return kernel

    def aligned(self, columns: Sequence[str]) -> Self:
        """A copy in which bandwidths that were given by name follow the order of `columns`."""
        if all(label.isdigit() for label in self._labels):
            return self
        if sorted(self._labels) != sorted(columns):
            raise OptionError(
                f"The bandwidths are for {listed(self._labels)}, "
                f"but the input columns are {listed(columns)}."
            )
        kernel = copy.copy(self)
        kernel._labels = columns
        kernel.bandwidth = self.bandwidth[[self._labels.index(column) for column in columns]]
        return kernel

    def divided(self, X: Any) -> Array:
        """(x - c) / h for each row x of `X`: the inputs as `matrix` takes them."""
        X = np.asarray(X, dtype=float).reshape(len(X), -1)
        if np.size(self.bandwidth) not in (1, X.shape[1]):
            raise OptionError(
                f"There are {np.size(self.bandwidth)} bandwidths for {X.shape[1]} input columns."
            )
        return np.asarray((X - self.origin) / self.narrowest)

    def __call__(self, A: Any, B: Any) -> Array:
        """The (n, q) values k(a, b), for (n, d) `A` and (q, d) `B` in their own units."""
        return self.matrix(self.divided(A), self.divided(B))

    def slopes(self, A: Array, B: Array) -> Array:
        """∂k(a, b)/∂a, shape (n, q, d), for `A` and `B` in their own units."""
        gradient = self.gradient(self.divided(A), self.divided(B))
        return np.asarray(gradient / self.narrowest)

    def diagonal(self, X: Array) -> Array:
        """k(x, x) for each row x of `X`."""
        parts = blocks(len(X), 1, DIAGONAL_BLOCK_ROWS)
        return np.concatenate([self(X[part], X[part]).diagonal() for part in parts])

    def width_derivative(
        self, origin: Array, bandwidth: Array, A: Array, B: Array, weights: Array
    ) -> Array:
        r"""The (d,) gradient of a weighted sum of kernel values, for tuning the bandwidths.

        .. math:: \frac{\partial}{\partial \log h_j} \sum_{i, l} w_{il} \, k(a_i, b_l)

        Here w is `weights` and k is `scaled(origin, bandwidth)`. By default, central differences.
        """

        def total(step: Array) -> Any:
            return np.vdot(weights, self.scaled(origin, bandwidth * np.exp(step))(A, B))

        steps = LOG_BANDWIDTH_STEP * np.eye(len(bandwidth))
        differences = [total(step) - total(-step) for step in steps]
        return np.asarray(np.divide(differences, 2 * LOG_BANDWIDTH_STEP))

    def factor(self, X: Array, tolerance: float = 1e-12, max_rank: int = 2000) -> Any:
        """A `Factor` of at most `max_rank` features that match k on `X` to relative `tolerance`."""
        return _plugin_class("Factor").of(self, X, self.diagonal(X), tolerance, max_rank)

    def __add__(self, other: Kernel) -> Kernel:
        return self._combined("Sum", other)

    def __mul__(self, other: Kernel) -> Kernel:
        return self._combined("Product", other)

    def _combined(self, name: str, other: Kernel) -> Kernel:
        combined = _plugin_class(name)(self, other) if isinstance(other, Kernel) else NotImplemented
        return cast(Kernel, combined)


def _plugin_class(name: str) -> Any:
    """A class that a plugin holds. Only the facade knows which plugin."""
    return resolve_name(f"confsets:{name}")
