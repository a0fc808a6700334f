"""The conformance checks for kernel families and functionals."""

import numpy as np

from confsets.conformance import checking, require, require_close, require_derivative, require_shape
from confsets.core.functional import Functional
from confsets.toolkit import Array
from confsets_delta.family import KernelFamily
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.loss import LossFunction
from confsets_delta.model import KernelModel
from confsets_delta.results import KernelResults

# The test data keep probabilities within this range, and means within these shares of the largest.
MEAN_RANGE = (0.1, 0.9)
# What two computations of one number may differ by. A numerical tolerance.
TOLERANCE = 1e-6


def check_kernel_family(family: KernelFamily, X: Array, rng: np.random.Generator) -> None:
    """Check a loss's derivatives, and that the family's fit follows simple data."""
    signal = np.sin(2 * (X[:, 0] - X[:, 0].min()) / np.ptp(X[:, 0]))
    low, high = MEAN_RANGE
    if family.binary:
        y = 1.0 * (rng.random(len(X)) < low + (high - low) * signal)
    else:
        y = 1.0 + rng.poisson(1 + 4 * signal)
    if isinstance(family, LossFunction):
        _check_loss(family, y, rng)
    res = KernelModel(y, X, family).fit(rng=0)
    _check_function(res.fitted_function, X[:5])
    values = res.conf_set("values", at=X[:3])
    require_close(
        values.params.to_numpy(), res.predict(X[:3]), "infer disagrees with the fit", TOLERANCE
    )
    require((require_shape(values.bse, (3,), "The errors") > 0).all(), "errors must be positive.")
    require_shape(res.summary().table[["estimate", "std err"]], (X.shape[1], 2), "The slopes")
    require(np.corrcoef(res.predict(X), signal)[0, 1] > 0.5, "its fit does not follow the data.")


def _check_loss(loss: LossFunction, y: Array, rng: np.random.Generator) -> None:
    t = rng.normal(size=len(y)) + (0 if loss.binary else y)
    if loss.linked:  # which may be defined on only part of the line
        t = loss.link(rng.uniform(*MEAN_RANGE, len(y)) * y.max())
    score, curvature = loss.derivatives(y, t)
    require_shape(loss.value(y, t), y.shape, "value")
    score = require_shape(score, y.shape, "each derivative")
    curvature = require_shape(curvature, y.shape, "each derivative")
    require_derivative(score, lambda h: loss.value(y, t + h), "the first derivative")
    require_derivative(curvature, lambda h: loss.derivatives(y, t + h)[0], "the second derivative")
    require((curvature >= 0).all(), "the loss must be convex.")
    require_close(loss.link(loss.mean(t)), t, "link is not the inverse of mean", TOLERANCE)


def _check_function(fit: FittedFunction, X: Array) -> None:
    features = require_shape(fit.features(X), (len(X), len(fit.coef)), "features")
    slopes = require_shape(fit.feature_slopes(X), (*X.shape, len(fit.coef)), "feature_slopes")
    for j, step in enumerate(np.diag(fit.sample.X.std(axis=0))):
        require_derivative(
            slopes[:, j] @ fit.coef * step[j],
            lambda h: fit.features(X + h * step) @ fit.coef,
            "feature_slopes",
        )
    t = features @ fit.coef
    require_derivative(fit.mean(t, 1), lambda h: fit.mean(t + h), "mean(t, 1)")
    require_derivative(fit.mean(t, 2), lambda h: fit.mean(t + h, 1), "mean(t, 2)")


def check_functional(functional: Functional, results: KernelResults | None = None) -> None:
    """Check a functional's shapes and derivative, and that it reaches a worker.

    Parameters
    ----------
    functional : Functional
    results : KernelResults, optional
        A fit that suits it. By default a continuous and a binary response are tried, on one input
        `x1` between 0 and 5.

    Examples
    --------
    It raises `PluginError` at the first check that fails, and otherwise returns nothing:

    >>> import confsets as cs
    >>> class Bend(cs.Functional):
    ...     def linearise(self, fit):
    ...         return fit.weighted_sum(fit.encode([1.0, 2.0, 3.0]), values=[1, -2, 1])
    >>> cs.testing.check_functional(Bend())
    """
    with checking(functional, Functional):
        rng = np.random.default_rng(0)
        x = rng.uniform(0, 5, 300)
        y = 1 + np.sin(x) + 0.5 * rng.normal(size=len(x))
        for res in [results] if results else [KernelModel(r, x).fit(rng=0) for r in (y, y > 1)]:
            _check_linearisation(functional, res, rng)


def _check_linearisation(
    functional: Functional, res: KernelResults, rng: np.random.Generator
) -> None:
    fit = res.fitted_function
    linear = functional.linearise(fit)
    k = np.size(linear.value)
    require_shape(linear.value, (k,), "The value")
    derivative = require_shape(linear.derivative, (k, len(fit.coef)), "The derivative")
    require(linear.names is None or len(linear.names) == k, "it needs one name a value.")
    for move in rng.normal(size=(3, len(fit.coef))) * np.abs(fit.coef).mean():
        require_derivative(
            derivative @ move,
            lambda h: functional.linearise(fit.with_coef(fit.coef + h * move)).value,
            "its derivative",
        )
    require_shape(res.conf_set(functional).conf_int(), (k, 2), "Its intervals")
