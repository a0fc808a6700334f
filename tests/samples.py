"""Seeded data for the tests."""

import numpy as np
import pandas as pd
from scipy import special, stats

# The distribution whose CDF is each link's mean.
LAWS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def logit_data(n, theta, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(theta) - 1))
    return 1.0 * (rng.random(n) < special.expit(theta[0] + X @ theta[1:])), X


def wavy_data(n, d=1, seed=0, noise=0.3):
    """sin x₁, plus half of x₂ if there is one; x is uniform on [0, 5]."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 5, (n, d))
    return wavy(X) + noise * rng.normal(size=n), X


def wavy(X):
    return np.sin(X[:, 0]) + (0.5 * X[:, 1] if X.shape[1] > 1 else 0)


def clinic(n=60, seed=0):
    """A small frame with a whole-number input, a positive one, a factor and both responses."""
    rng = np.random.default_rng(seed)
    age, dose = rng.integers(20, 70, n).astype(float), rng.integers(1, 33, n) / 4
    site = np.array(["north", "south", "west"])[rng.permutation(n) % 3]
    index = (age - 45) / 20 + np.log(dose) - 1 + 0.7 * (site == "south")
    columns = {"age": age, "dose": dose, "site": site.astype(object)}
    responses = {"ill": 1.0 * (rng.random(n) < special.expit(index))}
    responses["level"] = np.round(64 * (index + 0.5 * rng.normal(size=n))) / 64
    return pd.DataFrame(columns | responses)


def table(res):
    """The estimates and their intervals."""
    return np.column_stack([res.params, res.conf_int()])


def covers(bounds, truth):
    bounds = np.asarray(bounds)
    return (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])


def half(values):
    return values / 2


def panel(units=24, years=7, seed=0):
    """Units whose effects are confounded with x. The slope along x is -0.6, and z bends."""
    rng, n = np.random.default_rng(seed), units * years
    unit, effects = np.repeat(np.arange(units), years), rng.normal(size=units)
    data = pd.DataFrame({"unit": [f"u{u:04}" for u in unit], "year": 2000 + np.arange(n) % years})
    data = data.assign(x=effects[unit] + 0.7 * rng.normal(size=n), z=rng.uniform(-2, 2, n))
    data = data.assign(w=rng.uniform(1, 4, n), sex=rng.choice(["f", "m"], n))
    data["treat"] = 1 * (rng.random(n) < 0.4)
    data["truth"] = 1.5 * effects[unit] - 0.6 * data.x + np.sin(2 * data.z) + 0.5 * data.treat
    data["y"] = data.truth + 0.5 * rng.normal(size=n)
    data["ill"] = 1 * (rng.random(n) < special.expit(data.truth))
    data["n"] = rng.poisson(data.w * np.exp(data.truth / 2))
    return data
