"""The fit at new rows. Pointwise intervals are found a block at a time, so any number fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from confsets.core.check import Check, diagnostics_table
from confsets.core.functional import Functional
from confsets.data.parameters import optional_alpha
from confsets.report.prediction import Prediction
from confsets.toolkit import Array, blocks, one_thread, progress
from confsets_delta.family import KernelFit
from confsets_delta.fitted import sums
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.inference import DegreesOfFreedom, Inference
from confsets_delta.linearisation import Linearisation
from confsets_delta.sets.wald import WaldSet


class KernelPrediction(Prediction):
    """A kernel fit's mean at new inputs; see `Prediction`.

    Attributes
    ----------
    predicted_mean, se_mean : (q,) array
        The fitted mean, and its standard error.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> res.get_prediction({"income": [1000]}).conf_int().round(-1)
       lower  upper
    0  630.0  670.0
    """

    def __init__(
        self,
        values: WaldSet,
        index: pd.Index,
        jointly: Callable[[], WaldSet] | None = None,
        observed: Callable[[float], Array] | None = None,
    ) -> None:
        """`jointly` gives the values with their correlations, if `values` lacks them.

        `observed` gives the intervals for new observations at an α.
        """
        self._values, self._jointly, self._observed, self.index = values, jointly, observed, index
        self.predicted_mean, self.se_mean = values.estimate.copy(), values.errors

    @cached_property
    def _joint(self) -> WaldSet:
        return self._jointly() if self._jointly else self._values

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The fit's checks, and how many of the new inputs lie outside the data."""
        return diagnostics_table(self._values.checks)

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        return (self._joint if simultaneous else self._values).bounds(alpha, simultaneous)

    def summary_frame(
        self, alpha: float | None = None, simultaneous: bool = False, observation: bool = False
    ) -> pd.DataFrame:
        """The mean, its error and its interval; with `simultaneous`, a band over all the inputs.

        With `observation`, each row also has a pointwise interval for a new response there.
        """
        alpha = optional_alpha(alpha)
        table = np.column_stack(
            [self.predicted_mean, self.se_mean, self.bounds(alpha, simultaneous)]
        )
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        if observation and self._observed:
            table = np.hstack([table, self._observed(alpha or self._values.alpha)])
            names += ["obs_ci_lower", "obs_ci_upper"]
        return pd.DataFrame(table, self.index, names, copy=False)


class Unchecked(Linearisation):
    """A block of a larger set, which is checked whole."""

    def checks(self, box: Array, has_prior: bool) -> list[Check]:
        return []


@dataclass(frozen=True, eq=False)
class Means(Functional):
    """The mean at encoded rows. Unless `joint`, the values' correlations may be left out."""

    X: Array
    offset: Array
    joint: bool

    def linearise(self, fit: FittedFunction) -> Linearisation:
        linear = sums.each_value(fit.evaluator(), self.X, self.offset, self.joint)
        return Unchecked(**vars(replace(linear, names=[""] * len(self.X))))


@dataclass(frozen=True, eq=False)
class EachOwn(DegreesOfFreedom):
    """One number for each value."""

    values: Array | float = np.inf
    skew: Array | float = 0.0

    def skews(self) -> Array | float:
        return self.skew

    def each(self) -> Array | float:
        return self.values


def pointwise(fit: KernelFit, X: Array, offset: Array) -> Inference:
    """Each row's estimate, variance and degrees of freedom, and nothing that ties them together."""
    found = np.empty((4, len(X)))
    with one_thread():
        for part in progress(blocks(len(X), len(fit.function.coef)), "predicting"):
            block = fit.infer(Means(X[part], offset[part], joint=False))
            found[0, part], found[1, part] = block.estimate, block.variance
            found[2, part], found[3, part] = block.df.each(), block.df.skews()
    checks = [fit.function.outside(X)]
    df = EachOwn(values=found[2], skew=found[3])
    scale = fit.function.evaluator().value_scale
    scale = scale.at(offset) if scale and block.scale else block.scale
    return Inference(found[0], np.empty((len(X), 0)), [], df, found[1], scale, checks=checks)
