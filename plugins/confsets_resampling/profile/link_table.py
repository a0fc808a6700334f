"""A link's log-probabilities and weights as cubic pieces, which gives any link compiled speed.

Every label set is scored by the same table, so its error, about 1e-8, costs no coverage.
"""

import numpy as np
lazy from scipy.interpolate import CubicHermiteSpline

from confsets.toolkit import Array, compiled
from confsets_resampling.estimation.likelihood import STEP
from confsets_resampling.families.base import IndexFamily

# Past this index a logit's probability is 1 to rounding.
REACH = 40
PIECES_A_UNIT = 32


def tabulate(family: IndexFamily) -> Array:
    """(pieces, 3, 4) coefficients, the highest first, of log P(Y=1), log P(Y=0) and the weight."""
    knots = np.linspace(-REACH, REACH, 2 * REACH * PIECES_A_UNIT + 1)
    up, down = family.hazards(knots)
    above, below = (family.index_information(knots + step) for step in (STEP, -STEP))
    values = np.column_stack([*family.log_probs(knots), family.index_information(knots)])
    slopes = np.column_stack([up, -down, (above - below) / (2 * STEP)])
    return np.ascontiguousarray(CubicHermiteSpline(knots, values, slopes).c.transpose(1, 2, 0))


@compiled
def look_up(
    table: Array,
    index: Array,
    events: Array,
    trials: Array,
    binary: bool,
    logliks: Array,
    scores: Array,
    weights: Array,
    slopes: Array,
) -> None:
    """Each set's log-likelihood, and each row's score, weight and the weight's slope.

    `index` has a row for each set, or one for all. Past the table, a label that does not fit
    goes on losing at the last rate.
    """
    for g in range(len(events)):
        own, total = g if len(index) > 1 else 0, 0.0
        for i in range(len(trials)):
            eta = index[own, i]
            inside = min(max(eta, -REACH), REACH - 1e-9) if eta == eta else 0.0
            piece = np.uint32((inside + REACH) * PIECES_A_UNIT)
            x = inside + REACH - piece / PIECES_A_UNIT
            y, rest = events[g, i], trials[i] - binary * events[g, i]
            a = y * table[piece, 0, 0] + rest * table[piece, 1, 0]
            b = y * table[piece, 0, 1] + rest * table[piece, 1, 1]
            c = y * table[piece, 0, 2] + rest * table[piece, 1, 2]
            d = y * table[piece, 0, 3] + rest * table[piece, 1, 3]
            score = (3 * a * x + 2 * b) * x + c
            total += ((a * x + b) * x + c) * x + d
            a, b, c, d = (
                table[piece, 2, 0],
                table[piece, 2, 1],
                table[piece, 2, 2],
                table[piece, 2, 3],
            )
            weight = trials[i] * (((a * x + b) * x + c) * x + d)
            slope = trials[i] * ((3 * a * x + 2 * b) * x + c)
            if eta != inside:
                score = min(score, 0.0) if eta > 0 else max(score, 0.0)
                total += score * (eta - inside)
                weight = slope = 0.0
            scores[g, i], weights[own, i], slopes[own, i] = score, max(weight, 0.0), slope
        logliks[g] = total
