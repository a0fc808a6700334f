"""Binary regressions drawn at random, by kind."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

LATENT_DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@dataclass
class Design:
    X: np.ndarray
    theta: np.ndarray
    link: str

    def prob(self):
        with np.errstate(over="ignore"):
            return LATENT_DISTRIBUTIONS[self.link].cdf(self.X @ self.theta)

    def draw(self, rng):
        return 1.0 * (rng.random(len(self.X)) < self.prob())


def size(rng, low, high):
    """A whole number whose logarithm is uniform."""
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def plain(rng, n, d):
    """Normal and 0/1 inputs."""
    X = rng.normal(size=(n, d))
    return np.where(rng.random(d) < 0.35, rng.uniform(0, 0.8, d) < X, X)


def skewed(rng, n, d):
    X = plain(rng, n, d)
    if rng.random() < 0.6:
        X[:, 0] = rng.lognormal(0, rng.uniform(1, 2), n)
    else:
        X[:, 0] = rng.standard_cauchy(n)
    return X


def far(rng, n, d):
    X = plain(rng, n, d)
    X[:, 0] = np.r_[rng.choice([-1, 1]) * 10 ** rng.uniform(1, 4), rng.normal(size=n - 1)]
    return X


def discrete(rng, n, d):
    return rng.binomial(rng.choice([1, 1, 2, 4], d), rng.uniform(0.2, 0.6, d), (n, d))


def collinear(rng, n, d):
    correlation = rng.uniform(0.9, 0.99)
    common = np.sqrt(correlation) * rng.normal(size=(n, 1))
    return common + np.sqrt(1 - correlation) * rng.normal(size=(n, d))


# The inputs; the range of n; that of the number of parameters; the link. Inputs of None are
# of a kind drawn at random.
KINDS = {
    "tiny": (plain, (10, 25), (2, 3), "logit"),
    "small": (plain, (25, 100), (2, 6), "logit"),
    "crowded": (plain, (35, 100), (7, 10), "logit"),
    "large": (plain, (200, 3000), (2, 10), "logit"),
    "skewed": (skewed, (20, 300), (2, 5), "logit"),
    "far": (far, (20, 300), (2, 5), "logit"),
    "discrete": (discrete, (12, 200), (2, 5), "logit"),
    "collinear": (collinear, (25, 300), (3, 6), "logit"),
    "rare": (plain, (100, 3000), (2, 5), "logit"),
    "probit": (None, (15, 300), (2, 6), "probit"),
    "cloglog": (None, (15, 300), (2, 6), "cloglog"),
}


def random_design(kind, rng):
    """Slopes are normal, with a standard deviation of 0.8 on the logit's scale."""
    inputs, sizes, (fewest, most), link = KINDS[kind]
    inputs = inputs or rng.choice([plain, plain, skewed, far, discrete])
    n = size(rng, *sizes)
    k = rng.integers(fewest, most + 1)
    X = np.column_stack([np.ones(n), inputs(rng, n, k - 1)])
    if np.linalg.matrix_rank(X) < k:
        return random_design(kind, rng)
    theta = rng.normal(0, 0.8 if link == "logit" else 0.5, k)
    theta[0] -= np.median(X[:, 1:] @ theta[1:])
    if kind == "rare":  # 4 to 20 events are expected
        theta[0] += special.logit(rng.uniform(4, 20) / n) - np.log(np.exp(X @ theta).mean())
    return Design(X, theta, link)
