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
from confsets_delta.covariance.satterthwaite import VarianceComponents
from confsets_delta.linalg import TINY, cholesky_solve
from confsets_delta.sets.quantiles import INFINITE_DOF
from confsets_delta.solver import penalised_cholesky

# How many eigenfunctions each set adds to the unpenalised columns, with the set's weight; 400 is
# all of them. Then the same for a bend, and the weight of an input's products with the others.
# Calibrated on kernel_terms.py.
ANY_EFFECT = {0: 0.6, 1: 0.15, 3: 0.15, 7: 0.07, 15: 0.025, 400: 0.005}
BEND = {1: 0.4, 2: 0.25, 4: 0.2, 8: 0.1, 16: 0.04, 400: 0.01}
INTERACTION = 0.15
# Cauchy's rule is exact far in the tail. At 5% it gives nested sets' p-values this much too small.
# Calibrated on kernel_terms.py.
DEPENDENCE = 1.1
# A p-value next to 1 would cancel the evidence of the others, so they are capped here. A judgement,
# checked by kernel_terms.py.
MAX_PVALUE = 0.9
# A direction is dropped if the other terms leave it less than this share of its information. A
# numerical tolerance.
RESOLUTION = 1e-7
# The same for a wide kernel, which is mostly a constant and a line, so that its bends are a far
# smaller share.
KERNEL_RESOLUTION = 1e-11


@dataclass(frozen=True, eq=False)
class ScoreSystem:
    """The working least-squares problem, with the sandwich's meat M.

    `penalty_variance` is the diagonal of Q. It and `random` are as in `Sandwich`, and
    `scale_inverse_dof` is as in `Satterthwaite`.
    """

    gram: Array
    rhs: Array
    ridge: Array
    meat: Array
    penalty_variance: Array
    units: VarianceComponents | None
    random: Sequence[tuple[slice, float]]
    scale_inverse_dof: float

    def score(self, tested: Array, others: Array) -> Array:
        r"""The matrix that takes b to the score of the `tested` T, with the `others` O fitted.

        .. math::

            u = b_T - G_{TO} \bigl(G_{OO} + \operatorname{diag}(\rho_O)\bigr)^{-1} b_O

        G is `gram` and b is `rhs`.
        """
        transform = np.zeros((len(tested), len(self.gram)))
        transform[np.arange(len(tested)), tested] = 1
        if len(others):
            rest = self.gram[others]
            chol = penalised_cholesky(rest[:, others], self.ridge[others], 1.0)
            transform[:, others] = -cholesky_solve(chol, rest[:, tested]).T
        return transform

    def components(self, score: Array, tested: Array, kernel: bool = False) -> Array:
        """Uncorrelated combinations of a score, the best determined first.

        A `kernel`'s features keep their scale, which ranks its eigenfunctions by smoothness.
        """
        information = score @ self.gram[:, tested]
        diagonal = self.gram.diagonal()[tested]
        scale = (
            np.ones(len(diagonal)) if kernel else 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        )
        eigenvalues, eigenvectors = np.linalg.eigh(information * scale * scale[:, None])
        threshold = max(
            RESOLUTION * eigenvalues[-1],
            KERNEL_RESOLUTION * diagonal.max() if kernel else RESOLUTION,
        )
        kept = np.flatnonzero(eigenvalues > threshold)[::-1]
        return np.asarray((eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T * scale @ score)

    def pvalue(self, components: Array, others: Array) -> float:
        r"""The p-value of the k `components` z, whose sandwich covariance is C.

        .. math::

            \frac{\sum z^2}{\operatorname{tr} C} \sim F(d, \nu), \qquad
            \frac{1}{d} = \operatorname{clip}\Bigl(e - \frac{2 (1 - e)}{\nu}, \frac{1}{k}, 1\Bigr),
            \qquad e = \frac{\operatorname{tr} C^2}{(\operatorname{tr} C)^2}

        ν is Satterthwaite's degrees of freedom for tr C, and at least 2. Noise in C makes its
        eigenvalues look less equal than they are, which the second term in 1/d takes back.
        """
        prior_sqrt = components[:, others] * np.sqrt(self.penalty_variance[others])
        covariance = components @ self.meat @ components.T + prior_sqrt @ prior_sqrt.T
        total = np.trace(covariance)
        statistic = ((components @ self.rhs) ** 2).sum()
        if not (total > 0 and statistic > 0):
            return float(statistic == 0)
        inverse_dof = 1 / INFINITE_DOF + self.scale_inverse_dof
        if self.units is not None:
            shares = self.units.summed(((self.units.meat_sqrt @ components.T) ** 2).sum(axis=1))
            inverse_dof += (
                self.units.inverse_dof @ (shares / (shares.sum() + (prior_sqrt**2).sum())) ** 2
            )
        for span, dof in self.random:
            own = (others >= span.start) & (others < span.stop)
            inverse_dof += ((prior_sqrt[:, own] ** 2).sum() / total) ** 2 / dof
        estimated = ((covariance / total) ** 2).sum()
        inverse_rank = np.clip(
            estimated - 2 * inverse_dof * (1 - estimated), 1 / len(components), 1
        )
        return float(fdtrc(1 / inverse_rank, 1 / min(inverse_dof, 0.5), statistic / total))


def cauchy_combination(pvalues: Sequence[float], weights: Sequence[float]) -> float:
    r"""The Cauchy combination of p-values, whose tail holds under any dependence.

    .. math::

        p = \frac{1.1}{\pi} \operatorname{arccot} \frac{\sum_l w_l \cot\{\pi \min(p_l,
        0.9)\}}{\sum_l w_l}
    """
    if len(pvalues) < 2:
        return pvalues[0] if len(pvalues) else np.nan
    clipped = np.clip(pvalues, TINY, MAX_PVALUE)
    cauchy = np.arctan2(1, np.average(1 / np.tan(np.pi * clipped), weights=weights)) / np.pi
    return 1.0 if min(pvalues) == 1 else float(DEPENDENCE * cauchy)


def pvalues_of(
    system: ScoreSystem, linear: Array, bends: Array, products: Array, others: Array
) -> tuple[int, float, float]:
    """The rank of the unpenalised columns, and the p-values for any effect and for a bend."""
    straight = curved = np.empty((0, len(system.gram)))
    if len(linear):
        straight = system.components(system.score(linear, others), linear)
    others_and_linear = np.concatenate([others, linear])
    if len(bends):
        curved = system.components(system.score(bends, others_and_linear), bends, kernel=True)
    sets = _sets(ANY_EFFECT if len(straight) else BEND, len(curved))
    pvalues = [system.pvalue(np.vstack([straight, curved[:k]]), others) for k in sets]
    weights = list(sets.values())
    if len(products):
        crossed = system.components(system.score(products, others_and_linear), products)
        if len(crossed):
            pvalues.append(system.pvalue(crossed, others))
            weights.append(INTERACTION)
    sets = _sets(BEND, len(curved))
    bend = cauchy_combination(
        [system.pvalue(curved[:k], others) for k in sets], list(sets.values())
    )
    return len(straight), cauchy_combination(pvalues, weights), bend


def _sets(weights: dict[int, float], available: int) -> dict[int, float]:
    """The sets that there are enough eigenfunctions for."""
    merged: dict[int, float] = {}
    for size, weight in weights.items():
        if available or not size:
            merged[min(size, available)] = merged.get(min(size, available), 0) + weight
    return merged
