"""The fitted function."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import confsets as cs
from confsets.toolkit import Array, enforce
from confsets_delta.cells import Cells
from confsets_delta.family import Loss
from confsets_delta.rows import Rows
from confsets_delta.warp import widths_at


@dataclass(frozen=True, eq=False)
class Expansion(cs.FittedFunction):
    """f = Σ coefⱼ φⱼ.

    Attributes
    ----------
    box : (2, d) array
        Each input's lowest and highest value.
    has_prior : bool
        Whether `unseen` parts are wanted: they count only if the target is the true function.
    plain : bool
        Whether the paper's method was asked for, which is the delta method on the scale reported.
    """

    coef: Array
    sample: cs.Sample
    weights: Array
    loss: Loss
    rows: Rows
    cells: Cells
    box: Array
    has_prior: bool
    plain: bool

    @property
    def kernel(self) -> cs.Kernel:
        return self.rows.features.kernel

    @property
    def factor(self) -> cs.Factor:
        return self.rows.features.factor

    def steps(self, X: Array) -> Array:
        """For each point and input, a distance that is short beside the bandwidth and range."""
        span = np.ptp(self.box, axis=0)
        return 0.02 * widths_at(self.kernel, X, np.where(span > 0, span, np.inf))

    def features(self, X: Array) -> Array:
        enforce("values times features in one set", len(X) * len(self.coef), "Ask in batches.")
        return self.rows.features(X)

    def feature_slopes(self, X: Array) -> Array:
        enforce("values times features in one set", X.size * len(self.coef), "Ask in batches.")
        slopes = self.kernel.slopes(X, self.factor.pivots).swapaxes(1, 2)
        whitened = self.factor.whiten(slopes.reshape(-1, self.factor.rank)).reshape(slopes.shape)
        return self.rows.features.extended(whitened, 0.0)

    def mean(self, index: Array, order: int = 0) -> Array:
        return self.loss.mean(index, order)

    def unseen(self, A: Array, B: Array) -> Array:
        left = self.factor.features(A)
        return np.asarray(
            self.kernel(A, B) - left @ (left if B is A else self.factor.features(B)).T
        )

    def with_coef(self, coef: Array) -> Self:
        return replace(self, coef=coef)


def expansion(fit: cs.FittedFunction) -> Expansion:
    if not isinstance(fit, Expansion):
        raise cs.OptionError("The built-in functionals need a family that extends Loss.")
    return fit
