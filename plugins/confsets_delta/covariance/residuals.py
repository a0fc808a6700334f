"""Each row's score and its variance in the sandwich, corrected for the row's leverage."""

import numpy as np
lazy from scipy.spatial.distance import cdist

from confsets.toolkit import Array, blocks
from confsets_delta.covariance.satterthwaite import variance_function
from confsets_delta.design.cells import even_indices
from confsets_delta.fitted.expansion import Expansion, LossExpansion
from confsets_delta.linalg import cholesky_solve
from confsets_delta.solver import Solution

# A row's variance moves from its own residual to a pooled one over this range of leverage. A
# judgement.
LEVERAGE_RAMP = 0.3
# Under HC2 that ends at this leverage, so that the two rows of a pair keep their own. A judgement,
# checked by kernel_terms.py.
FULLY_POOLED = 0.9
# Between these residual degrees of freedom HC3 gives way to HC2, which is too short below them. A
# judgement, checked by kernel_problems.py.
HC3_TO_HC2_DOF = (30, 60)
# With a link, a row whose fit rests on this many events takes half of its variance from the model.
# Calibrated on kernel_problems.py.
HALF_POOLED_EVENTS = 20.0
# Under HC3 the move starts at this leverage. The pool is a parabolic window whose squared radius is
# this multiple of that which holds so many rows. A judgement.
HIGH_LEVERAGE = 0.2
WINDOW_FACTOR = 1.5
NEIGHBOURS = 8
# The neighbours are sought among at most this many rows. A choice of speed or memory.
MAX_CANDIDATES = 5000
# Keeps a window open where all the neighbours are tied. A numerical tolerance.
MIN_SQUARED_RADIUS = 1e-100
# One minus a leverage cannot be computed below this. A numerical tolerance.
RESOLUTION = 1e-9


def hc2_scores(
    function: LossExpansion, solution: Solution, leverages: Array
) -> tuple[Array, Array, Array]:
    r"""HC2's scores s, their variances v, and the κ of each for the degrees of freedom.

    .. math::

        s_i = L'_i \sqrt{\frac{\omega_i}{(1 - h_i)^p}}, \qquad
        v_i = s_i^2 + \frac{(1 - \omega_i)\, \hat\phi\, m_i}{\max(1 - h_i, 0.1)^{p - 1}}, \qquad
        \kappa_i = \frac{\omega_i^2}{1 - h_i}

    .. math::

        \omega_i = \operatorname{clip}\Bigl(\frac{0.9 - h_i}{0.3}, 0, 1\Bigr), \qquad
        \hat\phi = \frac{\sum_l L_l'^2}{\sum_l (1 - h_l)\, m_l}

    m is `variance_function`. Usually ω = p = 1, which is plain HC2.

    The weight ω (`own`) of a row's own residual falls with its leverage, since a row that nearly
    sets its own fit shows little of its noise. With a link it is also divided by 1 + 20/Eᵢ, where
    Eᵢ = L″ᵢ² / (φ̂hᵢmᵢ) counts the events behind the row's fit: a run of zeros has small residuals.
    The `power` p rises to HC3's 2 as Σ (1 - hᵢ) falls from 60 to 30.
    """
    sample, weights, score = function.sample, function.weights, solution.score
    residual_share = np.maximum(1 - leverages, RESOLUTION)
    power = np.interp(sample.frequencies @ residual_share, HC3_TO_HC2_DOF, (2, 1))
    shape = variance_function(function, solution)
    # Each row counts by its part in the variance of the mean.
    shares = weights if sample.importance is None else weights * sample.importance
    expected = max(shares @ (residual_share * shape), RESOLUTION * (shares @ shape))
    dispersion = shares @ score**2 / expected

    own = np.clip((FULLY_POOLED - leverages) / LEVERAGE_RAMP, 0, 1)
    if function.loss.linked:
        weighted_shape = shape if sample.importance is None else shape * sample.importance
        squared_curvature = solution.curvature**2 + np.finfo(float).tiny
        own /= 1 + HALF_POOLED_EVENTS * dispersion * leverages * weighted_shape / squared_curvature

    scores = score * np.sqrt(own / residual_share**power)
    variances = scores**2
    if own.min() < 1:
        divisor = np.maximum(residual_share, 1 - FULLY_POOLED) ** (power - 1)
        variances += (1 - own) * dispersion * shape / divisor
    return scores, variances, own**2 / residual_share


def hc3_scores(
    function: Expansion, solution: Solution, ridge: float, leverages: Array
) -> tuple[Array, Array, Array | None]:
    r"""HC3's scores s, their variances v, and the share ω of each that is the row's own.

    .. math::

        s_i^2 = (1 - r_i) \frac{L_i'^2}{(1 - h_i)^2} + r_i e_i, \qquad
        v_i = s_i^2 + r_i h_i \bar e_i, \qquad \omega_i = \frac{1}{1 + r_i h_i}

    .. math::

        r_i = \operatorname{clip}\Bigl(\frac{h_i - 0.2}{0.3}, 0, 1\Bigr), \qquad
        e_i = \frac{L_i'^2}{1 - 2 h_i + (S^2)_{ii}}

    S is the smoother matrix; where hᵢ ≤ 0.2, eᵢ is L′ᵢ² / (1 - hᵢ). ēᵢ is its local mean. For an
    isolated row, plain HC3 is a single draw that mostly measures how far the other rows are. ω is
    None if it is 1 throughout.
    """
    X, weights = function.sample.X, function.weights
    scores = solution.score / np.maximum(1 - leverages, RESOLUTION)
    variances = scores**2
    high_leverage = np.flatnonzero(leverages > HIGH_LEVERAGE)
    if not len(high_leverage):
        return scores, variances, None
    h = leverages[high_leverage]
    noise = scores * solution.score
    noise[high_leverage] = _unbiased_squares(function, solution, ridge, high_leverage, 1 - h)
    rows = even_indices(len(X), MAX_CANDIDATES)
    width = function.kernel.narrowest
    nearby = _local_means(X[high_leverage] / width, X[rows] / width, weights[rows], noise[rows])
    ramp = np.minimum((h - HIGH_LEVERAGE) / LEVERAGE_RAMP, 1)
    squares = (1 - ramp) * variances[high_leverage] + ramp * noise[high_leverage]
    variances[high_leverage] = squares + ramp * h * nearby
    scores[high_leverage] = np.copysign(np.sqrt(squares), scores[high_leverage])
    own = np.ones(len(X))
    own[high_leverage] = 1 / (1 + ramp * h)
    return scores, variances, own


def _unbiased_squares(
    function: Expansion, solution: Solution, ridge: float, rows: Array, residual_share: Array
) -> Array:
    """L′ᵢ² / (1 - 2hᵢ + (S²)ᵢᵢ) at these rows, where (S²)ᵢᵢ = hᵢ - ρL″ᵢ‖P H⁻¹φᵢ‖²."""
    features, y, weights = function.rows.features, function.sample.y, function.weights
    penalty_part = np.empty(len(rows))
    for part in blocks(len(rows), features.count, 2**21):
        influence = cholesky_solve(solution.hessian_chol, features(function.sample.X[rows[part]]).T)
        penalty_part[part] = (
            ridge
            * solution.curvature[rows[part]]
            * (influence[features.penalised] ** 2).sum(axis=0)
        )
    divisor = np.maximum(
        np.maximum(residual_share - penalty_part, residual_share**2), RESOLUTION**2
    )
    # A row that the fit passes through says nothing. A constant's scores then bound the noise.
    constant = np.full(len(y), np.average(solution.fitted, weights=weights))
    bounds = function.loss.derivatives(y, constant)[0] ** 2
    estimate = np.minimum(solution.score[rows] ** 2 / divisor, bounds.max())
    return np.asarray(
        np.where(residual_share > RESOLUTION, estimate, np.average(bounds, weights=weights))
    )


def _local_means(at: Array, X: Array, weights: Array, values: Array) -> Array:
    """Means in a window that holds about `NEIGHBOURS` rows, counted with their weights."""
    means = np.empty(len(at))
    count = min(NEIGHBOURS, len(X))
    for part in blocks(len(at), len(X)):
        squared = cdist(at[part], X, "sqeuclidean")
        near = np.argpartition(squared, count - 1)[:, :count]
        near = np.take_along_axis(near, np.take_along_axis(squared, near, 1).argsort(), 1)
        last = np.minimum((weights[near].cumsum(axis=1) < NEIGHBOURS).sum(axis=1), count - 1)
        places = np.arange(len(near))
        radius = squared[places, near[places, last], None]
        window = np.maximum(WINDOW_FACTOR * radius + MIN_SQUARED_RADIUS - squared, 0)
        means[part] = window @ (weights * values) / (window @ weights)
    return means
