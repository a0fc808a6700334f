"""Pointwise and simultaneous coverage of the true function, beside mgcv. Needs Rscript and mgcv."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import special
from shared import covers, hable, options, show

import confsets as cs

POINTS = np.linspace(0.05, 0.95, 19)
GRID = np.linspace(0.02, 0.98, 97)


def wave(x):
    return np.sin(2 * np.pi * x)


def spike(x):
    return np.sin(8 * x - 4) + 2 * np.exp(-30 * (4 * x - 2) ** 2)


def normal(deviation):
    return lambda rng, x: deviation * rng.normal(size=len(x))


# The mean, and the noise; with no noise the mean is the log-odds of a binary response.
SHAPES = {
    "smooth": (wave, normal(0.5)),
    "Hable's": (lambda x: hable(5 * x[:, None]), normal(1)),
    "linear": (lambda x: 2 * x, normal(0.5)),
    "faint bend": (lambda x: x + (x - 0.5) ** 2, normal(0.5)),
    "flat": (np.zeros_like, normal(0.5)),
    "spike": (spike, normal(0.3)),
    "square root": (np.sqrt, normal(0.1)),
    "changing noise": (wave, lambda rng, x: (0.1 + 1.2 * x**2) * rng.normal(size=len(x))),
    "heavy tails": (wave, lambda rng, x: 0.4 * rng.standard_t(3, len(x))),
    "gap": (wave, normal(0.5)),
    "binary smooth": (lambda x: 1.5 * wave(x), None),
    "binary linear": (lambda x: 4 * x - 2, None),
    "binary flat": (lambda x: 0 * x - 0.5, None),
    "binary bump": (lambda x: 3 * np.exp(-(((x - 0.5) / 0.2) ** 2)) - 2, None),
}

MGCV = """
suppressMessages(library(mgcv))
args <- commandArgs(TRUE); n <- as.integer(args[3]); binary <- args[4] == "True"
runs <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), 2 * n)
new <- data.frame(x = seq(0.05, 0.95, length.out = 19)); link <- if (binary) plogis else identity
bounds <- parallel::mclapply(seq_len(ncol(runs)), function(r) {
  data <- data.frame(x = runs[1:n, r], y = runs[n + 1:n, r])
  fit <- gam(y ~ s(x, k = 20), data = data, method = "REML",
             family = if (binary) binomial() else gaussian())
  p <- predict(fit, new, se.fit = TRUE)
  link(rbind(p$fit - 1.96 * p$se.fit, p$fit + 1.96 * p$se.fit))
})
writeBin(unlist(bounds), args[2])
"""


def draw(name, n, run):
    rng = np.random.default_rng([list(SHAPES).index(name), n, run])
    mean, noise = SHAPES[name]
    x = rng.random(n)
    if name == "gap":
        x = 0.8 * x + 0.2 * (x > 0.5)
    return x, mean(x) + noise(rng, x) if noise else 1.0 * (rng.random(n) < special.expit(mean(x)))


def truth(name, x):
    mean, noise = SHAPES[name]
    return mean(x) if noise else special.expit(mean(x))


def ours(name, n, run):
    x, y = draw(name, n, run)
    res = cs.KernelModel(y, x).fit(rng=run)
    band = res.get_prediction(GRID).conf_int(simultaneous=True)
    return res.get_prediction(POINTS).conf_int().to_numpy(), covers(band, truth(name, GRID)).all()


def mgcv(name, n, reps):
    with tempfile.TemporaryDirectory() as folder:
        script, runs, out = (Path(folder, file) for file in ("fit.R", "runs", "out"))
        script.write_text(MGCV)
        np.array([draw(name, n, run) for run in range(reps)]).tofile(runs)
        binary = SHAPES[name][1] is None
        subprocess.run(["Rscript", script, runs, out, str(n), str(binary)], check=True)
        return np.fromfile(out).reshape(reps, -1, 2)


def judged(bounds, name):
    """The mean and the worst coverage in percent, and the geometric mean of the length."""
    rates = 100 * np.mean([covers(run, truth(name, POINTS)) for run in bounds], axis=0)
    return rates.mean(), rates.min(), np.exp(np.log(np.diff(bounds).mean(axis=0)).mean())


if __name__ == "__main__":
    args = options(__doc__, reps=1000)
    rows = []
    for name in (name for name in SHAPES if args.only in name):
        for n in (100, 500):
            runs = Parallel(args.jobs)(delayed(ours)(name, n, run) for run in range(args.reps))
            mean, worst, length = judged(np.array([run[0] for run in runs]), name)
            peer = judged(mgcv(name, n, min(args.reps, 400)), name)
            band = 100 * np.mean([run[1] for run in runs])
            ratio = length / peer[2]
            rows.append(
                {"shape": name, "n": n, "mean": mean, "worst": worst, "band": band}
                | {"mgcv mean": peer[0], "mgcv worst": peer[1], "length ratio": ratio}
            )
    show(rows)
    ratios = [row["length ratio"] for row in rows]
    print(f"Geometric mean of the length ratios: {np.exp(np.log(ratios).mean()):.3f}")
