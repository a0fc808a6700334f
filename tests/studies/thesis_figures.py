"""Redraw figures 5.1 and 5.2 of Tamás (2020) into docs/pictures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import confsets as cs

PICTURES = Path(__file__).parents[2] / "docs" / "pictures"


def bump(centre):
    return lambda X: np.exp(-((X[:, 0] - centre) ** 2) / 2)


def draw(name, panels, grid, truth):
    """A column for each model: its rank map above, and its candidates' curves below."""
    size = 3.9 * len(panels), 6.2
    figure, axes = plt.subplots(2, len(panels), figsize=size, layout="constrained")
    for (title, model), (above, below) in zip(panels.items(), axes.T, strict=True):
        scan = model.fit(m=40, rng=0).scan(grid)
        scan.plot(above).set_title(title)
        above.plot(*truth, "+", color="white", markersize=10)
        x = np.linspace(*scan.plot_models(below).get_xlim(), 200)
        below.plot(x, model.family.prob(np.array([truth]), x[:, None])[0], "w--", linewidth=1)
    figure.savefig(PICTURES / name, dpi=80)


def figure_5_1(rng):
    family = cs.family("basis", functions=[bump(-1), bump(1)])
    panels = {}
    for n in (100, 500):
        x = pd.Series(rng.uniform(-2, 2, n), name="x")
        y = rng.random(n) < family.prob(np.array([[1.0, -1.0]]), x.to_numpy()[:, None])[0]
        panels[f"Algorithm I, n = {n}"] = cs.ExactModel(y, x, family, "erm")
    grid = {"theta1": np.linspace(0.3, 1.3, 120), "theta2": np.linspace(-1.3, -0.3, 120)}
    draw("thesis-5-1.png", panels, grid, [1.0, -1.0])


def figure_5_2(rng):
    y = rng.random(500) < 0.5
    x = pd.Series(rng.laplace(2 * y - 1), name="x")
    kernel = cs.kernel("gaussian", bandwidth=0.5)
    rankers = {
        "II, Gaussian window": cs.ranker("local-average", bandwidth=0.5),
        "II, nearest neighbours": cs.ranker("knn"),
        "III, embedding": cs.ranker("embedding", kernel=kernel),
        "IV, discrepancy": cs.ranker("discrepancy", kernel=kernel),
    }
    panels = {name: cs.ExactModel(y, x, "laplace-mixture", r) for name, r in rankers.items()}
    grid = {"p": np.linspace(0.25, 0.75, 120), "scale": np.linspace(0.5, 1.8, 120)}
    draw("thesis-5-2.png", panels, grid, [0.5, 1.0])


if __name__ == "__main__":
    figure_5_1(np.random.default_rng(0))
    figure_5_2(np.random.default_rng(0))
