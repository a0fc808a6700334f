"""Fisher scoring for many label sets at once, unconstrained or on a null surface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array, compiled
from confsets_resampling.profile.null import NullSurface
from confsets_resampling.profile.penalised import PenalisedLikelihood

# All of these are numerical safeguards of the optimiser.
MAX_STEPS = 100
# The information is near enough the curvature for this many steps. A set that needs more has a
# penalty or a link that changes the curvature, so later steps add a BFGS update, provided that the
# curvature along the last step is at least a fraction of its slope.
SCORING_STEPS = 3
MIN_CURVATURE = 0.01
# A step is accepted if it gains this fraction of what its slope predicts (Armijo's rule), up to the
# relative rounding error of the value.
ARMIJO = 0.05
ROUNDING = 1e-14
# A rejected step shrinks to the maximum of a parabola, but to no less than the first fraction of
# its length. If it left the family, it shrinks to the second.
MIN_BACKTRACK = 0.05
INADMISSIBLE_BACKTRACK = 0.25
# Backtracking ends when the step's slope is this small.
MIN_DECREMENT = 1e-11
# On a ridge that runs to infinity the decrement stays large. So after PATIENCE steps, a set also
# stops once it gains less than the fraction STALLED of the tolerance.
PATIENCE = 8
STALLED = 0.01


@dataclass(frozen=True)
class Maxima:
    r"""The fits of G label sets.

    Attributes
    ----------
    points : (G, k) array
    values : (G,) array
        The maxima, each extrapolated from the last evaluation by half of its decrement.
    decrements : (G,) array
        The squared Newton decrement :math:`g^\top I^{-1} g` at the last evaluation, for the
        gradient g.
    """

    points: Array
    values: Array
    decrements: Array

    def __getitem__(self, sets: Array | slice) -> Maxima:
        return Maxima(self.points[sets], self.values[sets], self.decrements[sets])

    def __setitem__(self, sets: Array, others: Maxima) -> None:
        self.points[sets] = others.points
        self.values[sets] = others.values
        self.decrements[sets] = others.decrements


def maximise(
    objective: PenalisedLikelihood,
    events: Array,
    starts: Array,
    tolerance: float,
    surface: NullSurface | None = None,
) -> Maxima:
    r"""Maximise each label set's objective, until its decrement is under `tolerance`.

    With the gradient g and the inverse information V, the step is Vg. On a `surface` with the
    normals N it is

    .. math:: \{V - V N^\top (N V N^\top)^{-1} N V\}\, g,

    after which the point is projected back. `starts` has a row for each set, or one for all.
    """
    count, k = len(events), starts.shape[1]
    points = np.array(np.broadcast_to(starts, (count, k)))
    values, decrements = np.full(count, -np.inf), np.zeros(count)
    gradients, steps = np.zeros((count, k)), np.zeros((count, k))
    state = points, values, gradients, steps, decrements  # `_update` changes these in place
    tolerance = tolerance * objective.tolerance_factor

    def stepped(sets: Array) -> Array:
        if surface is None:
            return objective.clip_to_bounds(points[sets] + steps[sets])
        return surface.step(points[sets], steps[sets])

    active, proposals = np.arange(count), np.array(starts)
    for iteration in range(MAX_STEPS):
        evaluated = objective(proposals, events if len(active) == count else events[active])
        normals = np.empty((1, 0, k)) if surface is None else surface.normals(proposals)
        unfinished = _update(active, proposals, *evaluated, normals, *state, iteration, tolerance)
        active = active[unfinished]
        if not len(active):
            break
        proposals = stepped(active)
    decrements[active] = 0
    # The last step is taken unchecked, unless it could leave the family.
    if objective.model.family.saturates:
        moving = decrements > 0
        last = stepped(moving)  # NaN if it cannot be projected back to a curved surface
        points[moving] = np.where(np.isnan(last), points[moving], last)
    return Maxima(points, values + decrements / 2, decrements)


def best_maxima(
    objective: PenalisedLikelihood,
    events: Array,
    starts: Sequence[Array],
    tolerance: float,
    surface: NullSurface | None = None,
) -> Maxima:
    """Each set's highest maximum from any of `starts`, each of which is as for `maximise`."""
    best, *others = (
        maximise(objective, events, np.atleast_2d(start), tolerance, surface) for start in starts
    )
    for other in others:
        higher = other.values > best.values
        best[higher] = other[higher]
    return best


@compiled
def _update(  # noqa: C901
    active: Array,
    proposals: Array,
    new_values: Array,
    new_gradients: Array,
    covariances: Array,
    normals: Array,
    points: Array,
    values: Array,
    gradients: Array,
    steps: Array,
    decrements: Array,
    iteration: int,
    tolerance: float,
) -> Array:
    """Accept or reject each active set's proposal, and choose its next step.

    Returns which of the active sets have yet to converge.
    """
    k = points.shape[1]
    unfinished = np.zeros(len(active), dtype=np.bool_)
    inverse, work = np.empty((k, k)), np.empty(k)
    gradient_drop, move = np.empty(k), np.empty(k)
    for j in range(len(active)):
        g = active[j]
        row = j if len(proposals) > 1 else 0

        # Armijo's rule.
        gain = new_values[j] - values[g]
        predicted = 0.0
        for a in range(k):
            move[a] = proposals[row, a] - points[g, a]
            predicted += move[a] * gradients[g, a]
        required = ARMIJO * abs(predicted) - ROUNDING * abs(new_values[j])
        if not (new_values[j] > -np.inf and gain >= required):
            fraction = INADMISSIBLE_BACKTRACK
            if np.isfinite(gain):
                fraction = decrements[g] / (2 * (decrements[g] - gain))
            fraction = min(max(fraction, MIN_BACKTRACK), 0.5)
            decrements[g] *= fraction
            for a in range(k):
                steps[g, a] *= fraction
            stalled_below = STALLED * tolerance if iteration >= PATIENCE else 0.0
            unfinished[j] = decrements[g] > max(MIN_DECREMENT, stalled_below)
            continue

        # The inverse information within the surface, and the gradient of the Lagrangian, whose
        # change includes the surface's own curvature.
        for a in range(k):
            for b in range(a + 1):
                inverse[a, b] = inverse[b, a] = covariances[j, a * (a + 1) // 2 + b]
        for normal in normals[row if len(normals) > 1 else 0]:
            variance = along_normal = 0.0
            for a in range(k):
                work[a] = 0.0
                for b in range(k):
                    work[a] += inverse[a, b] * normal[b]
                variance += work[a] * normal[a]
                along_normal += work[a] * new_gradients[j, a]
            if variance > 0:
                for a in range(k):
                    coefficient = work[a] / variance
                    new_gradients[j, a] -= along_normal / variance * normal[a]
                    for b in range(k):
                        inverse[a, b] -= coefficient * work[b]

        # The next step, with one BFGS update of the inverse by the two-loop recursion.
        curvature = alpha = 0.0
        for a in range(k):
            gradient_drop[a] = gradients[g, a] - new_gradients[j, a]
            curvature += move[a] * gradient_drop[a]
            alpha += move[a] * new_gradients[j, a]
        use_bfgs = iteration >= SCORING_STEPS and curvature > MIN_CURVATURE * abs(predicted)
        alpha = alpha / curvature if use_bfgs else 0.0
        for a in range(k):
            points[g, a] = proposals[row, a]
            gradients[g, a] = new_gradients[j, a]
            work[a] = gradients[g, a] - alpha * gradient_drop[a]
        beta = decrement = 0.0
        for a in range(k):
            entry = 0.0
            for b in range(k):
                entry += inverse[a, b] * work[b]
            steps[g, a] = entry
            beta += entry * gradient_drop[a]
        alpha -= beta / curvature if use_bfgs else 0.0
        for a in range(k):
            steps[g, a] += alpha * move[a]
            decrement += steps[g, a] * gradients[g, a]

        if iteration >= PATIENCE and gain < STALLED * tolerance < STALLED * decrement:
            decrement = 0.0
        values[g] = new_values[j]
        decrements[g] = decrement if decrement > 0 else 0.0
        unfinished[j] = decrement > tolerance
    return unfinished
