"""Awkward but legitimate data must work, with honest uncertainty."""

import numpy as np
import pytest

import confsets as cs
from confsets_delta import Loss, solver
from samples import covers, wavy_data

AT = np.linspace(0.5, 4.5, 9)


def test_five_distinct_inputs():
    x = np.repeat(np.arange(5.0), 20)
    y = np.sin(x) + np.random.default_rng(0).normal(size=100)
    found = cs.KernelModel(y, x).fit().get_prediction(np.arange(5))
    assert covers(found.conf_int(), np.sin(np.arange(5))).all()
    np.testing.assert_allclose(found.se_mean, 1 / np.sqrt(20), rtol=0.4)


@pytest.mark.parametrize("options", [{}, {"penalty": 1e-4}])
def test_a_fine_grid_has_a_flat_ellipsoid(options):
    grid = np.linspace(0, 5, 200)
    values = cs.KernelModel(*wavy_data(300), **options).fit().conf_set("values", at=grid)
    lengths = values.axes["half_length"]
    assert lengths.iloc[-1] < 1e-3 * lengths.iloc[0] and values.contains(values.params)
    assert values.contains(values.params + 0.5 * lengths[0] * values.axes.iloc[0, 1:])
    assert not values.contains(values.params + values.bse * (-1) ** np.arange(200))
    assert options or values.contains(np.sin(grid))


@pytest.mark.parametrize("bandwidth", [None, 0.1, 0.3, 1.0])
def test_a_vanishing_penalty_gives_no_narrow_interval(bandwidth):
    y, X = wavy_data(30)
    res = cs.KernelModel(
        y, X, kernel=cs.kernel("gaussian", bandwidth=bandwidth), penalty=1e-12
    ).fit()
    bounds = res.get_prediction(X).conf_int()
    assert np.diff(bounds).min() > 0.1 and covers(bounds, np.sin(X[:, 0])).mean() > 0.85


def test_separated_classes():
    x = np.linspace(-1, 1, 40)
    frame = cs.KernelModel(x > 0, x).fit().get_prediction([-0.5, 0, 0.5]).summary_frame()
    assert frame["mean"].tolist() == pytest.approx([0, 0.5, 1], abs=0.03)
    assert frame.mean_ci_upper[0] > 0.05 and frame.mean_ci_lower[2] < 0.95


def test_a_constant_column_changes_little_and_has_no_effect():
    y, X = wavy_data(100)
    res = cs.KernelModel(y, np.column_stack([X, np.full(100, 7.0)])).fit()
    found = res.get_prediction(np.column_stack([AT, np.full(9, 7)])).summary_frame()
    np.testing.assert_allclose(
        found, cs.KernelModel(y, X).fit().get_prediction(AT).summary_frame(), atol=2e-3
    )
    assert res.params["x2"] == 0 and res.pvalues["x2"] == 1 and res.bse["x2"] > 0


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_a_constant_response(value):
    res = cs.KernelModel(np.full(30, value), np.arange(30)).fit()
    assert res.predict([4.5]) == value and res.pvalues.item() == 1 and res.contains([0])
    assert "no noise" in res.summary().as_text()


def test_a_noise_free_response():
    x = np.linspace(0, 5, 60)
    bounds = cs.KernelModel(np.sin(x), x).fit().get_prediction(AT).conf_int()
    assert covers(bounds, np.sin(AT)).all() and np.diff(bounds).max() < 5e-3


@pytest.mark.parametrize("n", [150, 20_000])
@pytest.mark.parametrize("value", [1e3, 999_999_999])
def test_one_gross_outlier_in_x(n, value):
    y, X = wavy_data(n)
    clean = cs.KernelModel(y, X).fit().get_prediction(AT)
    X[0] = value
    dirty = cs.KernelModel(y, X).fit().get_prediction(AT)
    assert (abs(dirty.predicted_mean - clean.predicted_mean) < 1.5 * clean.se_mean).all()
    np.testing.assert_allclose(dirty.se_mean, clean.se_mean, rtol=0.35)


def test_more_inputs_than_rows():
    y, X = wavy_data(15, 25)
    res = cs.KernelModel(y, X).fit()
    assert (res.bse > 0).all() and covers(res.conf_int()[2:], 0).mean() > 0.85


def test_a_solver_that_does_not_converge_gives_no_intervals(monkeypatch):
    class WrongWay(Loss):
        def value(self, y, t):
            return (y - t) ** 2

        def derivatives(self, y, t):
            return 2 * (y - t), np.full_like(y, 2)

    y, X = wavy_data(50)
    with pytest.raises(cs.ConvergenceError, match="WrongWay"):
        cs.KernelModel(y, X, WrongWay()).fit()
    monkeypatch.setattr(solver, "MAX_STEPS", 1)
    with pytest.raises(cs.ConvergenceError):
        cs.KernelModel(y > 0, X).fit()


@pytest.mark.parametrize("family", ["logcosh", "smooth-epsilon", "smooth-pinball"])
def test_robust_losses_shrug_off_gross_responses(family):
    y, X = wavy_data(200)
    y[:4] = [1e6, -300, 999, 1e4]
    found = cs.KernelModel(y, X, family).fit().get_prediction(AT)
    assert np.abs(found.predicted_mean - np.sin(AT)).max() < 0.25 and found.se_mean.max() < 0.2
    flat = cs.KernelModel(np.full(200, 3.0), X, family).fit()
    np.testing.assert_allclose(flat.predict(AT), 3)
