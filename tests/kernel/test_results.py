import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.iolib.summary2 import summary_col

import confsets as cs
from samples import clinic, covers, wavy_data


@pytest.fixture(scope="module")
def curve():
    return cs.KernelModel(*wavy_data(300)).fit(rng=0)


@pytest.mark.parametrize("response", ["level", "ill"])
def test_the_table_and_partial_dependence_match_averaged_predictions(response):
    data = clinic(150).assign(old=lambda frame: frame.age > 45)
    res = cs.KernelModel.from_formula(f"{response} ~ np.log(dose) + old + site", data).fit()

    def mean(**changes):
        return res.predict(data.assign(**changes)).mean()

    expected = {
        "np.log(dose)": (mean(dose=data.dose * np.exp(1e-5)) - mean(dose=data.dose / np.exp(1e-5)))
        / 2e-5,
        "old": mean(old=True) - mean(old=False),
        "site[T.south]": mean(site="south") - mean(site="north"),
        "site[T.west]": mean(site="west") - mean(site="north"),
    }
    assert res.params.to_dict() == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(
        res.partial_dependence("dose", [1, 4]).params, [mean(dose=1), mean(dose=4)]
    )
    step = res.partial_dependence("site").t_test([-1, 1, 0])
    np.testing.assert_allclose(
        step.conf_int().iloc[0], res.conf_int().loc["site[T.south]"], rtol=0.05, atol=0.005
    )
    tested = res.wald_test_terms().table["df_constraint"]
    assert tested["np.log(dose)"] > 5 and tested[["old", "site"]].tolist() == [1, 2]


def test_the_bands_quantile_matches_the_multivariate_normal():
    res = cs.KernelModel(*wavy_data(300), penalty=1e-3).fit(cov_type="plugin", rng=0)
    values = res.conf_set("values", at=np.linspace(0.5, 4.5, 6))
    half = (values.conf_int(simultaneous=True)["upper"] - values.params).to_numpy()
    normal = stats.multivariate_normal(cov=values.cov_params(), allow_singular=True, seed=0)
    assert normal.cdf(half, lower_limit=-half) == pytest.approx(0.95, abs=0.006)


def test_bands_on_any_grid_for_the_function_and_its_derivative(curve):
    coarse, fine = (curve.curve(grid=np.linspace(0.2, 4.8, count)) for count in (61, 3001))
    bands = [found.conf_int(simultaneous=True).to_numpy() for found in (coarse, fine)]
    np.testing.assert_allclose(np.diff(bands[0]), np.diff(bands[1][::50]), rtol=0.03)
    slopes = curve.curve(derivative=True)
    assert covers(slopes.conf_int(simultaneous=True), np.cos(slopes.grid)).all()


def test_transform_is_the_delta_method(curve):
    values = curve.conf_set("values", at=[1.0, 2.0])
    ratio, (a, b) = values.transform(lambda v: {"ratio": v[0] / v[1]}), values.params
    gradient = np.array([1 / b, -a / b**2])
    assert ratio.bse["ratio"] == pytest.approx(np.sqrt(gradient @ values.cov_params() @ gradient))


def test_inverse_ends_where_the_pointwise_interval_excludes_the_value(curve):
    found = curve.inverse(0.5)
    assert len(found.pieces) == 2 and found.contains(np.pi / 6) and found.contains(5 * np.pi / 6)
    np.testing.assert_allclose(curve.predict(found.crossings), 0.5)
    ends = curve.get_prediction(found.pieces[0]).conf_int()
    np.testing.assert_allclose([ends.upper[0], ends.lower[1]], 0.5, atol=1e-4)
    unreached = curve.inverse(5)
    assert unreached.contains(-1) and unreached.contains(6) and not unreached.contains(2)


def test_norms_are_clipped_at_zero_and_have_no_test_against_it():
    rng = np.random.default_rng(0)
    res = cs.KernelModel(rng.normal(size=80), rng.random(80), penalty=0.01).fit()
    for norm in (res.conf_set("rkhs-norm"), res.conf_set("l2-norm")):
        assert norm.conf_int().iloc[0, 0] == 0 and norm.pvalues.isna().all()
        assert np.isnan(norm.t_test([1]).pvalue)


def test_condition_10_fails_for_a_repeated_point(curve):
    checks = [curve.conf_set("values", at=at).diagnostics for at in ([1.0, 2.0], [1.0, 1.0])]
    assert [c.loc["rank condition (10)", "value"] for c in checks] == ["2 of 2", "1 of 2"]


def test_summary_col_sets_our_results_beside_statsmodels():
    data = clinic()
    fits = [
        sm.Logit.from_formula("ill ~ dose", data).fit(disp=0),
        cs.ExactModel.from_formula("ill ~ dose", data).fit(m=100, rng=0),
        cs.KernelModel.from_formula("ill ~ dose", data).fit(),
    ]
    row = summary_col(fits, include_r2=False).tables[0].loc["dose"]
    assert list(row) == [f"{res.params['dose']:.4f}" for res in fits]
