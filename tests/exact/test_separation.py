import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from scipy.optimize import fmin, linprog

import confsets as cs
from samples import logit_data


@pytest.mark.parametrize("seed", range(12))
def test_a_side_is_open_exactly_when_a_separating_direction_opens_it(seed):
    y, X = logit_data(9, [0, 2.0, 1.0], seed)
    X[:, 1] = np.arange(9) < 3
    signed = (2 * y - 1)[:, None] * np.column_stack([np.ones(9), X])
    expected = [
        [
            linprog(-sign * unit, -signed, np.zeros(9), bounds=(-1, 1)).fun < -1e-7
            for sign in (-1, 1)
        ]
        for unit in np.eye(3)
    ]
    res = cs.ExactModel(y, X).fit(m=100, rng=seed)
    np.testing.assert_array_equal(np.isinf(res.conf_int()), expected)
    np.testing.assert_array_equal(np.isinf(res.params), np.any(expected, axis=1))
    assert (res.conf_int().abs().replace(np.inf, 0) < 1e3).all(axis=None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["logit", "probit"])
def test_quasi_separation_is_named_and_leaves_the_rest_finite(family):
    y, X = logit_data(60, [0, 1.0])
    data = pd.DataFrame({"y": y, "x": X[:, 0], "rare": np.arange(60) < 8})
    data.loc[data.rare, "y"] = 1
    res = cs.ExactModel.from_formula("y ~ x + rare", data, family).fit(m=200, rng=0)
    rest = {"logit": sm.Logit, "probit": sm.Probit}[family].from_formula("y ~ x", data[~data.rare])
    np.testing.assert_allclose(res.params, [*rest.fit(disp=0).params, np.inf], rtol=1e-6)
    assert res.diagnostics.loc["separation", "value"] == "rare"
    assert np.isinf(res.conf_int()).to_numpy().tolist() == [[0, 0], [0, 0], [0, 1]]
    assert res.axes.iloc[0].tolist() == pytest.approx([np.inf, 0, 0, 1], abs=1e-6)
    assert np.isfinite(res.axes["half_length"][1:]).all()
    assert res.predict({"x": [0.0], "rare": [True]}) == 1


def test_a_response_of_all_zeros():
    res = cs.ExactModel.from_formula("y ~ 1", {"y": np.zeros(30)}).fit(m=4000, rng=0)
    lower, upper = res.conf_int().iloc[0]
    assert res.params.iloc[0] == lower == -np.inf
    # Firth's ratio for one proportion adds a half to the events and to the others.
    p, events = np.linspace(0.01, 0.3, 2901), np.arange(31)[:, None]
    ratios = special.rel_entr(events + 0.5, 31 * p) + special.rel_entr(30.5 - events, 31 * (1 - p))
    accepted = p[(stats.binom.pmf(events, 30, p) * (ratios >= ratios[0])).sum(axis=0) > 0.05]
    assert special.expit(upper) == pytest.approx(accepted.max(), abs=0.001)
    sloped = cs.ExactModel(np.zeros(30), np.linspace(-1, 1, 30)).fit(m=200, rng=0)
    assert np.isinf(sloped.conf_int()).to_numpy().tolist() == [[1, 0], [1, 1]]
    assert "separation" in sloped.summary().as_text()


def test_firths_estimate_adds_a_half_to_each_cell_of_a_two_by_two_table():
    res = cs.ExactModel.from_formula("s + f ~ x", {"s": [0, 8], "f": [20, 12], "x": [0, 1]})
    res = res.fit(m=100, rng=0)
    odds = np.log([0.5 / 20.5, 8.5 / 12.5])
    np.testing.assert_allclose(res.firth_params, [odds[0], odds[1] - odds[0]], rtol=1e-6)
    assert res.summary().table["Firth"].equals(res.firth_params.rename("Firth"))


@pytest.mark.parametrize(("name", "law"), [("probit", stats.norm), ("cloglog", stats.gumbel_l)])
def test_firths_estimate_maximises_the_likelihood_times_jeffreys_prior(name, law):
    y, design = np.arange(12) > 6, np.column_stack([np.ones(12), np.linspace(-1, 1, 12)])

    def penalised(theta):
        index = design @ theta
        weights = law.pdf(index) ** 2 / (law.cdf(index) * law.sf(index))
        loglik = np.where(y, law.logcdf(index), law.logsf(index)).sum()
        return loglik + np.linalg.slogdet(design.T * weights @ design)[1] / 2

    best = fmin(lambda theta: -penalised(theta), [0, 1], xtol=1e-8, ftol=1e-12, disp=False)
    np.testing.assert_allclose(
        cs.ExactModel(y, design[:, 1], name).fit().firth_params, best, atol=1e-5
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_separated_rows_are_those_of_the_plain_programme(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(8, 40)
    X = np.column_stack([rng.lognormal(0, 2, n), rng.integers(3, size=n), np.arange(n) < 2])
    y = rng.random(n) < special.expit(3 * np.log(X[:, 0]) + 2 * X[:, 1] - 2)
    signed = (2 * y - 1)[:, None] * np.column_stack([np.ones(n), X])
    gains, bounds = np.r_[np.zeros(4), -np.ones(n)], [(None, None)] * 4 + [(0, 1)] * n
    margins = linprog(gains, np.hstack([-signed, np.eye(n)]), np.zeros(n), bounds=bounds).x[4:]
    estimate = cs.ExactModel(y, X).fit()._region.estimate
    found = estimate.model.X[estimate.separation.rows, 1] if estimate.separation else []
    assert set(found) == set(X[margins > 0.5, 0])
