"""Coverage and length on generated problems, beside mgcv: smooth ones, breaks and serial noise."""

from itertools import chain

import mgcv
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from problems import NOISES, Broken, Problem, Series
from shared import covers, options, show

# mgcv is slower, so it gets fewer runs. Its lengths are compared with ours on those.
PEER_RUNS, ADAPTIVE_RUNS = 12, 4
# mgcv "covers" a problem if its mean coverage is at least this.
COVERS = 93


def ours(problem, reps, **fit_options):
    """Each run's bounds, and how often the band holds and a break is reported."""
    truth = problem.mean(problem.at)
    bounds, bands, broken = [], [], []
    for run in range(reps):
        res = problem.fit(run, **fit_options)
        fitted = res.get_prediction(problem.table(problem.at))
        broken.append(len(res.breaks) > 0)
        bounds.append(fitted.conf_int().to_numpy())
        bands.append(covers(fitted.conf_int(simultaneous=True), truth).all())
    return np.array(bounds), 100 * np.mean(bands), 100 * np.mean(broken)


def rates(bounds, problem):
    """The coverage at each of the 19 points."""
    truth = problem.mean(problem.at)
    return 100 * np.mean([covers(run, truth)[::4] for run in bounds], axis=0)


def length_ratio(bounds, peer):
    """The geometric mean over the runs that both have, of the ratio of the mean lengths."""
    runs = min(len(bounds), len(peer))
    lengths = [np.diff(b[:runs, ::4]).mean(axis=(1, 2)) for b in (bounds, peer)]
    with np.errstate(all="ignore"):
        ratios = np.log(lengths[0] / lengths[1])
    return np.exp(ratios[np.isfinite(ratios)].mean())


def problem_row(problem, reps, peers):
    bounds, band, broken = ours(problem, reps)
    own = rates(bounds, problem)
    row = {"kind": problem.noise, "n": problem.shape[0], "d": problem.shape[1]}
    row |= {"mean": own.mean(), "worst": own.min(), "band": band, "breaks": broken}
    row["length"] = np.diff(bounds[:, ::4]).mean()
    for name, peer in peers.items():
        peer_rates = rates(peer, problem)
        row[f"{name} mean"] = peer_rates.mean()
        row[f"{name} worst"] = peer_rates.min()
        row[f"{name} ratio"] = length_ratio(bounds, peer)
    return row


def table(groups, args, peer_runs, adaptive_runs):
    """A row for each problem. R is started once for each group."""
    parallel = Parallel(args.jobs)
    standard = parallel(delayed(mgcv.intervals)(group, peer_runs) for group in groups)
    pairs = zip(chain(*groups), np.concatenate(standard), strict=True)
    peers = {problem: {"mgcv": bounds} for problem, bounds in pairs}
    if adaptive_runs:
        few = [[problem for problem in group if problem.shape[1] == 1] for group in groups]
        few = [group for group in few if group]
        results = parallel(delayed(mgcv.intervals)(group, adaptive_runs, True) for group in few)
        for problem, bounds in zip(chain(*few), np.concatenate(results), strict=True):
            peers[problem]["adaptive"] = bounds
    return pd.DataFrame(parallel(delayed(problem_row)(p, args.reps, peers[p]) for p in peers))


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def smooth_row(label, rows):
    row = {"problems": label, "count": len(rows), **rows[["mean", "worst", "band"]].mean()}
    row["false breaks"] = rows["breaks"].mean()
    row["least mean"] = rows["mean"].min()
    for peer in [name for name in ("mgcv", "adaptive") if f"{name} mean" in rows]:
        row[peer] = rows[f"{peer} mean"].mean()
        row[f"length over {peer}"] = geometric_mean(
            rows[f"{peer} ratio"][rows[f"{peer} mean"] >= COVERS]
        )
    return row


def smooth(args, count=24, kinds=NOISES, adaptive=ADAPTIVE_RUNS):
    groups = [[Problem(noise, args.seed, number) for number in range(count)] for noise in kinds]
    results = table(groups, args, PEER_RUNS, adaptive)
    sizes = pd.cut(results.n, [0, 100, 1000, 5000], labels=["to 100", "to 1,000", "to 5,000"])
    rows = [smooth_row(kind, part) for kind, part in results.groupby("kind", sort=False)]
    rows += [smooth_row(f"d = {d}", part) for d, part in results.groupby("d")]
    rows += [smooth_row(f"n {n}", part) for n, part in results.groupby(sizes, observed=True)]
    show([*rows, smooth_row("all", results)])
    return results


def breaks(args, count=6, peer_runs=40, adaptive=25):
    groups = [[Broken(name, 0, 0) for name in Broken.NAMED]]
    groups += [
        [Broken(kind, args.seed, number) for number in range(count)] for kind in Broken.KINDS
    ]
    results = table(groups, args, peer_runs, adaptive)
    kept = ["mean", "worst", "band", "breaks", "length"]
    kept += ["mgcv worst", "adaptive worst", "mgcv ratio", "adaptive ratio"]
    means = results.groupby("kind", sort=False)[[name for name in kept if name in results]].mean()
    show(means.reset_index().to_dict("records"))
    return results


def serial_row(problem, reps, peer):
    bounds, band, _ = ours(problem, reps)
    ignoring_time = ours(problem, reps if not problem.correlation else PEER_RUNS, time=False)[0]
    return {
        "correlation": problem.correlation,
        "n": min(problem.shape[0], 300),
        "mean": rates(bounds, problem).mean(),
        "band": band,
        "mgcv": rates(peer, problem).mean(),
        "time=False": rates(ignoring_time, problem).mean(),
        "length over that": length_ratio(bounds, ignoring_time),
    }


def serial(args, count=15):
    groups = [
        [Series("normal", args.seed, number, correlation) for number in range(count)]
        for correlation in (0.0, 0.2, 0.4, 0.6, 0.7, 0.9)
    ]
    parallel = Parallel(args.jobs)
    peers = np.concatenate(parallel(delayed(mgcv.intervals)(group, 4) for group in groups))
    pairs = zip(chain(*groups), peers, strict=True)
    results = pd.DataFrame(parallel(delayed(serial_row)(p, args.reps, peer) for p, peer in pairs))
    show(results.groupby(["correlation", "n"]).mean().reset_index().to_dict("records"))
    return results


if __name__ == "__main__":
    args = options(__doc__, reps=200)
    for part in (smooth, breaks, serial):
        if args.only in part.__name__:
            part(args)
