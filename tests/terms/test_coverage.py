"""Simulated coverage and size, in the designs where a fit of one kernel went wrong."""

import numpy as np
import pytest
from scipy import special

import confsets as cs
from samples import covers, panel

FIT = cs.KernelModel.from_formula


def rates(trial, reps):
    return cs.coverage_study(lambda rng: trial(int(rng.integers(2**31))), reps, rng=1)["mean"]


@pytest.mark.parametrize("groups", [None, "unit"])
@pytest.mark.parametrize("formula", ["y ~ x + z + treat + unit", "y ~ x + treat + unit + s(z)"])
def test_a_panel_with_confounded_units_is_covered(formula, groups):
    def trial(seed):
        data = panel(20, 6, seed)
        res = FIT(formula, data).fit(groups=groups)
        return {
            "effects": covers(res.conf_int().loc[["x", "treat"]], [-0.6, 0.5]).mean(),
            "means": covers(res.get_prediction(data).conf_int(), data.truth).mean(),
        }

    found = rates(trial, 30)
    assert found["effects"] > 0.88 and 0.93 < found["means"] < 0.995


def test_curves_by_group_and_their_difference_are_covered():
    grid = np.linspace(-1.8, 1.8, 12)

    def trial(seed):
        data = panel(30, 10, seed)
        data["y"] += (data.sex == "m") * data.z**2 / 2
        res = FIT("y ~ x + treat + unit + s(z, by=sex)", data).fit(rng=0)
        gap = res.curve("z", grid, at={"sex": "m"}, baseline={"sex": "f"})
        centred = np.sin(2 * grid) - np.sin(2 * data.z[data.sex == "f"]).mean()
        return {
            "band": covers(gap.conf_int(simultaneous=True), grid**2 / 2).all(),
            "curve": covers(res.term("s(z, by=sex)[f]", grid).conf_int(), centred).mean(),
        }

    assert (rates(trial, 30) > 0.89).all()


def test_a_few_groups_random_slopes_count_in_the_average_slope():
    def trial(seed):
        data, rng = panel(8, 30, seed), np.random.default_rng(seed + 1)
        data["y"] += rng.normal(size=8)[data.unit.factorize()[0]] * data.treat
        res = FIT("y ~ treat + x + s(z) + re(unit) + re(unit, by=treat)", data).fit()
        return covers(res.conf_int().loc[["treat"]], 0.5)[0]

    assert rates(trial, 60).item() > 0.88


@pytest.mark.parametrize(
    ("formula", "term", "column"),
    [
        ("y ~ x + unit + s(z) + s(w)", "s(w)", "pvalue"),
        ("y ~ s(x) + unit + s(z)", "s(x)", "pvalue_bend"),
        ("y ~ unit + s(x) + s(z) + s(x, z)", "s(x, z)", "pvalue"),
        ("y ~ x + unit + s(z) + C(year)", "C(year)", "pvalue"),
    ],
)
def test_a_true_null_is_seldom_rejected_under_changing_noise(formula, term, column):
    def trial(seed):
        data = panel(10, 14, seed)
        data["y"] = data.truth + (data.y - data.truth) * data.w**2 / 4
        return FIT(formula, data).fit().terms.loc[term, column] < 0.1

    assert 0.036 < rates(trial, 200).item() < 0.164  # three errors either side of a tenth


def test_an_effect_with_no_average_slope_is_found():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200, 3))
    wave = cs.KernelModel(np.cos(2 * np.pi * X[:, 0]) + 0.3 * rng.normal(size=200), X[:, 0]).fit()
    assert wave.wald_test_terms().pvalue < 1e-10 < 0.01 < wave.pvalues.item()
    saddle = cs.KernelModel(2 * X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=200), X).fit()
    assert (saddle.wald_test_terms().pvalues < 1e-6).tolist() == [True, True, False]


def test_an_indicator_that_multiplies_a_curve_is_tested_within_the_data():
    data = panel().assign(z=lambda d: d.z + 25)
    assert FIT("y ~ x + unit + s(z) + s(z, by=treat)", data).fit().terms.pvalue["treat"] < 1e-4


def test_a_level_with_no_events_gets_finite_intervals_and_a_warning():
    data = panel(12, 20)
    data.loc[data.unit == "u0003", "ill"] = 0
    res = FIT("ill ~ unit + s(z)", data).fit()
    assert not res.diagnostics.loc["separation", "ok"]
    low, high = res.get_prediction(data[data.unit == "u0003"]).conf_int().median()
    assert 0 < low < 0.01 < 0.1 < high < 0.6


def test_an_input_that_a_factor_absorbs_gets_a_vast_interval_and_a_warning():
    data = panel().assign(size=lambda d: d.groupby("unit").x.transform("mean"))
    res = FIT("y ~ x + size + unit + s(z)", data).fit()
    assert res.bse["size"] > 100 and "cannot tell 'size'" in res.summary().as_text()
    assert res.bse["x"] == pytest.approx(FIT("y ~ x + unit + s(z)", data).fit().bse["x"], rel=1e-3)


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_a_quantile_with_fixed_effects_converges(quantile):
    data = panel(20, 30)
    family = cs.family("smooth-pinball", quantile=quantile)
    res = FIT("y ~ x + z + treat + unit", data, family).fit()
    assert (res.resid < 0).mean() == pytest.approx(quantile, abs=0.04)
    assert res.params["x"] == pytest.approx(-0.6, abs=0.12)


def test_units_with_no_change_do_not_confound_a_short_binary_panel():
    def trial(seed):
        data = panel(100, 4, seed)
        res, risks = FIT("ill ~ x + treat + unit + s(z)", data).fit(), special.expit(data.truth)
        assert not res.diagnostics.loc["rows a level", "ok"]
        return res.params["x"] / (-0.6 * np.mean(risks * (1 - risks)))

    assert rates(trial, 30).item() == pytest.approx(1, abs=0.25)


def test_a_small_sample_is_not_interpolated():
    def trial(seed):
        rng = np.random.default_rng(seed)
        X, new = rng.uniform(-1.5, 1.5, (2, 25, 5))
        res = cs.KernelModel(X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * rng.normal(size=25), X).fit()
        assert res.edf < 18
        return covers(res.get_prediction(new).conf_int(), new[:, 0] + np.sin(2 * new[:, 1])).mean()

    assert rates(trial, 30).item() > 0.92


def test_a_constant_response_has_no_effects():
    res = FIT("y ~ x + sex + s(z)", panel().assign(y=3.0)).fit()
    assert (res.terms.pvalue == 1).all() and (res.fittedvalues == 3).all()
