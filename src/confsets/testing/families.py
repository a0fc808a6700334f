"""The conformance check for families of either kind."""

from typing import Any

import numpy as np

from confsets import defaults
from confsets.asymptotic.model import KernelModel
from confsets.interfaces.family import IndexFamily, ParametricFamily
from confsets.interfaces.kernel_family import KernelFamily
from confsets.testing.asserts import (
    checking,
    require,
    require_close,
    require_derivative,
    require_shape,
)
from confsets.toolkit import Array


def check_family(family: ParametricFamily | KernelFamily, X: Any = None) -> None:
    """Check a family's shapes, ranges and derivatives, and that it reaches a worker.

    Parameters
    ----------
    family : ParametricFamily or KernelFamily
    X : (n, d) array, optional
        Inputs that suit the family, without an intercept; by default one, between 0.1 and 2.

    Examples
    --------
    >>> cs.testing.check_family(cs.family("probit"))
    """
    with checking(family, (ParametricFamily, KernelFamily)):
        rng = np.random.default_rng(0)
        inputs = rng.uniform(0.1, 2, (200, 1)) if X is None else np.reshape(X, (len(X), -1))
        if isinstance(family, ParametricFamily):
            _check_parametric(family, inputs, rng)
        else:
            _check_kernel_family(family, inputs, rng)


def _check_parametric(family: ParametricFamily, X: Array, rng: np.random.Generator) -> None:
    if family.takes_intercept:
        X = np.column_stack([np.ones(len(X)), X])
    k = len(family.names([f"x{j + 1}" for j in range(X.shape[1])]))
    start = require_shape(family.start(X), (k,), "start, with one value a name,")
    require(family.admits(start[None], X).all(), "it must admit its own start.")
    thetas = np.vstack([start, start + 0.1 * (np.abs(start) + 0.5) * rng.normal(size=(6, k))])
    thetas = thetas[require_shape(family.admits(thetas, X), (7,), "admits") > 0]
    prob = require_shape(family.prob(thetas, X), (len(thetas), len(X)), "prob")
    require(((prob >= 0) & (prob <= 1)).all(), "prob must lie in [0, 1] wherever it admits θ.")
    singly = np.vstack([family.prob(theta[None], X) for theta in thetas])
    require_close(singly, prob, "prob of a candidate depends on the others in its batch")
    jacobian = require_shape(family.jacobian(thetas[-1:], X), (1, len(X), k), "jacobian")
    for j, unit in enumerate(np.eye(k)):
        require_derivative(
            jacobian[:, :, j],
            lambda h: family.prob(thetas[-1:] + h * unit, X),
            "jacobian",
        )
    if isinstance(family, IndexFamily):
        levels = np.linspace(0.05, 0.95, 7)
        require_close(family.mean(family.link(levels)), levels, "link is not the inverse of mean")
    if (columns := family.sufficient(X)) is not None:
        odds = np.log(prob / (1 - prob)).T
        fitted = columns @ np.linalg.lstsq(columns, odds, rcond=None)[0]
        require_close(fitted, odds, "the log-odds are not linear in the sufficient columns", 1e-6)


def _check_kernel_family(family: Any, X: Array, rng: np.random.Generator) -> None:
    signal = np.sin(3 * (X[:, 0] - X[:, 0].min()) / np.ptp(X[:, 0]))
    y = 1.0 * (
        rng.random(len(X)) < 0.1 + 0.8 * signal if family.binary else rng.poisson(1 + 4 * signal)
    )
    if hasattr(family, "derivatives"):  # it is built from a loss
        t = rng.normal(size=len(y)) + (0 if family.binary or family.linked else y)
        first, second = family.derivatives(y, t)
        require_shape(family.value(y, t), y.shape, "value")
        first, second = (
            require_shape(part, y.shape, "each derivative") for part in (first, second)
        )
        require_derivative(first, lambda h: family.value(y, t + h), "the first derivative")
        require_derivative(
            second, lambda h: family.derivatives(y, t + h)[0], "the second derivative"
        )
        require((second >= 0).all(), "the loss must be convex.")
        require_derivative(family.mean(t, 1), lambda h: family.mean(t + h), "mean(t, 1)")
        require_derivative(family.mean(t, 2), lambda h: family.mean(t + h, 1), "mean(t, 2)")
        require_close(family.link(family.mean(t)), t, "link is not the inverse of mean", 1e-6)
    res = KernelModel(y, X, family).fit(rng=0)
    values = res.conf_set(defaults.VALUES_FUNCTIONAL, at=X[:3])
    require_close(
        values.params.to_numpy(), res.predict(X[:3]), "infer disagrees with the fit", 1e-6
    )
    require((require_shape(values.bse, (3,), "The errors") > 0).all(), "errors must be positive.")
    require(np.corrcoef(res.predict(X), signal)[0, 1] > 0.5, "its fit does not follow the data.")
