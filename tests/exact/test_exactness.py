"""Null hypothesis throughout: the true parameter's rank is uniform on 1..m."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import confsets as cs
from samples import logit_data

THETA = np.array([0.2, 1.0])
WINDOWS = [cs.ranker("local-average", window=w) for w in ("gaussian", "epanechnikov", "naive")]
RANKERS = ["erm", *WINDOWS, "knn", "embedding", "discrepancy", "score", "calibration"]


class Lopsided(cs.Ranker):
    """Later rows score worse, and each row's score depends on its neighbour."""

    def scores(self, labels, candidate):
        sums = (labels - candidate.prob).sum(axis=1)
        return np.round(sums**2 * np.arange(len(labels)) + np.roll(sums, 1))


@pytest.mark.parametrize("design", ["five rows", "discrete"])
@pytest.mark.parametrize("ranker", [*RANKERS, Lopsided()])
def test_the_true_rank_is_uniform_when_data_and_fit_share_a_seed(ranker, design):
    x = np.array([-1.3, -0.4, 0.1, 0.6, 1.7]) if design == "five rows" else np.arange(8.0) % 2
    prob = special.expit(THETA[0] + THETA[1] * x)

    @cache  # the same labels recur
    def model(labels):
        return cs.ExactModel(np.array(labels), x, ranker=ranker)

    def true_rank(seed):
        labels = tuple(np.random.default_rng(seed).random(len(x)) < prob)
        return model(labels).fit(m=5, ranks=(1, 4), rng=seed).rank(THETA)

    ranks = [true_rank(seed) for seed in range(1000)]
    assert stats.chisquare(np.bincount(ranks, minlength=6)[1:]).pvalue > 0.002


@pytest.mark.parametrize("ranker", RANKERS)
def test_false_parameters_are_rejected_more_often_as_n_grows(ranker):
    def rejected(n):
        fits = (
            cs.ExactModel(*logit_data(n, THETA, s), ranker=ranker).fit(m=20, rng=s)
            for s in range(30)
        )
        return np.mean([not res.contains([0.7, 0.5]) for res in fits])

    assert rejected(20) < 0.6 < 0.9 < rejected(600)


@pytest.mark.parametrize("family", ["logit", "probit"])
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("ranker", ["score", "erm", "knn", "embedding", "discrepancy", Lopsided()])
def test_a_seed_fixes_the_region_in_any_order_of_calls(ranker, discrete, family):
    y, X = logit_data(24, THETA)
    model = cs.ExactModel(y, np.sign(X) if discrete else X, family, ranker)
    first, second = model.fit(m=60, rng=5), model.fit(m=60, rng=5)
    frame = first.scan(
        {"x1": np.linspace(2, -1, 13), "Intercept": np.linspace(-1, 1, 9)}
    ).to_frame()
    thetas = frame[["Intercept", "x1"]].to_numpy()
    order = np.random.default_rng(0).permutation(len(frame))
    assert [second.rank(theta) for theta in thetas[order]] == frame["rank"][order].tolist()
    np.testing.assert_array_equal(second.rank(thetas[order]), frame["rank"][order])
    np.testing.assert_array_equal(first.contains(thetas), frame["rank"] <= 57)
    np.testing.assert_array_equal(first.pvalue(thetas), (61 - frame["rank"]) / 60)


def test_levels_survive_rounding_and_may_be_two_sided():
    model = cs.ExactModel(*logit_data(30, THETA))
    assert model.fit(alpha=0.18, m=1000).ranks == (1, 820)
    assert model.fit(alpha=0.05, m=30).level == 29 / 30
    res = model.fit(m=40, ranks=(3, 38), rng=0)
    scan = res.scan({"Intercept": np.linspace(-2, 2, 40), "x1": np.linspace(-1, 3, 40)})
    assert res.level == 0.9 and (scan.ranks < 3).any()
    np.testing.assert_array_equal(scan.inside, (scan.ranks >= 3) & (scan.ranks <= 38))


def test_a_fresh_seed_is_printed_and_reproduces_the_fit():
    model = cs.ExactModel(*logit_data(20, THETA))
    res = model.fit(m=100)
    assert str(res.seed) in res.summary().as_text()
    assert res.seed != model.fit().seed
    np.testing.assert_array_equal(res.conf_int(), model.fit(m=100, rng=res.seed).conf_int())
