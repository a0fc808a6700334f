"""Strata and matched sets, by conditioning."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.stats.contingency_tables import mcnemar

import confsets as cs
from confsets_resampling.families.strata import Strata
from samples import table

FIT = cs.ExactModel.from_formula
# What the nuisance set adds to a p-value, and the outcomes too rare to be refitted.
GAMMA = 1.1e-4


def matched(count=25, size=4, rng=0):
    rng, strata = np.random.default_rng(rng), np.repeat(np.arange(count), size)
    level = rng.normal(size=count)[strata]
    data = pd.DataFrame({"s": strata, "x": level + rng.normal(size=len(strata))})
    data["t"] = rng.integers(2, size=len(data))
    return data.assign(y=1 * (rng.random(len(data)) < special.expit(level + data.x - data.t)))


def pairs(case_only, control_only, alike=3):
    exposed = [1, 0] * case_only + [0, 1] * control_only + [1, 1] * alike
    return {"y": [1, 0] * (len(exposed) // 2), "t": exposed, "s": np.arange(len(exposed)) // 2}


@pytest.mark.parametrize("total", [1, 3, 6])
@pytest.mark.parametrize("spread", [1, 40])
def test_the_distribution_is_that_of_a_list_of_the_outcomes(total, spread):
    rng, trials = np.random.default_rng(0), np.array([2.0, 1, 3, 1])
    strata, log_odds = (
        Strata(np.array([0, 4]), np.array([1.0 * total]), trials),
        spread * rng.normal(size=4),
    )
    outcomes = np.array(
        [y for y in itertools.product(*map(range, (3, 2, 4, 2))) if sum(y) == total]
    )
    logs = outcomes @ log_odds + np.log(special.comb(trials, outcomes)).sum(axis=1)
    cumulant, means = strata.moments(log_odds[None])
    assert cumulant.item() == pytest.approx(special.logsumexp(logs))
    np.testing.assert_allclose(means[0], special.softmax(logs) @ outcomes, atol=1e-12)
    drawn = strata.draw(rng.random((20_000, 4)), log_odds)
    shares = (drawn[:, None] == outcomes).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(shares, special.softmax(logs), atol=0.01)


def test_a_large_stratum_is_fishers_noncentral_hypergeometric():
    strata = Strata(np.array([0, 2]), np.array([900.0]), np.array([1500.0, 2500]))
    means = strata.moments(np.array([[0.7, 0.0]]))[1]
    assert means[0, 0] == pytest.approx(stats.nchypergeom_fisher.mean(4000, 1500, 900, np.exp(0.7)))


@pytest.mark.filterwarnings("ignore:Dropped")
def test_the_estimate_and_its_errors_are_statsmodels():
    data = matched(60)
    res = FIT("y ~ .", data, strata="s").fit(rng=0)
    peer = ConditionalLogit(data.y, data[["x", "t"]], groups=data.s).fit(method="newton", disp=0)
    np.testing.assert_allclose([res.params, res.bse], [peer.params, peer.bse], rtol=1e-4)
    np.testing.assert_allclose(res.conf_int(), peer.conf_int(), atol=0.5 * peer.bse.max())


@pytest.mark.parametrize(("case_only", "control_only"), [(12, 4), (5, 0), (7, 7), (31, 52)])
def test_pairs_give_mcnemars_exact_test(case_only, control_only):
    res = FIT("y ~ t", pairs(case_only, control_only), strata="s").fit(rng=0)
    expected = mcnemar([[3, case_only], [control_only, 0]]).pvalue
    assert res.pvalues.item() == pytest.approx(expected, abs=GAMMA)
    assert np.exp(-res.params.item()) == pytest.approx(control_only / case_only)
    firth = (case_only + 0.5) / (control_only + 0.5)
    assert np.exp(res.firth_params.item()) == pytest.approx(firth, rel=1e-3)
    above = res.t_test("t", alternative="greater").conf_int().lower.item()
    share = stats.binomtest(case_only, case_only + control_only, alternative="greater")
    assert special.expit(above) == pytest.approx(share.proportion_ci().low, abs=0.002)


def test_tables_give_the_exact_mantel_haenszel_test():
    data = pd.DataFrame({"s": np.repeat([0, 1, 2], 2), "t": [1, 0] * 3})
    data = data.assign(yes=[5, 2, 9, 6, 3, 1], no=[4, 8, 3, 7, 6, 9])
    masses = np.ones(1)
    for _, part in data.groupby("s"):
        trials = (part.yes + part.no).to_numpy()
        law = stats.hypergeom(trials.sum(), trials[0], part.yes.sum())
        masses = np.convolve(masses, law.pmf(np.arange(20)))
    res = FIT("yes + no ~ t", data, strata="s").fit(rng=0)
    greater = res.t_test("t", alternative="greater").pvalue
    assert greater == pytest.approx(masses[17:].sum(), abs=GAMMA)
    assert res.pvalues.item() == pytest.approx(masses[masses <= masses[17]].sum(), abs=GAMMA)


def test_lopsided_tables_give_rs_two_sided_p_value():
    data = {"s": [0, 0, 1, 1, 2, 2], "t": [0.5, 1.5] * 3}
    data |= {"yes": [5, 0, 8, 1, 4, 0], "no": [15, 8, 22, 9, 11, 6]}
    res = FIT("yes + no ~ t", data, strata="s").fit(rng=0)
    assert res.pvalues.item() == pytest.approx(0.0358, abs=2 * GAMMA)  # mantelhaen.test(exact=TRUE)


def test_the_region_holds_the_truth_as_often_as_it_says():
    def trial(rng):
        return FIT("y ~ x + t", matched(8, rng=rng), strata="s").fit(0.3, 20, rng).contains([1, -1])

    assert cs.coverage_study(trial, 150, rng=0)["mean"].item() == pytest.approx(0.7, abs=0.1)


def test_order_labels_and_a_shift_within_strata_change_nothing():
    data = matched(12)
    expected = table(FIT("y ~ x", data, strata="s").fit(rng=0))
    other = data.assign(x=data.x + 1000 * data.s, s=data.s.map("set {:02}".format))
    res = FIT("y ~ x", other.sample(frac=1, random_state=0), strata="s").fit(rng=0)
    np.testing.assert_allclose(table(res), expected, rtol=1e-5)
    shifted = FIT("y ~ x", data, strata="s", offset=0.5 * data.x).fit(rng=0)
    assert shifted.params.item() == pytest.approx(expected[0, 0] - 0.5)


def test_separation_opens_only_the_coefficient_that_it_moves():
    data = matched(15).assign(t=lambda d: d.y * (d.s < 3))
    res = FIT("y ~ x + t", data, strata="s").fit(rng=0, m=200)
    assert np.isinf(table(res)).tolist() == [[False] * 3, [True, False, True]]
    assert "Firth" in res.summary().table


def test_small_strata_as_a_factor_are_announced():
    notes = FIT("y ~ t + C(s)", pairs(4, 2, 0)).fit(rng=0, m=40).summary().notes
    assert "pass strata='s'" in " ".join(notes)
    with pytest.raises(cs.LimitError, match="strata="):
        FIT("y ~ x + C(s)", matched(80))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: FIT("y ~ x + age", d.assign(age=0.1 * d.s), strata="s"), "'age' are aliased"),
        (lambda d: FIT("y ~ x", d, strata=np.arange(len(d))), "not the row"),
        (lambda d: FIT("y ~ x", d, strata=["s", "t"]), "Join 's', 't' into one"),
        (lambda d: FIT("y ~ x + strata(s)", d), "Pass strata="),
        (lambda d: FIT("y ~ x", d, "probit", strata="s"), "needs family='logit'"),
        (lambda d: FIT("y ~ t", d, strata="s").fit().predict(), "no predictions"),
        (lambda d: FIT("y ~ t", d, strata="s").fit().average_effect("t"), "no predictions"),
        (lambda d: FIT("y ~ t", d.assign(s=d.s.where(d.s > 0)), strata="s"), "'s' is missing"),
    ],
)
def test_what_conditioning_cannot_give_is_refused(call, message):
    with pytest.raises(cs.ConfsetsError, match=message):
        call(matched())
