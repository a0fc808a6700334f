import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import confsets as cs
from samples import clinic, covers, logit_data, table


@pytest.mark.parametrize("ranker", ["score", "discrepancy", "erm"])
@pytest.mark.parametrize("n", [15, 80])
def test_projected_bounds_match_a_dense_grid(n, ranker):
    res = cs.ExactModel(*logit_data(n, [0, 0.7], seed=2), ranker=ranker).fit(m=200, rng=0)
    bounds = res.conf_int(simultaneous=True)
    half = (bounds.upper - bounds.lower) / 2
    grid = {
        k: np.linspace(*(bounds.loc[k] + half[k] * np.array([-0.5, 0.5])), 700) for k in half.index
    }
    for name, positions in zip(grid, res.scan(grid).inside.nonzero(), strict=True):
        ends = grid[name][[positions.min(), positions.max()]]
        assert (abs(ends - bounds.loc[name]) < 0.05 * half[name]).all()


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog"])
def test_large_samples_agree_with_statsmodels(name):
    y, X = logit_data(800, [-0.3, 0.5, 0.0])
    offset = np.linspace(-0.5, 0.5, len(y))
    link = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog"}[name]
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    theirs = sm.GLM(y, sm.add_constant(X), family, offset=offset).fit(tol=1e-12)
    ours = cs.ExactModel(y, X, name, offset=offset).fit(m=400, rng=0)
    np.testing.assert_allclose(ours.params, theirs.params, atol=1e-6)
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-4)
    np.testing.assert_allclose(ours.predict(), theirs.predict(), atol=1e-6)
    assert (abs(ours.conf_int().to_numpy() - theirs.conf_int()) < 0.5 * theirs.bse[:, None]).all()
    radii = np.sqrt(7.815 * np.linalg.eigvalsh(theirs.cov_params()))[::-1]
    np.testing.assert_allclose(ours.axes["half_length"], radii, rtol=0.12)


def test_tests_hold_their_level_in_tiny_samples():
    def trial(rng):
        res = cs.ExactModel(*logit_data(15, [-0.5, 2.0], rng)).fit(m=100, rng=rng)
        return {"accepted": res._rank_set.test_jointly(np.eye(2)[1:], np.array([2.0])) > 0.2}

    assert 0.76 <= cs.coverage_study(trial, 150, rng=0).loc["accepted", "mean"] < 0.95


def test_units_origins_and_reference_levels_leave_other_slopes_alone():
    data = clinic()

    def fit(formula, frame):
        return table(cs.ExactModel.from_formula(formula, frame).fit(m=200, rng=0))

    plain = fit("ill ~ age + dose + site", data)
    moved = fit("ill ~ age + dose + site", data.assign(age=1e6 * data.age, dose=data.dose + 2000))
    np.testing.assert_allclose(moved[1:] * [[1e6], [1], [1], [1]], plain[1:], rtol=1e-5)
    recoded = fit("ill ~ age + dose + C(site, Treatment('south'))", data)
    np.testing.assert_allclose(recoded[1:3], plain[1:3], rtol=1e-5)
    np.testing.assert_allclose(-recoded[3, [0, 2, 1]], plain[3], rtol=1e-5)


def test_combinations_terms_and_odds_ratios():
    data = clinic(80)
    res = cs.ExactModel.from_formula("ill ~ dose + C(site)", data).fit(m=400, rng=0)
    np.testing.assert_allclose(res.t_test("dose").conf_int().iloc[0], res.conf_int().loc["dose"])
    np.testing.assert_allclose(res.odds_ratios(), np.exp(table(res)))
    np.testing.assert_array_equal(res.pvalues > 0.05, covers(res.conf_int(), 0))

    formula = "ill ~ dose + C(site, Treatment('west'))"
    recoded = cs.ExactModel.from_formula(formula, data).fit(m=400, rng=0)
    difference = res.t_test("C(site)[T.south] - C(site)[T.west]")
    coefficient = recoded.t_test(np.eye(4)[3]).table.iloc[0, :3]
    np.testing.assert_allclose(difference.table.iloc[0, :3], coefficient, rtol=1e-5)

    fits = [
        sm.Logit.from_formula(f, data).fit(disp=0) for f in ("ill ~ dose + C(site)", "ill ~ dose")
    ]
    likelihood_ratio = special.chdtrc(2, 2 * (fits[0].llf - fits[1].llf))
    terms = res.wald_test_terms()
    assert terms.table.loc["C(site)", "df_constraint"] == 2
    assert likelihood_ratio / 2 < terms.pvalues["C(site)"] < 2 * likelihood_ratio + 0.02


def test_counts_equal_their_rows():
    counts = pd.DataFrame({"dose": [1.0, 2, 3, 4], "dead": [0, 2, 3, 5], "alive": [5, 3, 2, 0]})
    rows = pd.DataFrame(
        [(r.dose, y) for r in counts.itertuples() for y in [1] * r.dead + [0] * r.alive],
        columns=["dose", "y"],
    )
    grouped = cs.ExactModel.from_formula("dead + alive ~ dose", counts).fit(m=100, rng=0)
    single = cs.ExactModel.from_formula("y ~ dose", rows).fit(m=100, rng=0)
    np.testing.assert_allclose(table(grouped), table(single))
    assert grouped.nobs == 20 and len(grouped.predict()) == 4


def test_a_single_proportion_is_near_clopper_and_pearson():
    res = cs.ExactModel.from_formula("y ~ 1", {"y": [1] * 6 + [0] * 14}).fit(m=5000, rng=0)
    reference = sm.stats.proportion_confint(6, 20, method="beta")
    np.testing.assert_allclose(special.expit(res.conf_int().iloc[0]), reference, atol=0.025)


def test_a_wrong_family_shows_as_lack_of_fit_or_an_empty_region():
    x = np.linspace(-3, 3, 200)
    y = np.random.default_rng(0).random(200) < special.expit(x**2 - 2.5)
    res = cs.ExactModel(y, x).fit(m=100, rng=0)
    assert res.diagnostics.loc["lack of fit", "value"] == 0.01
    assert "lack of fit" in res.summary().as_text()
    empty = cs.ExactModel(y, x, ranker="discrepancy").fit(m=100, rng=0)
    assert empty.diagnostics.loc["region", "value"] == "empty"
    assert empty.axes["half_length"].isna().all() and empty.conf_int().isna().all(axis=None)


def test_the_monte_carlo_error_is_about_the_spread_between_seeds():
    model = cs.ExactModel(*logit_data(100, [0, 0.8]))
    fits = [model.fit(m=200, rng=seed) for seed in range(12)]
    bounds = np.array([res.conf_int() for res in fits])
    spread = (bounds.std(axis=0) / np.diff(bounds).mean(axis=0) * 2).max()
    reported = np.mean([res.diagnostics.loc["Monte Carlo error", "value"] for res in fits])
    assert 0.5 < reported / spread < 2
