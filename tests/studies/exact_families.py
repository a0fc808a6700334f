"""Coverage in nonlinear families and for rows of counts, on designs drawn at random.

Widths are over the profile likelihood's, or for counts over the quasi-binomial interval's.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from binary_designs import size
from logistic_peers import CUTOFF
from scipy import optimize, special, stats
from shared import covers, options, runs, show

import confsets as cs
from confsets_resampling.prediction import quantity_at
from confsets_resampling.profile.null import Combinations

# Tests cost less than intervals, and counts than nonlinear families, so they get more runs.
MORE_TESTS, MORE_COUNTS = 10, 4


def curve(rng, family, theta, x):
    y = rng.random(len(x)) < family.prob(np.array([theta]), x[:, None])[0]
    return cs.ExactModel(y, x, family), np.array(theta)


def ed50(rng):
    family = cs.family(
        "custom",
        prob=lambda t, X: special.expit(t[0] * (X[:, 0] - t[1])),
        start={"slope": 1, "ed50": 2},
    )
    theta = rng.uniform([0.3, 1], [2, 4])
    return curve(rng, family, theta, np.resize(np.arange(6.0), size(rng, 18, 300)))


def ceiling(rng):
    family = cs.family(
        "custom",
        prob=lambda t, X: t[0] * special.expit(t[1] * (X[:, 0] - t[2])),
        start={"top": 0.8, "slope": 1, "middle": 2},
        bounds={"top": (0, 1), "slope": (0, 20), "middle": (-5, 10)},
    )
    theta = rng.uniform([0.5, 1, 1], [0.95, 3, 3])
    return curve(rng, family, theta, rng.uniform(0, 6, size(rng, 40, 300)))


def one_hit(rng):
    family = cs.family(
        "custom",
        prob=lambda t, X: 1 - (1 - t[0]) * np.exp(-t[1] * X[:, 0]),
        start={"background": 0.1, "rate": 0.5},
        bounds={"background": (0, 1), "rate": (0, None)},
    )
    theta = rng.uniform([0.01, 0.1], [0.3, 1])
    return curve(rng, family, theta, rng.lognormal(0, 1, size(rng, 20, 300)))


def mixture(rng):
    name, distribution = ("gaussian", stats.norm) if rng.integers(2) else ("laplace", stats.laplace)
    theta = rng.uniform([0.2, 0.8], [0.8, 2])
    y = rng.random(size(rng, 20, 300)) < theta[0]
    x = distribution.rvs(2 * y - 1, theta[1], random_state=rng)
    return cs.ExactModel(y, x, f"{name}-mixture"), theta


def counts(rng, correlation=0.0):
    rows = size(rng, 8, 60)
    theta = rng.normal(0, 0.8, 2)
    x = rng.normal(size=rows) if rng.random() < 0.5 else np.arange(rows) % 2.0
    trials = 1 + rng.poisson(size(rng, 4, 100), rows)
    prob = special.expit(theta[0] + theta[1] * x)
    if correlation:
        concentration = 1 / correlation - 1
        prob = rng.beta(concentration * prob, concentration * (1 - prob))
    events = rng.binomial(trials, prob)
    data = pd.DataFrame({"s": events, "f": trials - events, "x": x})
    return cs.ExactModel.from_formula("s + f ~ x", data), theta


def overdispersed(rng):
    return counts(rng, np.exp(rng.uniform(np.log(0.01), np.log(0.3))))


def offset(rng):
    x = np.arange(size(rng, 4, 12)) % 4.0
    theta = rng.normal(0, 0.5, 2)
    trials = 1 + rng.poisson(size(rng, 2, 20), len(x))
    shifts = rng.normal(size=len(x))
    events = rng.binomial(trials, special.expit(theta[0] + theta[1] * x + shifts))
    data = pd.DataFrame({"s": events, "f": trials - events, "x": x})
    return cs.ExactModel.from_formula("s + f ~ x", data, offset=shifts), theta


KINDS = {f.__name__: f for f in (ed50, ceiling, one_hit, mixture, counts, overdispersed, offset)}


def draw(kind, seed, run):
    rng = np.random.default_rng([seed, list(KINDS).index(kind), run])
    model, theta = KINDS[kind](rng)
    return model.fit(rng=run), theta, rng.integers(len(theta)), rng


def accepts_truth(kind, seed, run):
    """By turns one parameter, and the probability at one of the inputs."""
    res, theta, j, rng = draw(kind, seed, run)
    quantity = Combinations(np.eye(len(theta))[[j]])
    if run % 2:
        quantity = quantity_at(res.model.family, rng.choice(res.model.start.X))
    return res._rank_set.refits.accepts(quantity, quantity.values(theta[None])[0, 0], 0.05)


def quasi_binomial(res, j):
    cells = res.model.counts
    labels = np.column_stack([cells.events, cells.trials - cells.events])
    fit = sm.GLM(labels, cells.model.X, sm.families.Binomial(), cells.model.offset).fit()
    half = stats.t.isf(0.025, fit.df_resid) * fit.bse[j] * np.sqrt(fit.pearson_chi2 / fit.df_resid)
    return fit.params[j] + half * np.array([-1, 1])


def profile(res, j, ours):
    """From a grid over twice our interval; NaN if that does not close it."""
    cells, family = res.model.cells, res.model.family
    mle = res.params.to_numpy()
    limits = np.array(family.bounds(cells.model.X))

    def deviance(theta):
        prob = family.prob(theta[None], cells.model.X)[0].clip(1e-12, 1 - 1e-12)
        return -2 * (cells.events @ np.log(prob) + (cells.trials - cells.events) @ np.log1p(-prob))

    def end(distance):
        rest, box = np.delete(mle, j), np.delete(limits, j, axis=1).T
        for value in np.clip(mle[j] + distance * np.linspace(0, 2, 100), *limits[:, j]):
            found = optimize.minimize(
                lambda r, v=value: deviance(np.insert(r, j, v)), rest, bounds=box
            )
            if found.fun > deviance(mle) + CUTOFF or (value != mle[j] and value in limits[:, j]):
                return value - distance / 100
            rest = found.x
        return np.nan if distance else mle[j]

    return [end(bound - mle[j]) for bound in ours] if np.isfinite(ours).all() else [np.nan] * 2


def interval(kind, seed, run):
    res, theta, j, _ = draw(kind, seed, run)
    row = res.t_test(np.eye(len(theta))[j]).table.iloc[0]
    ours = row[["lower", "upper"]].to_numpy()
    with np.errstate(all="ignore"):
        peer = quasi_binomial(res, j) if res.model.counts else profile(res, j, ours)
    agrees = covers([ours], row["estimate"]) & (covers([ours], 0) == (row["pvalue"] > 0.05))
    ratio = np.ptp(ours) / np.ptp(peer)
    peer_covers = np.nan if np.isnan(ratio) else covers([peer], theta[j]).item()
    return covers([ours], theta[j]).item(), peer_covers, ratio, not agrees.item()


def summarise(kind, args):
    reps = args.reps * (MORE_COUNTS if kind in ("counts", "overdispersed", "offset") else 1)
    ours, peers, ratios, at_odds = runs(interval, kind, reps, args).T
    return {
        "kind": kind.replace("_", " "),
        "test": 100 * runs(accepts_truth, kind, MORE_TESTS * reps, args).mean(),
        "interval": 100 * ours.mean(),
        "peer": 100 * np.nanmean(peers),
        "width over the peer's": np.nanmedian(ratios),
        "at odds": int(at_odds.sum()),
    }


if __name__ == "__main__":
    args = options(__doc__, reps=40)
    show(summarise(kind, args) for kind in KINDS if args.only in kind)
