import numpy as np
import pytest
from scipy import optimize, special, stats

import confsets as cs
from samples import covers, logit_data


@pytest.mark.parametrize(("name", "shape"), [("laplace", stats.laplace), ("gaussian", stats.norm)])
def test_mixtures_follow_bayes_rule_and_recover_their_parameters(name, shape):
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    x = shape.rvs(np.where(y, 2, -0.5), 1.5, random_state=rng)
    family = cs.family(f"{name}-mixture", locations=(2, -0.5))
    event, other = 0.3 * shape.pdf(x, 2, 1.5), 0.7 * shape.pdf(x, -0.5, 1.5)
    np.testing.assert_allclose(
        family.prob(np.array([[0.3, 1.5]]), x[:, None])[0], event / (event + other)
    )
    res = cs.ExactModel(y, x, family).fit(m=100, rng=0)
    assert covers(res.conf_int(), [0.3, 1.5]).all() and np.ptp(res.conf_int().loc["p"]) < 0.2
    assert not res.contains([1.2, 1.0]) and not res.contains([0.3, -1.0])


def test_the_basis_family_keeps_to_its_constraint():
    functions = [lambda X, c=c: np.exp(-((X[:, 0] - c) ** 2) / 2) for c in (-1, 1)]
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 100)
    columns = np.column_stack([f(x[:, None]) for f in functions])
    y = np.where(rng.random(100) < (1 + columns @ [1, -1]) / 2, 1, -1)
    res = cs.ExactModel(y, x, cs.family("basis", functions=functions), "erm").fit(m=40, rng=0)
    best = optimize.minimize(
        lambda t: -np.log(np.maximum(1 + y * (columns @ t), 1e-12)).sum(),
        [0.5, -0.5],
        constraints=optimize.LinearConstraint(columns, -1, 1),
        tol=1e-12,
    )
    assert np.abs(columns @ best.x).max() == pytest.approx(1)
    np.testing.assert_allclose(res.params, best.x, atol=1e-4)
    assert np.abs(columns @ res.params).max() <= 1
    grid = np.linspace(0.5, 1.5, 150)
    scan = res.scan({"theta1": grid, "theta2": -grid})
    admitted = np.abs(scan.to_frame()[["theta1", "theta2"]] @ columns.T).max(axis=1) <= 1
    np.testing.assert_array_equal(~scan.ranks.mask.ravel(), admitted)
    inside = scan.to_frame().query("inside")[["theta1", "theta2"]]
    np.testing.assert_allclose(res.conf_int(), inside.agg(["min", "max"]).T, atol=0.012)


def test_a_custom_family_matches_the_built_in_that_it_spells_out():
    y, X = logit_data(50, [0.3, 1.0])
    family = cs.family(
        "custom", prob=lambda t, X: special.expit(t[0] + t[1] * X[:, 0]), start={"a": 0, "b": 0}
    )
    custom, logit = (cs.ExactModel(y, X, f).fit(m=100, rng=0) for f in (family, "logit"))
    np.testing.assert_allclose(custom.params, logit.params, atol=1e-6)
    np.testing.assert_allclose(custom.conf_int(), logit.conf_int(), atol=0.04)
    bands = (r.get_prediction([-1.0, 0.5]).conf_int(simultaneous=True) for r in (custom, logit))
    np.testing.assert_allclose(*bands, atol=0.01)


def test_bounds_hold_the_estimate_and_the_interval():
    family = cs.family(
        "custom", prob=lambda t, X: t[0], start={"rate": 0.2}, bounds={"rate": (0.1, 0.4)}
    )
    res = cs.ExactModel([0, 1] * 10, np.arange(20), family).fit(m=200, rng=0)
    assert res.params["rate"] == 0.4
    assert res.conf_int().loc["rate", "upper"] == pytest.approx(0.4, abs=0.005)


def test_a_constant_column_is_the_intercept():
    y, X = logit_data(30, [0.3, 1.0])
    assert cs.ExactModel(y, X).exog_names == ["Intercept", "x1"]
    assert cs.ExactModel(y, X, intercept=False).exog_names == ["x1"]
    assert cs.ExactModel.from_formula("y ~ x - 1", {"y": y, "x": X[:, 0]}).exog_names == ["x"]
    given = cs.ExactModel(y, np.column_stack([np.ones(30), X])).fit()
    np.testing.assert_allclose(given.params, cs.ExactModel(y, X).fit().params)


def test_the_search_finds_the_likelihoods_other_modes():
    def wave(theta, X):
        return special.expit(theta[0] * np.sin(theta[1] * X[:, 0]))

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (200, 1))
    y = rng.random(200) < wave([2, 3], x)
    start = {"height": 1, "frequency": 1}
    boxed = cs.family(
        "custom", prob=wave, start=start, bounds={"height": (0, 10), "frequency": (0.1, 5)}
    )
    bounds = cs.ExactModel(y, x, boxed).fit(m=100, rng=0).conf_int()
    assert covers(bounds, [2, 3]).all() and np.ptp(bounds.loc["frequency"]) < 0.5
    # With no bounds, (-2, -3) is the same curve.
    free = cs.ExactModel(y, x, cs.family("custom", prob=wave, start=start)).fit(m=100, rng=0)
    assert covers(free.conf_int(), [2, 3]).all() and covers(free.conf_int(), [-2, -3]).all()
    assert free.diagnostics.loc["region", "value"] == "split"


def test_a_probability_past_one_by_rounding_is_admitted():
    def prob(theta, X):
        return np.where(X[:, 0] > 15, 1 + 2e-16, theta[0])

    family = cs.family("custom", prob=prob, start={"rate": 0.5}, bounds={"rate": (0, 1)})
    res = cs.ExactModel([0, 1] * 8 + [1] * 4, np.arange(20), family).fit(m=100, rng=0)
    assert res.contains([0.5]) and res.params["rate"] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    "prob",
    [
        lambda t, X: special.expit(t[0] + t[1] * X[:, 0]),
        lambda t, X: special.expit(t.sum() * X[:, 0]),
        lambda t, X: special.expit(t[0] * X[:, 0]) / max(t[1], 1),
        lambda t, X: special.expit(t[0] * X[:, 0] - (t[1] * X[:, 0]).mean()),
    ],
)
def test_a_custom_formula_gives_each_candidates_own_probabilities_in_a_batch(prob):
    thetas, X = np.random.default_rng(0).normal(size=(2, 20, 2))
    family = cs.family("custom", prob=prob, start={"a": 0, "b": 0})
    np.testing.assert_array_equal(family.prob(thetas, X), [prob(theta, X) for theta in thetas])
