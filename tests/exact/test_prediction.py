import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import confsets as cs
from samples import clinic, logit_data


@pytest.fixture(scope="module")
def res():
    return cs.ExactModel(*logit_data(120, [-0.5, 1.5])).fit(m=200, rng=0)


def test_the_band_is_the_range_over_the_region(res):
    x = np.linspace(-2, 2, 12)
    grid = {"Intercept": np.linspace(-2, 1, 300), "x1": np.linspace(0, 3.5, 300)}
    inside = res.scan(grid).to_frame().query("inside")
    indices = inside[["Intercept", "x1"]].to_numpy() @ [np.ones(12), x]
    fitted = res.get_prediction(x)
    band = special.logit(fitted.conf_int(simultaneous=True).to_numpy())
    expected = np.column_stack([indices.min(axis=0), indices.max(axis=0)])
    assert (abs(band - expected) < 0.025 * np.diff(expected)).all()
    assert (np.diff(special.logit(fitted.conf_int())) < np.diff(band)).all()


def test_a_pointwise_interval_is_that_of_its_combination(res):
    frame = res.get_prediction([0.7]).summary_frame()
    assert list(frame) == ["mean", "mean_ci_lower", "mean_ci_upper"]
    np.testing.assert_allclose(frame, special.expit(res.t_test([1, 0.7]).table.iloc[:, :3]))


def test_decisions_follow_the_band(res):
    fitted = res.get_prediction([-2, 0.3, 2.0])
    band, decisions = fitted.conf_int(simultaneous=True), fitted.decisions()
    assert decisions["certain"].tolist() == [True, False, True]
    assert decisions["misclassification_upper"].tolist()[::2] == [band.upper[0], 1 - band.lower[2]]


def test_the_ed50_is_near_fiellers(res):
    y, X = logit_data(120, [-0.5, 1.5])
    wald = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    form = np.outer(wald.params, wald.params) - 3.84 * wald.cov_params()
    fieller = np.sort(np.roots([form[1, 1], 2 * form[0, 1], form[0, 0]]))
    ed50 = res.inverse(0.5)
    assert ed50.estimate == pytest.approx(-wald.params[0] / wald.params[1])
    np.testing.assert_allclose([ed50.lower, ed50.upper], fieller, atol=0.15 * np.ptp(fieller))


def test_without_a_slope_the_ed50_is_unbounded():
    ed50 = cs.ExactModel(*logit_data(40, [1.5, 0.0])).fit(m=100, rng=0).inverse(0.5)
    assert (ed50.lower, ed50.upper) == (-np.inf, np.inf) and not ed50.contains(0)


def test_inverse_through_a_logarithm_at_a_chosen_level():
    res = cs.ExactModel.from_formula("ill ~ np.log(dose) + site", clinic(90)).fit(m=100, rng=0)
    ed = res.inverse(0.4, along="dose", at={"site": "south"})
    assert res.predict({"dose": ed.estimate, "site": "south"}) == pytest.approx(0.4)
    assert 0 <= ed.lower < ed.estimate < ed.upper


def test_predictions_need_the_offset():
    data = clinic().assign(shift=lambda frame: frame.age / 50)
    res = cs.ExactModel.from_formula("ill ~ dose", data, offset="shift").fit(rng=0)
    np.testing.assert_allclose(res.predict(data), res.predict(data[["dose"]], offset=data["shift"]))
    with pytest.raises(cs.DataError, match="offset"):
        res.predict(data[["dose"]])


def test_inverse_moves_an_offset_with_its_column():
    res = cs.ExactModel.from_formula("ill ~ dose", clinic(), offset="dose").fit(m=40, rng=0)
    found = res.inverse(0.6)
    assert res.predict({"dose": [found.estimate]}) == pytest.approx(0.6) and found.contains(
        found.estimate
    )


@pytest.mark.parametrize(
    ("term", "edge"),
    {"bs(x, df=3)": -np.inf, "np.log(x - 100)": 100, "np.sqrt(x - 100.9)": 100.9}.items(),
)
def test_inverse_stops_at_a_transforms_domain_and_stays_open_past_a_splines(term, edge):
    rng = np.random.default_rng(0)
    x = rng.uniform(101, 105, 60)
    data = {"x": x, "y": rng.random(60) < special.expit(0.2 * (x - 101))}
    res = cs.ExactModel.from_formula(f"y ~ {term}", data).fit(m=20, rng=0)
    assert res.inverse(res.predict([x.min() + 0.01]).item()).lower == edge
    if np.isinf(edge):
        assert res.inverse(0.001).pieces == ((-np.inf, x.min()), (x.max(), np.inf))
