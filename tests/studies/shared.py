"""What the studies share: their options, their tables, and Hable's regression function."""

import argparse

import numpy as np
from joblib import Parallel, delayed


def options(description, reps, **texts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--reps", type=int, default=reps, help="runs a cell")
    parser.add_argument("--jobs", type=int, default=-1, help="joblib workers")
    parser.add_argument("--only", default="", help="run only the parts whose name holds this")
    parser.add_argument("--seed", type=int, default=0, help="which problems, where they are random")
    for name, meaning in texts.items():
        parser.add_argument(f"--{name}", default="", help=meaning)
    return parser.parse_args()


def runs(work, kind, count, args):
    """`work(kind, seed, run)` for so many runs, stacked."""
    return np.array(Parallel(args.jobs)(delayed(work)(kind, args.seed, r) for r in range(count)))


def show(rows, digits=3):
    """Print dicts as the rows of a Markdown table, each as soon as it is ready."""
    for count, row in enumerate(rows):
        cells = [f"{v:.{digits}g}" if isinstance(v, float) else str(v) for v in row.values()]
        for line in [cells] if count else [row, ["---"] * len(row), cells]:
            print("| " + " | ".join(line) + " |", flush=True)
    print(flush=True)


def covers(bounds, truth):
    bounds = np.asarray(bounds)
    return (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])


def hable(X):
    """f₀ of the paper's simulations; a second input adds sin 1.5x₂, and further ones nothing."""
    x = X[:, 0]
    f = np.log(x + 2) + 0.7 * np.sin(3 * x) + 0.7 * np.cos(2 * x)
    return f + np.sin(1.5 * X[:, 1]) if X.shape[1] > 1 else f


def hable_inputs(rng, n, d):
    return np.column_stack([rng.uniform(0, 5, n), rng.uniform(-1, 1, (n, d - 1))])
