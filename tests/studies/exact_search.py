"""The search's bounds against a dense grid's, and the area against the likelihood ratio's."""

import numpy as np
from joblib import Parallel, delayed
from logistic_peers import maximum
from scipy import special
from shared import options, show

import confsets as cs


class Focused(cs.Ranker):
    """Makes the region behind one coefficient's interval the joint one, to scan it."""

    def __init__(self, direction):
        self.direction = direction

    def bind(self, family, X):
        return cs.ranker("score").bind(family, X).focus(self.direction)

    def scores(self, labels, candidate):
        return self.bind(candidate.family, candidate.X).scores(labels, candidate)


def draw(n, k, run):
    rng = np.random.default_rng([n, k, run])
    X = np.column_stack([np.ones(n), rng.normal(size=(n, k - 1))])
    if k > 2:
        X[:, 2] = np.arange(n) % 2
    return X, 1.0 * (rng.random(n) < special.expit(X @ [-0.3, 1.0, 0.5][:k]))


def grid_bounds(X, y, j, seed):
    """The range of one coefficient over the accepted points of a grid, with no search."""
    k = X.shape[1]
    joint = cs.ExactModel(y, X, ranker=Focused(np.eye(k)[j])).fit(rng=seed)
    # Flipping a tenth of the labels keeps the grid's centre and shape finite under separation.
    centre, _, hessian = maximum(np.vstack([X] * 10), np.r_[np.tile(y, 9), 1 - y])
    order = [j, *np.delete(np.arange(k), j)]
    root = np.zeros((k, k))
    root[order] = np.linalg.cholesky(np.linalg.inv(hessian / 10)[np.ix_(order, order)])
    across = np.sinh(np.linspace(-2.6, 2.6, 161 if k == 2 else 35)) * 3

    def accepted(*axes):
        mesh = np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")], axis=1)
        return mesh[joint.contains(centre + mesh @ root.T)]

    def farthest(sign):
        """Coarse, then fine past the last level accepted, then finer around the best points."""
        found = accepted(sign * np.linspace(-1, 12, 27), *[across] * (k - 1))
        levels = sign * ((sign * found[:, 0]).max() + np.linspace(0.02, 1, 50))
        found = np.vstack([found, accepted(levels, *[across] * (k - 1))])
        for size in (1.0, 0.4):
            best = found[np.argsort(-sign * found[:, 0])[:4]]
            levels = best[0, 0] + sign * size * np.linspace(0.01, 0.4, 15)
            for point in best:
                nearby = [
                    z + size * (0.5 + 0.2 * abs(z)) * np.linspace(-1, 1, 17) for z in point[1:]
                ]
                found = np.vstack([found, accepted(levels, *nearby)])
        return sign * (sign * found[:, 0]).max()

    return centre[j] + root[j, 0] * np.array([farthest(-1), farthest(1)])


def shortfalls(n, k, run):
    """How far each finite bound stops short of the grid's, in half-widths."""
    X, y = draw(n, k, run)
    found = cs.ExactModel(y, X).fit(rng=run).conf_int().to_numpy()
    finite = [j for j in range(k) if np.isfinite(found[j]).all()]
    grids = {j: grid_bounds(X, y, j, run) for j in finite}
    return [gap for j, grid in grids.items() for gap in (grid - found[j]) * [-2, 2] / np.ptp(grid)]


def area_ratio(n, run):
    X, y = draw(n, 2, run)
    beta, best, hessian = maximum(X, y)
    errors = np.sqrt(np.linalg.inv(hessian).diagonal())
    axes = beta[:, None] + errors[:, None] * np.linspace(-5, 5, 101)
    scan = cs.ExactModel(y, X).fit(rng=run).scan({"x1": axes[0], "x2": axes[1]})
    thetas = scan.to_frame()[["x1", "x2"]].to_numpy()
    deviances = 2 * np.logaddexp(0, (1 - 2 * y) * (thetas @ X.T)).sum(axis=1)
    return scan.inside.sum() / (deviances - best <= special.chdtri(2, 0.05)).sum()


if __name__ == "__main__":
    args = options(__doc__, reps=30)
    if args.only in "bounds":
        rows = []
        for n, k in [(15, 2), (15, 3), (40, 2), (40, 3), (150, 2), (150, 3)]:
            runs = Parallel(args.jobs)(delayed(shortfalls)(n, k, run) for run in range(args.reps))
            gaps = 100 * np.concatenate(runs)
            rows.append(
                {
                    "n": n,
                    "parameters": k,
                    "bounds": len(gaps),
                    "median shortfall %": np.median(gaps),
                }
                | {"worst shortfall %": gaps.max(), "short by over 5%": int((gaps > 5).sum())}
                | {"most past the grid %": -gaps.min()}
            )
        show(rows, 2)
    if args.only in "area":
        rows = []
        for n in (30, 100, 500):
            ratios = Parallel(args.jobs)(
                delayed(area_ratio)(n, run) for run in range(4 * args.reps)
            )
            rows.append({"n": n, "median area ratio": np.median(ratios), "mean": np.mean(ratios)})
        show(rows)
