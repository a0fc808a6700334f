"""Coverage and width of the exact intervals on random designs, beside Firth's and the profile's."""

import logistic_peers
import numpy as np
from binary_designs import KINDS, random_design
from shared import covers, options, runs, show

import confsets as cs
from confsets_resampling.profile.null import Combinations

# A test costs far less than an interval, so its size is measured on this many times the runs.
MORE_TESTS = 8


def draw(kind, seed, run):
    """A design, its labels, its fit and a coefficient, which is most often the first slope."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind), run])
    design = random_design(kind, rng)
    y = design.draw(rng)
    j = 1 if rng.random() < 0.5 else rng.integers(len(design.theta))
    return design, y, cs.ExactModel(y, design.X, design.link).fit(rng=run), j


def interval(kind, seed, run):
    """Four rows: our limits and p-value, Firth's, the profile's, and the truth and the estimate."""
    design, y, res, j = draw(kind, seed, run)
    row = res.t_test(np.eye(len(design.theta))[j]).table.iloc[0]
    ours = [row["lower"], row["upper"], row["pvalue"]]
    peers = [
        peer(design.X, y, j, design.link) for peer in (logistic_peers.firth, logistic_peers.profile)
    ]
    return [ours, *peers, [design.theta[j], row["estimate"], 0]]


def accepts_truth(kind, seed, run):
    design, _, res, j = draw(kind, seed, run)
    quantity = Combinations(np.eye(len(design.theta))[[j]])
    return res._rank_set.refits.accepts(quantity, design.theta[j], 0.05)


def summarise(kind, args):
    ours, firths, profiles, facts = runs(interval, kind, args.reps, args).swapaxes(0, 1)
    truth, estimate, _ = facts.T

    def coverage(found):
        solved = ~np.isnan(found).any(axis=1)
        return 100 * covers(found[solved], truth[solved]).mean()

    agrees = covers(ours, estimate) & (covers(ours, 0) == (ours[:, 2] > 0.05))
    return {
        "kind": kind,
        "test": 100 * runs(accepts_truth, kind, MORE_TESTS * args.reps, args).mean(),
        "interval": 100 * covers(ours, truth).mean(),
        "Firth": coverage(firths),
        "profile": coverage(profiles),
        **logistic_peers.compare(ours, firths, profiles),
        "at odds": int((~agrees).sum()),
    }


if __name__ == "__main__":
    args = options(__doc__, reps=200)
    show(summarise(kind, args) for kind in KINDS if args.only in kind)
