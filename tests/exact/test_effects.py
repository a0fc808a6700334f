"""Average effects, transforms, one-sided and joint tests, and `inverse` by group."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

import confsets as cs
from samples import clinic

FIT = cs.ExactModel.from_formula
DATA = clinic(150).assign(old=lambda d: d.age > 45)


def arms(events, trials):
    data = {"s": events, "f": np.subtract(trials, events), "t": [0, 1]}
    return FIT("s + f ~ t", data).fit(rng=0)


def test_effects_are_the_averages_of_a_peers_predictions():
    formula = "ill ~ np.log(dose) * old + site"
    res, peer = FIT(formula, DATA).fit(rng=0), smf.logit(formula, DATA).fit(disp=0)
    old, young = (peer.predict(DATA.assign(old=value)) for value in (True, False))
    by_site = res.average_effect("old", by="site").params
    np.testing.assert_allclose(by_site, (old - young).groupby(DATA.site).mean(), rtol=1e-6)
    assert by_site.index[0] == "old | site = north"
    among_old = res.average_effect("old", "ratio", subset="old").params.item()
    assert among_old == pytest.approx(old[DATA.old].mean() / young[DATA.old].mean())
    risks = [peer.predict(DATA.assign(site=site)).mean() for site in ("north", "south", "west")]
    np.testing.assert_allclose(res.average_effect("site").params, risks[1:] - risks[0], rtol=1e-6)
    slopes = (peer.predict(DATA.assign(dose=DATA.dose + 1e-6)) - peer.predict(DATA)) / 1e-6
    assert res.average_effect("dose").params.item() == pytest.approx(slopes.mean(), rel=1e-4)


@pytest.mark.parametrize(("kind", "compare"), [("difference", "diff"), ("ratio", "ratio")])
def test_two_arms_get_about_the_score_interval(kind, compare):
    res = arms([9, 18], [30, 32])
    effect = res.average_effect("t", kind)
    peer = confint_proportions_2indep(
        18, 32, 9, 30, method="score" if kind == "ratio" else "newcomb", compare=compare
    )
    scale = np.log if kind == "ratio" else np.asarray
    lower, upper = effect.conf_int().iloc[0]
    np.testing.assert_allclose(scale([lower, upper]), scale(peer), atol=0.1 * np.ptp(scale(peer)))
    assert effect.contains([[0.97 * upper], [1.1 * upper]]).tolist() == [True, False]
    # No difference is one hypothesis, however the effect is measured.
    assert effect.pvalues.item() == pytest.approx(res.wald_test("t").pvalue, rel=0.01)


def test_arms_without_events():
    one, both = arms([0, 4], [12, 12]), arms([0, 0], [12, 12])
    ratio = one.average_effect("t", "ratio")
    assert ratio.params.item() == np.inf == ratio.conf_int().upper.item()
    assert 0.5 < ratio.conf_int().lower.item() < 2
    assert both.average_effect("t", "ratio").conf_int().iloc[0].tolist() == [0, np.inf]
    # With no risk in the other arm, 12 patients miss a risk of 0.22 once in twenty times.
    assert 0.22 < both.average_effect("t").conf_int().upper.item() < 0.3
    assert arms([0, 12], [12, 12]).average_effect("t").conf_int().upper.item() == 1


def test_an_outcome_lies_in_its_own_tail():
    effect = arms([50, 50], [50, 50]).average_effect("t")
    test = effect.t_test("t = -0.06", alternative="greater")
    assert test.pvalue == pytest.approx(0.94**50, abs=2e-4)


def test_a_slope_leaves_out_a_threshold_that_rows_lie_on():
    res = FIT("ill ~ dose + I(dose >= 4)", DATA).fit(rng=0)
    prob = res.predict()
    slope = res.params["dose"] * np.mean(prob * (1 - prob))
    assert res.average_effect("dose").params.item() == pytest.approx(slope, rel=1e-3)
    with pytest.raises(cs.OptionError, match="only in steps"):
        FIT("ill ~ I(dose > 4)", DATA).fit(rng=0).average_effect("dose")


def test_a_test_of_non_inferiority_holds_its_size_over_every_outcome():
    def rejects(events):
        effect = arms(events, [3, 3]).average_effect("t")
        return effect.t_test("t = -0.3", alternative="greater").pvalue <= 0.05

    region = np.reshape([rejects(events) for events in np.ndindex(4, 4)], (4, 4))
    risks = np.linspace(0.3, 1, 71)[:, None]
    first, second = (stats.binom.pmf(np.arange(4), 3, p.clip(0, 1)) for p in (risks, risks - 0.3))
    assert 0.02 < (first @ region * second).sum(axis=1).max() <= 0.05


@pytest.mark.parametrize("model", [cs.ExactModel, cs.KernelModel])
def test_a_one_sided_test_is_about_half_of_a_two_sided_one(model):
    res = model.from_formula("ill ~ age + dose", DATA).fit(rng=0)
    null = {"age": res.params["age"] - 1.7 * res.bse["age"]}
    both, above, below = (res.t_test(null, alternative=a) for a in ("two-sided", "greater", "less"))
    assert above.pvalue == pytest.approx(both.pvalue / 2, rel=0.25)
    assert above.pvalue + below.pvalue == pytest.approx(1, abs=0.025)
    wide, error = res.t_test(null, alpha=0.1).conf_int().iloc[0], 0.15 * res.bse["age"]
    assert above.conf_int().iloc[0].tolist() == pytest.approx([wide.lower, np.inf], abs=error)
    assert below.conf_int().iloc[0].tolist() == pytest.approx([-np.inf, wide.upper], abs=error)


def test_a_kernel_ratio_is_tested_on_the_scale_of_its_interval():
    res = cs.KernelModel.from_formula("ill ~ old + dose", DATA).fit(rng=0)
    ratio = res.average_effect("old", "ratio")
    test = ratio.t_test({"old": ratio.conf_int().lower.item()}, alternative="greater")
    assert test.pvalue == pytest.approx(0.025)
    assert ratio.t_test("old = 1", alternative="less").conf_int().lower.item() == 0
    with pytest.raises(cs.OptionError, match="against 1"):
        ratio.t_test("old")


def test_a_joint_test_across_terms():
    formula, both = "ill ~ age + dose + site", "age = 0.03, site[T.south] = 0"
    res, peer = FIT(formula, DATA).fit(rng=0), smf.logit(formula, DATA).fit(disp=0)
    test = res.wald_test(both + ", age + site[T.south] = 0.03")
    assert test.table.df_constraint.item() == 2
    assert test.pvalue == pytest.approx(peer.wald_test(both, scalar=True).pvalue, abs=0.05)
    with pytest.raises(cs.DataError, match="contradict"):
        res.wald_test("age = 0, age = 1")
    linear = cs.KernelModel.from_formula("level ~ age + dose", DATA, kernel="linear").fit()
    assert linear.wald_test("age = 0.05, dose = 0.3").pvalue == linear.pvalue([0.05, 0.3])


def test_a_monotone_transform_maps_the_interval():
    res = arms([1, 6], [7, 7])
    expected = np.exp(res.t_test("t").conf_int().iloc[0]).to_numpy()
    np.testing.assert_allclose(
        res.transform(lambda b: np.exp(b["t"])).conf_int().iloc[0], expected, rtol=0.02
    )
    # This one takes no frame, and has a domain.
    logged = res.transform(lambda b: {"log": math.log(b.iloc[1])}).conf_int().loc["log"]
    np.testing.assert_allclose(np.exp(np.exp(logged)), expected, rtol=0.02)


def test_a_ratio_of_coefficients_is_the_ed50_and_may_have_no_bounds():
    data = pd.DataFrame({"dose": [1, 2, 3, 4], "s": [2, 7, 13, 17]})
    res = FIT("s + I(20 - s) ~ dose", data).fit(rng=0, dispersion=False)
    ed50 = res.transform(lambda b: -b["Intercept"] / b["dose"])
    np.testing.assert_allclose(ed50.conf_int(), res.inverse(0.5).conf_int(), rtol=0.015)
    flat = FIT("s + I(20 - s) ~ dose", data.assign(s=[2, 3, 4, 4])).fit(rng=0, dispersion=False)
    ed50 = flat.transform(lambda b: -b["Intercept"] / b["dose"])
    assert np.isinf(ed50.conf_int()).all(axis=None) and ed50.t_test("g0 = 2.5").pvalue < 0.01


def test_inverse_by_group_names_what_it_held():
    data = {"dose": [1, 3] * 4, "sex": list("FFMM") * 2, "lab": [0] * 4 + [1] * 4}
    data["s"] = [2, 8, 4, 9, 1, 7, 3, 9]
    res = FIT("s + I(10 - s) ~ dose + sex + lab", data).fit(rng=0, m=100, dispersion=False)
    found = res.inverse(0.5, along="dose", by="sex", at={"lab": 1})
    assert found["M"].held == {"sex": "M", "lab": 1} and "held at lab = 1." in repr(found)
    at = {"dose": found.params.to_numpy(), "sex": ["F", "M"], "lab": 1}
    np.testing.assert_allclose(res.predict(at), 0.5)
    assert found.conf_int().index.tolist() == ["sex = F", "sex = M"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.average_effect("age", "ratio"), "slope, not a ratio"),
        (lambda res: res.average_effect("old", subset=DATA.age < 0), "no rows"),
        (lambda res: res.average_effect("old", "ratio").t_test("old"), "against 1"),
        (lambda res: res.transform(lambda b: b["years"]), "no parameter 'years'"),
        (lambda res: res.transform(lambda b: 1.0), "depend on the parameters"),
        (lambda res: res.t_test("age", alternative="larger"), "greater"),
        (lambda res: res.inverse(0.5, along="age", by="age"), "continuous"),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with pytest.raises(cs.ConfsetsError, match=message):
        call(FIT("ill ~ age + old", DATA).fit(rng=0))
