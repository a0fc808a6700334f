"""The conformance checks for kernels and functionals."""

import numpy as np

from confsets.asymptotic.model import KernelModel
from confsets.asymptotic.results import KernelResults
from confsets.interfaces.functional import Functional
from confsets.interfaces.kernel import Kernel
from confsets.testing.asserts import (
    checking,
    require,
    require_close,
    require_derivative,
    require_shape,
)
from confsets.toolkit import Array


def check_kernel(kernel: Kernel, inputs: int | None = None) -> None:
    """Check a kernel's shape, symmetry, definiteness and gradient, and that it reaches a worker.

    Parameters
    ----------
    kernel : Kernel
    inputs : int, optional
        The number of input columns to try; by default 1 and 3, or that of its bandwidths.

    Examples
    --------
    >>> cs.testing.check_kernel(cs.kernel("matern52") * cs.kernel("linear"))
    """
    with checking(kernel, Kernel):
        rng = np.random.default_rng(0)
        count = inputs or np.size(kernel.narrowest)
        for d in [count] if inputs or count > 1 else [1, 3]:
            for spread in (0.3, 1.0, 2.0):
                _check_matrix(kernel, spread * kernel.narrowest * rng.normal(size=(80, d)))


def _check_matrix(kernel: Kernel, X: Array) -> None:
    A, B = X[:5], X[5:12]
    cross = require_shape(kernel(A, B), (5, 7), "The matrix of 5 points by 7")
    gram = kernel(X, X)
    require_close(gram[:5, 5:12], cross, "a value depends on the other points in the call")
    require_close(gram.T, gram, "it is not symmetric")
    require_close(kernel.diagonal(X), gram.diagonal(), "diagonal disagrees with matrix")
    spread = np.linalg.eigvalsh(gram)
    require(
        spread[0] >= -1e-9 * spread[-1] and spread[-1] > 0,
        f"it is not positive definite: an eigenvalue is {spread[0]:.3g} with {X.shape[1]} inputs.",
    )
    if kernel.differentiable:
        slopes = require_shape(kernel.slopes(A, B), (5, 7, X.shape[1]), "gradient")
        for j, step in enumerate(np.diag(X.std(axis=0))):
            require_derivative(
                slopes[:, :, j] * step[j], lambda h: kernel(A + h * step, B), "gradient"
            )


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
    >>> cs.testing.check_functional(cs.functional("gradient", at=[1.0, 2.0]))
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
