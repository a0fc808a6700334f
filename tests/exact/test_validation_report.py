"""The calibration test's measures, their intervals, and what it says of a rejection."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import confsets as cs
from confsets_resampling.calibration.bounded_mean import probability_positive


def predictions(n, truth=lambda odds: odds):
    rng = np.random.default_rng(0)
    odds = rng.normal(-0.5, 1.3, n)
    return 1.0 * (rng.random(n) < special.expit(truth(odds))), special.expit(odds)


def test_the_saddlepoint_matches_a_simulated_probability():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=15) - 1.4
    simulated = np.mean(rng.exponential(size=(200_000, 15)) @ values > 0)
    assert probability_positive(values) == pytest.approx(simulated, rel=0.05)


@pytest.mark.parametrize("events", [0, 1, 7, 20])
def test_equal_predictions_give_clopper_and_pearsons_interval(events):
    test = cs.calibration_test(1 * (np.arange(20) < events), np.full(20, 0.25), rng=0, event=1)
    found, expected = test.conf_int(), np.array(stats.binomtest(events, 20).proportion_ci())
    np.testing.assert_allclose(found.loc["observed / expected"] / 4, expected, atol=2e-3)
    shifted = special.expit(found.loc["calibration intercept"] + special.logit(0.25))
    np.testing.assert_allclose(shifted, expected, atol=2e-3)


@pytest.mark.parametrize("n", [1500, 8000])
def test_large_samples_get_the_usual_intervals(n):
    y, prob = predictions(n)
    test = cs.calibration_test(y, prob, m=200, rng=0)
    assert test.measures["c-statistic"] == pytest.approx(roc_auc_score(y, prob))
    odds, samples = special.logit(prob), np.random.default_rng(1).integers(n, size=(200, n))
    errors = [
        np.std(y - prob) / np.sqrt(n) / prob.mean(),
        sm.Logit(y, np.ones(n), offset=odds).fit(disp=0).bse[0],
        sm.Logit(y, sm.add_constant(odds)).fit(disp=0).bse[1],
        np.std((y - prob) ** 2) / np.sqrt(n),
        np.std([roc_auc_score(y[rows], prob[rows]) for rows in samples]),
    ]
    gaps = test.conf_int().sub(test.measures, axis=0).div(errors, axis=0)
    np.testing.assert_allclose(gaps, [[-1.96, 1.96]] * 5, rtol=0.15)


def test_only_what_was_tested_is_marked():
    ok = cs.calibration_test(*predictions(600, lambda odds: 0.5 * odds - 0.2), rng=0).diagnostics.ok
    assert ok[["Brier score", "c-statistic"]].isna().all()
    assert ok[["calibration slope", "calibration intercept"]].tolist() == [False, True]


@pytest.mark.parametrize(
    ("truth", "sign"),
    [
        (lambda odds: odds + 0.5, "events overall"),
        (lambda odds: 0.6 * odds - 0.2, "wrong slope"),
        (lambda odds: odds + np.sin(4 * odds), "a bend"),
    ],
)
def test_a_rejection_names_its_strongest_sign(truth, sign):
    notes = " ".join(cs.calibration_test(*predictions(6000, truth), m=200, rng=0).summary().notes)
    assert sign in notes and "one row" not in notes


def test_a_rejection_that_rests_on_one_row_names_it():
    y, prob = predictions(200)
    y[[3, 17]], prob[17] = [np.nan, 1], 1e-5
    y = pd.Series(y, [f"patient {j}" for j in range(200)])
    test = cs.calibration_test(y, prob, rng=0, missing="drop")
    assert "labelled patient 17," in test.diagnostics.meaning["one row"]


def test_the_histogram_counts_events_and_the_others():
    y, prob = predictions(300)
    bars = [patch.get_data() for patch in cs.calibration_test(y, prob, rng=0).plot().patches]
    events, others = ((bar.values - bar.baseline).sum() for bar in bars)
    assert -events / others == pytest.approx(y.sum() / (1 - y).sum())
