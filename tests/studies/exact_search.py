"""What the numerical searches miss: the worst nuisance, and the ends of the joint region."""

import numpy as np
from binary_designs import KINDS, Design, random_design
from joblib import Parallel, delayed
from logistic_peers import Profile
from scipy import special, stats
from shared import options, show

import confsets as cs
from confsets_resampling.profile.importance_sampling import simulate_tail
from confsets_resampling.profile.null import Combinations

SMALL = [kind for kind in KINDS if kind not in ("large", "rare")]


def draw(seed, run, ranker="score"):
    rng = np.random.default_rng([seed, run])
    design = random_design(SMALL[run % len(SMALL)], rng)
    return cs.ExactModel(design.draw(rng), design.X, design.link, ranker).fit(rng=run), design, rng


def tails_at_a_bound(seed, run):
    """The largest tail, which should be 0.05, among 100 points drawn from the nuisance set."""
    res, design, rng = draw(seed, run)
    k, refits = len(design.theta), res._rank_set.refits
    j = rng.integers(k)
    quantity = Combinations(np.eye(k)[[j]])
    bound = refits.bound(quantity, -1 if run % 2 else 1, 0.05).value
    if np.isinf(bound):
        return np.nan
    test = refits.nominal
    fit = test.observed.null_fit(quantity, np.array([bound]))
    nuisance = test.nuisance_set(fit)
    rays = rng.normal(size=(100, k - 1))
    points = nuisance.points_at(nuisance.truncate(100 * rays) * rng.uniform(0.4, 1, (100, 1)))
    rough = [simulate_tail(fit, point, 500, rng).probability for point in points]
    return max(simulate_tail(fit, points[i], 5000, rng).probability for i in np.argsort(rough)[-3:])


def overshoot(seed, run, ranker):
    """How far accepted θ stand past the projection and past the band, in half-widths.

    The θ come from a random walk, which keeps what `contains` accepts and favours the extremes.
    """
    res, design, rng = draw(seed, run, ranker)
    new = design.X[rng.permutation(len(design.X))[:3]]
    combinations = np.vstack([np.eye(len(design.theta)), new])
    band = res.get_prediction(new).conf_int(simultaneous=True).to_numpy()
    bounds = res.conf_int(simultaneous=True).to_numpy()
    kept = np.array([design.theta, res.firth_params])
    information = Profile(design.X, res.model.sample.y, design.link, 0.5).information
    root = np.linalg.cholesky(np.linalg.inv(information))
    inside = res.contains(kept)
    if inside.any():
        kept = kept[inside]
    for _ in range(15):
        values = kept @ combinations.T
        parents = np.vstack([kept[values.argmin(0)], kept[values.argmax(0)], rng.choice(kept, 10)])
        sizes = 10 ** rng.uniform(-1.5, 0.5, (400, 1))
        tried = rng.choice(parents, 400) + sizes * rng.normal(size=(400, len(root))) @ root.T
        kept = np.vstack([kept, tried[res.contains(tried)]])
    if not inside.any():  # the two starts only seeded the walk
        kept = kept[2:]
    if not len(kept):
        return 0.0, 0.0

    def past(values, limits):
        with np.errstate(all="ignore"):
            gaps = np.maximum(limits[:, 0] - values.min(axis=0), values.max(axis=0) - limits[:, 1])
            return np.fmax.reduce(200 * gaps / np.diff(limits)[:, 0], initial=0)

    return past(kept, bounds), past(Design(new, kept.T, design.link).prob().T, band)


def area_ratio(n, run):
    """The joint region's area over the likelihood-ratio region's."""
    rng = np.random.default_rng([n, 2, run])
    X = np.column_stack([np.ones(n), rng.normal(size=n)])
    y = 1.0 * (rng.random(n) < special.expit(X @ [-0.3, 1.0]))
    mle = Profile(X, y)
    errors = np.sqrt(np.linalg.inv(mle.information).diagonal())
    axes = mle.params[:, None] + errors[:, None] * np.linspace(-5, 5, 101)
    scan = cs.ExactModel(y, X).fit(rng=run).scan({"x1": axes[0], "x2": axes[1]})
    thetas = scan.to_frame()[["x1", "x2"]].to_numpy()
    deviances = 2 * np.logaddexp(0, (1 - 2 * y) * (thetas @ X.T)).sum(axis=1)
    return scan.inside.sum() / (deviances + 2 * mle.maximum <= stats.chi2.isf(0.05, 2)).sum()


def nuisance(runs, args):
    tails = np.array(runs(delayed(tails_at_a_bound)(args.seed, run) for run in range(args.reps)))
    tails = tails[~np.isnan(tails)]
    yield {
        "bounds": len(tails),
        "median": np.median(tails),
        "90th percentile": np.quantile(tails, 0.9),
        "largest": tails.max(),
    }


def projection(runs, args):
    for ranker in ("score", "discrepancy"):
        gaps = np.array(runs(delayed(overshoot)(args.seed, r, ranker) for r in range(args.reps)))
        for name, column in zip(("intervals", "band"), gaps.T, strict=True):
            yield {
                "ranker": ranker,
                "set": name,
                "designs": len(column),
                "passed by over 1%": (column > 1).sum(),
                "by over 5%": (column > 5).sum(),
                "most %": column.max(),
            }


def area(runs, args):
    for n in (30, 100, 500):
        ratios = runs(delayed(area_ratio)(n, run) for run in range(args.reps))
        yield {"n": n, "median area ratio": np.median(ratios), "mean": np.mean(ratios)}


if __name__ == "__main__":
    args = options(__doc__, reps=90)
    for part in (nuisance, projection, area):
        if args.only in part.__name__:
            show(part(Parallel(args.jobs), args))
