"""Each ranker against a direct transcription of the thesis's formula, on the same labels."""

import numpy as np
import pytest

import confsets as cs
from samples import logit_data

POINTS = np.linspace(-2.5, 2.5, 30)
BASIS = [lambda X: np.exp(-((X[:, 0] + 1) ** 2) / 2), lambda X: np.exp(-((X[:, 0] - 1) ** 2) / 2)]


class Direct(cs.Ranker):
    def __init__(self, formula):
        self.formula = formula

    def scores(self, labels, candidate):
        return self.formula(2 * labels - 1, 2 * candidate.prob - 1, candidate)


def gram(points):
    return np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / (2 * 0.5**2))


def erm_5_22(y, f, c):
    columns = np.column_stack([function(c.X) for function in BASIS])
    fits = (columns @ np.linalg.lstsq(columns, y.T, rcond=None)[0]).T
    return ((f - np.clip(fits, -1, 1)) ** 2).mean(axis=1)


def erm_not_linear(y, f, c):
    def fit(values):
        return np.clip(c.X @ np.linalg.lstsq(c.X, values.T, rcond=None)[0], -1, 1).T

    return ((fit(f) - fit(y)) ** 2).mean(axis=1)


def averaged(weigh):
    def distance_5_71(y, f, c):
        weights = weigh(np.abs(POINTS[:, None] - c.X[:, 0]))
        totals = weights.sum(axis=1)
        estimates = y @ weights.T / np.where(totals > 0, totals, 1)
        return ((2 * c.prob_at(POINTS[:, None]) - 1 - estimates) ** 2).mean(axis=1)

    return distance_5_71


def embedding_5_77(y, f, c):
    m, n = y.shape
    pairs = np.column_stack([np.tile(c.X[:, 0], m), y.ravel()])
    inner = gram(pairs).reshape(m, n, m, n).mean(axis=(1, 3))
    return (inner.diagonal()[:, None] + inner.diagonal() - 2 * inner).sum(axis=1)


def discrepancy_5_82(y, f, c):
    return np.einsum("ij,jk,ik->i", y - f, gram(c.X), y - f) / len(f) ** 2


def score(y, f, c, direction=None):
    steps = 1e-6 * np.eye(len(c.theta))
    slopes = ((c.family.prob(c.theta + steps, c.X) - c.family.prob(c.theta - steps, c.X)) / 2e-6).T
    ratios = slopes / (c.prob * (1 - c.prob))[:, None]
    u, inverse = (y - f) / 2 @ ratios, np.linalg.inv(slopes.T @ ratios)
    whole = np.einsum("ij,jk,ik->i", u, inverse, u)
    if direction is None:
        return whole
    return (u @ inverse @ direction) ** 2 / (direction @ inverse @ direction) + 0.07 * whole


def window(name):
    return cs.ranker("local-average", window=name, bandwidth=0.15, points=POINTS)


KERNEL = cs.kernel("gaussian", bandwidth=0.5)
CASES = {
    "erm": ("basis", "erm", erm_5_22),
    "erm, logit": ("logit", "erm", erm_not_linear),
    "gaussian": (
        "laplace-mixture",
        window("gaussian"),
        averaged(lambda r: np.exp(-((r / 0.15) ** 2) / 2)),
    ),
    "epanechnikov": (
        "laplace-mixture",
        window("epanechnikov"),
        averaged(lambda r: (1 - (r / 0.15) ** 2).clip(0)),
    ),
    "naive": ("laplace-mixture", window("naive"), averaged(lambda r: 1.0 * (r <= 0.15))),
    "knn": (
        "laplace-mixture",
        cs.ranker("knn", k=7, points=POINTS),
        averaged(lambda r: 1.0 * (r.argsort().argsort() < 7)),
    ),
    "embedding": ("laplace-mixture", cs.ranker("embedding", kernel=KERNEL), embedding_5_77),
    "discrepancy": ("laplace-mixture", cs.ranker("discrepancy", kernel=KERNEL), discrepancy_5_82),
    **{
        f"score, {name}": (name, "score", score)
        for name in ["logit", "probit", "cloglog", "basis", "gaussian-mixture"]
    },
}


@pytest.mark.parametrize(("family", "ranker", "formula"), CASES.values(), ids=CASES)
def test_ranks_match_the_formula(family, ranker, formula):
    y, X = logit_data(40, [0, 1.0])
    order = np.argsort(abs(X - X.mean()).ravel())  # by leverage, as the default ranker puts them
    y, X = y[order], X[order]
    spans = {"basis": ([-0.8, 0], [0, 0.8]), "mixture": ([0.3, 1.3], [0.7, 3])}
    thetas = np.random.default_rng(1).uniform(
        *spans.get(family.split("-")[-1], ([-0.6, 0.2], [0.3, 0.9])), (25, 2)
    )
    family = cs.family("basis", functions=BASIS) if family == "basis" else family
    ours, direct = (
        cs.ExactModel(y, X, family, r).fit(m=20, rng=3) for r in (ranker, Direct(formula))
    )
    assert len(set(direct.rank(thetas))) > 3
    np.testing.assert_array_equal(ours.rank(thetas), direct.rank(thetas))


def test_a_ranker_that_focuses_has_its_focused_regions_projected():
    class Focusing(Direct):
        def focus(self, direction):
            def formula(y, f, c):
                return score(y, f, c, direction)

            return Direct(formula)

    y, X = logit_data(40, [0, 1.0])
    res = cs.ExactModel(y, X, ranker=Focusing(score)).fit(m=40, rng=0)
    along = cs.ExactModel(y, X, ranker=Focusing(score).focus(np.array([0, 1.0]))).fit(m=40, rng=0)
    slopes = [r.t_test("x1").conf_int().iloc[0] for r in (res, along)]
    np.testing.assert_allclose(*slopes, atol=0.05)
    assert np.ptp(slopes[0]) < 0.95 * np.ptp(res.conf_int(simultaneous=True).loc["x1"])


def test_a_probit_score_rejects_a_label_that_is_all_but_impossible():
    res = cs.ExactModel([1, 0, 0, 0, 1, 1, 1], [-3, -2, -1, 0, 1, 2, 3], "probit").fit(rng=0)
    assert res.rank([-25, 50]) == 1000


def test_declared_features_give_the_ranks_of_plain_scores():
    class Fast(cs.QuadraticRanker):
        def features(self, X):
            return X

    y, X = logit_data(50, [0, 1.0])
    plain = Direct(lambda y, f, c: (((y - f) @ c.X) ** 2).sum(axis=1))
    fast, slow = (cs.ExactModel(y, X, ranker=r).fit(m=100, rng=0) for r in (Fast(), plain))
    np.testing.assert_allclose(fast.conf_int(), slow.conf_int(), rtol=1e-6)
