"""Functionals of the fit as a member of the RKHS: without the intercept, before any link."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from confsets.core.functional import Functional
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.base import NORM, penalised, read_weights
from confsets_delta.linearisation import Linearisation

Member = Callable[[Array], Any]


class InnerProduct(Functional):
    """⟨f, h⟩, for h = Σ weightsⱼ k(·, atⱼ), or for `h`: functions of (n, d) inputs in the RKHS."""

    def __init__(
        self, h: Member | Sequence[Member] | None = None, at: Any = None, weights: Any = None
    ) -> None:
        if (h is None) == (at is None):
            raise OptionError("Give an inner product either h, or at and weights.")
        self.members = [h] if callable(h) else list(h or [])
        self.at, self.weights = at, weights

    def linearise(self, fit: FittedFunction) -> Linearisation:
        factor, unseen = fit.rkhs_factor(), None
        if self.members:
            values = np.array([np.ravel(h(factor.pivots)) for h in self.members], dtype=float)
            if values.shape[1] != factor.rank:
                raise OptionError("h must map (n, d) inputs to n values.")
            derivative = factor.whiten(values)
        else:
            X = fit.encode(self.at)
            weights = read_weights(
                np.ones(len(X)) if self.weights is None else self.weights, len(X)
            )
            derivative = weights @ factor.features(X)
            unseen = fit.weighted_sum(X, weights, which="linear").unseen
        derivative = np.pad(derivative, ((0, 0), (0, len(fit.coef) - factor.rank)))
        names = [f"<f, h{j + 1}>" for j in range(len(derivative))]
        return Linearisation(derivative @ fit.coef, derivative, names, unseen)


class RkhsNorm(Functional):
    """‖f‖, the norm that the penalty measures."""

    def linearise(self, fit: FittedFunction) -> Linearisation:
        coef = fit.coef * penalised(fit)
        return Linearisation(np.array([coef @ coef]), 2 * coef[None], ["RKHS norm"], scale=NORM)
