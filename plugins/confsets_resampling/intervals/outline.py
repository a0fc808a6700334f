"""An ellipsoid fitted to a region's boundary. It scales searches, and is reported as `axes`."""

from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array, progress
from confsets_resampling.intervals.probe import MIN_RADIUS, Probe

# These are a judgement. They shape only the description and the searches, never a rank.
# The ellipsoid is refitted in its own coordinates so many times, or until its axes there differ by
# less than the factor ROUND_ENOUGH.
MAX_ROUNDS = 3
ROUND_ENOUGH = 1.5
# A round measures as many diameters as the ellipsoid has coefficients, and this many times k + 2.
EXTRA_DIAMETERS = 6
BOUNDARY_STEPS = 3
# Unbounded rays are cut at this many times the ellipsoid's radius.
MAX_RADIUS = 30.0
# No half-axis is longer than this many times the longest half-diameter.
MAX_OVERSHOOT = 2


@dataclass(frozen=True)
class Outline:
    """The ellipsoid's half-axes (columns), accepted θ on the boundary, and any unbounded rays."""

    half_axes: Array
    boundary: Array
    unbounded_directions: Array


def fit_outline(probe: Probe, rng: np.random.Generator) -> Outline:
    r"""Measure the region's diameters through the probe's origin, and fit an ellipsoid to them.

    For random unit directions u with half-diameters r, the matrix A (`form`) minimises

    .. math:: \sum_u (r_u^2\, u^\top A u - 1)^2.
    """
    k = probe.basis.shape[1]
    upper = np.triu_indices(k)
    # A rough radius, in standard errors, of a 95% region for k parameters.
    probe = replace(probe, basis=probe.basis * np.sqrt(k + 3))
    first_basis = probe.basis
    for _ in progress(range(MAX_ROUNDS), "tracing the region"):
        units = rng.standard_normal((len(upper[0]) + EXTRA_DIAMETERS * (k + 2), k))
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        rays = np.vstack([units, -units])
        radii = probe.boundary_radii(rays, BOUNDARY_STEPS)
        unbounded = np.isinf(radii)
        boundary = probe.thetas(rays * np.minimum(radii, MAX_RADIUS)[:, None])
        unbounded_directions = rays[unbounded] @ probe.basis.T

        half_diameters = np.clip(radii, MIN_RADIUS, MAX_RADIUS).reshape(2, -1).mean(axis=0)
        outer_products = units[:, :, None] * units[:, None, :]
        regressors = outer_products[:, *upper] * half_diameters[:, None] ** 2
        form = np.zeros((k, k))
        form[upper] = np.linalg.lstsq(regressors, np.ones(len(units)), rcond=None)[0]
        eigenvalues, eigenvectors = np.linalg.eigh((form + form.T) / 2)
        longest = MAX_OVERSHOOT * half_diameters.max()
        lengths = np.maximum(eigenvalues, 1 / longest**2) ** -0.5
        probe = replace(probe, basis=probe.basis @ (eigenvectors * lengths) @ eigenvectors.T)

        growth = np.linalg.norm(np.linalg.solve(first_basis, probe.basis), 2)
        if growth > MAX_RADIUS or lengths.max() < ROUND_ENOUGH * lengths.min():
            break
    return Outline(probe.basis, boundary[~unbounded], unbounded_directions)
