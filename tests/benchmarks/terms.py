"""Time models with terms beside mgcv and mgcv-rust, in one run. Needs what the studies need.

Each time covers reading the table, tuning, and 100 intervals.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from timing import seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "studies"))
import mgcv
import real_models
from shared import options, show

TIMES = """
best <- function(work) { times <- c()
  while (length(times) < 7 && sum(times) < 1.5) { start <- Sys.time()
    predict(work(), data[1:100, ], se.fit = TRUE)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs")) }
  min(times) }
invisible(gam(y ~ s(x), data = data.frame(x = 1:50, y = sin(1:50))))
c(if (nrow(data) > 60000) NA else best(function() fit(data)),
  best(function() bam(form, family, data, discrete = TRUE)))
"""
LARGE = [
    real_models.RealModel(
        "ggplot2::diamonds", "log(price)", "carat depth table||cut color clarity"
    ),
    real_models.RealModel("AER::CPSSW8", "log(earnings)", "age education||gender region"),
    real_models.RealModel(
        "AER::Fertility", "morekids=='yes'", "age work||afam hispanic", "logistic"
    ),
]


def rust(model, data, python):
    """mgcv-rust has no factors, so it gets their dummies as linear terms."""
    if model.random or model.exposure or not python:
        return np.nan
    inputs = model.linear + model.factors + [model.unit] * bool(model.unit) + model.smooth
    table = pd.get_dummies(data[[*inputs, "y"]], drop_first=True).astype(float)
    family = {"squared": "gaussian", "logistic": "binomial"}.get(model.family, "quasipoisson")
    script = Path(__file__).with_name("rust_peer.py")
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        return float(subprocess.check_output([python, script, path, family, *model.smooth]))


def timed(model, data, python):
    def ours(dialect):
        return seconds(lambda: model.fit(data, dialect).get_prediction(data[:100]).summary_frame())

    gam, bam = mgcv.run(TIMES, model, data, [data.y])
    own = ours("terms")
    return {"table": model.table, "rows": len(data), "ours, s": own} | {
        "mgcv / ours": np.nanmin([gam, bam]) / own,
        "mgcv-rust / ours": rust(model, data, python) / own,
        "gam / automatic": gam / ours("automatic") if gam > 0 else np.nan,
    }


def tables(args):
    found = []
    for model in real_models.chosen(args):
        found.append(timed(model, model.data(), args.rust))
        yield found[-1]
    table = pd.DataFrame(found).set_index("table")
    for name, row in {"median": table.median(), "least": table.min()}.items():
        yield {"table": name, **row}


def generated(n, curves, levels=0, family="squared"):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({f"x{j}": rng.random(n) for j in range(curves)})
    index = sum(np.sin((2 + j) * data[name]) for j, name in enumerate(data)) / np.sqrt(curves)
    names = " ".join(data)
    if levels:
        codes = rng.integers(levels, size=n)
        data["g"] = pd.Categorical.from_codes(codes, [f"L{code}" for code in range(levels)])
        index += rng.normal(size=levels)[codes]
    binary = family == "logistic"
    data["y"] = (
        1.0 * (rng.random(n) < special.expit(index)) if binary else index + rng.normal(size=n)
    )
    name = f"{curves} curves" + f", {levels:,} levels" * bool(levels) + ", binary" * binary
    return real_models.RealModel(name, "y", f"{names}||{'g' * bool(levels)}", family), data


def large(args):
    for model in LARGE:
        yield timed(model, model.data(10**6), args.rust)
    for n, curves, family in [
        (50_000, 2, "squared"),
        (200_000, 5, "squared"),
        (200_000, 5, "logistic"),
    ]:
        yield timed(*generated(n, curves, 0, family), args.rust)


def scale(n, family):
    """Run in a fresh process by `size`."""
    model, data = generated(n, 10, 1000, family)
    model.fit(data[:30_000])
    start = time.perf_counter()
    res = model.fit(data)
    res.get_prediction(data[:100]).summary_frame()
    fitted = time.perf_counter()
    res.summary()
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(fitted - start, time.perf_counter() - fitted, int(peak) * 1024 / 1e9)


def size(args):
    for family in ("squared", "logistic"):
        runs = [f"import terms; terms.scale({n}, {family!r})" for n in (10**5, 10**6)]
        folder = Path(__file__).parent
        outputs = [subprocess.check_output([sys.executable, "-c", run], cwd=folder) for run in runs]
        (tenth, _, _), (whole, summary, peak) = (map(float, out.split()) for out in outputs)
        yield {"family": family, "fit, s": whole, "times that of n/10": whole / tenth} | {
            "summary, s": summary,
            "peak GB": peak,
        }


if __name__ == "__main__":
    args = options(
        __doc__,
        reps=1,
        table="time only the tables whose name holds this",
        rust="a Python that has mgcv-rust and pandas",
    )
    for part in (tables, large, size):
        if args.only in part.__name__:
            show(part(args))
