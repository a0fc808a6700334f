"""Picks the features for a sample, and the cheapest way to apply them that is accurate enough."""

from dataclasses import dataclass

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.design.cells import distinct, even_indices
from confsets_delta.design.grid import Grid
from confsets_delta.design.rows import MAX_CACHED, Features, Rows
from confsets_delta.options import FitOptions
from confsets_kernels.factor import Factor

# The constants of this module trade speed against accuracy.
# Up to this many rows, every distinct input is a candidate pivot, and nothing is interpolated.
EXACT_ROWS = 5000
# The rows at which an approximation's error is measured.
PROBES = 500
# The rank is capped so that n · rank² is about this, within this range.
WORK = 2e11
RANK_CAP_RANGE = (300, 5000)
# If the cells' pivots miss too much, so many rows for each feature are candidates.
CANDIDATES_PER_RANK = 3
# The expected squared error of an approximation, summed over the rows in units of their noise.
ERROR_BUDGET = 0.02
# By the number of inputs: a grid's first cells a bandwidth, and the relative cost of a node.
CELLS_PER_BANDWIDTH = {1: 12, 2: 4}
NODE_COST = {1: 4, 2: 1}
# For a smooth kernel, the squared error of cubic interpolation falls as this power of the step.
ERROR_ORDER = 8
# A finer grid has this many times the cells that this predicts, and at least so many times the
# last.
REFINEMENT_MARGIN = 1.1
MIN_REFINEMENT = 1.3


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
    cap = options.max_rank or int(np.clip(np.sqrt(WORK / n), *RANK_CAP_RANGE))
    if n <= EXACT_ROWS:
        factor: Factor = kernel.factor(X[distinct(X)[0]], tolerance, cap)
        return Layout(
            Rows(Features(kernel, factor, options.intercept), X).with_cache(), factor.left_out
        )
    ends = np.array([[x.argmin(), x.argmax()] for x in X.T])
    probes = X[even_indices(n, PROBES + 2)[1:-1]]
    factor = kernel.factor(np.vstack([landmarks, X[ends.ravel()]]), tolerance, cap)
    left_out = _missed(kernel, factor, probes)
    if left_out > max(ERROR_BUDGET / signal, 2 * tolerance):
        rows = distinct(X)[0]
        count = max(EXACT_ROWS, CANDIDATES_PER_RANK * cap)
        rows = np.r_[rows[even_indices(len(rows), count)], ends.ravel()]
        factor = kernel.factor(X[rows], tolerance, cap)
        left_out = _missed(kernel, factor, probes)
    features = Features(kernel, factor, options.intercept)
    if d <= 2 and kernel.differentiable:
        low, high = X[ends, np.arange(d)[:, None]].T
        cells = np.ceil((high - low) / kernel.narrowest * CELLS_PER_BANDWIDTH[d]) + 1
        while np.prod(cells + 3) * NODE_COST[d] < min(n / 2, MAX_CACHED / features.count):
            grid = Grid(features, X, low, high, cells).with_cache()
            error = _interpolation_error(grid, probes)
            if error * signal <= ERROR_BUDGET:
                return Layout(grid, left_out, error)
            needed = (error * signal / ERROR_BUDGET) ** (1 / ERROR_ORDER)
            cells = np.ceil(cells * max(REFINEMENT_MARGIN * needed, MIN_REFINEMENT))
    return Layout(Rows(features, X).with_cache(), left_out)


def _missed(kernel: Kernel, factor: Factor, X: Array) -> float:
    return max(float(np.mean(kernel.diagonal(X) - (factor.features(X) ** 2).sum(axis=1))), 0.0)


def _interpolation_error(grid: Grid, X: Array) -> float:
    """The mean squared error on a few fixed, rough functions of the size that the prior expects."""
    count = grid.features.count
    signs = np.sign(np.cos(np.arange(1, 4)[:, None] * np.arange(count) ** 2.0))
    sparse = grid.on(X)
    errors = [sparse.values(coef) for coef in signs] - signs @ grid.features(X).T
    return float(np.mean(errors**2))
