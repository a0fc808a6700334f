"""Exact Poisson regression."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import confsets as cs

FIT = cs.ExactModel.from_formula


def cohort(n=40, rate=3.0, rng=0):
    rng = np.random.default_rng(rng)
    data = pd.DataFrame({"x": rng.normal(size=n), "t": np.arange(n) % 2})
    data["years"] = rng.uniform(0.5, 3, n)
    return data.assign(y=rng.poisson(rate * data.years * np.exp(0.4 * data.x - 0.5 * data.t)))


@pytest.mark.parametrize("mean", [1e-3, 2.5, 700.0, 3e7])
def test_draws_are_the_poissons_quantiles(mean):
    uniforms = np.random.default_rng(0).random((500, 1))
    drawn = cs.family("poisson").distribution.draw(uniforms, np.array([mean]))
    np.testing.assert_array_equal(drawn, stats.poisson.ppf(uniforms, mean))


@pytest.mark.parametrize("rate", [3, 1e7])
def test_the_fit_is_the_glms(rate):
    data = cohort(rate=rate)
    res = FIT("y ~ .", data, "poisson", exposure="years").fit(rng=0, dispersion=False)
    peer = sm.GLM.from_formula(
        "y ~ x + t", data, family=sm.families.Poisson(), exposure=data.years
    ).fit()
    np.testing.assert_allclose([res.params, res.bse], [peer.params, peer.bse], rtol=1e-5)
    np.testing.assert_allclose(res.conf_int(), peer.conf_int(), rtol=0, atol=0.15 * peer.bse.max())
    np.testing.assert_allclose(res.predict(data), peer.predict(), rtol=1e-6)
    ratio = res.average_effect("t", "ratio").conf_int().iloc[0]
    np.testing.assert_allclose(ratio, res.rate_ratios().loc["t", ["lower", "upper"]], rtol=0.02)


@pytest.mark.parametrize("events", [0, 3])
def test_one_rate_has_garwoods_one_sided_bound(events):
    res = FIT("y ~ 1", {"y": [events], "e": [10.0]}, "poisson", exposure="e").fit(rng=0)
    upper = res.t_test("Intercept", alternative="less").conf_int().upper.item()
    assert np.exp(upper) == pytest.approx(stats.gamma.ppf(0.95, events + 1) / 10, rel=0.03)
    assert (res.conf_int().lower.item() == -np.inf) == (events == 0)


def test_a_scans_curves_are_the_rates():
    res = FIT("y ~ x", cohort(), "poisson", exposure="years").fit(m=20, rng=0)
    ax = res.scan({"Intercept": [1.0], "x": [0.0]}).plot_models()
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 1], np.e)
    assert ax.get_ylim()[1] > np.e


def test_a_zero_cell_opens_one_side_and_beats_the_conditional_test():
    res = cs.ExactModel([0, 7], [0, 1], "poisson", exposure=[100, 120]).fit(rng=0)
    assert res.params["x1"] == np.inf == res.conf_int().upper["x1"]
    assert np.exp(res.firth_params["x1"]) == pytest.approx(7.5 / 120 / (0.5 / 100))
    assert res.pvalues["x1"] < stats.binomtest(0, 7, 100 / 220).pvalue


@pytest.mark.parametrize(
    "ranker", ["score", "erm", "knn", "local-average", "embedding", "discrepancy"]
)
def test_every_ranker_is_exact_on_counts_and_has_power(ranker):
    def trial(rng):
        model = FIT("y ~ x + t", cohort(20, rng=rng), "poisson", ranker, exposure="years")
        res = model.fit(0.3, 20, rng)
        return {"true": res.contains([np.log(3), 0.4, -0.5]), "false": res.contains([0, -0.4, 0])}

    found = cs.coverage_study(trial, 60, rng=0)["mean"]
    assert found["true"] == pytest.approx(0.7, abs=0.17) and found["false"] < 0.1


def test_extra_variation_is_found_and_allowed_for_as_the_negative_binomial_does():
    rng, t = np.random.default_rng(0), np.arange(80) % 2
    y = rng.poisson(rng.gamma(2, 10 * (1 + t)))
    model, design = cs.ExactModel(y, t, "poisson"), sm.add_constant(t)
    test = model.fit(rng=0).t_test("x1")
    found = np.diff(test.conf_int()).item()
    assert "approximately" in test.method
    assert found == pytest.approx(
        np.diff(sm.NegativeBinomial(y, design).fit(disp=0).conf_int()[1]).item(), rel=0.15
    )
    assert np.diff(model.fit(rng=0, dispersion=False).t_test("x1").conf_int()).item() < found / 3


def test_the_allowance_keeps_the_poisson_interval_where_the_two_fits_disagree():
    x = np.linspace(0, 10, 30) ** 2
    model = cs.ExactModel(np.round(1 + 5 * x), x, "poisson")
    wide, plain = (
        model.fit(rng=0, dispersion=d).t_test("x1").conf_int().iloc[0] for d in (None, False)
    )
    assert wide.lower <= plain.lower and wide.upper > plain.upper


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: FIT("I(y / years) ~ x", d, "poisson"), "give the count and its exposure"),
        (lambda d: FIT("I(y > 3) ~ x", d, exposure="years"), "needs family='poisson'"),
        (lambda d: FIT("y ~ x", d, "poison"), "'poisson'"),
        (lambda d: FIT("y ~ x", d, "poisson", exposure="years").fit().predict([1]), "exposure="),
        (
            lambda d: FIT("y ~ x", d, "poisson", exposure="years").fit().predict(exposure=1),
            "new rows",
        ),
        (lambda d: FIT("y ~ x", d, "poisson").fit().odds_ratios(), "log-odds"),
        (lambda d: FIT("y ~ x", d, "poisson").fit().get_prediction([1]).decisions(), "binary"),
    ],
)
def test_what_does_not_suit_counts_is_refused(call, message):
    with pytest.raises(cs.ConfsetsError, match=message):
        call(cohort())
