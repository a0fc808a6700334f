"""Coverage of a validation report's intervals, and their widths beside the usual Wald ones."""

from functools import cache, partial

import numpy as np
from scipy import special
from shared import covers, options, show

import confsets as cs
from confsets_resampling.calibration.measures import Measures

# The predicted log-odds' mean and deviation, and the true ones as a function of those.
MODELS = {
    "calibrated": (0, 1.2, lambda odds: odds),
    "overfitted": (-0.5, 2.5, lambda odds: 0.5 * odds - 0.3),
    "rare events": (-3, 1, lambda odds: 0.4 + odds),
    "sharp": (0, 4, lambda odds: odds),
}
POPULATION = 2_000_000


def draw(model, n, rng):
    centre, spread, truth = MODELS[model]
    odds = rng.normal(centre, spread, n)
    return 1.0 * (rng.random(n) < special.expit(truth(odds))), special.expit(odds)


@cache
def population(model):
    return Measures(*draw(model, POPULATION, np.random.default_rng(1)), 1000, 0).estimates


def trial(model, n, truth, rng):
    y, prob = draw(model, n, rng)
    bounds = cs.calibration_test(y, prob, rng=rng, event=1).conf_int()
    # With one label alone there is no c-statistic, and no claim about it.
    found = dict(zip(bounds.index, covers(bounds, truth) | bounds.lower.isna(), strict=True))
    wald = 2 * 1.96 * np.std((y - prob) ** 2, ddof=1) / np.sqrt(n)
    found["Wald's Brier"] = abs(np.mean((y - prob) ** 2) - truth[3]) < wald / 2
    return found | {"width": np.diff(bounds)[3, 0], "wald": wald}


def rows(args):
    for model in MODELS:
        for n in (20, 100, 1000):
            work = partial(trial, model, n, population(model))
            found = cs.coverage_study(work, args.reps, rng=args.seed, n_jobs=args.jobs)["mean"]
            ratio = found.pop("width") / found.pop("wald")
            yield {"model": model, "n": n, **(100 * found), "width over that": ratio}


if __name__ == "__main__":
    show(rows(options(__doc__, reps=400)))
