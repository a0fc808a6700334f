"""Tests that a term has no effect, and that it does not bend.

A term's score, with the other terms fitted, is turned into components z of unit variance under the
model: first its unpenalised columns, then its kernel's eigenfunctions from the smoothest on. Each
of a few leading sets of components gives an F test of Σz², referred to the sandwich's covariance.
Their p-values are combined by Cauchy's rule. The term's own ridge plays no part, so the tuning
cannot inflate the size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import fdtrc

from confsets.toolkit import Array
from confsets_delta.covariance.freedom import Units
from confsets_delta.linalg import solve_with
from confsets_delta.sets.quantiles import ENDLESS
from confsets_delta.solver import penalised_root

# How many eigenfunctions each set adds to the unpenalised columns, and its weight.
ANY_EFFECT = {0: 0.6, 1: 0.15, 3: 0.15, 7: 0.07, 15: 0.025, 400: 0.005}
BEND = {1: 0.4, 2: 0.25, 4: 0.2, 8: 0.1, 16: 0.04, 400: 0.01}
# The weight of an input's products with the others, in the automatic model.
INTERACTION = 0.15
# Cauchy's rule is exact far in the tail. At 5% it gives nested sets' p-values this much too small.
DEPENDENCE = 1.1
# A direction is dropped if the other terms leave it less than this share of its information.
RESOLUTION = 1e-7
# A wide kernel is mostly a constant and a line, so its bends are a far smaller share.
ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class System:
    """A least-squares problem with a sandwich.

    `pull` is the prior's variance of ridge · coef, `random` is as in `Sandwich`, and `common` as in
    `Satterthwaite`.
    """

    gram: Array
    pulls: Array
    ridge: Array
    meat: Array
    pull: Array
    units: Units | None
    random: Sequence[tuple[slice, float]]
    common: float

    def score(self, tested: Array, others: Array) -> Array:
        """The (k, r) map from sums over the rows to the score of the `tested` columns."""
        transform = np.zeros((len(tested), len(self.gram)))
        transform[np.arange(len(tested)), tested] = 1
        if len(others):
            rest = self.gram[others]
            root = penalised_root(rest[:, others], self.ridge[others], 1.0)
            transform[:, others] = -solve_with(root, rest[:, tested]).T
        return transform

    def components(self, score: Array, tested: Array, kernel: bool = False) -> Array:
        """Uncorrelated combinations of a score, the best determined first.

        A `kernel`'s features keep their scale, which ranks its eigenfunctions by smoothness.
        """
        information = score @ self.gram[:, tested]
        raw = self.gram.diagonal()[tested]
        scale = np.ones(len(raw)) if kernel else 1 / np.sqrt(np.where(raw > 0, raw, 1))
        eigenvalues, eigenvectors = np.linalg.eigh(information * scale * scale[:, None])
        least = max(RESOLUTION * eigenvalues[-1], ROUNDING * raw.max() if kernel else RESOLUTION)
        kept = np.flatnonzero(eigenvalues > least)[::-1]
        return np.asarray((eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T * scale @ score)

    def pvalue(self, components: Array, others: Array) -> float:
        """Σz² over its expectation, as an F with both degrees of freedom by Satterthwaite."""
        known = components[:, others] * np.sqrt(self.pull[others])
        covariance = components @ self.meat @ components.T + known @ known.T
        total, statistic = np.trace(covariance), ((components @ self.pulls) ** 2).sum()
        if not (total > 0 and statistic > 0):
            return float(statistic == 0)
        wobble = 1 / ENDLESS + self.common
        if self.units is not None:
            shares = self.units.summed(((self.units.noise @ components.T) ** 2).sum(axis=1))
            wobble += self.units.wobble @ (shares / (shares.sum() + (known**2).sum())) ** 2
        for span, dof in self.random:
            own = (others >= span.start) & (others < span.stop)
            wobble += ((known[:, own] ** 2).sum() / total) ** 2 / dof
        # Noise in the covariance's estimate makes its eigenvalues look less equal than they are.
        k, observed = len(components), ((covariance / total) ** 2).sum()
        unequal = np.clip(observed - 2 * wobble * (1 - observed), 1 / k, 1)
        return float(fdtrc(1 / unequal, 1 / min(wobble, 0.5), statistic / total))


def combined(pvalues: Sequence[float], weights: Sequence[float]) -> float:
    """The Cauchy combination, whose tail holds under any dependence."""
    if len(pvalues) < 2:
        return pvalues[0] if len(pvalues) else np.nan
    # A p-value next to 1 would cancel the evidence of the others.
    clipped = np.clip(pvalues, 1e-300, 0.9)
    cauchy = np.arctan2(1, np.average(1 / np.tan(np.pi * clipped), weights=weights)) / np.pi
    return 1.0 if min(pvalues) == 1 else float(DEPENDENCE * cauchy)


def pvalues_of(
    system: System, linear: Array, bends: Array, products: Array, others: Array
) -> tuple[int, float, float]:
    """The rank of the unpenalised columns, and the p-values for any effect and for a bend."""
    straight = curved = np.empty((0, len(system.gram)))
    if len(linear):
        straight = system.components(system.score(linear, others), linear)
    lined = np.concatenate([others, linear])
    if len(bends):
        curved = system.components(system.score(bends, lined), bends, kernel=True)
    sets = _sets(ANY_EFFECT if len(straight) else BEND, len(curved))
    pvalues = [system.pvalue(np.vstack([straight, curved[:k]]), others) for k in sets]
    weights = list(sets.values())
    if len(products):
        crossed = system.components(system.score(products, lined), products)
        if len(crossed):
            pvalues, weights = [*pvalues, system.pvalue(crossed, others)], [*weights, INTERACTION]
    sets = _sets(BEND, len(curved))
    bend = combined([system.pvalue(curved[:k], others) for k in sets], list(sets.values()))
    return len(straight), combined(pvalues, weights), bend


def _sets(weights: dict[int, float], available: int) -> dict[int, float]:
    """The sets that there are enough eigenfunctions for."""
    found: dict[int, float] = {}
    for size, weight in weights.items():
        if available or not size:
            found[min(size, available)] = found.get(min(size, available), 0) + weight
    return found
