"""Effects, curves and every functional of a model with terms, against its own predictions."""

import numpy as np
import pandas as pd
import pytest

import confsets as cs
from samples import panel

FIT = cs.KernelModel.from_formula
DATA = panel(30, 10)


@pytest.fixture(scope="module")
def res():
    formula = "n ~ treat * sex + x + I(x**2) + s(z, by=sex) + re(unit)"
    return FIT(formula, DATA, "poisson", exposure="w").fit(rng=0)


def test_average_effects_by_group_and_on_a_subset(res):
    treated, control = (pd.Series(res.predict(DATA.assign(treat=t))) for t in (1, 0))
    late = DATA.year > 2003
    found = res.average_effect("treat", by="sex", subset=late)
    assert found.params.index.tolist() == ["treat | sex = f", "treat | sex = m"]
    np.testing.assert_allclose(found.params, (treated - control)[late].groupby(DATA.sex).mean())
    alone = res.average_effect("treat", subset=late & (DATA.sex == "m"))
    assert found.bse.iloc[1] == pytest.approx(alone.bse.item(), rel=0.01)
    on_treated = res.average_effect("treat", "ratio", subset="treat").params.item()
    assert on_treated == pytest.approx(
        treated[DATA.treat == 1].sum() / control[DATA.treat == 1].sum()
    )
    np.testing.assert_allclose(
        res.average_effect("sex").conf_int(), res.conf_int().loc[["sex[T.m]"]]
    )


def test_a_slope_goes_through_every_term_that_reads_its_column(res):
    for name in ("x", "z"):
        up, down = (res.predict(DATA.assign(**{name: DATA[name] + h})) for h in (1e-5, -1e-5))
        slopes = (up - down) / 2e-5
        assert res.average_effect(name).params.item() == pytest.approx(slopes.mean(), rel=1e-4)
        at_rows = res.conf_set("gradient", at=DATA[:5], along=name).params
        np.testing.assert_allclose(at_rows.to_numpy() * DATA.w[:5], slopes[:5], rtol=1e-4)


def test_a_threshold_has_its_own_difference_and_moves_with_its_column():
    data = DATA.assign(y=DATA.y + 2 * (DATA.z > 0.5))
    res = FIT("y ~ I(z > 0.5) + s(z) + x + unit", data).fit()
    assert res.params["I(z > 0.5)"] == pytest.approx(2, abs=3 * res.bse["I(z > 0.5)"])
    expected = [res.predict(data.assign(z=z)).mean() for z in (0.0, 1.0)]
    np.testing.assert_allclose(res.partial_dependence("z", [0, 1]).params, expected)


def test_the_terms_curves_add_up_to_the_fit():
    res = FIT("y ~ sex + s(x) + s(z, w, kernel='matern52') + re(unit)", DATA).fit()
    grids = {
        "sex": DATA.sex,
        "s(x)": DATA.x,
        "s(z,w,kernel='matern52')": DATA,
        "re(unit)": DATA.unit,
    }
    parts = np.array([res.term(name, grid).params for name, grid in grids.items()])
    np.testing.assert_allclose(parts.mean(axis=1), 0, atol=1e-8)
    np.testing.assert_allclose(parts.sum(axis=0) + DATA.y.mean(), res.fittedvalues, atol=1e-6)
    assert len(res.plot_terms().axes) == 3


@pytest.mark.parametrize("formula", ["y ~ z", "I(y + x * z) ~ z + x"])
def test_an_automatic_models_curve_is_its_centred_partial_dependence(formula):
    res = FIT(formula, DATA).fit()
    dependence = res.partial_dependence("z", DATA.z).params.to_numpy()
    found = res.term("z", DATA.z[:20]).params
    np.testing.assert_allclose(found, (dependence - dependence.mean())[:20], atol=0.005)


def test_a_periodic_curve_repeats_and_a_varying_coefficient_is_a_slope():
    data = DATA.assign(y=DATA.y + np.cos(DATA.x) * DATA.w)
    res = FIT("y ~ s(z, period=np.pi) + s(x, by=w) + unit", data).fit()
    curve = res.term("s(z, period=np.pi)", [-1.0, np.pi - 1, 0.7]).params.to_numpy()
    assert curve[0] == pytest.approx(curve[1]) and curve[2] - curve[0] == pytest.approx(
        1.9, abs=0.3
    )
    slope = res.curve("x", [0.0, 1.0], at={"w": 3}, baseline={"w": 2}).params
    np.testing.assert_allclose(res.term("s(x, by=w)", [0.0, 1.0]).params, slope)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "polynomial", "linear", "exponential"])
def test_any_kernel_makes_a_term(kernel):
    res = FIT(f"I(y + z**2) ~ x + unit + s(z, kernel='{kernel}')", DATA).fit()
    assert (res.terms.edf.iloc[-1] > 1.9) == (kernel != "linear")
    assert res.params["x"] == pytest.approx(-0.6, abs=3 * res.bse["x"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("values", {"at": DATA[:3]}),
        ("gradient", {"at": DATA[:2]}),
        ("contrast", {"at": DATA[:3]}),
        ("integral", {}),
        ("l2-norm", {}),
        ("rkhs-norm", {}),
        ("inner-product", {"at": DATA[:2]}),
        ("inner-product", {"h": lambda X: np.sin(X[:, 1])}),
        ("partial-dependence", {"column": "z", "grid": [0, 5]}),
    ],
)
def test_every_functional_works_on_a_sum_of_terms(name, options):
    res = FIT("ill ~ x + s(z)", DATA).fit()
    cs.testing.check_functional(cs.functional(name, **options), res)


def test_the_l2_norm_is_that_of_the_centred_fit():
    res = FIT("y ~ s(z)", DATA).fit()
    grid = np.linspace(-1, 1, 2001)
    expected = np.sqrt(2 * np.mean((res.predict(grid) - DATA.y.mean()) ** 2))
    assert res.conf_set("l2-norm", lower=-1, upper=1).params.item() == pytest.approx(
        expected, rel=1e-3
    )


def test_a_new_level_of_a_random_factor_has_no_effect_and_all_its_variance():
    res = FIT("y ~ s(z) + re(unit)", DATA).fit()
    new = res.get_prediction({"z": [0.0, 0.0], "unit": ["elsewhere", "u0000"]})
    typical = res.curve("z", [0.0])
    assert new.predicted_mean[0] == pytest.approx(typical.params.item())
    deviation = res.terms.sd["re(unit)"]
    assert new.se_mean[0] == pytest.approx(np.hypot(typical.bse.item(), deviation))
    assert new.se_mean[1] < deviation / 2


def test_a_curve_holds_an_indicator_at_a_level_and_says_so():
    curve = FIT("y ~ z + treat + sex", DATA).fit().curve("z")
    assert curve.held["treat"] == 0
    assert "treat = 0, sex = " in curve.plot().get_title()
    assert "Held at" in curve.summary().as_text()


def test_a_summary_does_not_print_a_large_factors_levels():
    data = panel(1000, 3)
    res = FIT("y ~ x + s(z) + unit + C(year)", data).fit()
    text = res.summary().as_text()
    assert len(text.splitlines()) < 35 and "u0001" not in text and "'unit' are fitted" in text
    assert res.terms.edf["unit"] == 999
    assert res.params["x"] == pytest.approx(-0.6, abs=3 * res.bse["x"])


def test_a_model_of_random_effects_alone_reports_the_mean():
    res = FIT("y ~ re(unit)", DATA).fit()
    means = DATA.groupby("unit").y.mean()
    assert res.params["mean"] == pytest.approx(means.mean())
    assert res.bse["mean"] == pytest.approx(means.sem(), rel=0.1)


def test_a_column_may_be_called_s_and_a_users_own_s_is_used():
    data = DATA.rename(columns={"x": "s"})
    assert FIT("y ~ s + s(z, by='sex')", data).fit().params.index.tolist() == ["s", "z", "sex[T.m]"]

    def s(x):
        return 2 * x

    assert FIT("y ~ s(z)", DATA).fit().terms.index.tolist() == ["s(z)"]
    assert FIT("y ~ s(z)", DATA).sample.X[0, 0] == s(DATA.z[0])


def test_dropped_rows_keep_their_labels():
    data = DATA.set_index(DATA.index + 100).assign(x=lambda d: d.x.mask(d.index == 101))
    res = FIT("y ~ x + s(z)", data, missing="drop").fit()
    assert res.resid.index.equals(data.index.drop(101))
    assert len(res.average_effect("x", by=data.sex).params) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT("y ~ s(sex)", DATA).fit(), "needs a number"),
        (lambda: FIT("y ~ s(unit, bs='re')", DATA), r"write re\(g\)"),
        (lambda: FIT("y ~ te(x, z)", DATA), r"s\(a, b\)"),
        (lambda: FIT("y ~ sex:s(z)", DATA), "by=g"),
        (lambda: FIT("y ~ I(2 * s(z))", DATA), "whole terms"),
        (lambda: FIT("n ~ s(z) + offset(w)", DATA), "pass offset="),
        (lambda: FIT("y ~ s(z, period=0)", DATA).fit(), "period"),
        (lambda: FIT("y ~ s(z)", DATA, penalty=0.1), "Leave penalty= out"),
        (lambda: FIT("y ~ x + C(sex, Treatment('x'))", DATA), "none of 'f', 'm'"),
        (lambda: FIT("y ~ s(z) + C(x)", DATA).fit(), "use up all"),
        (lambda: FIT("y ~ z", DATA, exposure="w"), "log link"),
        (lambda: FIT("n ~ z", DATA, "poisson", exposure="x"), "must be positive"),
        (lambda: FIT("n ~ z", DATA, "poisson", exposure="w").fit().predict([0.0]), "exposure="),
        (lambda: FIT("y ~ z + sex", DATA).fit().predict({"z": 0, "sex": "x"}), "unseen levels"),
        (lambda: FIT("y ~ z + re(unit)", DATA).fit().predict({"z": 0, "unit": 3}), "changed"),
        (lambda: FIT("y ~ z", DATA).fit().average_effect("z", "ratio"), "not a ratio"),
        (lambda: FIT("y ~ z", DATA).fit().average_effect("z", subset="x"), "True or False"),
        (lambda: FIT("y ~ s(z)", DATA).fit().term("s(w)"), "Unknown term"),
        (lambda: FIT("y ~ z", DATA, penalty=0.1).fit().terms, "no terms"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(cs.ConfsetsError, match=message):
        call()


def test_names_that_python_does_not_allow_need_no_quotes():
    data = DATA.rename(columns={"z": "z.1", "unit": "class", "sex": "is.male"})
    res = FIT("y ~ s(z.1, by=is.male) + re(class)", data).fit()
    plain = FIT("y ~ s(z, by=sex) + re(unit)", DATA).fit()
    np.testing.assert_allclose(res.conf_int(), plain.conf_int())
    assert len(res.term("re(class)").params) == 30


def test_an_indicator_and_its_factor_are_one_input():
    res = FIT("y ~ treat + s(z, by=C(treat))", DATA).fit()
    plain = FIT("y ~ C(treat) + s(z, by=C(treat))", DATA).fit()
    np.testing.assert_allclose(res.conf_int(), plain.conf_int())


@pytest.mark.parametrize("term", ["bs(z, df=5)", "z + np.sqrt(z + 2)", "poly(z, 3)"])
def test_a_basis_that_ends_with_the_data_has_slopes_up_to_its_ends(term):
    res = FIT(f"y ~ {term} + s(x)", DATA).fit()
    slopes = res.curve("z", derivative=True)
    rises = np.gradient(res.curve("z").params, slopes.grid)
    np.testing.assert_allclose(slopes.params[5:-5], rises[5:-5], atol=0.02)
    at_rows = res.conf_set("gradient", at=DATA, along="z").params
    assert res.params["z"] == pytest.approx(at_rows.mean(), rel=1e-4)


def test_a_term_takes_a_kernel_with_its_bandwidth():
    # formulaic has a transform that is also called cs.
    res = FIT("y ~ x + s(z, kernel=cs.kernel('gaussian', bandwidth=0.7))", DATA).fit()
    assert res.terms.bandwidth.iloc[-1] == 0.7


@pytest.mark.parametrize("given", [{}, {"penalty": 1e-3}])
def test_rows_that_are_alike_may_be_pooled_in_a_partial_dependence(given, monkeypatch):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=300), "k": rng.integers(4, size=300), "t": rng.integers(1, 3, 300)}
    data["y"] = rng.poisson(data["t"] * np.exp(np.sin(data["x"] * data["k"])))
    model = cs.KernelModel.from_formula("y ~ x + k", data, "poisson", exposure="t", **given)
    res = model.fit(rng=0)
    pooled = res.partial_dependence("x").summary_frame()
    direct = [res.predict(data | {"x": np.full(300, x)}).mean() for x in pooled.index[::33]]
    np.testing.assert_allclose(pooled["mean"].iloc[::33], direct)
    monkeypatch.setattr("confsets_delta.fitted.averages.MIN_POOLED_READINGS", np.inf)
    np.testing.assert_allclose(pooled, res.partial_dependence("x").summary_frame())


def test_a_ratio_of_mean_logarithms_is_refused_and_a_shaky_error_is_named():
    rng = np.random.default_rng(0)
    unit = np.arange(200) // 10
    data = {"unit": unit, "t": rng.integers(2, size=200), "y": rng.lognormal(size=200)}
    data["x"] = rng.normal(size=200) * np.where(unit == 0, 100, 1)
    model = cs.KernelModel.from_formula("np.log(y) ~ t + x", data, kernel="linear")
    res = model.fit(groups="unit")
    assert [note[:8] for note in res.summary().notes if "few rows or clusters" in note] == [
        "For 'x' "
    ]
    with pytest.raises(cs.OptionError, match="geometric means"):
        res.average_effect("t", "ratio")
