"""An evolutionary search for the θ at which the rank test's p-value is largest."""

import numpy as np

from confsets.toolkit import Array, progress
from confsets_resampling.intervals.probe import Probe
from confsets_resampling.intervals.search import OFFSPRING

# Every constant here is a judgement. The parents of a generation are this many of the best points,
# and their mean. The step size, in standard errors, follows that of the best half-brood.
PARENTS = 3
STEP_RANGE = 0.1, 100
# A p-value has improved if it has grown by this factor. The search stops if a quarter of its
# generations pass without that.
IMPROVEMENT = 1.02
# After a third of its generations, it also stops if its steps are small and every point is still
# about twice as far out as the boundary.
SMALL_STEP = 0.5
FAR_LOG_DISTANCE = 0.7


def maximise_pvalue(
    probe: Probe,
    starts: Array,
    generations: int,
    rng: np.random.Generator,
    enough: float = np.inf,
) -> tuple[Array, int]:
    """The point with the most label sets as extreme as the observed one, and their number.

    The search stops early once that number reaches `enough`. Ties go to the smaller log-distance.
    """
    points, k = starts, starts.shape[1]
    n_as_extreme, log_distances = probe(points)
    enough = min(enough, probe.engine.labels.m)
    step = 1.0
    last_improvement = 0
    for generation in progress(range(generations if k else 0), "searching"):
        far_outside = FAR_LOG_DISTANCE < log_distances.min() < np.inf
        stuck = generation >= generations // 3 and far_outside and step < SMALL_STEP
        stale = generation - last_improvement > generations // 4 and n_as_extreme.max() > 1
        if n_as_extreme.max() >= enough or stuck or stale:
            break

        best = points[np.lexsort((log_distances, -n_as_extreme))[:PARENTS]]
        parents = np.repeat(np.vstack([best, best.mean(axis=0)]), OFFSPRING, axis=0)
        sizes = step * np.exp(rng.standard_normal(len(parents)))
        offspring = parents + sizes[:, None] * rng.standard_normal(parents.shape) / np.sqrt(k)
        new_counts, new_distances = probe(offspring)

        best_sizes = sizes[np.argsort(new_distances, kind="stable")[: OFFSPRING // 2]]
        step = float(np.clip(np.sqrt(step * np.exp(np.log(best_sizes).mean())), *STEP_RANGE))
        if new_counts.max() > IMPROVEMENT * n_as_extreme.max():
            last_improvement = generation
        points = np.vstack([points, offspring])
        n_as_extreme = np.concatenate([n_as_extreme, new_counts])
        log_distances = np.concatenate([log_distances, new_distances])
    winner = np.lexsort((log_distances, -n_as_extreme))[0]
    return points[winner], int(n_as_extreme[winner])
