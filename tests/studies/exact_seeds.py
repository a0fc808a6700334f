"""How far the seed moves a bound, and a p-value near 0.05, on random designs."""

import numpy as np
from binary_designs import KINDS, random_design
from shared import options, runs, show

import confsets as cs

SEEDS = 12


def spreads(kind, seed, run):
    """The null value is one seed's bound, so that every seed's p-value is near 0.05."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind), run])
    design = random_design(kind, rng)
    model = cs.ExactModel(design.draw(rng), design.X, design.link)
    unit = np.eye(len(design.theta))[[rng.integers(len(design.theta))]]
    ends = model.fit(rng=SEEDS).t_test(unit).conf_int().to_numpy()[0]
    if np.isinf(ends).any():
        return np.nan, np.nan
    rows = [model.fit(rng=s).t_test((unit, [ends[run % 2]])).table.iloc[0] for s in range(SEEDS)]
    lower, upper, pvalue = np.var([row[["lower", "upper", "pvalue"]] for row in rows], 0, ddof=1)
    return np.sqrt((lower + upper) / 2) * 200 / np.ptp(ends), np.sqrt(pvalue)


def summarise(label, found):
    bounds, pvalues = found[~np.isnan(found[:, 0])].T
    return {
        "kind": label,
        "designs": len(bounds),
        "bound, median %": np.median(bounds),
        "bound, most %": bounds.max(),
        "p-value, median": np.median(pvalues),
        "p-value, most": pvalues.max(),
    }


if __name__ == "__main__":
    args = options(__doc__, reps=6)
    kinds = [kind for kind in KINDS if args.only in kind]
    show((summarise(kind, runs(spreads, kind, args.reps, args)) for kind in kinds), digits=2)
