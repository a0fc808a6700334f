"""Exact effects, one-sided tests, strata and rates: coverage on random designs, and classic tests.

The test that each interval inverts is several times cheaper, and so gets ten times the runs.
"""

from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import optimize, special, stats
from shared import options, show

import confsets as cs
from confsets_resampling.profile.null import Combinations

FIT = cs.ExactModel.from_formula
ALPHA = 0.05
# A smaller statistic is within 0.7 errors of the truth, or on its other side. It is not simulated.
SMALL_RATIO = 0.5


def accepts(res, quantity, truth, side=0):
    def test_accepts(test):
        fit = test.observed.null_fit(quantity, np.array([truth]), side)
        if fit and fit.statistic < SMALL_RATIO:
            return True
        return test.pvalue(quantity, np.array([truth]), ALPHA, side).value > ALPHA

    return any(map(test_accepts, res._rank_set.full_refits.tests))


def verdicts(design, rng):
    res, quantity, truth = design(rng)
    sides = {"two-sided": 0, "greater": 1, "less": -1}
    found = {name: accepts(res, quantity, truth, side) for name, side in sides.items()}
    return found | {"infinite estimate": np.isinf(res.params).any()}


def intervals(design, rng):
    res, quantity, truth = design(rng)
    rank_set = res._rank_set
    (interval,) = rank_set.refit_intervals([(quantity, 0.0)], rank_set.critical_count(None), 0)
    lower, upper = interval.bounds
    covered = lower <= truth <= upper
    left_out = accepts(res, quantity, truth) and not covered
    return {"interval": covered, "accepted but left out": left_out}


def coefficient(res, name):
    return Combinations(1.0 * (res.params.index == name)[None])


def trial_data(rng, sizes, rare=False):
    """Two arms, and up to three covariates. The true risks are for each arm."""
    n = round(np.exp(rng.uniform(*np.log(sizes))))
    d = rng.integers(4)
    data = pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x")
    base = rng.normal(-3 if rare else 0, 0.7) + data.to_numpy() @ rng.normal(0, 0.8, d)
    risks = special.expit(np.array([base, base + rng.normal()]))
    data["t"] = 1 * (rng.permutation(n) < n * rng.choice([0.5, 0.5, 0.3]))
    return data.assign(y=1 * (rng.random(n) < risks[data.t, np.arange(n)])), risks


def effect(kind, sizes, rare, rng):
    data, risks = trial_data(rng, sizes, rare)
    res = FIT("y ~ .", data).fit(rng=rng)
    before, after = risks.mean(axis=1)
    truth = after - before if kind == "difference" else np.log(after / before)
    return res, res.average_effect("t", kind)._set.quantities[0], truth


def potency(rng):
    n = rng.choice([2, 5, 10])
    slope = rng.uniform(0.7, 2)
    shift = rng.normal(0, 0.7)
    data = pd.DataFrame({"dose": np.tile(np.arange(5) - 2, 2), "t": np.repeat([0, 1], 5)})
    data["s"] = rng.binomial(n, special.expit(slope * (data.dose + shift * data.t)))
    res = FIT("s + f ~ dose + t", data.assign(f=n - data.s)).fit(rng=rng, dispersion=False)
    return res, res.transform(lambda b: b["t"] / b["dose"])._set.quantities[0], shift


def stratified(count, size, rng):
    """The strata's own risks are confounded with the exposure."""
    while True:
        strata = np.repeat(np.arange(rng.integers(*count)), rng.integers(*size))
        level = rng.normal(size=strata[-1] + 1)[strata]
        d = rng.integers(3)
        data = pd.DataFrame(rng.normal(size=(len(strata), d))).add_prefix("x")
        data["t"] = 1 * (rng.random(len(strata)) < special.expit(level - 0.5))
        beta = rng.normal(size=d + 1)
        data["y"] = 1 * (rng.random(len(strata)) < special.expit(level + data.to_numpy() @ beta))
        try:
            res = FIT("y ~ .", data, strata=strata).fit(rng=rng)
        except cs.DataError:  # no stratum tells the exposure's effect
            continue
        return res, coefficient(res, "t"), beta[-1]


def rates(sizes, events, alpha, rng):
    """About so many events a row, with the variance μ + αμ²."""
    n, d = rng.integers(*sizes), rng.integers(3)
    data = pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x").assign(t=np.arange(n) % 2)
    beta = rng.normal(0, 0.5, d + 1)
    years = rng.lognormal(0, 0.7, n)
    mean = events * years * np.exp(data.to_numpy() @ beta)
    y = rng.poisson(rng.gamma(1 / alpha, alpha * mean) if alpha else mean)
    res = FIT("y ~ .", data.assign(y=y), "poisson", exposure=years).fit(rng=rng)
    return res, coefficient(res, "t"), beta[-1]


KINDS = {
    "risk difference, 20 to 40 rows": partial(effect, "difference", (20, 40), False),
    "risk difference, 40 to 300": partial(effect, "difference", (40, 300), False),
    "risk difference, rare events": partial(effect, "difference", (20, 150), True),
    "risk ratio, 20 to 100 rows": partial(effect, "ratio", (20, 100), False),
    "risk ratio, rare events": partial(effect, "ratio", (20, 150), True),
    "relative potency": potency,
    "10 to 60 pairs": partial(stratified, (10, 61), (2, 3)),
    "7 to 40 sets of 3 to 5": partial(stratified, (7, 41), (3, 6)),
    "2 to 6 strata of 10 to 30": partial(stratified, (2, 7), (10, 31)),
    "rates, sparse": partial(rates, (20, 60), 0.15, 0),
    "rates, 6 to 20 rows": partial(rates, (6, 21), 5, 0),
    "rates, overdispersed": partial(rates, (20, 60), 5, 0.4),
}


def _rates(judge, reps, args):
    for name, design in KINDS.items():
        if args.kind in name:
            found = cs.coverage_study(partial(judge, design), reps, rng=args.seed, n_jobs=args.jobs)
            yield {"design": name, **(100 * found["mean"])}


def coverage(args):
    return _rates(verdicts, args.reps, args)


def bounds(args):
    return _rates(intervals, args.reps // 10, args)


def miettinen_nurminen(events, trials):
    """The score interval for a difference of two risks."""

    def excess(difference):
        def score(p):
            risks = np.array([p, p + difference])
            return ((events - trials * risks) / (risks * (1 - risks))).sum()

        low, high = max(0, -difference) + 1e-10, min(1, 1 - difference) - 1e-10
        if score(low) < 0:
            p = low
        elif score(high) > 0:
            p = high
        else:
            p = optimize.brentq(score, low, high)
        risks = np.array([p, p + difference])
        variance = (risks * (1 - risks) / trials).sum() * trials.sum() / (trials.sum() - 1)
        return (estimate - difference) ** 2 - stats.chi2.isf(ALPHA, 1) * variance

    estimate = np.diff(events / trials).item()
    inside = np.clip(estimate, -1 + 1e-8, 1 - 1e-8)
    ends = (-1 + 1e-9, 1 - 1e-9)
    return [round(end) if excess(end) < 0 else optimize.brentq(excess, inside, end) for end in ends]


def arms(events, trials):
    data = {"s": events, "f": trials - events, "t": [0, 1]}
    return FIT("s + f ~ t", data).fit(rng=0).average_effect("t")


def width_ratio(events, trials):
    ours = np.diff(arms(events, trials).conf_int()).item()
    return ours / np.ptp(miettinen_nurminen(events, trials))


def adjusted_ratio(n, rng):
    data = pd.DataFrame({"x": rng.normal(size=n), "t": np.arange(n) % 2})
    data["y"] = 1 * (rng.random(n) < special.expit(2 * data.x + 0.7 * data.t - 0.5))
    fits = (FIT(formula, data).fit(rng=rng) for formula in ("y ~ t + x", "y ~ t"))
    adjusted, plain = (np.diff(res.average_effect("t").conf_int()).item() for res in fits)
    return {"mean ratio": adjusted / plain, "share narrower": adjusted < plain}


def widths(args):
    """The risks are uniform between 0.02 and 0.98."""
    rng = np.random.default_rng(args.seed)
    for trials in np.array([(10, 10), (20, 20), (15, 45), (50, 50), (200, 200)]):
        tables = rng.binomial(trials, rng.uniform(0.02, 0.98, (args.reps // 20, 2)))
        ratios = Parallel(args.jobs)(delayed(width_ratio)(events, trials) for events in tables)
        yield {"arms": "{} and {}".format(*trials), "mean": np.mean(ratios), "largest": max(ratios)}


def adjustment(args):
    for n in (40, 100, 300):
        found = cs.coverage_study(partial(adjusted_ratio, n), args.reps // 50, args.seed, args.jobs)
        yield {"rows": n, **found["mean"]}


def rejects_inferiority(events, trials, margin):
    return arms(np.array(events), trials).t_test({"t": -margin}, 0.025, "greater").pvalue <= 0.025


def margins(args):
    """The size at 2.5%, from every outcome, over all risks that are at least the margin worse."""
    for trials, margin in [((10, 10), 0.2), ((20, 20), 0.1), ((12, 30), 0.15)]:
        trials, shape = np.array(trials), np.add(trials, 1)
        tests = (
            delayed(rejects_inferiority)(events, trials, margin) for events in np.ndindex(*shape)
        )
        region = np.reshape(Parallel(args.jobs)(tests), shape)
        risks = np.linspace(0, 1, 401)
        first, second = (stats.binom.pmf(np.arange(n + 1), n, risks[:, None]) for n in trials)
        sizes = (first @ region @ second.T)[risks - risks[:, None] <= -margin + 1e-9]
        yield {"arms": "{} and {}".format(*trials), "margin": margin, "size": 100 * sizes.max()}


def rates_differ(events, exposures):
    res = cs.ExactModel(events, [0, 1], "poisson", exposure=exposures).fit(rng=0)
    return not accepts(res, coefficient(res, "x1"), 0.0)


def two_rates(args, most=30):
    """From every outcome, beside the conditional binomial test, for means from 0.5 to 14."""
    means = np.geomspace(0.5, 14, 25)
    outcomes = list(np.ndindex(most, most))
    masses = stats.poisson.pmf(np.arange(most), means[:, None])
    for ratio in (1, 2, 5):
        ours = Parallel(args.jobs)(delayed(rates_differ)(y, [1, ratio]) for y in outcomes)
        share = 1 / (1 + ratio)
        peer = [
            sum(y) > 0 and stats.binomtest(y[0], sum(y), share).pvalue <= ALPHA for y in outcomes
        ]
        ours, peer = (np.reshape(region, (most, most)) for region in (ours, peer))
        null = stats.poisson.pmf(np.arange(most), means[:, None] / ratio)
        gains = 100 * masses @ (1 * ours - peer) @ masses.T
        row = {"exposures": f"1 and {ratio}", "size": 100 * (null @ ours * masses).sum(1).max()}
        yield row | {"least gain": gains.min().round(2), "mean gain": gains.mean()}


if __name__ == "__main__":
    args = options(__doc__, reps=1000, kind="only the designs whose name holds this")
    for part in (coverage, bounds, widths, adjustment, margins, two_rates):
        if args.only in part.__name__:
            show(part(args))
