"""The fitted function of a loss: an expansion in a kernel's low-rank features."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from confsets.core.check import Check
from confsets.core.kernel import Kernel
from confsets.core.sample import Sample
from confsets.limits import enforce
from confsets.toolkit import Array
from confsets_delta.design.cells import Cells
from confsets_delta.design.operator import FitRows
from confsets_delta.design.rows import Rows
from confsets_delta.fitted.evaluator import STEP_SHARE, Evaluator
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.linearisation import Scale, outside_the_data
from confsets_delta.loss import LossFunction
from confsets_kernels.factor import Factor


@dataclass(frozen=True, eq=False)
class LossExpansion(FittedFunction):
    """f = Σ coefⱼ φⱼ, fitted by a loss.

    Attributes
    ----------
    box : (2, d) array
        Each input's lowest and highest value.
    has_prior : bool
        Whether `unseen` parts are wanted: they count only if the target is the true function.
    plugin : bool
        Whether Hable's method was asked for, which is the delta method on the scale reported.
    """

    coef: Array
    sample: Sample
    weights: Array
    loss: LossFunction
    rows: FitRows
    cells: Cells
    box: Array
    has_prior: bool
    plugin: bool

    @abstractmethod
    def steps(self, X: Array) -> Array:
        """For each point and input, a distance that is short beside the bandwidth and range."""

    @abstractmethod
    def unseen_variances(self, X: Array, features: Array) -> Array:
        """The diagonal of `unseen`, given the features at X."""

    def features(self, X: Array) -> Array:
        enforce("values times features in one set", len(X) * len(self.coef), "Ask in batches.")
        return self.rows.features(X)

    def outside(self, X: Array) -> Check:
        return outside_the_data(X, self.box, self.has_prior)

    def cell_features(self) -> Array:
        return self.rows.features(self.cells.points)

    def mean(self, index: Array, order: int = 0) -> Array:
        return self.loss.mean(index, order)

    def with_coef(self, coef: Array) -> Self:
        return replace(self, coef=coef)

    def evaluator(self) -> Evaluator:
        loss = self.loss
        scale = None
        if loss.linked and not self.plugin:
            # The estimate is nearer normal before the link, and its bounds stay in range after it.
            scale = Scale(loss.mean, loss.link, partial(loss.mean, order=1))
        return replace(
            super().evaluator(),
            mean=self.mean if loss.linked else None,
            unseen=self.unseen if self.has_prior else None,
            rows=self.rows,
            steps=self.steps,
            cells=self.cells,
            value_scale=scale,
            offset=self.sample.offset,
            unseen_variances=self.unseen_variances,
        )


@dataclass(frozen=True, eq=False)
class Expansion(LossExpansion):
    """The case of one kernel."""

    rows: Rows

    @property
    def kernel(self) -> Kernel:
        return self.rows.features.kernel

    @property
    def factor(self) -> Factor:
        return self.rows.features.factor

    def steps(self, X: Array) -> Array:
        span = np.ptp(self.box, axis=0)
        widths = np.minimum(self.kernel.narrowest, np.where(span > 0, span, np.inf))
        return np.asarray(STEP_SHARE * widths * np.ones(X.shape))

    def feature_slopes(self, X: Array) -> Array:
        enforce("values times features in one set", X.size * len(self.coef), "Ask in batches.")
        slopes = self.kernel.slopes(X, self.factor.pivots).swapaxes(1, 2)
        whitened = self.factor.whiten(slopes.reshape(-1, self.factor.rank)).reshape(slopes.shape)
        return self.rows.features.extended(whitened, 0.0)

    def unseen(self, A: Array, B: Array) -> Array:
        return self.factor.missed(A, B)

    def unseen_variances(self, X: Array, features: Array) -> Array:
        return np.asarray(self.kernel.diagonal(X) - features**2 @ self.rows.penalty)

    def rkhs_factor(self) -> Factor:
        return self.factor
