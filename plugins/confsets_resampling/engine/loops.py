"""The engine's compiled loops. Each is kept whole, since a compiled function cannot call another.

`thresholds` and `set_indices` are the two arrays of `Labels.sorted_uniforms`. Throughout, g is a
candidate, i a label set, j an observation, and a and b are features.
"""

import numpy as np

from confsets.toolkit import Array, compiled

# Unsigned indices spare numba a check for negative ones.
ONE = np.uintp(1)


@compiled
def expected_sums(prob: Array, columns: Array, centres: Array) -> None:
    """prob @ columns.T, rounded alike for a candidate in any batch, which BLAS does not promise.

    Four candidates by two columns at a time keep the sums in registers. At the edges, the last
    candidate or column is repeated.
    """
    last = len(prob) - 1
    for g0 in range(0, len(prob), 4):
        g1, g2, g3 = min(g0 + 1, last), min(g0 + 2, last), min(g0 + 3, last)
        p0, p1, p2, p3 = prob[g0], prob[g1], prob[g2], prob[g3]
        for a in range(0, len(columns), 2):
            b = min(a + 1, len(columns) - 1)
            left, right = columns[a], columns[b]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for j in range(len(left)):
                a0 += p0[j] * left[j]
                b0 += p0[j] * right[j]
                a1 += p1[j] * left[j]
                b1 += p1[j] * right[j]
                a2 += p2[j] * left[j]
                b2 += p2[j] * right[j]
                a3 += p3[j] * left[j]
                b3 += p3[j] * right[j]
            centres[g0, a], centres[g1, a], centres[g2, a], centres[g3, a] = a0, a1, a2, a3
            centres[g0, b], centres[g1, b], centres[g2, b], centres[g3, b] = b0, b1, b2, b3


@compiled
def update_and_score(  # noqa: C901
    thresholds: Array,
    set_indices: Array,
    n_events: Array,
    sums: Array,
    features: Array,
    prob: Array,
    centre_on_mean: bool,
    centres: Array,
    metrics: Array,
    scores: Array,
    saved_sums: Array,
) -> None:
    """Carry the (m, r) `sums` through the candidates, changing only the labels that flip.

    `n_events` counts the sets in which each observation's label is 1. If `thresholds` is empty,
    `sums` already belong to the one candidate. Each candidate's sums are copied to `saved_sums`,
    or if that is empty they are scored as ‖A(sums - c)‖², with A from `metrics` (the identity, if
    that is empty) and c from `centres`.
    """
    m, n = len(sums), len(thresholds)
    width = np.uintp(sums.shape[1])
    centred, transformed = np.empty((metrics.shape[2], m)), np.empty(m)
    # No label of observation j flips while its probability stays in (below[j], above[j]].
    below, above = np.empty(n), np.empty(n)
    for j in range(n):
        below[j] = thresholds[j, n_events[j]]
        above[j] = thresholds[j, n_events[j] + 1]
    changed = np.empty(n + 1, dtype=np.uintp)

    for g in range(len(prob)):
        # The observations that change are listed without a branch, which could not be predicted.
        current = prob[g]
        n_changed = np.uintp(0)
        for j in range(n):
            changed[n_changed] = j
            n_changed += np.uintp((current[j] > above[j]) | (current[j] <= below[j]))
        for j in changed[:n_changed]:
            p = current[j]
            count = np.uintp(n_events[j])
            uniforms, sets = thresholds[j], set_indices[j]
            while uniforms[count + ONE] < p:
                flipped = np.uintp(sets[count])
                for a in range(width):
                    sums[flipped, a] += features[j, a]
                count += ONE
            while uniforms[count] >= p:
                count -= ONE
                flipped = np.uintp(sets[count])
                for a in range(width):
                    sums[flipped, a] -= features[j, a]
            n_events[j] = count
            below[j], above[j] = uniforms[count], uniforms[count + ONE]

        if len(saved_sums):
            for i in range(m):
                for a in range(saved_sums.shape[2]):
                    saved_sums[g, i, a] = sums[i, a]
            continue

        if centre_on_mean:
            for i in range(m):
                for a in range(width):
                    centres[g, a] += sums[i, a]
            for a in range(centres.shape[1]):
                centres[g, a] /= m

        if not len(metrics):
            for i in range(m):
                total = 0.0
                for a in range(width):
                    total += (sums[i, a] - centres[g, a]) ** 2
                scores[g, i] = total
            continue

        for a in range(len(centred)):
            centre = centres[g, a]
            for i in range(m):
                centred[a, i] = sums[i, a] - centre
        for b in range(metrics.shape[1]):
            transformed[:] = 0
            for a in range(len(centred)):
                weight = metrics[g, b, a]
                if weight != 0:
                    for i in range(m):
                        transformed[i] += weight * centred[a, i]
            for i in range(m):
                scores[g, i] += transformed[i] * transformed[i]


@compiled
def residual_scores(  # noqa: C901
    thresholds: Array, set_indices: Array, sums: Array, weights: Array, prob: Array, scores: Array
) -> None:
    """‖Wᵀ(y - p)‖² for each label set, visiting only each observation's rarer label.

    `sums` is scratch space, with a row for each set and a last row for their expectation. Where
    p > ½, both count y - 1 in place of y.
    """
    m = len(sums) - 1
    width = np.uintp(sums.shape[1])
    for g in range(len(prob)):
        sums[:] = 0
        features = weights[g]
        for j in range(len(thresholds)):
            p = prob[g, j]
            if p <= 0.5:
                count = 0
                while thresholds[j, count + 1] < p:
                    flipped = np.uintp(set_indices[j, count])
                    for a in range(width):
                        sums[flipped, a] += features[j, a]
                    count += 1
                for a in range(width):
                    sums[m, a] += p * features[j, a]
            else:
                count = m
                while thresholds[j, count] >= p:
                    count -= 1
                    flipped = np.uintp(set_indices[j, count])
                    for a in range(width):
                        sums[flipped, a] -= features[j, a]
                for a in range(width):
                    sums[m, a] += (p - 1) * features[j, a]
        for i in range(m):
            total = 0.0
            for a in range(width):
                total += (sums[i, a] - sums[m, a]) ** 2
            scores[g, i] = total
