"""Integrals of the fit over a box, given in the raw columns."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.stats.qmc import Sobol

from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.base import NORM, OnScale
from confsets_delta.linearisation import Linearisation

# The nodes of the quadrature, and fewer for the unseen part, which is a small correction that costs
# their square. A choice of speed or memory.
NODES = 2**14
COARSE_NODES = 2**9
# Up to this many inputs the rule is Gauss-Legendre, with at most so many nodes an axis and about so
# many a panel.
MAX_GAUSS_INPUTS = 4
MAX_AXIS_NODES = 2048
PANEL_NODES = 16


def _unit_rule(d: int, nodes: int) -> tuple[Array, Array]:
    """Gauss-Legendre panels on the unit cube, or Sobol' points in more than four dimensions."""
    if d > MAX_GAUSS_INPUTS:
        return Sobol(d, scramble=False).random(nodes) + 0.5 / nodes, np.full(nodes, 1 / nodes)
    each = min(round(nodes ** (1 / d)), MAX_AXIS_NODES)
    panels = max(each // PANEL_NODES, 1)
    x, w = np.polynomial.legendre.leggauss(each // panels)
    x = ((np.arange(panels)[:, None] + (x + 1) / 2) / panels).ravel()
    w = np.tile(w / 2 / panels, panels)
    places = np.indices((len(x),) * d).reshape(d, -1).T
    return x[places], w[places].prod(axis=1)


class OverBox(OnScale):
    """A functional of the fit over the box from `lower` to `upper`."""

    def __init__(self, lower: Any, upper: Any, which: str) -> None:
        super().__init__(which)
        self.lower, self.upper = lower, upper

    def _corner(self, fit: FittedFunction, given: Any, side: int) -> Array:
        design = fit.sample.design
        spans = [variable.span for variable in design.variables.values() if variable.span]
        if len(spans) < len(design.variables):
            raise OptionError("An integral needs every input to be numeric.")
        if given is None:
            return np.array(spans)[:, side]
        if np.isscalar(given):
            given = [given] * len(spans)
        if len(fit.encode(given)) != 1:
            raise OptionError("lower and upper must each be one point.")
        return np.asarray(design.frame(given)[list(design.variables)].to_numpy(float)[0])

    def box(self, fit: FittedFunction) -> Array:
        box = np.array([self._corner(fit, self.lower, 0), self._corner(fit, self.upper, 1)])
        if not (box[0] < box[1]).all():
            raise OptionError(f"lower must be below upper in every input; got {box.tolist()}.")
        return box

    def rule(self, fit: FittedFunction, nodes: int) -> tuple[Array, Array]:
        low, high = self.box(fit)
        points, weights = _unit_rule(len(low), nodes)
        return fit.encode(low + (high - low) * points), np.prod(high - low) * weights[None]


class Integral(OverBox):
    """The integral of the fit from `lower` to `upper`; by default over the data's range."""

    def __init__(self, lower: Any = None, upper: Any = None, which: str = "mean") -> None:
        super().__init__(lower, upper, which)

    def linearise(self, fit: FittedFunction) -> Linearisation:
        X, weights = self.rule(fit, NODES)
        coarse = self.rule(fit, COARSE_NODES)
        linear = fit.weighted_sum(X, weights, names=["integral"], which=self.which, coarse=coarse)
        return replace(linear, points=fit.encode(self.box(fit)))


class L2Norm(OverBox):
    r"""The L² norm from `lower` to `upper` of the function in the RKHS, without the intercept.

    .. math::

        \psi = \int f^2, \qquad D = 2 \int f \varphi^\top

    The set is found for this square, and its bounds are rooted.
    """

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        super().__init__(lower, upper, "linear")

    def linearise(self, fit: FittedFunction) -> Linearisation:
        X, weights = self.rule(fit, NODES)
        features = fit.without_intercept(fit.features(X))
        f = features @ fit.coef
        value = weights @ f**2
        derivative = 2 * (weights * f) @ features
        X, weights = self.rule(fit, COARSE_NODES)
        weights = 2 * weights * (fit.without_intercept(fit.features(X)) @ fit.coef)
        unseen = fit.weighted_sum(X, weights, which="linear").unseen
        corners = fit.encode(self.box(fit))
        return Linearisation(value, derivative, ["L2 norm"], unseen, scale=NORM, points=corners)
