"""Runs R code with mgcv on a table and some responses."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from joblib import Memory

FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "quasipoisson"}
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


def run(code, model, data, responses, **tables):
    """The numbers that `code` gives. It sees `data`, the columns of `Y`, `form` and `fit`."""
    import pandas as pd

    tables = {"data": data, "responses": pd.DataFrame(np.transpose(responses)), **tables}
    files = {
        f"{name}.csv": t.to_csv(index=False, float_format="%.10g") for name, t in tables.items()
    }
    return _run(code, model.formula("mgcv"), model.family, files)
