"""Linear terms, offsets, clusters and random effects against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import confsets as cs
from samples import panel

DATA = panel()


def linear(formula, data=DATA, groups=None, **options):
    model = cs.KernelModel.from_formula(formula, data, kernel="linear", **options)
    return model.fit(groups=groups)


@pytest.mark.parametrize(
    "right",
    [
        "x + z + unit + C(year)",
        "x * z + sex",
        "x * sex * treat",
        "x:z + sex",
        "x + I(x**2) + np.log(w)",
        "unit + unit:year + x",
        "0 + sex + x",
        "0 + x + z",
        "C(x > 0) + C(x > 1)",
        "I(x > 0) + x + I(treat * z) + z",
        "sex * C(year)",
    ],
)
def test_a_linear_kernel_gives_least_squares_with_hc2(right):
    res, peer = linear(f"y ~ {right}"), smf.ols(f"y ~ {right}", DATA).fit(cov_type="HC2")
    found, expected = res.get_prediction(DATA), peer.get_prediction(DATA)
    np.testing.assert_allclose(found.predicted_mean, expected.predicted_mean, atol=1e-5)
    np.testing.assert_allclose(found.se_mean, expected.se_mean, rtol=0.01)
    np.testing.assert_allclose(res.resid, peer.resid, atol=1e-5)
    assert res.edf == pytest.approx(peer.model.rank, abs=1e-3)
    if "0 +" not in right:
        assert res.deviance_explained == pytest.approx(peer.rsquared)


@pytest.mark.parametrize(
    ("far", "near"),
    [
        ("year + I(year**2) + I(year**3)", "t + I(t**2) + I(t**3)"),
        ("stamp * z", "x * z"),
        ("0 + stamp + sex", "x + sex"),
    ],
)
def test_inputs_far_from_zero_lose_no_term(far, near):
    data = DATA.assign(stamp=1.7e9 + 8640 * DATA.x, t=DATA.year - 2003.0)
    expected = smf.ols(f"y ~ {near}", data).fit().fittedvalues
    np.testing.assert_allclose(linear(f"y ~ {far}", data).fittedvalues, expected, atol=1e-4)


def test_a_factors_test_is_the_robust_f_test():
    res, peer = linear("y ~ x + z + sex"), smf.ols("y ~ x + z + sex", DATA).fit(cov_type="HC2")
    np.testing.assert_allclose(res.terms.pvalue["sex"], res.pvalues["sex[T.m]"], rtol=1e-3)
    assert res.tvalues["sex[T.m]"] == pytest.approx(peer.tvalues["sex[T.m]"], rel=1e-3)


def test_clusters_with_fixed_effects_are_the_jackknife():
    formula = "y ~ x + unit + C(year)"
    slope = smf.ols(formula, DATA).fit().params["x"]
    left_out = [smf.ols(formula, DATA[DATA.unit != u]).fit().params["x"] for u in set(DATA.unit)]
    res = linear(formula, groups="unit")
    assert res.params["x"] == pytest.approx(slope)
    assert res.bse["x"] == pytest.approx(np.linalg.norm(np.subtract(left_out, slope)), rel=0.01)


@pytest.mark.parametrize("given", [{"exposure": "w"}, {"offset": np.log(DATA.w.to_numpy())}])
def test_an_exposure_is_the_glms(given):
    peer = smf.glm("n ~ x + sex", DATA, family=sm.families.Poisson(), exposure=DATA.w).fit()
    res = linear("n ~ x + sex", family="poisson", **given)
    np.testing.assert_allclose(res.fittedvalues, peer.fittedvalues, rtol=1e-6)
    assert res.deviance_explained == pytest.approx(1 - peer.deviance / peer.null_deviance)
    ratio = res.average_effect("sex", "ratio")
    assert ratio.params.item() == pytest.approx(np.exp(peer.params["sex[T.m]"]))
    assert ratio.pvalues.item() == pytest.approx(res.terms.pvalue["sex"], rel=0.01)
    assert res.params["x"] == pytest.approx(peer.params["x"] * DATA.n.mean())
    unit = {"exposure": 1} if "exposure" in given else {"offset": 0}
    rates = res.get_prediction(DATA, **unit).predicted_mean
    np.testing.assert_allclose(rates * DATA.w, peer.fittedvalues, rtol=1e-6)


def test_a_logistic_fit_with_an_offset_is_the_glms():
    peer = smf.glm("ill ~ x + sex", DATA, family=sm.families.Binomial(), offset=DATA.z).fit()
    found = linear("ill ~ x + sex", offset="z").get_prediction(DATA).conf_int()
    expected = peer.get_prediction(DATA, offset=DATA.z).conf_int()
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("penalty", [1e-3, [1e-3, 1e-2]])
@pytest.mark.parametrize("bandwidth", [None, 1.0])
def test_one_kernel_takes_an_offset_too(penalty, bandwidth):
    options = {"kernel": cs.kernel("gaussian", bandwidth=bandwidth), "penalty": penalty}
    moved = cs.KernelModel.from_formula("y ~ x", DATA, offset="w", **options).fit(rng=0)
    plain = cs.KernelModel.from_formula("I(y - w) ~ x", DATA, **options).fit(rng=0)
    np.testing.assert_allclose(moved.predict(DATA), plain.predict(DATA) + DATA.w, atol=1e-5)
    np.testing.assert_allclose(moved.conf_int(), plain.conf_int(), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_random_intercepts_and_slopes_are_the_mixed_models():
    rng = np.random.default_rng(1)
    data = panel(30, 20)
    data["y"] += rng.normal(size=30)[data.unit.factorize()[0]] * data.z
    res = cs.KernelModel.from_formula("y ~ z + re(unit) + re(unit, by=z)", data).fit()
    peer = smf.mixedlm("y ~ z", data, "1", {"z": "0 + z"}, groups="unit").fit()
    assert res.params["z"] == pytest.approx(peer.params["z"], abs=0.1 * peer.bse["z"])
    assert res.bse["z"] == pytest.approx(peer.bse["z"], rel=0.07)
    deviations = np.sqrt([peer.cov_re.iloc[0, 0], peer.vcomp[0]])
    np.testing.assert_allclose(res.terms.sd.dropna(), deviations, rtol=0.03)
    assert 20 < res.df["z"] < 40
