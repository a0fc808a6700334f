"""Exact intervals with a skewed input or one far value, beside profile likelihood."""

from functools import partial

import logistic_peers
import numpy as np
from scipy import special
from shared import covers, options, show

import confsets as cs

THETA = np.array([-0.5, 1.0, -0.5])
FIRST_INPUTS = {
    "log-normal": lambda rng, n: rng.lognormal(0, 2, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "one far value": lambda rng, n: np.r_[10 ** rng.uniform(1, 3), rng.normal(size=n - 1)],
}


def trial(kind, n, rng):
    X = np.column_stack([np.ones(n), FIRST_INPUTS[kind](rng, n), rng.normal(size=n)])
    y = 1.0 * (rng.random(n) < special.expit(X @ THETA))
    res = cs.ExactModel(y, X).fit(m=200, rng=rng)
    bounds = res.conf_int().to_numpy()
    inside = covers(bounds, THETA)
    with np.errstate(all="ignore"):
        ratio = np.ptp(bounds[1]) / np.ptp(logistic_peers.profile(X, y)[1])
    return {
        "its slope": inside[1],
        "intercept": inside[0],
        "other slope": inside[2],
        "holds the estimate": covers(bounds, res.params).all(),
        "1.25 times the profile's width or more": ratio >= 1.25,
    }


if __name__ == "__main__":
    args = options(__doc__, reps=300)
    show(
        {"first input": kind, "n": n}
        | (
            100 * cs.coverage_study(partial(trial, kind, n), args.reps, 2, args.jobs)["mean"]
        ).to_dict()
        for kind in FIRST_INPUTS
        for n in (30, 200)
    )
