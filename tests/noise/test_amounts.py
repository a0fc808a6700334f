"""Counts and amounts: their families, their dispersion, runs of zeros, and skew."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import confsets as cs
from samples import covers

FIT = cs.KernelModel.from_formula
AT = np.linspace(0.05, 0.95, 10)


def amounts(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.random(n), "z": rng.normal(size=n), "years": rng.uniform(1, 3, n)}
    )
    mean = data.years * np.exp(1 + data.x + 0.8 * data.z)
    data["gamma"] = rng.gamma(2, mean / 2)
    data["count"] = rng.poisson(data.gamma)
    return data.assign(tweedie=rng.gamma(rng.poisson(mean**0.7 / 2), 2 * mean**0.3))


@pytest.mark.parametrize(
    ("response", "family", "peer"),
    [
        ("gamma", cs.family("gamma"), sm.families.Gamma(sm.families.links.Log())),
        (
            "count",
            cs.family("negative-binomial", alpha=0.5),
            sm.families.NegativeBinomial(alpha=0.5),
        ),
        ("tweedie", cs.family("tweedie", power=1.3), sm.families.Tweedie(var_power=1.3)),
    ],
)
def test_a_linear_fit_is_the_glm(response, family, peer):
    data, formula = amounts(3000), f"{response} ~ x + z"
    res = FIT(formula, data, family, "linear", exposure="years").fit()
    glm = sm.GLM.from_formula(formula, data, family=peer, exposure=data.years).fit(cov_type="HC0")
    slopes = res.conf_set("average-slopes", which="linear")
    np.testing.assert_allclose(slopes.params, glm.params[1:], rtol=1e-5)
    np.testing.assert_allclose(slopes.bse, glm.bse[1:], rtol=0.05)


@pytest.mark.parametrize("options", [{}, {"penalty": 1e-3}])
@pytest.mark.parametrize(
    ("response", "family", "label", "truth"),
    [("count", "negative-binomial", "Alpha", 0.5), ("tweedie", "tweedie", "Power", 1.3)],
)
def test_the_shape_is_estimated(response, family, label, truth, options):
    res = FIT(f"{response} ~ x + z", amounts(1500), family, exposure="years", **options).fit()
    assert dict(res.summary().facts)[label] == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize("kind", ["poisson", "trials"])
def test_overdispersed_counts_are_not_taken_for_signal(kind):
    def trial(rng):
        x = rng.random(150)
        if kind == "poisson":
            truth = np.exp(2 + 2 * AT)
            res = cs.KernelModel(rng.poisson(rng.gamma(1, np.exp(2 + 2 * x))), x, kind).fit()
        else:
            truth, p = special.expit(2 * AT - 1), special.expit(2 * x - 1)
            hits = rng.binomial(80, rng.beta(8 * p, 8 * (1 - p)))
            res = FIT("s + f ~ x", {"x": x, "s": hits, "f": 80 - hits}).fit()
            assert dict(res.summary().facts)["Dispersion"] == pytest.approx(1 + 79 / 9, rel=0.4)
        return {"covered": covers(res.get_prediction(AT).conf_int(), truth).mean(), "edf": res.edf}

    found = cs.coverage_study(trial, 40, rng=0)["mean"]
    assert found["covered"] > 0.9 and found["edf"] < 4.5


def test_rates_with_frequency_weights_are_counts_over_an_exposure():
    data = amounts(80).assign(holders=np.random.default_rng(0).integers(5, 2000, 80))
    data["claims"] = np.random.default_rng(1).poisson(data.holders * np.exp(data.x - 3))
    rates = FIT("I(claims / holders) ~ x", data, "poisson", freq_weights="holders").fit()
    counts = FIT("claims ~ x", data, "poisson", exposure="holders").fit()
    expected = counts.get_prediction(AT, exposure=1).summary_frame()
    np.testing.assert_allclose(rates.get_prediction(AT).summary_frame(), expected, rtol=0.1)


@pytest.mark.parametrize("events", [[50], [0], [3, 70], [99, 98]])
@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "tweedie"])
def test_one_or_two_events_among_zeros(events, family):
    x = np.arange(100.0)
    res = cs.KernelModel(1.0 * np.isin(x, events), x, family).fit(time=False)
    bounds = res.get_prediction(x).conf_int()
    assert (
        covers(bounds, 0.01).mean() > 0.8 and bounds.upper.median() < 0.2 and bounds.upper.max() < 3
    )


@pytest.mark.parametrize(
    "mean", [lambda x: np.exp(-3 + 5 * np.sin(6 * x)), lambda x: 3.0 * (x > 0.5)]
)
def test_intervals_cover_in_a_run_of_zeros(mean):
    def trial(rng):
        x = rng.random(200)
        bounds = (
            cs.KernelModel(rng.poisson(mean(x)), x, "poisson").fit().get_prediction(AT).conf_int()
        )
        assert bounds.upper.max() < 12
        return dict(enumerate(covers(bounds, mean(AT))))

    assert cs.coverage_study(trial, 25, rng=0)["mean"].min() > 0.8


@pytest.mark.parametrize("side", [1, -1])
def test_skewed_noise_lengthens_the_long_side_and_tests_agree(side):
    rng = np.random.default_rng(0)
    x = rng.random(200)
    value = cs.KernelModel(x + side * rng.lognormal(size=200), x).fit().conf_set("values", at=[0.8])
    bounds = value.conf_int().to_numpy()[0]
    short, long = np.abs(bounds - value.params.item())[::side]
    assert long > 1.3 * short
    for bound in bounds:
        assert value.pvalue([bound]) == pytest.approx(0.05)
        assert value.t_test({value.params.index[0]: bound}).pvalue == pytest.approx(0.05)


def test_intervals_cover_under_log_normal_noise():
    def trial(rng):
        x, truth = rng.random(200), np.exp(np.sin(4 * AT))
        res = cs.KernelModel(np.exp(np.sin(4 * x) + rng.normal(-0.5, 1, 200)), x).fit()
        bounds = res.get_prediction(AT).conf_int()
        return {"too low": np.mean(bounds.upper < truth), "too high": np.mean(bounds.lower > truth)}

    assert cs.coverage_study(trial, 300, rng=0)["mean"].max() < 0.045


def test_a_gamma_response_with_zeros_is_sent_to_tweedie():
    with pytest.raises(cs.DataError, match=r"above 0.*tweedie"):
        FIT("tweedie ~ x", amounts(100), "gamma").fit()
