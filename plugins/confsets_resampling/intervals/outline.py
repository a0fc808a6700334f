"""An ellipsoid fitted to a region's boundary."""

from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array, progress
from confsets_resampling.intervals.probe import Probe

# Open rays are cut at this many times the ellipsoid's radius.
CUT = 30.0


@dataclass(frozen=True)
class Outline:
    """The ellipsoid's half-axes (columns), accepted points on the edge, and any endless rays."""

    half_axes: Array
    edge: Array
    endless: Array


def trace(probe: Probe, rng: np.random.Generator) -> Outline:
    """Measure the region's diameters through the origin, and fit an ellipsoid to them."""
    k = probe.basis.shape[1]
    upper = np.triu_indices(k)
    probe = replace(probe, basis=probe.basis * np.sqrt(k + 3))
    start = probe.basis
    for _ in progress(range(3), "tracing the region"):
        units = rng.standard_normal((len(upper[0]) + 6 * k + 12, k))
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        rays = np.vstack([units, -units])
        radii = probe.edges(rays, 3)
        edge, endless = probe.thetas(rays * np.minimum(radii, CUT)[:, None]), np.isinf(radii)
        directions = rays[endless] @ probe.basis.T
        halves = np.clip(radii, 1e-16, CUT).reshape(2, -1).mean(axis=0)
        # On the ellipsoid uᵀAu r² = 1, which is linear in A.
        products = (units[:, :, None] * units[:, None, :])[:, *upper] * halves[:, None] ** 2
        form = np.zeros((k, k))
        form[upper] = np.linalg.lstsq(products, np.ones(len(units)), rcond=None)[0]
        spread, turn = np.linalg.eigh((form + form.T) / 2)
        lengths = np.maximum(spread, 0.25 / halves.max() ** 2) ** -0.5
        probe = replace(probe, basis=probe.basis @ (turn * lengths) @ turn.T)
        grown = np.linalg.norm(np.linalg.solve(start, probe.basis), 2) > CUT
        if grown or lengths.max() < 1.5 * lengths.min():
            break
    return Outline(probe.basis, edge[~endless], directions)
