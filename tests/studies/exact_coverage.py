"""Coverage and width of the exact intervals and band, beside Wald, profile likelihood and Firth."""

import logistic_peers
import numpy as np
from joblib import Parallel, delayed
from scipy import special
from shared import covers, options, show

import confsets as cs

# n, and the true coefficients. Every second input is binary.
DESIGNS = {
    "small": (15, [0.0, 1.0]),
    "often separated": (20, [-0.5, 2.5, 2.0]),
    "rare events": (100, [-3.5, 0.7, 0.8]),
    "crowded": (40, [-0.5, 1.0, 0.8, -0.5, 0.0, 0.5]),
    "ten parameters": (60, [-0.5, 0.8, 0.5, -0.5, 0.0, 0.3, 0.0, 0.5, -0.5, 0.0]),
    "two parameters": (100, [-0.5, 1.0]),
    "moderate": (100, [-0.5, 0.8, 0.5, -0.5, 0.0]),
    "eight parameters": (100, [-0.5, 0.8, 0.5, -0.5, 0.0, 0.3, 0.0, 0.5]),
    "large": (200, [-1.0, 0.8, 0.5, -0.5, 0.0, 0.3, 0.0, 0.5]),
}
PEERS = {
    "Wald": logistic_peers.wald,
    "profile": logistic_peers.profile,
    "Firth": logistic_peers.firth,
}


def inputs(rng, n, k):
    X = np.column_stack([np.ones(n), rng.normal(size=(n, k - 1))])
    for j in range(2, k, 2):
        X[:, j] = rng.permutation(n) < 0.4 * n
    return X


def trial(name, run):
    n, theta = DESIGNS[name]
    rng = np.random.default_rng([list(DESIGNS).index(name), run])
    X, new = inputs(rng, n, len(theta)), inputs(rng, 10, len(theta))
    y = 1.0 * (rng.random(n) < special.expit(X @ theta))
    res = cs.ExactModel(y, X).fit(rng=run)
    bounds = {"ours": res.conf_int().to_numpy()} | {k: peer(X, y) for k, peer in PEERS.items()}
    # The band is dear, so it is checked on a third of the runs.
    band = np.nan
    if run % 3 == 0:
        found = res.get_prediction(new).conf_int(simultaneous=True)
        band = covers(found, special.expit(new @ theta)).all()
    return bounds, res.contains(theta), band, np.isinf(res.params).any()


def summarise(name, runs):
    n, theta = DESIGNS[name]
    joint, band, separated = 100 * np.nanmean([run[1:] for run in runs], axis=0)
    row = {
        "design": name,
        "n": n,
        "k": len(theta),
        "separated": separated,
        "region": joint,
        "band": band,
    }
    widths = {}
    for method in runs[0][0]:
        bounds = np.array([run[0][method] for run in runs])
        rates = 100 * np.mean(
            [covers(one, theta) for one in bounds if not np.isnan(one).any() or method == "ours"],
            axis=0,
        )
        widths[method] = np.diff(bounds)[:, :, 0]
        row[method] = f"{rates.mean():.1f} / {rates.min():.1f} / {np.nanmedian(widths[method]):.2f}"
    finite = np.isfinite(widths["ours"] + widths["profile"])
    return row | {
        "width over profile's": np.median(widths["ours"][finite] / widths["profile"][finite])
    }


if __name__ == "__main__":
    args = options(__doc__, reps=500)
    print("Each method: mean coverage / the worst coefficient's / median width.")
    print("Runs in which Firth's solver fails are left out of its figures.\n")
    show(
        summarise(name, Parallel(args.jobs)(delayed(trial)(name, run) for run in range(args.reps)))
        for name in DESIGNS
        if args.only in name
    )
