"""Skewed inputs and far rows: the estimate maximises the likelihood, and the search finds it."""

import time

import numpy as np
import pytest
from scipy import optimize, special

import confsets as cs
from samples import LAWS, covers, logit_data


def loglik(theta, name, y, x):
    index = theta[0] + theta[1] * x
    return np.where(y, LAWS[name].logcdf(index), LAWS[name].logsf(index)).sum()


@pytest.mark.parametrize("name", LAWS)
def test_the_likelihood_is_right_in_the_far_tails(name):
    family, law, index = cs.family(name), LAWS[name], np.array([-400.0, -30, -1, 0.5, 5, 30])
    expected = np.array([law.logcdf(index), law.logsf(index)])
    np.testing.assert_allclose(family.log_probs(index), expected, rtol=1e-9, atol=1e-60)
    hazards = np.exp(law.logpdf(index) - expected)
    np.testing.assert_allclose(family.hazards(index), hazards, rtol=1e-2, atol=1e-300)


@pytest.mark.parametrize("far", [1e4, 1e9, 1e30])
@pytest.mark.parametrize("name", LAWS)
def test_a_far_row_that_fits_changes_no_estimate(name, far):
    for seed in range(5):
        y, X = logit_data(60, [0, 1.5], seed)
        fits = [
            cs.ExactModel(*data, name).fit() for data in [(y, X), (np.r_[y, 1], [*X[:, 0], far])]
        ]
        np.testing.assert_allclose(fits[1].params, fits[0].params, atol=1e-6)


@pytest.mark.parametrize(("name", "far"), [("logit", 60), ("probit", 12), ("cloglog", 12)])
def test_a_far_row_that_does_not_fit_counts_in_full(name, far):
    y, X = logit_data(500, [0, 3.0])
    X[0], y[0] = far, 0
    best = optimize.fmin(lambda t: -loglik(t, name, y, X[:, 0]), [0, 0.1], xtol=1e-7, disp=False)
    res = cs.ExactModel(y, X, name).fit(m=100, rng=0)
    np.testing.assert_allclose(res.params, best, atol=1e-5)
    assert covers(res.conf_int(), best).all() and np.diff(res.conf_int()).min() > 0.05


def test_one_far_value_does_not_lose_the_region():
    def trial(rng):
        x = np.r_[rng.normal(size=60), 100]
        res = cs.ExactModel(rng.random(61) < special.expit(x), x).fit(m=20, rng=rng)
        return {
            "truth": covers(res.conf_int(), 1)[1],
            "estimate": covers(res.conf_int(), res.params).all(),
        }

    rates = cs.coverage_study(trial, 20, rng=0)["mean"]
    assert rates["truth"] >= 0.85 and rates["estimate"] == 1


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=200), 300]
    return cs.ExactModel(rng.random(201) < special.expit(1.5 * x), x).fit(m=100, rng=0)


def test_the_band_holds_the_piece_of_the_region_that_a_far_row_leaves(skewed):
    grid = {"Intercept": np.linspace(-0.5, 0.5, 21), "x1": np.linspace(-0.02, 0.03, 51)}
    piece = skewed.scan(grid).to_frame().query("inside")
    assert (
        len(piece) and skewed.conf_int(simultaneous=True).loc["x1", "lower"] < piece.x1.min() + 1e-3
    )
    lowest = special.expit(piece.Intercept + 2 * piece.x1).min()
    assert skewed.get_prediction([2.0]).conf_int(simultaneous=True).lower.item() < lowest + 0.01


def test_the_table_leaves_out_that_piece_if_the_likelihood_rules_it_out(skewed):
    wald = skewed.params["x1"] + skewed.bse["x1"] * np.array([-1.96, 1.96])
    test = skewed.t_test("x1")
    np.testing.assert_allclose(test.conf_int().iloc[0], wald, atol=0.2)
    assert test.pvalue == 0.01


def test_a_few_separated_rows_among_many_are_found_at_once():
    y, X = logit_data(60_000, [0, 1.0, 0])
    X[:, 1], y[:5] = np.arange(60_000) < 5, 1
    start = time.process_time()
    assert np.isinf(cs.ExactModel(y, X).fit().params).tolist() == [False, False, True]
    assert time.process_time() - start < 5
