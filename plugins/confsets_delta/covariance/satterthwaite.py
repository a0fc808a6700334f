"""The degrees of freedom of a sandwich covariance, by Satterthwaite's method.

A value that rests on few rows has a variance estimated from few residuals. The formulas match the
first two moments of that estimate to a χ² or a Wishart distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from confsets.toolkit import Array, blocks
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.inference import DegreesOfFreedom
from confsets_delta.linalg import RANK_TOLERANCE, TINY
from confsets_delta.solver import Solution

# Not 1, since a variance that rests on one residual is already enlarged for its leverage. A
# judgement, checked by kernel_problems.py.
MIN_DOF = 2.0
# An estimate more skewed than this is past what an expansion can correct. A judgement, checked by
# kernel_problems.py.
MAX_SKEWNESS = 1.5


@dataclass(frozen=True, eq=False)
class VarianceComponents:
    """The independent units, rows or clusters, from which a covariance is estimated.

    Attributes
    ----------
    meat_sqrt : (q, r) array
        For each cell of n rows, √n σφ, where σ² is the model's variance of L′.
    groups : (q,) int array or None
        Each cell's unit, if cells share one.
    inverse_dof : array
        For each unit, one over the degrees of freedom of its own variance.
    """

    meat_sqrt: Array
    groups: Array | None
    inverse_dof: Array

    def summed(self, values: Array) -> Array:
        """(q, k) values, summed within the units."""
        if self.groups is None:
            return values
        order = np.argsort(self.groups, kind="stable")
        starts = np.flatnonzero(np.diff(self.groups[order], prepend=-1))
        return np.add.reduceat(values[order], starts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Satterthwaite(DegreesOfFreedom):
    """The degrees of freedom and the skewness of the values that have this `influence`.

    Sums over the rows are taken over the fit's `cells`, each of which stands for like rows.

    Attributes
    ----------
    value : float
        The most that the degrees of freedom can be, whatever the design.
    variances : (q,) array
        σ², the model's variance of L′ in each cell.
    kappa : (q,) array
        κ, the variance of its estimate over that for normal errors and a known Hessian.
    influence : (k, r) array
        A = DH⁻¹.
    penalty_variance, unspanned
        The diagonals of Q and τ²U: the prior's part of the variance, which counts as known.
    random_parts : sequence
        For each random effect, a root of its part of the covariance, and its degrees of freedom.
    scale_inverse_dof : float
        One over the degrees of freedom of a factor that scales the whole variance.
    noise_skewness : float
        g, the skewness of one row's noise.
    """

    function: LossExpansion
    variances: Array
    kappa: Array
    penalty_variance: Array
    influence: Array
    unspanned: Array
    random_parts: Sequence[tuple[Array, float]] = ()
    scale_inverse_dof: float = 0.0
    noise_skewness: float = 0.0

    @classmethod
    def of(cls, function: LossExpansion, solution: Solution, row_kappa: Array | None) -> Self:
        """The part that all functionals share. `Sandwich.infer` fills in the rest."""
        cells = function.cells
        variances, kappa = score_variances(function, solution)
        if cells.groups is not None:
            kappa = np.ones(len(kappa))
        kappa *= curvature_kappa(function, solution)
        if row_kappa is not None:
            kappa *= cells.sums(function.weights * row_kappa) / cells.counts
        return cls(
            function=function,
            variances=variances,
            kappa=kappa,
            penalty_variance=np.empty(0),
            influence=np.empty(0),
            unspanned=np.empty(0),
        )

    def mapped(self, matrix: Array) -> Self:
        return replace(
            self,
            influence=matrix @ self.influence,
            unspanned=matrix**2 @ self.unspanned,
            random_parts=[(matrix @ root, dof) for root, dof in self.random_parts],
        )

    def components(self, features: Array) -> VarianceComponents:
        """The independent units, given the features at the cells."""
        cells = self.function.cells
        counts = cells.counts / cells.share
        meat_sqrt = features * np.sqrt(self.variances * counts)[:, None]
        if cells.groups is None:
            return VarianceComponents(meat_sqrt, None, self.kappa / counts)
        inverse_dof = np.full(cells.groups.max() + 1, self.kappa[0])
        return VarianceComponents(meat_sqrt, cells.groups, inverse_dof)

    def _clipped(self, inverse_dof: Array | float) -> Array:
        """ν from 1/ν, with the common scale's part, between 2 and the units less one."""
        groups = self.function.sample.groups
        units_less_one = self.function.weights.sum() - 1 if groups is None else groups.max()
        most = min(self.value, float(units_less_one))
        inverse_dof = inverse_dof + self.scale_inverse_dof
        return np.asarray(1 / np.clip(inverse_dof, 1 / most, 1 / min(MIN_DOF, most)))

    def each(self) -> Array:
        r"""The degrees of freedom ν of each value, whose row of A gives aᵢ = Aφᵢ.

        .. math::

            \frac{1}{\nu} = \sum_g \kappa_g \Bigl(\frac{\sum_{i \in g} \sigma_i^2 a_i^2}{T}\Bigr)^2
            + \sum_r \frac{(B_r / T)^2}{\nu_r} + \frac{1}{\nu_0}

        .. math::

            T = \sum_i \sigma_i^2 a_i^2 + A Q A^\top + \tau^2 U + \sum_r B_r

        g runs over the rows or the clusters, and r over the `random_parts`. 1/ν₀ is
        `scale_inverse_dof`. ν is clipped to between 2 and the number of units less one.
        """
        return self._moments[0]

    def skews(self) -> Array | float:
        r"""The skewness γ of each value, with the symbols of `each`, clipped to ±1.5.

        .. math::

            \gamma = g \sum_i \sigma_i^3 a_i^3 \big/ T^{3/2}
        """
        if not self.noise_skewness:
            return 0.0
        return self._moments[1].clip(-MAX_SKEWNESS, MAX_SKEWNESS)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """ν and γ, which share one pass over the cells.

        `loadings` are the σᵢaᵢ, `total` is T, and `units.inverse_dof` is κ over the number of units
        that a cell stands for. Arrays are reused, since there is a column for each value.
        """
        cells = self.function.cells
        units = self.components(self.function.cell_features())
        random = [((root**2).sum(axis=1), dof) for root, dof in self.random_parts]
        prior_part = self.influence**2 @ self.penalty_variance + self.unspanned
        prior_part = prior_part + sum(variance for variance, _ in random)
        inverse_dof = np.empty(len(prior_part))
        skewness = np.zeros(len(prior_part))
        for part in blocks(len(prior_part), len(units.meat_sqrt), 2**16):
            loadings = units.meat_sqrt @ self.influence[part].T
            if self.noise_skewness:
                cubes = loadings * loadings * loadings
                skewness[part] = np.sqrt(cells.share / cells.counts) @ cubes
            shares = units.summed(np.square(loadings, out=loadings))
            total = prior_part[part] + shares.sum(axis=0)
            total[total <= 0] = 1
            shares /= total
            skewness[part] *= self.noise_skewness / total / np.sqrt(total)
            inverse_dof[part] = units.inverse_dof @ np.square(shares, out=shares)
            inverse_dof[part] += sum(
                (variance[part] / total) ** 2 / dof for variance, dof in random
            )
        return self._clipped(inverse_dof), skewness

    def joint(self) -> float:
        r"""The degrees of freedom of k values together. For k = 1 it is `each`.

        .. math::

            \frac{1}{\nu} = \frac{\sum_g \kappa_g \{(\operatorname{tr} S_g)^2 + \operatorname{tr}
            S_g^2\} + 2 \sum_r \operatorname{tr} (T^{-1} B_r)^2 / \nu_r}{k(k + 1)} + \frac{1}{\nu_0}

        .. math::

            S_g = T^{-1} \sum_{i \in g} \sigma_i^2 a_i a_i^\top
        """
        k = len(self.influence)
        units = self.components(self.function.cell_features())
        loadings = units.meat_sqrt @ self.influence.T
        total = loadings.T @ loadings + (self.influence * self.penalty_variance) @ self.influence.T
        total += sum(root @ root.T for root, _ in self.random_parts)
        eigenvalues, eigenvectors = np.linalg.eigh(total + np.diag(self.unspanned))
        floor = RANK_TOLERANCE * eigenvalues[-1] + TINY
        whitener = eigenvectors / np.sqrt(np.maximum(eigenvalues, floor))
        loadings = loadings @ whitener
        traces = units.summed((loadings**2).sum(axis=1))
        traces_of_squares = traces**2
        if units.groups is not None:
            members = [loadings[units.groups == g] for g in range(len(traces))]
            traces_of_squares = np.array([_trace_of_square(member) for member in members])
        variability = units.inverse_dof @ (traces**2 + traces_of_squares)
        for root, dof in self.random_parts:  # one variance scales the whole of its share
            share = whitener.T @ root @ root.T @ whitener
            variability += 2 * (share**2).sum() / dof
        return float(self._clipped(variability / (k * (k + 1))))


def _trace_of_square(matrix: Array) -> float:
    """tr (MᵀM)², from the smaller of MᵀM and MMᵀ."""
    gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    return float((gram**2).sum())


def variance_function(function: LossExpansion, solution: Solution) -> Array:
    """mᵢ, the model's variance of L′ at each row up to a factor: 1 or, with a link, L″ᵢ."""
    sample = function.sample
    shape = solution.curvature if function.loss.linked else np.broadcast_to(1.0, sample.y.shape)
    averaged = sample.response.averaged and sample.importance is not None
    return np.asarray(shape / sample.importance) if averaged else shape


def score_variances(function: LossExpansion, solution: Solution) -> tuple[Array, Array]:
    r"""Each cell's mean σᵢ², and the κ that uneven sampling weights give the cell.

    .. math::

        \sigma_i^2 = m_i \sum_l L_l'^2 \Big/ \sum_l m_l

    m is `variance_function`.
    """
    weights, cells, importance = function.weights, function.cells, function.sample.importance
    shape = variance_function(function, solution)
    score = solution.score
    dispersion = np.einsum("i,i,i", weights, score, score) / (weights @ shape + TINY)
    kappa = np.ones(len(cells.counts))
    if importance is None and not function.loss.linked:
        return np.full(len(cells.counts), dispersion), kappa
    parts = weights * shape
    if importance is not None:
        parts = parts * importance
    sums = cells.sums(parts)
    if importance is not None:
        squares = cells.sums(parts**2 / function.sample.frequencies)
        kappa = squares * cells.counts / (sums**2 + TINY)
    return dispersion * sums / cells.counts, kappa


def curvature_kappa(function: LossExpansion, solution: Solution) -> float:
    r"""The factor on κ for a loss that is no likelihood, whose Hessian moves with the response.

    .. math::

        \max\bigl\{1,\ 2 \operatorname{var}(L'') / \operatorname{mean}(L'')^2\bigr\}
    """
    if function.loss.exponential_family:
        return 1.0
    weights, curvature = function.weights, solution.curvature
    ratio = weights @ curvature**2 * weights.sum() / (weights @ curvature + TINY) ** 2
    return max(1.0, 2 * float(ratio - 1))
