"""Grids, subsets and dropped directions against the fit that uses none."""

import pickle

import numpy as np
import pytest

import confsets as cs
from confsets_delta.design import layout, rows
from samples import wavy_data


@pytest.mark.parametrize("family", ["squared", "logistic", "logcosh"])
@pytest.mark.parametrize("d", [1, 2])
def test_the_grid_agrees_with_the_rows(d, family, monkeypatch, one_kernel):
    y, X = wavy_data(12_000, d, noise=1.0)
    model = cs.KernelModel(y > y.mean() if family == "logistic" else y, X, family)
    fast = model.fit()
    assert fast.diagnostics.loc["interpolation error", "value"] < 0.1
    monkeypatch.setattr(layout, "MAX_CACHED", 0)
    general = model.fit()
    assert "interpolation error" not in general.diagnostics.index
    for a, b in [(fast, general), [res.conf_set("values", at=X[:50]) for res in (fast, general)]]:
        assert (abs(a.params - b.params) < 0.1 * b.bse).all()
        np.testing.assert_allclose(a.bse, b.bse, rtol=0.02)


@pytest.mark.parametrize("d", [3, 6])
def test_dropped_directions_move_no_estimate_by_a_tenth_of_its_error(d, one_kernel):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 1500, d))
    y = np.sin(X).sum(axis=1) + 0.5 * rng.normal(size=1500)
    res = cs.KernelModel(y, X).fit()
    kernel = cs.kernel("gaussian", bandwidth=res.bandwidth)
    system = np.block(
        [[kernel(X, X) + 1500 * res.penalty * np.eye(1500), np.ones((1500, 1))], [np.ones(1500), 0]]
    )
    *weights, constant = np.linalg.solve(system, np.r_[y, 0])
    found = res.get_prediction(new)
    assert res.diagnostics.loc["rank", "value"] < 1200
    assert (
        abs(kernel(new, X) @ weights + constant - found.predicted_mean) < 0.1 * found.se_mean
    ).all()


def test_streamed_features_agree_with_stored_ones(monkeypatch):
    y, X = wavy_data(300, 3)
    stored = cs.KernelModel(y > 1, X).fit()
    monkeypatch.setattr(rows, "MAX_CACHED", 0)
    np.testing.assert_allclose(
        cs.KernelModel(y > 1, X).fit().conf_int(), stored.conf_int(), rtol=1e-5
    )


def test_a_rank_that_is_too_low_is_reported(one_kernel):
    y, X = wavy_data(300, 2)
    assert cs.KernelModel(y, X).fit().diagnostics.loc["rank: left out", "ok"]
    assert "Raise max_rank" in " ".join(cs.KernelModel(y, X, max_rank=5).fit().summary().notes)


@pytest.mark.parametrize(("d", "most"), [(1, 14), (3, 32)])
def test_a_result_holds_a_few_numbers_a_row(d, most):
    res = cs.KernelModel(*wavy_data(30_000, d)).fit()
    res.summary()
    assert len(pickle.dumps(res)) < 30_000 * 8 * most and most <= len(res.fitted_function.coef) + 2


def test_fine_detail_gets_finer_cells():
    rng = np.random.default_rng(0)
    x, at = rng.random(30_000), np.linspace(0.1, 0.9, 200)
    res = cs.KernelModel(np.sin(500 * x) + rng.normal(size=len(x)), x).fit()
    assert np.abs(res.predict(at) - np.sin(500 * at)).mean() < 0.1


def test_fine_detail_in_two_inputs_is_found():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    f = np.sin(25 * X[:, 0]) * np.cos(20 * X[:, 1])
    res = cs.KernelModel(f + 0.4 * rng.normal(size=len(f)), X).fit()
    assert np.abs(res.predict(X[:500]) - f[:500]).mean() < 0.1
