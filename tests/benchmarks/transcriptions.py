"""The thesis's rankers as vectorised NumPy, with all that is fixed made once: the scans' peers."""

import numpy as np
from scipy.special import expit


def laplace_prob(x, p, scale):
    return expit(np.log(p / (1 - p)) + (np.abs(x + 1) - np.abs(x - 1)) / scale)


def scorer(name, x):
    """A function from the (m, n) ±1 labels and the candidate to m scores."""
    n = len(x)
    points = np.linspace(x.min(), x.max(), 100)
    if name == "discrepancy":
        gram = np.exp(-((x[:, None] - x) ** 2) / (2 * 0.5**2))

        def discrepancy(labels, f, theta):
            residuals = labels - f
            return np.einsum("ij,ij->i", residuals @ gram, residuals) / n**2

        return discrepancy
    if name == "score":
        columns = np.column_stack([np.ones(n), np.abs(x + 1) - np.abs(x - 1)])

        def score(labels, f, theta):
            u = labels @ columns - f @ columns
            return np.einsum("ij,ij->i", u @ np.linalg.inv((columns.T * (1 - f**2)) @ columns), u)

        return score
    if name == "erm":
        columns = np.linalg.qr(np.column_stack([np.ones(n), x]))[0]

        def fit(values):
            return np.clip(values @ columns @ columns.T, -1, 1)

        return lambda labels, f, theta: ((fit(labels) - fit(f)) ** 2).mean(axis=1)
    distances = np.abs(points[:, None] - x)
    if name == "knn":
        weights = 1.0 * (distances.argsort().argsort() < round(n ** (2 / 3)))
    else:
        weights = np.exp(-(distances**2) / (2 * 0.5**2))
    weights /= weights.sum(axis=1, keepdims=True)

    def average(labels, f, theta):
        return ((labels @ weights.T - 2 * laplace_prob(points, *theta) + 1) ** 2).mean(axis=1)

    return average


def scan(name, x, y, m, thetas):
    """The observed labels' rank under each candidate of the Laplace mixture."""
    uniforms = np.random.default_rng(0).random((m - 1, len(x)))
    score = scorer(name, x)
    labels = np.empty((m, len(x)))
    labels[0] = 2 * y - 1
    ranks = np.empty(len(thetas), dtype=int)
    for g, theta in enumerate(thetas):
        prob = laplace_prob(x, *theta)
        np.less(uniforms, prob, out=labels[1:])
        labels[1:] *= 2
        labels[1:] -= 1
        scores = score(labels, 2 * prob - 1, theta)
        ranks[g] = 1 + np.count_nonzero(scores[1:] < scores[0])
    return ranks
