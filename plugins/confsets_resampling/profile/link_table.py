"""A link's log-probabilities and weights as cubic splines, so that any link runs in compiled code.

The table's error is about 1e-8. Every label set is scored by the same table, so that error only
changes the statistic slightly, and costs no coverage.
"""

import numpy as np
lazy from scipy.interpolate import CubicHermiteSpline

from confsets.toolkit import Array, compiled
from confsets_resampling.estimation.likelihood import INDEX_STEP
from confsets_resampling.families.base import IndexFamily

# Derived: past this index a logit's probability is 1 to rounding, as exp(-40) < 2⁻⁵³.
MAX_INDEX = 40
# Numerical: keeps an index at the table's upper end within the last piece.
LAST_INDEX = MAX_INDEX - 1e-9
# Numerical: sets the table's error, which falls as the fourth power of a piece's length.
PIECES_PER_UNIT = 32


def tabulate(family: IndexFamily) -> Array:
    """Cubic coefficients, shape (pieces, 3, 4), with the highest power first.

    The three functions of the index are the two `log_probs` and the `index_information`.
    """
    knots = np.linspace(-MAX_INDEX, MAX_INDEX, 2 * MAX_INDEX * PIECES_PER_UNIT + 1)
    event_hazard, zero_hazard = family.hazards(knots)
    above = family.index_information(knots + INDEX_STEP)
    below = family.index_information(knots - INDEX_STEP)
    values = np.column_stack([*family.log_probs(knots), family.index_information(knots)])
    slopes = np.column_stack([event_hazard, -zero_hazard, (above - below) / (2 * INDEX_STEP)])
    return np.ascontiguousarray(CubicHermiteSpline(knots, values, slopes).c.transpose(1, 2, 0))


@compiled
def evaluate_table(
    table: Array,
    index: Array,
    events: Array,
    trials: Array,
    binary: bool,
    logliks: Array,
    scores: Array,
    weights: Array,
    weight_slopes: Array,
) -> None:
    """Fill in each set's log-likelihood, and each cell's score, weight and the weight's slope.

    `index` has a row for each set, or one for all. Past the table, the log-likelihood of a label
    that does not fit goes on falling linearly.
    """
    for g in range(len(events)):
        row = g if len(index) > 1 else 0
        loglik = 0.0
        for i in range(len(trials)):
            eta = index[row, i]
            clipped = 0.0 if np.isnan(eta) else min(max(eta, -MAX_INDEX), LAST_INDEX)
            piece = np.uint32((clipped + MAX_INDEX) * PIECES_PER_UNIT)
            x = clipped + MAX_INDEX - piece / PIECES_PER_UNIT

            y = events[g, i]
            zeros = trials[i] - y if binary else trials[i]  # as in `likelihood.zero_weights`
            a = y * table[piece, 0, 0] + zeros * table[piece, 1, 0]
            b = y * table[piece, 0, 1] + zeros * table[piece, 1, 1]
            c = y * table[piece, 0, 2] + zeros * table[piece, 1, 2]
            d = y * table[piece, 0, 3] + zeros * table[piece, 1, 3]
            score = (3 * a * x + 2 * b) * x + c
            loglik += ((a * x + b) * x + c) * x + d

            a, b = table[piece, 2, 0], table[piece, 2, 1]
            c, d = table[piece, 2, 2], table[piece, 2, 3]
            weight = trials[i] * (((a * x + b) * x + c) * x + d)
            weight_slope = trials[i] * ((3 * a * x + 2 * b) * x + c)
            if eta != clipped:
                score = min(score, 0.0) if eta > 0 else max(score, 0.0)
                loglik += score * (eta - clipped)
                weight = weight_slope = 0.0
            scores[g, i] = score
            weights[row, i] = max(weight, 0.0)
            weight_slopes[row, i] = weight_slope
        logliks[g] = loglik
