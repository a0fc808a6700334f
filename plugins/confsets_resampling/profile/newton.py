"""Fisher scoring for many label sets at once, freely or on a null surface."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array, compiled
from confsets_resampling.profile.null import Null
from confsets_resampling.profile.penalised import Penalised

MOST_STEPS = 100
# The information is near enough the curvature for the first steps. A set that needs more has a
# penalty or a link that bends it, so later steps learn from the one before.
PLAIN_STEPS = 3
# A step is kept if it gains this share of what its slope promises (Armijo's rule).
ENOUGH = 0.05
# On a ridge that runs to infinity the promise stays large. So after this many steps, a set also
# stops when it gains less than this share of the tolerance.
PATIENCE, STALLED = 8, 0.01


@dataclass(frozen=True)
class Tops:
    """Each set's best point, the height expected at its top, and twice the gain still assumed."""

    points: Array
    heights: Array
    doubts: Array

    def __getitem__(self, sets: Array | slice) -> Tops:
        return Tops(self.points[sets], self.heights[sets], self.doubts[sets])

    def __setitem__(self, sets: Array, others: Tops) -> None:
        self.points[sets], self.heights[sets] = others.points, others.heights
        self.doubts[sets] = others.doubts


def climb(
    objective: Penalised, events: Array, starts: Array, tolerance: float, null: Null | None = None
) -> Tops:
    """Climb from a start each, or from one for all, until each set's doubt is under `tolerance`."""
    count, k = len(events), starts.shape[1]
    points, heights = np.array(np.broadcast_to(starts, (count, k))), np.full(count, -np.inf)
    gradients, steps, slopes = np.zeros((count, k)), np.zeros((count, k)), np.zeros(count)
    active, trials = np.arange(count), np.array(starts)

    def ahead(sets: Array) -> Array:
        moves = points[sets], steps[sets]
        return objective.confine(np.add(*moves)) if null is None else null.along(*moves)

    for step in range(MOST_STEPS):
        reached = objective(trials, events if len(active) == count else events[active])
        normals = np.empty((1, 0, k)) if null is None else null.normals(trials)
        state = points, heights, gradients, steps, slopes
        least = tolerance * objective.precision
        active = active[_advance(active, trials, *reached, normals, *state, step, least)]
        if not len(active):
            break
        trials = ahead(active)
    slopes[active] = 0
    # Where a family has walls, the next step may lead past one.
    if objective.model.family.saturates:
        last = ahead(slopes > 0)  # NaN if it cannot be brought back to a curved surface
        points[slopes > 0] = np.where(np.isnan(last), points[slopes > 0], last)
    return Tops(points, heights + slopes / 2, slopes)


@compiled
def _advance(
    active: Array,
    trials: Array,
    reached: Array,
    new_gradients: Array,
    covariances: Array,
    normals: Array,
    points: Array,
    heights: Array,
    gradients: Array,
    steps: Array,
    slopes: Array,
    step: int,
    tolerance: float,
) -> Array:
    """Keep or refuse each active set's trial, choose its next step, and tell whether it goes on."""
    k = points.shape[1]
    going = np.zeros(len(active), dtype=np.bool_)
    inverse, pulled, change, moved = np.empty((k, k)), np.empty(k), np.empty(k), np.empty(k)
    for j in range(len(active)):
        g, own = active[j], j if len(trials) > 1 else 0
        gain, promise = reached[j] - heights[g], 0.0
        for a in range(k):
            moved[a] = trials[own, a] - points[g, a]
            promise += moved[a] * gradients[g, a]
        if not (reached[j] > -np.inf and gain >= ENOUGH * abs(promise) - 1e-14 * abs(reached[j])):
            # Go to the top of the parabola through what is known.
            share = slopes[g] / (2 * (slopes[g] - gain)) if np.isfinite(gain) else 0.25
            share = min(max(share, 0.05), 0.5)
            slopes[g] *= share
            for a in range(k):
                steps[g, a] *= share
            going[j] = slopes[g] > max(1e-11, STALLED * tolerance * (step >= PATIENCE))
            continue

        # The inverse information within the surface, and the Lagrangian's gradient, whose change
        # shows the surface's own bend too.
        for a in range(k):
            for b in range(a + 1):
                inverse[a, b] = inverse[b, a] = covariances[j, a * (a + 1) // 2 + b]
        for normal in normals[own if len(normals) > 1 else 0]:
            length = push = 0.0
            for a in range(k):
                pulled[a] = 0.0
                for b in range(k):
                    pulled[a] += inverse[a, b] * normal[b]
                length += pulled[a] * normal[a]
                push += pulled[a] * new_gradients[j, a]
            for a in range(k if length > 0 else 0):
                share = pulled[a] / length
                new_gradients[j, a] -= push / length * normal[a]
                for b in range(k):
                    inverse[a, b] -= share * pulled[b]

        # One BFGS update of the inverse, by the two-loop recursion.
        bend = ahead = 0.0
        for a in range(k):
            change[a] = gradients[g, a] - new_gradients[j, a]
            bend += moved[a] * change[a]
            ahead += moved[a] * new_gradients[j, a]
        learns = step >= PLAIN_STEPS and bend > 0.01 * abs(promise)
        ahead = ahead / bend if learns else 0.0
        for a in range(k):
            points[g, a], gradients[g, a] = trials[own, a], new_gradients[j, a]
            pulled[a] = gradients[g, a] - ahead * change[a]
        back = slope = 0.0
        for a in range(k):
            entry = 0.0
            for b in range(k):
                entry += inverse[a, b] * pulled[b]
            steps[g, a] = entry
            back += entry * change[a]
        ahead -= back / bend if learns else 0.0
        for a in range(k):
            steps[g, a] += ahead * moved[a]
            slope += steps[g, a] * gradients[g, a]
        if step >= PATIENCE and gain < STALLED * tolerance < STALLED * slope:
            slope = 0.0
        heights[g], slopes[g] = reached[j], slope if slope > 0 else 0.0
        going[j] = slope > tolerance
    return going
