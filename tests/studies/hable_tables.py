"""Tables 1 and 2 of Hable (2012), by the paper's own procedure."""

from functools import partial

import numpy as np
from shared import hable, hable_inputs, options, show

import confsets as cs

PENALTIES = [1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2]
SEVEN = np.linspace(1, 4, 7)
# The population minimiser at λ = 1e-5.
VALUES = np.array([0.9034, -0.1173, 0.7329, 2.3561, 2.5656, 1.6235, 1.3148])
SLOPE, GRADIENT = [-1.3129], [-1.182, 1.503]
PAPER = {
    250: [92.7, 0.61, 91.6, 79.4, 84.0, 0.27, 74.5],
    500: [94.0, 0.44, 93.1, 91.1, 90.0, 0.17, 83.4],
    1000: [94.7, 0.32, 94.5, 93.0, 91.5, 0.11, 91.3],
}


def fit(n, d, rng):
    X = hable_inputs(rng, n, d)
    family = cs.family("logcosh", scale=0.5)
    kernel = cs.kernel("gaussian", bandwidth=1 if d == 1 else np.sqrt(1.5))
    model = cs.KernelModel(hable(X) + rng.normal(size=n), X, family, kernel, PENALTIES, False)
    return model.fit(cov_type="plugin", rng=rng)


def trial(n, rng):
    res = fit(n, 1, rng)
    value, slope = res.conf_set("values", at=[3.0]), res.conf_set("gradient", at=[3.0])
    return {
        "value at 3": 100 * value.contains(VALUES[4:5]),
        "its length": np.ptp(value.conf_int().to_numpy()),
        "at 1, 2, 3, 4": 100 * res.conf_set("values", at=SEVEN[::2]).contains(VALUES[::2]),
        "all seven": 100 * res.conf_set("values", at=SEVEN).contains(VALUES),
        "slope at 3": 100 * slope.contains(SLOPE),
        "slope's length": np.ptp(slope.conf_int().to_numpy()),
        "2-D gradient": 100 * fit(n, 2, rng).conf_set("gradient", at=[[3, 0]]).contains(GRADIENT),
    }


if __name__ == "__main__":
    args = options(__doc__, reps=2000)
    rows = []
    for n, printed in PAPER.items():
        ours = cs.coverage_study(partial(trial, n), args.reps, rng=n, n_jobs=args.jobs)["mean"]
        cells = {
            name: f"{theirs:.2f} / {value:.2f}" if "length" in name else f"{theirs} / {value:.1f}"
            for (name, value), theirs in zip(ours.items(), printed, strict=True)
        }
        rows.append({"n": n} | cells)
    show(rows)
