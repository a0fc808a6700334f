"""The engine's inner loops."""

import numpy as np

from confsets.toolkit import Array, compiled

# Unsigned indices spare numba a check for negative ones.
ONE = np.uintp(1)


@compiled
def expected_sums(prob: Array, columns: Array, centres: Array) -> None:
    """prob @ columns.T, rounded alike for a candidate in any batch, which BLAS does not promise.

    Four candidates by two columns at a time keep the sums in registers.
    """
    last = len(prob) - 1
    for g in range(0, len(prob), 4):
        b, c, d = min(g + 1, last), min(g + 2, last), min(g + 3, last)
        first, second, third, fourth = prob[g], prob[b], prob[c], prob[d]
        for a in range(0, len(columns), 2):
            e = min(a + 1, len(columns) - 1)
            left, right = columns[a], columns[e]
            s = t = u = v = w = x = y = z = 0.0
            for j in range(len(left)):
                s, w = s + first[j] * left[j], w + first[j] * right[j]
                t, x = t + second[j] * left[j], x + second[j] * right[j]
                u, y = u + third[j] * left[j], y + third[j] * right[j]
                v, z = v + fourth[j] * left[j], z + fourth[j] * right[j]
            centres[g, a], centres[b, a], centres[c, a], centres[d, a] = s, t, u, v
            centres[g, e], centres[b, e], centres[c, e], centres[d, e] = w, x, y, z


@compiled
def walk(
    rungs: Array,
    owners: Array,
    ones: Array,
    sums: Array,
    features: Array,
    prob: Array,
    on_mean: bool,
    centres: Array,
    metrics: Array,
    scores: Array,
    kept: Array,
) -> None:
    """Move `sums` (m, r) through the candidates, flipping only the labels that change.

    `ones` counts each observation's labels that are 1; with no `rungs`, `sums` already belong to
    the one candidate. The sums are copied to `kept` if it has room, and otherwise scored.
    """
    m, n, width = len(sums), len(rungs), np.uintp(sums.shape[1])
    gaps, turned = np.empty((metrics.shape[2], m)), np.empty(m)
    below, above, moving = np.empty(n), np.empty(n), np.empty(n + 1, dtype=np.uintp)
    for j in range(n):
        below[j], above[j] = rungs[j, ones[j]], rungs[j, ones[j] + 1]
    for g in range(len(prob)):
        # Listed first, without a branch: most observations often stay, and which is a toss-up.
        here, movers = prob[g], np.uintp(0)
        for j in range(n):
            moving[movers] = j
            movers += np.uintp((here[j] > above[j]) | (here[j] <= below[j]))
        for j in moving[:movers]:
            p, count, ladder, owner = here[j], np.uintp(ones[j]), rungs[j], owners[j]
            while ladder[count + ONE] < p:
                flipped = np.uintp(owner[count])
                for a in range(width):
                    sums[flipped, a] += features[j, a]
                count += ONE
            while ladder[count] >= p:
                count -= ONE
                flipped = np.uintp(owner[count])
                for a in range(width):
                    sums[flipped, a] -= features[j, a]
            ones[j], below[j], above[j] = count, ladder[count], ladder[count + ONE]
        if len(kept):
            for i in range(m):
                for a in range(kept.shape[2]):
                    kept[g, i, a] = sums[i, a]
            continue
        if on_mean:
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
    m, width = len(sums) - 1, np.uintp(sums.shape[1])
    for g in range(len(prob)):
        sums[:] = 0
        features = weights[g]
        for j in range(len(rungs)):
            p = prob[g, j]
            if p <= 0.5:
                count = 0
                while rungs[j, count + 1] < p:
                    flipped = np.uintp(owners[j, count])
                    for a in range(width):
                        sums[flipped, a] += features[j, a]
                    count += 1
                for a in range(width):
                    sums[m, a] += p * features[j, a]
            else:
                count = m
                while rungs[j, count] >= p:
                    count -= 1
                    flipped = np.uintp(owners[j, count])
                    for a in range(width):
                        sums[flipped, a] -= features[j, a]
                for a in range(width):
                    sums[m, a] += (p - 1) * features[j, a]
        for i in range(m):
            total = 0.0
            for a in range(width):
                total += (sums[i, a] - sums[m, a]) ** 2
            scores[g, i] = total
