"""The features of the sample's rows, as an operator that never holds more than a block."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array, blocks, progress
from confsets_delta.design.operator import BLOCK_ENTRIES, FitRows, Steps, holding
from confsets_delta.linalg import lower_inverse
from confsets_kernels.factor import Factor, times_lower

# The features of all the rows are kept if they have at most this many entries: 240 MB.
MAX_CACHED = 30_000_000


@dataclass(frozen=True, eq=False)
class Features:
    """A kernel's low-rank features, followed by a constant one if there is an intercept."""

    kernel: Kernel
    factor: Factor
    intercept: bool

    @property
    def count(self) -> int:
        return self.factor.rank + self.intercept

    @property
    def penalised(self) -> Array:
        return np.arange(self.count) < self.factor.rank

    def extended(self, values: Array, constant: Array | float) -> Array:
        """Append the intercept's entry to each row of (..., rank) values."""
        if not self.intercept:
            return values
        extended = np.empty((*values.shape[:-1], self.count))
        extended[..., :-1], extended[..., -1] = values, constant
        return extended

    def __call__(self, X: Array) -> Array:
        return self.extended(self.factor.features(X), 1.0)

    def kernel_slopes(self, X: Array, steps: Steps) -> Array:
        """The kernel's gradient at the pivots or, if it has none, its differences over `steps`."""
        kernel, pivots = self.kernel, self.factor.pivots
        if kernel.differentiable:
            return kernel.slopes(X, pivots)
        sizes = steps(X)
        rises = [
            kernel(X + sizes * u, pivots) - kernel(X - sizes * u, pivots)
            for u in np.eye(X.shape[1])
        ]
        return np.asarray(np.stack(rises, axis=2) / (2 * sizes[:, None]))


class Rows(FitRows):
    """Products with Φ, the features at the rows.

    Features are computed at `nodes`. Here those are the rows; a subclass interpolates.
    """

    features: Features

    def __init__(self, features: Features, nodes: Array) -> None:
        self.features = features
        self.nodes = nodes
        self.count = features.count
        self.intercept = features.intercept
        self.penalty = 1.0 * features.penalised
        self.cache: Array | None = None

    def gather(self, at_nodes: Array) -> Array:
        """A smooth function's values at the rows, from those at the nodes."""
        return at_nodes

    def scatter(self, at_rows: Array) -> Array:
        """The transpose of `gather`."""
        return at_rows

    def with_cache(self) -> Self:
        """A copy that keeps the nodes' features, if they are few enough."""
        twin = copy.copy(self)
        if twin.cache is None and len(self.nodes) * self.features.count <= MAX_CACHED:
            twin.cache = self.features(self.nodes)
        return twin

    def without_cache(self) -> Self:
        twin = copy.copy(self)
        twin.cache = None
        return twin

    def at(self, X: Array) -> Rows:
        return Rows(self.features, X)

    def holding(self, held: Mapping[int, float]) -> Self:
        twin = self.without_cache()
        twin.nodes = holding(self.nodes, held)
        return twin

    def _parts(self, width: int = 1) -> Iterator[slice]:
        return progress(
            blocks(len(self.nodes), width * self.features.count, BLOCK_ENTRIES), "fitting"
        )

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        if self.cache is not None:
            yield slice(None), self.cache
        else:
            yield from ((part, self.features(self.nodes[part])) for part in self._parts())

    def values(self, coef: Array) -> Array:
        if self.cache is not None:
            return self.gather(self.cache @ coef)
        factor = self.features.factor
        weights = factor.expand(coef[: factor.rank])
        constant = coef[factor.rank :].sum()
        parts = [factor.kernel(self.nodes[part], factor.pivots) @ weights for part in self._parts()]
        return self.gather(np.concatenate(parts) + constant)

    def project(self, weights: Array) -> Array:
        stack = np.array([self.scatter(row) for row in np.atleast_2d(weights)])
        if self.cache is not None:
            result = stack @ self.cache
        else:
            factor = self.features.factor
            total = np.zeros((len(stack), factor.rank))
            for part in self._parts():
                total += stack[:, part] @ factor.kernel(self.nodes[part], factor.pivots)
            result = self.features.extended(factor.whiten(total), stack.sum(axis=1))
        return np.asarray(result.reshape(*weights.shape[:-1], -1))

    def slopes(
        self, columns: Sequence[int], coef: Array, weights: Array, steps: Steps
    ) -> tuple[Iterable[Array], Array]:
        factor = self.features.factor
        node_weights = self.scatter(weights)
        expanded = factor.expand(coef[: factor.rank])
        at_nodes = np.empty((len(columns), len(node_weights)))
        total = np.zeros((len(columns), factor.rank))
        for part in self._parts(4 * len(columns)):
            slopes = self.features.kernel_slopes(self.nodes[part], steps)
            for j, column in enumerate(columns):
                at_nodes[j, part] = slopes[:, :, column] @ expanded
                total[j] += node_weights[part] @ slopes[:, :, column]
        return map(self.gather, at_nodes), self.features.extended(factor.whiten(total), 0.0)

    def gram(self, weights: Array) -> Array:
        total = np.zeros((self.features.count,) * 2)
        for part, features in self._blocks():
            scaled = features * np.sqrt(weights[part, None])
            total += scaled.T @ scaled
        return total

    def quadratic_forms(self, chol: Array) -> Array:
        inverse = lower_inverse(chol)
        parts = []
        for _, features in self._blocks():
            whitened = times_lower(features, inverse)
            parts.append(np.einsum("ij,ij->i", whitened, whitened))
        return self.gather(np.concatenate(parts))
