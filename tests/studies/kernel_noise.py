"""Sampling weights beside R's survey, and intervals for a new observation."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from problems import NOISES, Problem
from scipy import special
from shared import covers, options, show

import confsets as cs

SURVEY = """
suppressMessages(library(survey)); args <- commandArgs(TRUE); data <- read.csv(args[1])
design <- svydesign(as.formula(args[2]), weights = ~w, data = data)
fit <- svyglm(y ~ x + z, design, family = args[3])
cat(coef(fit)[-1], SE(fit)[-1])
"""
AT = np.linspace(0.1, 0.9, 9)


def informative(rng, binary, clustered, n=600):
    """Rows, or clusters of ten, are drawn with a chance that grows with their noise and with x."""
    units = np.arange(12 * n) // (10 if clustered else 1)
    x, z, own = rng.random(len(units)), rng.normal(size=len(units)), rng.normal(size=len(units))
    noise = (own + rng.normal(size=len(units))[units]) / np.sqrt(2)
    f = np.sin(4 * x) + 0.5 * z
    y = 1.0 * (special.ndtr(noise) < special.expit(f)) if binary else f + noise
    size = np.bincount(units, noise + x) / np.bincount(units)
    chance = 0.02 + 0.13 * special.expit(1.5 * (size - size.mean()) / size.std())
    data = pd.DataFrame({"y": y, "x": x, "z": z, "w": 1 / chance[units], "unit": units})
    return data[(rng.random(len(chance)) < chance)[units]]


def weighted_run(binary, clustered, seed, run):
    data = informative(np.random.default_rng([seed, run]), binary, clustered)
    link = special.expit if binary else np.asarray
    coverage = {}
    x, z = np.random.default_rng(0).random(10**5), special.ndtri((np.arange(10**5) + 0.5) / 10**5)
    slope = np.mean(link(np.sin(4 * x) + 0.5 * z + 1e-4) - link(np.sin(4 * x) + 0.5 * z)) / 2e-4
    for label, weights in {"": "w", "unweighted ": None}.items():
        model = cs.KernelModel.from_formula("y ~ x + z", data, prob_weights=weights)
        res = model.fit(groups="unit" if clustered else None, rng=run)
        fitted, truth = res.get_prediction({"x": AT, "z": 0 * AT}), link(np.sin(4 * AT))
        coverage[f"{label}values"] = covers(fitted.conf_int(), truth).mean()
        if weights:
            coverage["band"] = covers(fitted.conf_int(simultaneous=True), truth).all()
            coverage["average slope"] = covers(res.conf_int().loc[["z"]], slope)[0]
    return coverage


def over_survey(binary, clustered, seed):
    """The largest relative gap in the coefficients, and the ratio of their errors."""
    data = informative(np.random.default_rng(seed), binary, clustered)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        data.to_csv(path, index=False)
        Path(folder, "run.R").write_text(SURVEY)
        design = ["~unit" if clustered else "~1", "quasibinomial" if binary else "gaussian"]
        output = subprocess.check_output(["Rscript", Path(folder, "run.R"), path, *design])
    coef, errors = np.array(output.split(), dtype=float).reshape(2, -1)
    model = cs.KernelModel.from_formula("y ~ x + z", data, kernel="linear", prob_weights="w")
    row = {}
    for cov_type in ("robust", "plugin"):
        res = model.fit(cov_type=cov_type, groups="unit" if clustered else None)
        slopes = res.conf_set("gradient", at=data[:1], which="linear")
        row["estimate gap"] = np.abs(slopes.params.to_numpy() / coef - 1).max()
        row[f"{cov_type} error over survey's"] = (slopes.bse.to_numpy() / errors).mean()
    return row


def weights(args):
    for binary, clustered in [(False, False), (False, True), (True, False), (True, True)]:
        runs = (delayed(weighted_run)(binary, clustered, args.seed, r) for r in range(args.reps))
        rates = 100 * pd.DataFrame(Parallel(args.jobs)(runs)).astype(float).mean()
        row = {"binary": binary, "clustered": clustered, **rates}
        yield row | over_survey(binary, clustered, args.seed)


def observed(problem, runs):
    """How often new responses at the problem's own inputs are covered, in each third of x1."""
    ranks = problem.X[:, 0].argsort().argsort()
    third = ranks * 3 // len(problem.X)
    coverage = []
    for run in range(runs):
        frame = problem.fit(run).get_prediction(problem.table(problem.X))
        bounds = frame.summary_frame(observation=True)[["obs_ci_lower", "obs_ci_upper"]]
        fresh = [covers(bounds, problem.response((run, new))) for new in range(5)]
        coverage.append(np.bincount(third, np.mean(fresh, axis=0)) / np.bincount(third))
    return 100 * np.mean(coverage, axis=0)


def observations(args):
    for noise in [noise for noise, family in NOISES.items() if family != "logistic"]:
        problems = [Problem(noise, args.seed, number) for number in range(24)]
        coverage = np.array(
            Parallel(args.jobs)(delayed(observed)(p, args.reps // 50) for p in problems)
        )
        large = coverage[[problem.shape[0] >= 200 for problem in problems]]
        row = {"noise": noise} | dict(
            zip(["low", "middle", "high"], coverage.mean(axis=0), strict=True)
        )
        within = 100 * np.mean((large >= 93) & (large <= 97))
        yield row | {
            "from 200 rows: least": large.min(),
            "most": large.max(),
            "within 93 to 97": within,
        }


if __name__ == "__main__":
    args = options(__doc__, reps=1000)
    for part in (weights, observations):
        if args.only in part.__name__:
            show(part(args))
