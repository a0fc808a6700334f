"""Cholesky factors, matrix square roots, and the numerical floors that all the fits share."""

import numpy as np
lazy from scipy.linalg.lapack import dpotrs, dtrtri

from confsets.toolkit import Array

# Added to a denominator, or put under a logarithm, that may be exactly 0. A numerical tolerance.
TINY = 1e-300
# An eigenvalue below this share of the largest is rounding. A numerical tolerance.
RANK_TOLERANCE = 1e-12
# A residual sum of squares below this share of the total is rounding. A numerical tolerance.
RSS_TOLERANCE = 1e-13
# Added to the diagonal of a correlation matrix, so that a singular one has a Cholesky factor. A
# numerical tolerance.
SQRT_JITTER = 1e-14


def cholesky(matrix: Array) -> Array | None:
    """The lower Cholesky factor, or None if the matrix is not positive definite."""
    try:
        return np.asfortranarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None


def cholesky_solve(chol: Array, right: Array) -> Array:
    """A⁻¹ @ right, given the lower Cholesky factor of A."""
    return np.asarray(dpotrs(chol, right, lower=True)[0])


def cholesky_inverse(chol: Array) -> Array:
    """A⁻¹, given the lower Cholesky factor of A."""
    inverse = lower_inverse(chol)
    return np.asarray(inverse.T @ inverse)


def lower_inverse(chol: Array) -> Array:
    """The inverse of a lower triangular matrix."""
    return np.asarray(dtrtri(chol, lower=True)[0])


def matrix_sqrt(covariance: Array, sizes: Array | None = None) -> Array:
    """S with SSᵀ = `covariance`, which rounding may have left slightly indefinite.

    `sizes` are what the rounding of its diagonal is relative to; by default the diagonal itself.
    """
    scale = np.sqrt(np.maximum(covariance.diagonal() if sizes is None else sizes, 0))
    divisor = np.where(scale > 0, scale, 1)
    scaled = covariance / np.outer(divisor, divisor)
    root = cholesky(scaled + SQRT_JITTER * np.eye(len(scale)))
    if root is None:
        eigenvalues, eigenvectors = np.linalg.eigh(scaled)
        root = eigenvectors * np.sqrt(eigenvalues.clip(0))
    return np.asarray(scale[:, None] * root)
