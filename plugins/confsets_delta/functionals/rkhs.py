"""Functionals of the fit as a member of the RKHS: without the intercept, before any link."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import confsets as cs
from confsets.toolkit import Array
from confsets_delta.function import expansion
from confsets_delta.functionals.base import NORM, read_weights, unseen_sum

Member = Callable[[Array], Any]


class InnerProduct(cs.Functional):
    """⟨f, h⟩, for h = Σ weightsⱼ k(·, atⱼ), or for `h`: functions of (n, d) inputs in the RKHS."""

    def __init__(
        self, h: Member | Sequence[Member] | None = None, at: Any = None, weights: Any = None
    ) -> None:
        if (h is None) == (at is None):
            raise cs.OptionError("Give an inner product either h, or at and weights.")
        self.members = [h] if callable(h) else list(h or [])
        self.at, self.weights = at, weights

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        fit = expansion(fit)
        factor, unseen = fit.factor, None
        if self.members:
            values = np.array([np.ravel(h(factor.pivots)) for h in self.members], dtype=float)
            if values.shape[1] != factor.rank:
                raise cs.OptionError("h must map (n, d) inputs to n values.")
            derivative = factor.whiten(values)
        else:
            X = fit.encode(self.at)
            weights = read_weights(
                np.ones(len(X)) if self.weights is None else self.weights, len(X)
            )
            derivative, unseen = weights @ factor.features(X), unseen_sum(fit, X, weights)
        derivative = fit.rows.features.extended(derivative, 0.0)
        names = [f"<f, h{j + 1}>" for j in range(len(derivative))]
        return cs.Linearisation(derivative @ fit.coef, derivative, names, unseen)


class RkhsNorm(cs.Functional):
    """‖f‖, the norm that the penalty measures."""

    def linearise(self, fit: cs.FittedFunction) -> cs.Linearisation:
        coef = fit.coef * expansion(fit).rows.features.penalised
        return cs.Linearisation(np.array([coef @ coef]), 2 * coef[None], ["RKHS norm"], scale=NORM)
