"""The engine's inner loops. Importing this module imports numba."""

import numpy as np

from confsets.exact.lanes import add_row, squared_gap
from confsets.toolkit import Array, compiled

EXPECTED, GIVEN, MEAN = range(3)


@compiled
def walk(
    rungs: Array,
    owners: Array,
    ones: Array,
    sums: Array,
    features: Array,
    prob: Array,
    centring: int,
    centres: Array,
    metrics: Array,
    scores: Array,
    kept: Array,
) -> None:
    """Move `sums` (m, r) through the candidates, flipping only the labels that change.

    `ones` counts each observation's labels that are 1; with no `rungs`, `sums` already belong to
    the one candidate. The sums are copied to `kept` if it has room, and otherwise scored.
    """
    m = len(sums)
    gaps = np.empty((metrics.shape[2], m))
    turned = np.empty(m)
    for g in range(len(prob)):
        for j in range(len(rungs)):
            p, count = prob[g, j], ones[j]
            while rungs[j, count + 1] < p:
                add_row(sums, owners[j, count], features, j, 1.0)
                count += 1
            while rungs[j, count] >= p:
                count -= 1
                add_row(sums, owners[j, count], features, j, -1.0)
            ones[j] = count
        if len(kept):
            for i in range(m):
                for a in range(kept.shape[2]):
                    kept[g, i, a] = sums[i, a]
            continue
        if centring == EXPECTED:
            for j in range(len(features)):
                add_row(centres, g, features, j, prob[g, j])
        elif centring == MEAN:
            for i in range(m):
                add_row(centres, g, sums, i, 1.0)
            for a in range(centres.shape[1]):
                centres[g, a] /= m
        if not len(metrics):
            for i in range(m):
                scores[g, i] = squared_gap(sums, i, centres, g)
            continue
        for a in range(len(gaps)):
            centre = centres[g, a]
            for i in range(m):
                gaps[a, i] = sums[i, a] - centre
        for b in range(metrics.shape[1]):
            turned[:] = 0
            for a in range(len(gaps)):
                weight = metrics[g, b, a]
                if weight != 0:
                    for i in range(m):
                        turned[i] += weight * gaps[a, i]
            for i in range(m):
                scores[g, i] += turned[i] * turned[i]


@compiled
def residual_scores(
    rungs: Array, owners: Array, sums: Array, weights: Array, prob: Array, scores: Array
) -> None:
    """‖Wᵀ(y − p)‖² for each label set, visiting only each observation's rarer label.

    `sums` is scratch space with a last row for the centre.
    """
    m = len(sums) - 1
    for g in range(len(prob)):
        sums[:] = 0
        features = weights[g]
        for j in range(len(rungs)):
            p = prob[g, j]
            if p <= 0.5:
                count = 0
                while rungs[j, count + 1] < p:
                    add_row(sums, owners[j, count], features, j, 1.0)
                    count += 1
                add_row(sums, m, features, j, p)
            else:
                count = m
                while rungs[j, count] >= p:
                    count -= 1
                    add_row(sums, owners[j, count], features, j, -1.0)
                add_row(sums, m, features, j, p - 1)
        for i in range(m):
            scores[g, i] = squared_gap(sums, i, sums, m)
