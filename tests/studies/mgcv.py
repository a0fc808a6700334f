"""Runs R code with mgcv on a table and some responses."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from joblib import Memory

FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "quasipoisson"}
LOG_FAMILIES = {"negative-binomial": "nb()", "gamma": 'Gamma("log")', "tweedie": "tw()"}
PRELUDE = """
suppressMessages(library(mgcv)); options(warn = -1)
args <- commandArgs(TRUE); setwd(args[1])
form <- as.formula(args[2]); family <- args[3]
data <- read.csv("data.csv", stringsAsFactors = TRUE); Y <- as.matrix(read.csv("responses.csv"))
fit <- function(data) gam(form, family, data, method = "REML", drop.unused.levels = FALSE)
"""
# With STUDY_CACHE set to a folder, R's answers are kept there between runs.
memory = Memory(os.environ.get("STUDY_CACHE"), verbose=0)


@memory.cache
def _run(code, formula, family, files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        script = Path(folder, "run.R")
        script.write_text(f'{PRELUDE}\nwriteBin(as.double(unlist({{\n{code}\n}})), "out")')
        subprocess.run(["Rscript", script, folder, formula, FAMILIES[family]], check=True)
        return np.fromfile(Path(folder, "out"))


INTERVALS = """
suppressMessages(library(mgcv)); options(warn = -1); setwd(commandArgs(TRUE)[1])
intervals <- function(name, form, family) {
  at <- read.csv(paste0(name, "at.csv")); runs <- read.csv(paste0(name, ".csv"))
  lapply(split(runs, runs$run), function(data) tryCatch({
    fit <- if (nrow(data) > 1000) bam(form, eval(family), data)
           else gam(form, eval(family), data, method = "REML")
    p <- predict(fit, at, se.fit = TRUE)
    fit$family$linkinv(rbind(p$fit - 1.96 * p$se.fit, p$fit + 1.96 * p$se.fit))
  }, error = function(e) rep(NA, 2 * nrow(at))))
}
"""


@memory.cache
def _intervals(calls, files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        script = Path(folder, "run.R")
        script.write_text(f'{INTERVALS}\nwriteBin(as.double(unlist(list({calls}))), "out")')
        subprocess.run(["Rscript", script, folder], check=True)
        return np.fromfile(Path(folder, "out"))


def intervals(problems, runs, adaptive=False):
    """For problems from `problems.py`, the bounds at their points: (problem, run, point, 2).

    mgcv is told which inputs interact. Past 1,000 rows it uses `bam`.
    """
    import pandas as pd

    calls, files = [], {}
    for name, problem in enumerate(problems):
        (n, d), trials = problem.shape, problem.trials
        k = int(np.clip(n / (3 * d), 4, 20))
        basis = f"bs='ad', k={min(2 * k, n // 2)}" if adaptive else f"k={k}"
        terms = [f"s(x{j + 1}, {basis})" for j in range(d)]
        terms += [f"ti(x1, x2, k={4 + (n > 100)})"] * problem.interacts
        family = LOG_FAMILIES.get(problem.family) or FAMILIES[problem.family]
        family = "poisson" if problem.noise == "sparse counts" else family
        left = "y"
        if trials is not None:
            left, family = "cbind(y, trials - y)", "quasibinomial"
        calls.append(f"intervals({name}, {left} ~ {' + '.join(terms)}, quote({family}))")
        tables = [
            problem.table(problem.inputs(run)).assign(
                y=problem.response(run), run=run, trials=trials
            )
            for run in range(runs)
        ]
        for suffix, table in {"": pd.concat(tables), "at": problem.table(problem.at)}.items():
            files[f"{name}{suffix}.csv"] = table.to_csv(index=False, float_format="%.8g")
    return _intervals(", ".join(calls), files).reshape(len(problems), runs, -1, 2)


def run(code, model, data, responses, **tables):
    """The numbers that `code` gives. It sees `data`, the columns of `Y`, `form` and `fit`."""
    import pandas as pd

    tables = {"data": data, "responses": pd.DataFrame(np.transpose(responses)), **tables}
    files = {
        f"{name}.csv": t.to_csv(index=False, float_format="%.10g") for name, t in tables.items()
    }
    return _run(code, model.formula("mgcv"), model.family, files)
