"""Picks the features for a sample, and the cheapest way to apply them that is accurate enough."""

from dataclasses import dataclass

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.design.cells import distinct, evenly
from confsets_delta.design.grid import Grid
from confsets_delta.design.rows import MOST_CACHED, Features, Rows
from confsets_delta.options import FitOptions
from confsets_kernels.factor import Factor

EXACT_ROWS = 5000
PROBES = 500
WORK = 2e11
MOST_RANK = 5000
# The expected squared error of an approximation, summed over the rows in units of their noise.
HARMLESS = 0.02


@dataclass(frozen=True)
class Layout:
    """The rows' features, with the mean of k(x, x) that the factor and the grid each miss."""

    rows: Rows
    left_out: float
    interpolation: float = 0.0


def lay_out(
    X: Array,
    landmarks: Array,
    kernel: Kernel,
    options: FitOptions,
    signal: float,
    tolerance: float,
) -> Layout:
    """`signal` is the ratio of the prior's variance to that of the mean of all the rows."""
    n, d = X.shape
    cap = options.max_rank or int(np.clip(np.sqrt(WORK / n), 300, MOST_RANK))
    if n <= EXACT_ROWS:
        factor: Factor = kernel.factor(X[distinct(X)[0]], tolerance, cap)
        return Layout(
            Rows(Features(kernel, factor, options.intercept), X).remember(), factor.left_out
        )
    ends = np.array([[x.argmin(), x.argmax()] for x in X.T])
    probes = X[evenly(n, PROBES + 2)[1:-1]]
    factor = kernel.factor(np.vstack([landmarks, X[ends.ravel()]]), tolerance, cap)
    left_out = _missed(kernel, factor, probes)
    if left_out > max(HARMLESS / signal, 2 * tolerance):
        rows = distinct(X)[0]
        rows = np.r_[rows[evenly(len(rows), max(EXACT_ROWS, 3 * cap))], ends.ravel()]
        factor = kernel.factor(X[rows], tolerance, cap)
        left_out = _missed(kernel, factor, probes)
    features = Features(kernel, factor, options.intercept)
    if d <= 2 and kernel.differentiable:
        low, high = X[ends, np.arange(d)[:, None]].T
        cells = np.ceil((high - low) / kernel.narrowest * (4 if d == 2 else 12)) + 1
        while np.prod(cells + 3) * 4 ** (2 - d) < min(n / 2, MOST_CACHED / features.count):
            grid = Grid(features, X, low, high, cells).remember()
            error = _interpolation_error(grid, probes)
            if error * signal <= HARMLESS:
                return Layout(grid, left_out, error)
            # For a smooth kernel the squared error falls as the eighth power of the step.
            cells = np.ceil(cells * max(1.1 * (error * signal / HARMLESS) ** 0.125, 1.3))
    return Layout(Rows(features, X).remember(), left_out)


def _missed(kernel: Kernel, factor: Factor, X: Array) -> float:
    return max(float(np.mean(kernel.diagonal(X) - (factor.features(X) ** 2).sum(axis=1))), 0.0)


def _interpolation_error(grid: Grid, X: Array) -> float:
    """The mean squared error on a few fixed, rough functions of the size that the prior expects."""
    count = grid.features.count
    signs = np.sign(np.cos(np.arange(1, 4)[:, None] * np.arange(count) ** 2.0))
    sparse = grid.on(X)
    errors = [sparse.values(coef) for coef in signs] - signs @ grid.features(X).T
    return float(np.mean(errors**2))
