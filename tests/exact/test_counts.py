"""Rows of counts: many trials, and more variation than the binomial's."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import confsets as cs
from confsets_resampling.engine.counts import BinomialProportion
from samples import covers, table

DOSES = np.arange(6.0)


def counts(trials, rng, prob=None):
    dead = rng.binomial(trials, special.expit(0.3 * DOSES - 1) if prob is None else prob)
    return pd.DataFrame({"dead": dead, "alive": trials - dead, "x": np.resize(DOSES, len(dead))})


def model(data, **options):
    return cs.ExactModel.from_formula("dead + alive ~ x", data, **options)


def glm(data, **options):
    design = sm.add_constant(data.x)
    return sm.GLM(data[["dead", "alive"]], design, sm.families.Binomial()).fit(**options)


@pytest.fixture(scope="module")
def litters():
    rng = np.random.default_rng(0)
    mean = special.expit(0.2 * np.resize(DOSES, 30) - 1)
    return counts(20, rng, rng.beta(4 * mean, 4 * (1 - mean)))


def test_a_drawn_count_is_the_binomial_quantile():
    trials, prob = np.array([1.0, 7, 300, 1e7]), np.array([0.4, 0.0, 0.999, 0.2])
    uniforms = np.random.default_rng(0).random((200, 4))
    drawn = BinomialProportion(trials).draw(uniforms, prob) * trials
    np.testing.assert_allclose(drawn, stats.binom.ppf(uniforms, trials, prob))


@pytest.mark.parametrize("trials", [40_000, 10**8])
def test_very_many_trials_give_walds_intervals(trials):
    data = counts(trials, np.random.default_rng(1))
    res, theirs = model(data).fit(m=400, rng=0), glm(data)
    assert res.nobs == 6 * trials and res.diagnostics.loc["dispersion", "ok"]
    gaps = abs(res.conf_int().to_numpy() - theirs.conf_int()).max(axis=1)
    assert (gaps < 0.15 * theirs.bse).all()


def test_the_true_rank_is_uniform_when_trials_are_pooled():
    rng = np.random.default_rng(0)
    ranks = [
        model(counts(1000, rng)).fit(m=5, alpha=0.2, rng=s).rank([-1, 0.3]) for s in range(200)
    ]
    assert stats.chisquare(np.bincount(ranks, minlength=6)[1:]).pvalue > 0.01


def test_extra_variation_is_found_and_allowed_for(litters):
    res, binomial = model(litters).fit(m=200, rng=0), glm(litters)
    dispersion = binomial.pearson_chi2 / binomial.df_resid
    assert res.diagnostics.loc["dispersion", "value"] == pytest.approx(dispersion)
    assert "allow for more variation" in " ".join(res.summary().as_text().split())
    quasi = 2 * stats.t.isf(0.025, 28) * binomial.bse * np.sqrt(dispersion)
    np.testing.assert_allclose(np.ptp(res.conf_int(), axis=1), quasi, rtol=0.12)


def test_the_allowance_reaches_predictions_and_bands_and_can_be_turned_off(litters):
    def widths(res):
        fitted = res.get_prediction({"x": [1.0]})
        found = [res.conf_int(simultaneous=True), fitted.conf_int()]
        return np.ptp(np.vstack([*found, fitted.conf_int(simultaneous=True)]), axis=1)

    allowed, plain = (model(litters).fit(m=100, rng=0, dispersion=d) for d in (None, False))
    assert (widths(allowed) > 1.5 * widths(plain)).all()
    assert "too short" in plain.diagnostics.loc["dispersion", "meaning"]


def test_the_dispersion_test_holds_its_level():
    rng = np.random.default_rng(0)
    found = [model(counts(5, rng)).fit()._rank_set.dispersion_test.pvalue for _ in range(60)]
    assert 0.1 < np.mean(np.less(found, 0.5)) < 0.6 and np.mean(np.less(found, 0.05)) < 0.1


def test_the_order_of_rows_of_counts_changes_nothing(litters):
    fits = [model(rows).fit(m=100, rng=0) for rows in (litters, litters[::-1])]
    np.testing.assert_array_equal(*map(table, fits))
    assert covers(fits[0].conf_int(), [-1, 0.2]).all()


def test_dispersion_needs_rows_of_counts():
    with pytest.raises(cs.OptionError, match="rows of counts"):
        cs.ExactModel([0, 1, 0, 1], [1, 2, 3, 4], dispersion=True)
    with pytest.raises(cs.OptionError, match="True, False or None"):
        model(counts(5, np.random.default_rng(0))).fit(dispersion="quasi")


def test_only_the_default_ranker_takes_very_many_trials():
    with pytest.raises(cs.LimitError, match="each trial is a row"):
        model(counts(10**6, np.random.default_rng(0)), ranker="discrepancy").fit()
    with pytest.raises(cs.LimitError, match="trials"):
        model(counts(10**11, np.random.default_rng(0)))
