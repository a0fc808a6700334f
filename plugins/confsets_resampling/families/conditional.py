"""The logit model with an intercept for each stratum, given each stratum's events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.families.strata import Strata

# Numerical: the step of a central difference in any row's log-odds. It is near the cube root of the
# machine's precision.
STEP = 1e-5
# Derived: the differences resolve an information of STEP³, and are taken in units of STEP².
MIN_EIGENVALUE = STEP**2 * STEP**3


@dataclass(frozen=True, eq=False)
class Conditional(ParametricFamily):
    r"""The logit model given each stratum's total, which removes the strata's intercepts.

    .. math:: p_c(\theta) = E_\theta(y_c \mid \text{totals}) / t_c

    The distribution is that of `Strata`. The family is defined only at the rows of `design`, which
    is centred within the strata.
    """

    strata: Strata
    design: Array
    offset: Array
    log_odds = True

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        return list(columns)

    def index(self, thetas: Array) -> Array:
        # Unlike BLAS, einsum rounds a candidate alike in any batch.
        return np.asarray(np.einsum("gk,nk->gn", thetas, self.design) + self.offset)

    def prob(self, thetas: Array, X: Array) -> Array:
        _, means = self.strata.moments(self.index(thetas))
        return np.asarray(means / self.strata.trials)

    @cached_property
    def _steps(self) -> Array:
        return np.asarray(STEP / abs(self.design).max(axis=0))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        count, k = thetas.shape
        ends = thetas + np.multiply.outer([-1, 1], np.diag(self._steps))[:, :, None]
        below, above = self.prob(ends.reshape(-1, k), X).reshape(2, k, count, -1)
        return np.asarray(np.moveaxis(above - below, 0, 2) / (2 * self._steps))

    def information_sqrt(self, theta: Array) -> Array:
        """A (k, k) matrix R such that RᵀR is the conditional information, Xᵀ ∂E(y)/∂θ."""
        weighted = self.design.T * self.strata.trials
        information = weighted @ self.jacobian(theta[None], self.design)[0]
        units = self._steps[:, None] * self._steps
        eigenvalues, eigenvectors = np.linalg.eigh((information + information.T) / 2 * units)
        eigenvalues = eigenvalues.clip(MIN_EIGENVALUE)
        return np.asarray((eigenvectors * np.sqrt(eigenvalues)).T / self._steps)

    def linear_columns(self, X: Array) -> Array:
        return self.design

    def with_offset(self, offset: Array | None) -> Self:
        return self

    def expanded(self) -> Conditional:
        """The same family, with a row for each trial."""
        rows = np.repeat(np.arange(len(self.design)), self.strata.trials.astype(int))
        return Conditional(self.strata.expanded(), self.design[rows], self.offset[rows])
