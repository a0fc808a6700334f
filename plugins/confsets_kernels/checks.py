"""The conformance check for kernels."""

import numpy as np

from confsets.conformance import checking, require, require_close, require_derivative, require_shape
from confsets.core.kernel import Kernel
from confsets.toolkit import Array

# Standard deviations of the trial inputs, in bandwidths, and how many rows each trial has. A
# judgement: a kernel may be indefinite only on close points, or only on distant ones.
INPUT_SCALES = (0.3, 1.0, 2.0)
TRIAL_ROWS = 80
# Numerical tolerance: how far below 0 rounding may put an eigenvalue, relative to the largest.
EIGENVALUE_TOLERANCE = 1e-9


def check_kernel(kernel: Kernel, inputs: int | None = None) -> None:
    """Check a kernel's shape, symmetry, definiteness and gradient, and that it reaches a worker.

    Parameters
    ----------
    kernel : Kernel
        An instance of the kernel to check.
    inputs : int, optional
        The number of input columns to try; by default 1 and 3, or that of its bandwidths.

    Raises
    ------
    AssertionError
        If the kernel fails a check. The message says which.

    Examples
    --------
    >>> import confsets as cs
    >>> cs.testing.check_kernel(cs.kernel("matern52") * cs.kernel("linear"))
    """
    with checking(kernel, Kernel):
        rng = np.random.default_rng(0)
        for d in _dimensions(kernel, inputs):
            for scale in INPUT_SCALES:
                _check_matrix(kernel, scale * kernel.narrowest * rng.normal(size=(TRIAL_ROWS, d)))


def _dimensions(kernel: Kernel, inputs: int | None) -> list[int]:
    """The numbers of input columns to try."""
    if inputs:
        return [inputs]
    n_bandwidths = np.size(kernel.narrowest)
    return [n_bandwidths] if n_bandwidths > 1 else [1, 3]


def _check_matrix(kernel: Kernel, X: Array) -> None:
    A, B = X[:5], X[5:12]
    cross = require_shape(kernel(A, B), (5, 7), "The matrix of 5 points by 7")
    gram = kernel(X, X)
    require_close(gram[:5, 5:12], cross, "a value depends on the other points in the call")
    require_close(gram.T, gram, "it is not symmetric")
    require_close(kernel.diagonal(X), gram.diagonal(), "diagonal disagrees with matrix")
    eigenvalues = np.linalg.eigvalsh(gram)
    smallest, largest = eigenvalues[0], eigenvalues[-1]
    require(
        smallest >= -EIGENVALUE_TOLERANCE * largest and largest > 0,
        f"it is not positive definite: an eigenvalue is {smallest:.3g} with {X.shape[1]} inputs.",
    )
    if kernel.differentiable:
        slopes = require_shape(kernel.slopes(A, B), (5, 7, X.shape[1]), "gradient")
        for j, step in enumerate(np.diag(X.std(axis=0))):
            require_derivative(
                slopes[:, :, j] * step[j], lambda h: kernel(A + h * step, B), "gradient"
            )
