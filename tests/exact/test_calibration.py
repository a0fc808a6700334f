import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import confsets as cs


def draw(n, truth=lambda e, X: e, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return rng.random(n) < special.expit(truth(X[:, 0], X)), special.expit(X[:, 0]), X


@pytest.mark.parametrize("given", [False, True])
def test_it_holds_its_size(given):
    def trial(rng):
        y, prob, X = draw(25, seed=rng)
        return cs.calibration_test(y, prob, X if given else None, m=20, rng=rng).pvalue <= 0.2

    assert cs.coverage_study(trial, 800, rng=0)["mean"].item() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize(
    "truth", [lambda e, X: e + 0.5, lambda e, X: e / 2, lambda e, X: e + np.sin(4 * e)]
)
def test_it_finds_shifts_slopes_and_waves(truth):
    y, prob, _ = draw(800, truth)
    assert cs.calibration_test(y, prob, rng=0).pvalue < 0.01


def test_only_the_inputs_reveal_errors_that_cancel():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y, prob = rng.random(500) < np.where(x > 0, 0.7, 0.3), np.full(500, 0.5)
    assert cs.calibration_test(y, prob, x, rng=0).pvalue == 0.001
    assert cs.calibration_test(y, prob, rng=0).pvalue > 0.05


def test_its_measures_match_statsmodels():
    y, prob, X = draw(300, lambda e, X: 0.3 + 0.7 * e)
    shift = sm.GLM(y, np.ones(300), sm.families.Binomial(), offset=X[:, 0]).fit().params[0]
    slope = sm.Logit(y, sm.add_constant(X[:, 0])).fit(disp=0).params[1]
    expected = [y.sum() / prob.sum(), shift, slope, np.mean((y - prob) ** 2)]
    np.testing.assert_allclose(cs.calibration_test(y, prob).measures[:4], expected, rtol=1e-6)


def test_certain_predictions():
    right = cs.calibration_test([0, 1, 1, 0], [0, 1, 1, 0], rng=0)
    assert right.pvalue == 1 and "Brier" in right.summary().as_text()
    y, prob, _ = draw(100)
    prob[np.flatnonzero(y)[0]] = 0
    wrong = cs.calibration_test(y, prob, rng=0)
    assert wrong.pvalue == 0.001 and wrong.diagnostics.loc["impossible outcomes", "value"] == 1


def test_two_columns_follow_the_event():
    y, prob, _ = draw(200)
    both, labels = np.column_stack([1 - prob, prob]), np.where(y, "yes", "no")
    expected = cs.calibration_test(y, prob, rng=0)
    assert cs.calibration_test(labels, both, rng=0).pvalue == expected.pvalue
    for flipped in [
        cs.calibration_test(labels, both, event="no"),
        cs.calibration_test(pd.Categorical(labels, ["yes", "no"]), both),
        cs.calibration_test(labels, pd.DataFrame(both[:, ::-1], columns=["yes", "no"]), event="no"),
    ]:
        assert flipped.measures["Brier score"] == pytest.approx(expected.measures["Brier score"])


def test_streaming_agrees_with_the_whole_matrix():
    class Whole(cs.Ranker):
        def scores(self, labels, candidate):
            return cs.ranker("calibration").scores(labels, candidate)

    data = draw(6000)
    streamed, whole = (
        cs.calibration_test(*data, rng=0, ranker=r) for r in ("calibration", Whole())
    )
    assert 0.01 < streamed.pvalue == whole.pvalue < 1


def test_a_probability_past_one_by_rounding_is_one():
    y, exact = [1, 0, 1, 0, 1], np.array([1, 0, 0.7, 0.4, 0.2])
    tests = [
        cs.calibration_test(y, p, rng=0)
        for p in (exact, exact + np.array([3e-16, -1e-17, 0, 0, 0]))
    ]
    pd.testing.assert_frame_equal(tests[0].diagnostics, tests[1].diagnostics)
