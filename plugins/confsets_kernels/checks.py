"""The conformance check for kernels."""

import numpy as np

from confsets.conformance import checking, require, require_close, require_derivative, require_shape
from confsets.core.kernel import Kernel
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
