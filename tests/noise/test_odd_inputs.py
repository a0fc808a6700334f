"""Far and heaped inputs, far new rows, and data on which a loss is hard to minimise."""

import numpy as np
import pandas as pd
import pytest

import confsets as cs
from samples import covers, table

FIT = cs.KernelModel.from_formula


def line(n=200, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    return data.assign(y=data.x + rng.normal(size=n))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z", "y ~ s(x) + z", "y ~ s(x, z)"])
@pytest.mark.parametrize("far", [[1e6], [-999.0] * 4, [1e4, -1e9]])
def test_far_values_move_neither_the_slope_nor_the_bandwidth(formula, far):
    data = line()
    clean = FIT(formula, data[len(far) :]).fit()
    data.loc[: len(far) - 1, "x"] = far
    res = FIT(formula, data).fit()
    np.testing.assert_allclose(table(res)[0], table(clean)[0], atol=0.06)
    assert "x, z" in formula or res.bandwidth[0] == pytest.approx(clean.bandwidth[0], rel=0.01)


def test_a_line_may_run_out_to_a_far_value():
    data = line()
    data.loc[0, ["x", "y"]] = 1e6
    res = FIT("y ~ x", data).fit()
    assert res.contains([1.0]) and res.bse.item() < 0.1
    assert res.predict([5e5]) == pytest.approx(5e5, rel=0.01)


@pytest.mark.parametrize("shift", [0, 3])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z"])
def test_a_heap_has_its_own_level_which_is_no_part_of_the_slope(formula, shift):
    def trial(rng):
        data = pd.DataFrame(
            {"x": rng.uniform(0, 10, 400) * (rng.random(400) > 0.3), "z": rng.random(400)}
        )
        res = FIT(
            formula, data.assign(y=-0.2 * data.x + shift * (data.x == 0) + rng.normal(size=400))
        ).fit()
        values = res.get_prediction({"x": [0, 0.5], "z": 0.5}).conf_int()
        inside = covers(values, [shift, -0.1]).mean()
        return {"values": inside, "slope": covers(res.conf_int(), -0.2)[0], "error": res.bse["x"]}

    found = cs.coverage_study(trial, 25, rng=0)["mean"]
    assert found[["values", "slope"]].min() > 0.85 and found["error"] < 0.1


def test_noise_in_a_long_tail_is_not_taken_for_detail():
    rng = np.random.default_rng(0)
    inputs = rng.lognormal(0, 0.6, (10, 200))
    fits = [cs.KernelModel(x + 0.1 * x**2 * rng.normal(size=200), x).fit() for x in inputs]
    assert np.mean([res.edf for res in fits]) < 6


def test_a_logarithm_is_followed_to_a_skewed_inputs_short_end():
    def trial(rng):
        x = rng.lognormal(0, 1.1, 1000)
        res = cs.KernelModel(np.log(x) + rng.normal(size=1000), x).fit()
        low = covers(res.get_prediction([0.05]).conf_int(), np.log([0.05]))[0]
        return {"slope": res.params.item() / np.exp(1.1**2 / 2), "low": low}

    found = cs.coverage_study(trial, 25, rng=0)["mean"]
    assert found["slope"] == pytest.approx(1, abs=0.08) and found["low"] > 0.85


def test_the_automatic_model_levels_off_far_away_and_its_interval_does_not():
    data = line()
    found = FIT("y ~ x", data).fit().get_prediction([3.0, 5000.0])
    assert found.predicted_mean[1] < 8 and covers(found.conf_int(), [3, 5000]).all()
    assert FIT("y ~ s(x)", data).fit().predict([5000.0]) == pytest.approx(5000, rel=0.5)


@pytest.mark.parametrize("family", ["logcosh", "smooth-epsilon", 0.5, 0.9, "gamma", "tweedie"])
@pytest.mark.parametrize("kind", ["no noise", "a lookup", "tied", "scales apart"])
def test_every_loss_converges(kind, family):
    rng = np.random.default_rng(0)
    x, z = np.linspace(1, 5, 300), rng.integers(0, 12, 300)
    y = {
        "no noise": 2 * x,
        "a lookup": rng.uniform(1, 9, 12)[z],
        "tied": np.round(x + 0.2 * rng.normal(size=300)).clip(1, 4),
        "scales apart": np.exp(4 * x) * (1 + 0.01 * rng.normal(size=300)),
    }[kind]
    loss = cs.family("smooth-pinball", quantile=family) if isinstance(family, float) else family
    res = cs.KernelModel(y, {"x": x, "z": z}, loss).fit()
    assert np.isfinite(res.conf_int()).all(axis=None) and np.corrcoef(res.predict(), y)[0, 1] > 0.9


@pytest.mark.parametrize("family", ["logistic", "smooth-hinge"])
@pytest.mark.parametrize("inside", [(38, 41), (20, 21), (0, 20)])
def test_labels_that_an_input_separates_converge(inside, family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(1, 42, 1000), "z": rng.integers(1, 5, 1000)})
    y = data.x.between(*inside).to_numpy()
    res = cs.KernelModel(y, data, family).fit()
    assert np.isfinite(res.conf_int()).all(axis=None)
    if inside == (20, 21):  # no line separates these, so no slope runs off
        assert abs(res.predict()).max() < 300
    assert np.mean((res.predict() > 0.5 * (family == "logistic")) == y) > 0.97


def test_a_factor_of_two_levels_needs_no_formula():
    data = line().assign(z=lambda d: np.where(d.z > 0, "a", "b"))
    np.testing.assert_allclose(
        table(cs.KernelModel(data.y, data[["x", "z"]]).fit()), table(FIT("y ~ x + z", data).fit())
    )
