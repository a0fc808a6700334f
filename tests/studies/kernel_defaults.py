"""Default kernel fits against the true function: the paper's settings, slopes, clusters, losses."""

from functools import partial

import numpy as np
from scipy import special
from shared import covers, hable, hable_inputs, options, show

import confsets as cs

SEVEN = np.linspace(1, 4, 7)[:, None]


def true_gradient(point):
    steps = 1e-6 * np.eye(len(point))
    return (hable(point + steps) - hable(point - steps)) / 2e-6


def paper(n, rng):
    """Hable's simulation settings, but against the true function."""
    X = hable_inputs(rng, n, 1)
    res = cs.KernelModel(hable(X) + rng.normal(size=n), X).fit()
    sets = {"value at 3": SEVEN[4:5], "four values": SEVEN[::2], "seven values": SEVEN}
    covered = {k: res.conf_set("values", at=at).contains(hable(at)) for k, at in sets.items()}
    covered["slope at 3"] = res.conf_set("gradient", at=[3.0]).contains(true_gradient([3.0]))
    X = hable_inputs(rng, n, 2)
    res = cs.KernelModel(hable(X) + rng.normal(size=n), X).fit()
    point = np.array([3.0, 0.0])
    covered["2-D gradient"] = res.conf_set("gradient", at=[point]).contains(true_gradient(point))
    return covered


def slopes(n, d, binary, rng):
    """Correlated normal inputs: a wavy, a bent, a weak and an interacting one; the rest idle."""

    def mean(X):
        f = np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1] + 0.3 * X[:, 1] ** 2 + 0.1 * X[:, 2]
        f = f + 0.4 * X[:, 0] * X[:, 3]
        return special.expit(f) if binary else f

    def inputs(rng, count):
        own = rng.normal(size=(count, d))
        shared = rng.normal(size=(count, 1))
        return np.sqrt(0.8) * own + np.sqrt(0.2) * shared

    population = inputs(np.random.default_rng(0), 100_000)[:, :4]
    truth = [np.mean(mean(population + s) - mean(population - s)) / 2e-5 for s in 1e-5 * np.eye(4)]
    X = inputs(rng, n)
    y = rng.random(n) < mean(X) if binary else mean(X) + rng.normal(size=n)
    res = cs.KernelModel(y, X).fit()
    inside = covers(res.conf_int()[:4], truth)
    named = dict(zip(["wavy", "bent", "faint", "interacting"], inside, strict=True))
    return named | {"idle called significant": (res.pvalues[4:] < 0.05).mean()}


def clusters(uneven, rng):
    """Thirty clusters, within which the input and the noise each have a correlation of a half."""
    sizes = rng.integers(3, 40, 30) if uneven else np.full(30, 20)
    groups = np.repeat(np.arange(30), sizes)

    def correlated():
        return np.sqrt(0.5) * (rng.normal(size=30)[groups] + rng.normal(size=len(groups)))

    x, at = correlated(), np.linspace(-1.5, 1.5, 7)
    model = cs.KernelModel(np.sin(1.5 * x) + correlated(), x)
    res = model.fit(groups=groups, rng=rng)
    values = res.conf_set("values", at=at)
    return {
        "values": covers(values.conf_int(), np.sin(1.5 * at)).mean(),
        "value at 1.5": covers(values.conf_int(), np.sin(1.5 * at))[-1],
        "joint set": values.contains(np.sin(1.5 * at)),
        "average slope": res.contains([1.5 * np.exp(-(1.5**2) / 2)]),
    }


def losses(name, n, d, rng):
    X, at = hable_inputs(rng, n, d), hable_inputs(np.random.default_rng(1), 20, d)
    at[:, 0] = np.linspace(0.25, 4.75, 20)
    family, y, truth = name, hable(X) + rng.normal(size=n), hable(at)
    if name == "poisson":
        y, truth = rng.poisson(np.exp(hable(X) - 1)), np.exp(truth - 1)
    elif name == "logistic":
        y, truth = rng.random(n) < special.expit(hable(X) - 1.4), special.expit(truth - 1.4)
    elif name == "smooth-pinball":
        family, truth = cs.family(name, quantile=0.8), truth + special.ndtri(0.8)
    fitted = cs.KernelModel(y, X, family).fit(rng=rng).get_prediction(at)
    inside = covers(fitted.conf_int(), truth)
    band = covers(fitted.conf_int(simultaneous=True), truth).all()
    return {"band": band} | dict(enumerate(inside))


def skewed(n, rng):
    """y = log x + noise, for a log-normal x."""
    x, at = rng.lognormal(0, 1.5, n), np.exp(1.5 * special.ndtri([0.05, 0.15, 0.3, 0.5, 0.9]))
    res = cs.KernelModel(np.log(x) + rng.normal(size=n), x).fit()
    inside = covers(res.get_prediction(at).conf_int(), np.log(at))
    covered = dict(zip(["5%", "15%", "30%", "50%", "90%"], inside, strict=True))
    return covered | {"average slope": res.contains([np.exp(1.5**2 / 2)])}


if __name__ == "__main__":
    args = options(__doc__, reps=1000)

    def percent(trial, *settings, share=1):
        reps = max(int(share * args.reps), 1)
        study = cs.coverage_study(partial(trial, *settings), reps, rng=1, n_jobs=args.jobs)
        return {"runs": reps} | (100 * study["mean"]).to_dict()

    def pointwise(*settings, share):
        rates = percent(losses, *settings, share=share)
        points = [rates.pop(j) for j in range(20)]
        return rates | {"mean": np.mean(points), "worst": min(points)}

    if args.only in "paper":
        show([{"n": n} | percent(paper, n) for n in (250, 500, 1000)])
    if args.only in "slopes":
        cells = [
            (200, 5, False),
            (200, 10, False),
            (500, 5, False),
            (500, 10, False),
            (300, 5, True),
            (300, 10, True),
        ]
        show(
            [
                {"n": n, "inputs": d, "binary": b} | percent(slopes, n, d, b, share=0.4)
                for n, d, b in cells
            ]
        )
    if args.only in "clusters":
        show([{"uneven": uneven} | percent(clusters, uneven) for uneven in (False, True)])
    if args.only in "hard":
        show([{"n": n} | percent(skewed, n, share=0.4) for n in (200, 2000, 20_000)])
    if args.only in "losses":
        names = ["logcosh", "smooth-epsilon", "smooth-pinball", "poisson"]
        cells = [(name, 300, 1, 0.5) for name in names]
        cells += [
            ("squared", 500, 2, 0.3),
            ("logistic", 1000, 2, 0.3),
            ("squared", 100_000, 1, 0.3),
        ]
        cells += [
            ("squared", 100_000, 2, 0.2),
            ("logistic", 100_000, 2, 0.2),
            ("squared", 20_000, 3, 0.1),
        ]
        show(
            [
                {"family": f, "n": n, "inputs": d} | pointwise(f, n, d, share=s)
                for f, n, d, s in cells
            ]
        )
