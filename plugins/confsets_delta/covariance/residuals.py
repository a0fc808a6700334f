"""Each row's contribution to the sandwich, corrected for its pull on its own fit."""

import numpy as np
lazy from scipy.spatial.distance import cdist

from confsets.toolkit import Array, blocks
from confsets_delta.covariance.freedom import variance_shape
from confsets_delta.design.cells import evenly
from confsets_delta.fitted.expansion import Expansion, LossExpansion
from confsets_delta.linalg import solve_with
from confsets_delta.solver import Solution

# A row starts to borrow at this leverage, and borrows fully at this much more.
ISOLATED, RAMP = 0.2, 0.3
# Under HC2 it borrows fully at this leverage, so that the two rows of a pair keep their own.
POOLED = 0.9
# Between these residual degrees of freedom HC3 gives way to HC2, which alone is too short there.
FEW_RESIDUALS = (30, 60)
# With a link, a row whose fit rests on this many events takes half of its variance from the model.
FEW_EVENTS = 20.0
NEIGHBOURS = 8
MOST_COMPARED = 5000
# One minus a leverage cannot be computed below this.
RESOLUTION = 1e-9


def unbiased(
    function: LossExpansion, found: Solution, leverages: Array
) -> tuple[Array, Array, Array]:
    """HC2's scores and their variances, and how much noisier each is than a squared normal.

    A row that nearly sets its own fit, as the only one of its level does, shows little of its
    noise. So as the leverage rises from 0.6 to 0.9, its variance comes from all the rows instead.
    So does that of a count or an amount where events are few: a run of zeros has small residuals.
    """
    free = np.maximum(1 - leverages, RESOLUTION)
    own = np.clip((POOLED - leverages) / RAMP, 0, 1)
    sample, weights = function.sample, function.weights
    power = np.interp(sample.frequencies @ free, FEW_RESIDUALS, (2, 1))
    shape, linked = variance_shape(function, found), function.loss.linked
    # Each row counts by its part in the variance of the mean.
    shares = weights if sample.importance is None else weights * sample.importance
    pooled = shares @ found.first**2 / max(shares @ (free * shape), RESOLUTION * (shares @ shape))
    if linked:  # the variance of a row's fit before the link is one over its events
        share = shape if sample.importance is None else shape * sample.importance
        own /= 1 + FEW_EVENTS * pooled * leverages * share / (
            found.second**2 + np.finfo(float).tiny
        )
    scores = found.first * np.sqrt(own / free**power)
    variances = scores**2
    if own.min() < 1:
        variances += (1 - own) * pooled * shape / np.maximum(free, 1 - POOLED) ** (power - 1)
    return scores, variances, own**2 / free


def corrected(
    function: Expansion, found: Solution, ridge: float, leverages: Array
) -> tuple[Array, Array, Array | None]:
    """The rows' scores, their variances, and the share of each that rests on the row's own score.

    A score divided by one minus its leverage is the one left by a fit without that row. For an
    isolated row that mostly measures how far the others are, and it is a single draw. So as the
    leverage rises from 0.2 to 0.5, the excess comes from the row's neighbours instead.
    """
    X, weights = function.sample.X, function.weights
    scores = found.first / np.maximum(1 - leverages, RESOLUTION)
    variances = scores**2
    lonely = np.flatnonzero(leverages > ISOLATED)
    if not len(lonely):
        return scores, variances, None
    pull, noise = leverages[lonely], scores * found.first
    noise[lonely] = _undiluted(function, found, ridge, lonely, 1 - pull)
    rows, kernel = evenly(len(X), MOST_COMPARED), function.kernel
    width = kernel.narrowest
    nearby = _local_means(X[lonely] / width, X[rows] / width, weights[rows], noise[rows])
    ramp = np.minimum((pull - ISOLATED) / RAMP, 1)
    kept = (1 - ramp) * variances[lonely] + ramp * noise[lonely]
    variances[lonely] = kept + ramp * pull * nearby
    scores[lonely] = np.copysign(np.sqrt(kept), scores[lonely])
    own = np.ones(len(X))
    own[lonely] = 1 / (1 + ramp * pull)
    return scores, variances, own


def _undiluted(
    function: Expansion, found: Solution, ridge: float, rows: Array, free: Array
) -> Array:
    """Squared scores over the share of the noise that the fit leaves in them."""
    features, y, weights = function.rows.features, function.sample.y, function.weights
    shrunk = np.empty(len(rows))
    for part in blocks(len(rows), features.count, 2**21):
        pulls = solve_with(found.root, features(function.sample.X[rows[part]]).T)
        shrunk[part] = (
            ridge * found.second[rows[part]] * (pulls[features.penalised] ** 2).sum(axis=0)
        )
    left = np.maximum(np.maximum(free - shrunk, free**2), RESOLUTION**2)
    # A row that the fit passes through says nothing. A constant's scores then bound the noise.
    constant = np.full(len(y), np.average(found.fitted, weights=weights))
    bounds = function.loss.derivatives(y, constant)[0] ** 2
    estimate = np.minimum(found.first[rows] ** 2 / left, bounds.max())
    return np.asarray(np.where(free > RESOLUTION, estimate, np.average(bounds, weights=weights)))


def _local_means(at: Array, X: Array, weights: Array, values: Array) -> Array:
    """Means in a window that holds about `NEIGHBOURS` rows, counted with their weights."""
    means, count = np.empty(len(at)), min(NEIGHBOURS, len(X))
    for part in blocks(len(at), len(X)):
        squared = cdist(at[part], X, "sqeuclidean")
        near = np.argpartition(squared, count - 1)[:, :count]
        near = np.take_along_axis(near, np.take_along_axis(squared, near, 1).argsort(), 1)
        last = np.minimum((weights[near].cumsum(axis=1) < NEIGHBOURS).sum(axis=1), count - 1)
        places = np.arange(len(near))
        radius = squared[places, near[places, last], None]
        window = np.maximum(1.5 * radius + 1e-100 - squared, 0)
        means[part] = window @ (weights * values) / (window @ weights)
    return means
