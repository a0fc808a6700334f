"""Cholesky factors and square roots."""

import numpy as np
lazy from scipy.linalg.lapack import dpotrs, dtrtri

from confsets.toolkit import Array


def cholesky(matrix: Array) -> Array | None:
    try:
        return np.asfortranarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None


def solve_with(root: Array, right: Array) -> Array:
    return np.asarray(dpotrs(root, right, lower=True)[0])


def inverse_from(root: Array) -> Array:
    """(root rootᵀ)⁻¹, for a lower triangle."""
    inverse = lower_inverse(root)
    return np.asarray(inverse.T @ inverse)


def lower_inverse(root: Array) -> Array:
    return np.asarray(dtrtri(root, lower=True)[0])


def matrix_sqrt(covariance: Array, sizes: Array | None = None) -> Array:
    """A root of a covariance that rounding may have left slightly indefinite.

    `sizes` are what the rounding of its diagonal is relative to; by default the diagonal itself.
    """
    scale = np.sqrt(np.maximum(covariance.diagonal() if sizes is None else sizes, 0))
    divisor = np.where(scale > 0, scale, 1)
    scaled = covariance / np.outer(divisor, divisor)
    root = cholesky(scaled + 1e-14 * np.eye(len(scale)))
    if root is None:
        eigenvalues, eigenvectors = np.linalg.eigh(scaled)
        root = eigenvectors * np.sqrt(eigenvalues.clip(0))
    return np.asarray(scale[:, None] * root)
