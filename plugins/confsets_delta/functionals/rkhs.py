"""Functionals of the fit as a member of the RKHS: without the intercept, before any link."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from confsets.core.functional import Functional
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.base import NORM, read_weights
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
        unseen = None
        if self.members:
            derivative = fit.rkhs_members(self.members) * fit.rkhs_weights()
        else:
            X = fit.encode(self.at)
            weights = read_weights(
                np.ones(len(X)) if self.weights is None else self.weights, len(X)
            )
            derivative = weights @ fit.features(X) * (fit.rkhs_weights() > 0)
            unseen = fit.weighted_sum(X, weights, which="linear").unseen
        names = [f"<f, h{j + 1}>" for j in range(len(derivative))]
        return Linearisation(derivative @ fit.coef, derivative, names, unseen)


class RkhsNorm(Functional):
    r"""‖f‖, the norm that the penalty measures.

    .. math::

        \psi = \beta^\top P \beta, \qquad D = 2 \beta^\top P

    The set is found for this square, and its bounds are rooted.
    """

    def linearise(self, fit: FittedFunction) -> Linearisation:
        weighted = fit.coef * fit.rkhs_weights()
        square = np.array([weighted @ fit.coef])
        return Linearisation(square, 2 * weighted[None], ["RKHS norm"], scale=NORM)
