"""Size and power in 2 by 2 tables, from every outcome, beside Fisher's test and Boschloo's."""

import numpy as np
from joblib import Parallel, delayed
from scipy import stats
from shared import options, show

import confsets as cs
from confsets_resampling.profile.null import Combinations

SHAPES = [(5, 5), (10, 10), (25, 25), (6, 15), (8, 40), (20, 60), (20, 200), (100, 100)]
RATES = np.r_[0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99]
NULL_RATES = np.linspace(0.0005, 0.9995, 1000)


def rejects(events, trials):
    data = {"s": events, "f": np.subtract(trials, events), "x": [0, 1]}
    refits = cs.ExactModel.from_formula("s + f ~ x", data).fit()._rank_set.refits
    return not refits.accepts(Combinations(np.eye(2)[1:]), 0.0, 0.05)


def ours(trials, jobs):
    """Swapping the labels changes nothing, so half of the outcomes are enough."""
    shape = np.add(trials, 1)
    outcomes = list(np.ndindex(*shape))
    half = Parallel(jobs)(delayed(rejects)(y, trials) for y in outcomes[: (len(outcomes) + 1) // 2])
    mirrored = half[: len(outcomes) // 2][::-1]
    return np.reshape(half + mirrored, shape)


def masses(trials, rates):
    return [stats.binom.pmf(np.arange(n + 1), n, rates[:, None]) for n in trials]


def sizes(region, trials):
    first, second = masses(trials, NULL_RATES)
    return (first @ region * second).sum(axis=1)


def powers(region, trials):
    first, second = masses(trials, RATES)
    return 100 * (first @ region @ second.T)[~np.eye(len(RATES), dtype=bool)]


def fisher(trials, alternative):
    tables = [[[a, trials[0] - a], [b, trials[1] - b]] for a, b in np.ndindex(*np.add(trials, 1))]
    return np.reshape([stats.fisher_exact(t, alternative)[1] for t in tables], np.add(trials, 1))


def boschloo(pvalues, trials, alpha):
    """Fisher's test at the largest nominal level that keeps the size within alpha."""
    pvalues = pvalues.round(12)
    levels = np.unique(pvalues[pvalues < 0.5])
    count = sum(sizes(pvalues <= level, trials).max() <= alpha for level in levels)
    return pvalues <= levels[count - 1]


def compare(trials, jobs):
    region = ours(trials, jobs)
    two_sided = fisher(trials, "two-sided")
    below = boschloo(fisher(trials, "less"), trials, 0.025)
    above = boschloo(fisher(trials, "greater"), trials, 0.025)
    doubled = below | above
    over_fisher, over_boschloo, over_doubled = (
        powers(region, trials) - powers(peer, trials)
        for peer in (two_sided <= 0.05, boschloo(two_sided, trials, 0.05), doubled)
    )
    return {
        "arms": "{} and {}".format(*trials),
        "size": 100 * sizes(region, trials).max(),
        "least gain on Fisher": over_fisher.min().round(2),
        "mean gain on Fisher": over_fisher.mean().round(2),
        "on Boschloo": over_boschloo.mean().round(2),
        "on Boschloo, doubled": over_doubled.mean().round(2),
    }


if __name__ == "__main__":
    args = options(__doc__, reps=0)
    show(compare(trials, args.jobs) for trials in SHAPES if args.only in str(trials))
