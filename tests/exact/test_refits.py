"""The default intervals and tests, against transcriptions, enumeration and other methods."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import confsets as cs
from confsets_resampling.profile.importance_sampling import simulate_tail
from confsets_resampling.profile.null import Combinations, LogOdds
from samples import LAWS, clinic, covers, logit_data, table


def null_fit(res, value):
    """The observed fit with the last parameter held at `value`."""
    last = Combinations(np.eye(len(res.params))[-1:])
    return res._rank_set.refits.nominal.observed.null_fit(last, np.array([value]))


def two_arms(events, trials, **options):
    data = {"s": events, "f": np.subtract(trials, events), "x": [0, 1]}
    return cs.ExactModel.from_formula("s + f ~ x", data).fit(**options)


@pytest.mark.parametrize("name", LAWS)
def test_the_statistic_is_the_likelihood_ratio_with_jeffreys_penalty(name):
    y, X = logit_data(20, [0.2, 1.0, -1.0])
    law, design = LAWS[name], np.column_stack([np.ones(20), X])

    def loss(theta):
        index = design @ theta
        weights = law.pdf(index) ** 2 / (law.cdf(index) * law.sf(index))
        loglik = np.where(y, law.logcdf(index), law.logsf(index)).sum()
        return -2 * loglik - np.linalg.slogdet(design.T * weights @ design)[1]

    free = optimize.minimize(loss, np.zeros(3)).fun
    held = optimize.minimize(lambda rest: loss([*rest, 0.3]), np.zeros(2)).fun
    ours = null_fit(cs.ExactModel(y, X, name).fit(), 0.3).ratio
    assert ours == pytest.approx(held - free, rel=1e-5)


@pytest.mark.parametrize(
    ("events", "trials"), [((0, 8), (100, 100)), ((10, 4), (200, 20)), ((3, 7), (12, 9))]
)
def test_a_two_by_two_p_value_is_berger_and_boos_by_brute_force(events, trials):
    first, second = np.meshgrid(*(np.arange(n + 1) for n in trials), indexing="ij")
    pooled = (first + second + 1) / (sum(trials) + 2)
    ratios = sum(
        special.rel_entr(y + 0.5, (n + 1) * pooled)
        + special.rel_entr(n - y + 0.5, (n + 1) * (1 - pooled))
        for y, n in zip((first, second), trials, strict=True)
    )
    rates = np.linspace(0.001, 0.999, 2000)
    logliks = stats.binom.logpmf(sum(events), sum(trials), [pooled[events], *rates])
    rates = rates[2 * (logliks[0] - logliks[1:]) <= stats.chi2.isf(1e-4, 1), None]
    masses = [stats.binom.pmf(np.arange(n + 1), n, rates) for n in trials]
    tails = np.einsum("ra,ab,rb->r", masses[0], ratios >= ratios[events] - 1e-9, masses[1])
    expected = 1e-4 + tails.max()
    assert two_arms(events, trials).wald_test("x").pvalue == pytest.approx(expected, rel=0.01)


def test_sparse_arms_are_told_apart_as_well_as_by_fishers_test():
    ours = two_arms((0, 8), (100, 100)).wald_test("x").pvalue
    assert ours < stats.fisher_exact([[0, 100], [8, 92]])[1]


def test_a_small_discrete_design_needs_no_seed():
    first, second = (two_arms((3, 7), (12, 9), rng=seed) for seed in (1, 2))
    assert first.summary().table.equals(second.summary().table)
    assert "enumerated" in first.summary().as_text()


def test_simulation_agrees_with_enumeration():
    listed, drawn = (two_arms((20, 33), (90, 90), m=m, rng=0) for m in (1000, 100))
    assert listed._rank_set.refits.nominal.enumeration
    assert not drawn._rank_set.refits.nominal.enumeration
    np.testing.assert_allclose(drawn.conf_int(), listed.conf_int(), atol=0.04)
    assert drawn.pvalues["x"] == pytest.approx(listed.pvalues["x"], rel=0.25)


@pytest.mark.parametrize("name", ["logit", "cloglog"])
def test_tilted_and_screened_sets_give_the_tail_of_plain_ones(name):
    y, X = logit_data(25, [0, 0.5, 1.0])
    fit = null_fit(cs.ExactModel(y, X, name).fit(), -0.4)
    rng = np.random.default_rng(0)
    prob = fit.observed.objective.moments(fit.point[None])[0]
    plain = fit.statistics(1.0 * (rng.random((40_000, 25)) < prob), fit.point) >= fit.ratio
    tail = simulate_tail(fit, fit.point, 10_000, rng)
    assert 0.003 < plain.mean() < 0.2
    assert abs(tail.probability - plain.mean()) < 3 * np.hypot(tail.error, stats.sem(plain))
    assert tail.error < stats.sem(plain[:10_000]) / 1.5


def test_the_order_of_the_rows_changes_nothing():
    data = clinic(40)
    fits = [
        cs.ExactModel.from_formula("ill ~ dose + site", rows).fit(m=100, rng=1)
        for rows in (data, data.sample(frac=1, random_state=0))
    ]
    np.testing.assert_array_equal(*map(table, fits))
    np.testing.assert_array_equal(*(res.pvalues for res in fits))
    thetas = fits[0].params.to_numpy() + np.random.default_rng(0).normal(0, 0.2, (30, 4))
    np.testing.assert_array_equal(*(res.rank(thetas) for res in fits))


def test_seeds_agree_on_spector_and_a_large_p_value_is_near_the_likelihood_ratios():
    students = sm.datasets.spector.load_pandas().data
    model = cs.ExactModel.from_formula("GRADE ~ GPA + TUCE + PSI", students)
    found = [model.fit(rng=seed).wald_test("PSI").pvalue for seed in range(3)]
    assert 0.01 < min(found) < max(found) < min(found) + 0.003
    fits = [
        sm.Logit.from_formula(f"GRADE ~ GPA + PSI{more}", students).fit(disp=0)
        for more in (" + TUCE", "")
    ]
    ratio = special.chdtrc(1, 2 * (fits[0].llf - fits[1].llf))
    assert model.fit(rng=0).wald_test("TUCE").pvalue == pytest.approx(ratio, abs=0.08)


def test_rare_events_in_many_rows_give_nearly_the_profile_interval():
    y, X = logit_data(3000, [-5.3, 0.8])
    design = sm.add_constant(X)

    def excess(slope):
        held = sm.GLM(y, design[:, :1], sm.families.Binomial(), offset=slope * X[:, 0]).fit()
        return 2 * (top.llf - held.llf) - stats.chi2.isf(0.05, 1)

    top = sm.Logit(y, design).fit(disp=0)
    profile = [optimize.brentq(excess, top.params[1], end, xtol=1e-3) for end in (-1, 3)]
    ours = cs.ExactModel(y, X).fit(m=200, rng=0).t_test("x1").conf_int().iloc[0]
    assert 15 < y.sum() < 30
    np.testing.assert_allclose(ours, profile, atol=0.06 * np.ptp(profile))


def test_a_family_that_loses_a_parameter_under_the_null_is_as_sharp_as_logit():
    dead = np.array([1, 4, 9, 13, 18, 20])
    data = pd.DataFrame({"dead": dead, "alive": 20 - dead, "x": np.arange(6.0)})
    family = cs.family(
        "custom",
        prob=lambda t, X: special.expit(t[0] * (X[:, 0] - t[1])),
        start={"slope": 1, "ld50": 2},
    )
    custom, logit = (
        cs.ExactModel.from_formula("dead + alive ~ x", data, f).fit(m=400, rng=0)
        for f in (family, "logit")
    )
    assert custom.pvalues["slope"] == 1 / 400
    slope = logit.t_test("x").conf_int().iloc[0]
    np.testing.assert_allclose(custom.conf_int().loc["slope"], slope, atol=0.06)
    np.testing.assert_allclose(custom.conf_int().loc["ld50"], *logit.inverse(0.5).pieces, atol=0.05)


def test_a_null_far_from_the_data_is_rejected_in_a_nonlinear_family():
    rng = np.random.default_rng(0)
    y = rng.random(100) < 0.3
    res = cs.ExactModel(y, rng.normal(2 * y - 1.0), "gaussian-mixture").fit(m=100, rng=0)
    test = res.t_test("p")
    assert test.pvalue == 0.01 and test.conf_int().lower.item() > 0.15


@pytest.mark.parametrize(("name", "far"), [("logit", 100), ("probit", 30), ("cloglog", 1e6)])
def test_an_interval_ends_where_its_p_value_crosses_the_level(name, far):
    y, X = logit_data(30, [0, 1.0])
    y[0], X[0] = 1, far
    res = cs.ExactModel(y, X, name).fit(m=200, rng=0)
    low, high = bounds = res.t_test("x1").conf_int().iloc[0]
    assert covers([bounds], res.params["x1"])
    for value, accepted in (high - 0.1 * (high - low), True), (high + 0.1 * (high - low), False):
        assert (res._rank_set.test_jointly(np.eye(2)[1:], np.array([value])) > 0.05) == accepted


def test_an_ed50_is_unbounded_when_the_slope_may_be_zero():
    family = cs.family(
        "custom",
        prob=lambda t, X: special.expit(t[0] * (X[:, 0] - t[1])),
        start={"slope": 1, "ed50": 2},
    )
    data = {"dead": [8, 9, 8, 9, 9, 9], "alive": [12, 11, 12, 11, 11, 11], "x": np.arange(6.0)}
    res = cs.ExactModel.from_formula("dead + alive ~ x", data, family).fit(m=100, rng=0)
    assert np.isinf(res.t_test("ed50").conf_int()).all(axis=None)


@pytest.mark.parametrize("far", [1e3, 1e4, 1e5])
@pytest.mark.parametrize("name", LAWS)
def test_a_null_fit_stays_on_its_surface_past_a_far_row(name, far):
    y, X = logit_data(40, [-0.7, 0.8, 0.0], seed=3)
    y[0], X[0, 1] = 0, far
    res = cs.ExactModel(y, X, name).fit()
    for value in -np.geomspace(0.01, 10, 20):
        fit = null_fit(res, value)
        assert (fit.observed.objective.basis @ fit.point)[-1] == pytest.approx(value)


DOSED = {"s": [3, 4, 5, 6, 5], "f": [7, 6, 5, 4, 5], "x": np.arange(5.0)}


@pytest.mark.parametrize("sign", [-1, 1])
def test_outcomes_with_equal_sums_are_merged_rightly_under_an_offset(sign):
    """Inputs that are not whole numbers are not merged."""
    data = pd.DataFrame(DOSED).head(4).assign(o=sign * np.array([0, 0.8, -0.3, 0.5]))
    merged, apart = (
        cs.ExactModel.from_formula("s + f ~ x", rows, offset="o").fit()
        for rows in (data, data.assign(x=data.x + 0.5))
    )
    listed = [len(r._rank_set.refits.nominal.enumeration.outcomes.events) for r in (merged, apart)]
    assert listed[0] < listed[1] == 11**4
    np.testing.assert_allclose(*(r.t_test("x").table for r in (merged, apart)), rtol=1e-3)


@cache
def table_at_offset(offset):
    return table(cs.ExactModel.from_formula("s + f ~ x", DOSED, offset=np.full(5, offset)).fit())


@pytest.mark.parametrize("offset", [-100.0, 35.0, 1000.0])
def test_a_constant_offset_moves_only_the_intercept(offset):
    plain, moved = table_at_offset(0.0), table_at_offset(offset)
    np.testing.assert_allclose(moved + np.array([[offset], [0]]), plain, atol=2e-3)


def test_a_probability_that_rounds_to_one_is_still_in_doubt():
    family = cs.family(
        "custom", prob=lambda t, X: special.expit(t[0] + t[1] * X[:, 0]), start={"a": 0, "b": 0}
    )
    data = {"s": [1, 1, 2, 3], "f": [3, 3, 2, 1], "x": [0, 1, 2, 3]}
    res = cs.ExactModel.from_formula("s + f ~ x", data, family).fit(m=100, rng=0)
    assert res.t_test("b").conf_int().lower.item() < -0.1
    bounds = res.get_prediction({"x": [-100, 100]}).conf_int()
    np.testing.assert_allclose(bounds, [[0, 1], [0, 1]], atol=1e-3)
    assert res._rank_set.refits.accepts(LogOdds(family, np.array([1e5])), 0.0, 0.05)


def test_a_half_open_interval_reports_its_monte_carlo_error():
    res = cs.ExactModel(np.arange(40) > 20, np.linspace(-1, 1, 40) ** 3).fit(m=100, rng=0)
    assert np.isinf(res.conf_int()).any(axis=1).all()
    assert res.diagnostics.loc["Monte Carlo error", "value"] > 0.001
