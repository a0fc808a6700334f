"""The size and power of calibration_test at 5%, beside Hosmer-Lemeshow (10 bins, 10 df)."""

from functools import partial

import numpy as np
from scipy import special
from shared import options, show

import confsets as cs

# The true log-odds, from the predicted ones e and the inputs x; and whether the test is given x.
TRUTHS = {
    "e (the null)": (lambda e, x: e, False),
    "e (the null), X given": (lambda e, x: e, True),
    "e + 0.25": (lambda e, x: e + 0.25, False),
    "0.75e": (lambda e, x: 0.75 * e, False),
    "e + 0.6 sin 3e": (lambda e, x: e + 0.6 * np.sin(3 * e), False),
    "e + 0.45x₃, X given": (lambda e, x: e + 0.45 * x[:, 2], True),
    "1.35e": (lambda e, x: 1.35 * e, False),
    "e + 0.2(e² - 1)": (lambda e, x: e + 0.2 * (e**2 - 1), False),
    "e + 0.6 sin 5e": (lambda e, x: e + 0.6 * np.sin(5 * e), False),
    "e + 0.5 cos 2e": (lambda e, x: e + 0.5 * np.cos(2 * e), False),
    "e + a bump at 0.5": (lambda e, x: e + np.exp(-(((e - 0.5) / 0.4) ** 2)), False),
    "e capped at 1": (lambda e, x: np.minimum(e, 1), False),
    "e + 0.5x₁x₂, X given": (lambda e, x: e + 0.5 * x[:, 0] * x[:, 1], True),
}


def hosmer_lemeshow(y, prob):
    bins = np.array_split(np.argsort(prob), 10)
    terms = [(y[b] - prob[b]).sum() ** 2 / (prob[b].sum() * (1 - prob[b].mean())) for b in bins]
    return special.chdtrc(10, sum(terms))


def trial(name, rng):
    truth, given = TRUTHS[name]
    x = rng.normal(size=(500, 3))
    e = x[:, 0] + 0.7 * x[:, 1]
    y, prob = rng.random(500) < special.expit(truth(e, x)), special.expit(e)
    ours = cs.calibration_test(y, prob, x if given else None, rng=rng).pvalue
    return {"ours": ours <= 0.05, "Hosmer-Lemeshow": hosmer_lemeshow(y, prob) <= 0.05}


if __name__ == "__main__":
    args = options(__doc__, reps=2000)
    rows = [
        {"true log-odds": name}
        | cs.coverage_study(partial(trial, name), args.reps, 0, args.jobs)["mean"].to_dict()
        for name in TRUTHS
    ]
    show(rows, 2)
    power = np.array([[row["ours"], row["Hosmer-Lemeshow"]] for row in rows[2:]])
    for label, part in [("the first four", power[:4]), ("all", power)]:
        means = part.mean(axis=0)
        ratio = means[0] / means[1]
        print(f"Mean power over {label} alternatives: {means.round(3)}, a ratio of {ratio:.2f}")
