"""The features of the sample's rows, as an operator that never holds more than a block."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

import confsets as cs
from confsets.toolkit import Array, blocks, progress, times_lower

MOST_CACHED = 30_000_000


@dataclass(frozen=True, eq=False)
class Features:
    """A kernel's low-rank features, followed by a constant one if there is an intercept."""

    kernel: cs.Kernel
    factor: cs.Factor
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
        whole = np.empty((*values.shape[:-1], self.count))
        whole[..., :-1], whole[..., -1] = values, constant
        return whole

    def __call__(self, X: Array) -> Array:
        return self.extended(self.factor.features(X), 1.0)


class Rows:
    """Products with Φ, the features at the rows.

    Features are computed at `nodes`. Here those are the rows; a subclass interpolates.
    """

    def __init__(self, features: Features, nodes: Array) -> None:
        self.features, self.nodes = features, nodes
        self._cache: Array | None = None

    def gather(self, at_nodes: Array) -> Array:
        """A smooth function's values at the rows, from those at the nodes."""
        return at_nodes

    def spread(self, at_rows: Array) -> Array:
        """The transpose of `gather`."""
        return at_rows

    def remember(self) -> Self:
        """A copy that keeps the nodes' features, if they are few enough."""
        twin = copy.copy(self)
        if twin._cache is None and len(self.nodes) * self.features.count <= MOST_CACHED:
            twin._cache = self.features(self.nodes)
        return twin

    def forget(self, nodes: Array | None = None) -> Self:
        """A copy that keeps no features, with its nodes moved if new ones are given."""
        twin = copy.copy(self)
        twin._cache, twin.nodes = None, self.nodes if nodes is None else nodes
        return twin

    def parts(self, width: int = 1) -> Iterator[slice]:
        return progress(blocks(len(self.nodes), width * self.features.count, 2**20), "fitting")

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        if self._cache is not None:
            yield slice(None), self._cache
        else:
            yield from ((part, self.features(self.nodes[part])) for part in self.parts())

    def values(self, coef: Array) -> Array:
        """Φ @ coef."""
        if self._cache is not None:
            return self.gather(self._cache @ coef)
        factor = self.features.factor
        weights, constant = factor.expand(coef[: factor.rank]), coef[factor.rank :].sum()
        found = [factor.kernel(self.nodes[part], factor.pivots) @ weights for part in self.parts()]
        return self.gather(np.concatenate(found) + constant)

    def project(self, weights: Array) -> Array:
        """weights @ Φ, for (n,) or (k, n) weights."""
        stack = np.array([self.spread(row) for row in np.atleast_2d(weights)])
        if self._cache is not None:
            result = stack @ self._cache
        else:
            factor = self.features.factor
            total = np.zeros((len(stack), factor.rank))
            for part in self.parts():
                total += stack[:, part] @ factor.kernel(self.nodes[part], factor.pivots)
            result = self.features.extended(factor.whiten(total), stack.sum(axis=1))
        return np.asarray(result.reshape(*weights.shape[:-1], -1))

    def gram(self, weights: Array) -> Array:
        """Φᵀ diag(weights) Φ, for weights of 0 or more."""
        total = np.zeros((self.features.count,) * 2)
        for part, features in self._blocks():
            scaled = features * np.sqrt(weights[part, None])
            total += scaled.T @ scaled
        return total

    def leverages(self, root: Array) -> Array:
        """φᵀ(root rootᵀ)⁻¹φ for each row, with `root` lower triangular."""
        from scipy.linalg.lapack import dtrtri

        inverse, found = dtrtri(root, lower=True)[0], []
        for _, features in self._blocks():
            whitened = times_lower(features, inverse)
            found.append(np.einsum("ij,ij->i", whitened, whitened))
        return self.gather(np.concatenate(found))
