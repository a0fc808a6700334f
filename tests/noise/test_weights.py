"""Sampling weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import confsets as cs
from samples import covers, table

FIT = cs.KernelModel.from_formula
AT = np.linspace(0.1, 0.9, 9)


def survey(rng):
    """Rows with large noise, or a large x, are the likeliest to be drawn."""
    x, noise = rng.random(3000), rng.normal(size=3000)
    chance = 0.02 + 0.2 * special.expit(noise + 2 * x - 1)
    data = pd.DataFrame(
        {"x": x, "y": np.sin(4 * x) + noise, "w": 1 / chance, "psu": np.arange(3000) // 60}
    )
    data["ill"] = 1 * (special.ndtr(noise) < special.expit(np.sin(4 * x)))
    return data[rng.random(3000) < chance]


@pytest.mark.parametrize("groups", [None, "psu"])
@pytest.mark.parametrize("response", ["y", "ill"])
def test_a_linear_fit_has_the_design_based_covariance(response, groups):
    data = survey(np.random.default_rng(0))
    X, y, w = sm.add_constant(data.x).to_numpy(), data[response].to_numpy(), data.w.to_numpy()
    family = sm.families.Binomial() if response == "ill" else sm.families.Gaussian()
    glm = sm.GLM(y, X, family, var_weights=w).fit()
    bread = np.linalg.inv((X.T * w * family.variance(glm.mu)) @ X)
    totals = (
        pd.DataFrame(X * (w * (y - glm.mu))[:, None])
        .groupby(data[groups].to_numpy() if groups else np.arange(len(y)))
        .sum()
    )
    error = np.linalg.norm(totals @ bread[1])
    model = FIT(f"{response} ~ x", data, kernel="linear", prob_weights="w")
    for cov_type, tolerance in {"plugin": 1e-5, "robust": 0.06}.items():
        slope = model.fit(cov_type=cov_type, groups=groups).conf_set(
            "average-slopes", which="linear"
        )
        assert slope.params.item() == pytest.approx(glm.params[1])
        assert slope.bse.item() == pytest.approx(error, rel=tolerance)


@pytest.mark.parametrize("options", [{}, {"penalty": [1e-3, 1e-2]}, {"family": "smooth-pinball"}])
def test_the_weights_scale_does_not_matter_and_zero_drops_a_row(options):
    data = survey(np.random.default_rng(0))
    res = FIT("y ~ x", data[5:], prob_weights="w", **options).fit(rng=0)
    scaled = 1e4 * data.w * (np.arange(len(data)) >= 5)
    again = FIT("y ~ x", data, prob_weights=scaled, **options).fit(rng=0)
    assert again.nobs == res.nobs == len(data) - 5 and "weighted" in res.summary().as_text()
    np.testing.assert_allclose(
        table(again), table(res), rtol=0.02 if "penalty" in options else 1e-5
    )


def test_equal_weights_change_nothing():
    data = survey(np.random.default_rng(0)).assign(w=7.5)
    np.testing.assert_allclose(
        table(FIT("y ~ x", data, prob_weights="w").fit()),
        table(FIT("y ~ x", data).fit()),
        rtol=0.01,
    )


def test_intervals_cover_the_population_under_informative_sampling():
    def trial(rng):
        data = survey(rng)
        res, blind = (FIT("y ~ x", data, prob_weights=w).fit() for w in ("w", None))
        found = [
            covers(r.get_prediction(AT).conf_int(), np.sin(4 * AT)).mean() for r in (res, blind)
        ]
        return {"values": found[0], "blind": found[1], "slope": res.contains([np.sin(4)])}

    rates = cs.coverage_study(trial, 120, rng=0)["mean"]
    assert rates["values"] > 0.91 and rates["slope"] > 0.88 and rates["blind"] < 0.5


def test_bad_weights_are_refused():
    data = survey(np.random.default_rng(0))
    with pytest.raises(cs.DataError, match="0 or more; found -"):
        FIT("y ~ x", data, prob_weights=data.w - 10)
    with pytest.raises(cs.OptionError, match=r"prob_weights.*freq_weights"):
        FIT("y ~ x", data, weights="w")
