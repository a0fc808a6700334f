"""The automatic fit. tests/studies measures its coverage closely; these catch a collapse."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import confsets as cs
from samples import clinic, covers, table, wavy, wavy_data

GRID = np.linspace(0.3, 4.7, 12)
KERNELS = ["gaussian", "laplacian", "matern32", "matern52", "polynomial", "exponential"]


@pytest.mark.parametrize("kind", ["even", "changing", "binary"])
def test_intervals_bands_and_ellipsoids_cover_the_true_function(kind):
    def trial(rng):
        x, truth = rng.uniform(0, 5, 200), np.sin(GRID)
        y = np.sin(x) + rng.normal(size=200) * (0.5 if kind == "even" else 0.05 + x**2 / 20)
        if kind == "binary":
            y, truth = rng.random(200) < special.expit(2 * np.sin(x)), special.expit(2 * truth)
        res = cs.KernelModel(y, x).fit(rng=0)
        values = res.conf_set("values", at=GRID)
        return {
            "pointwise": covers(values.conf_int(), truth).mean(),
            "band": covers(values.conf_int(simultaneous=True), truth).all(),
            "ellipsoid": values.contains(truth),
        }

    rates = cs.coverage_study(trial, 120, rng=0)["mean"]
    assert 0.925 < rates["pointwise"] < 0.985 and rates.min() > 0.89


def test_clusters_widen_the_intervals_and_smooth_the_fit():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 20)
    x = rng.normal(size=30)[groups] + 0.03 * rng.normal(size=600)
    model = cs.KernelModel(x + rng.normal(size=30)[groups] + 0.3 * rng.normal(size=600), x)
    naive, clustered = model.fit(), model.fit(groups=groups)
    assert clustered.edf < naive.edf / 3
    assert clustered.contains([1.0]) and "30 clusters" in clustered.summary().as_text()


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_is_tuned(kernel):
    y, X = wavy_data(150)
    kernel = cs.kernel("polynomial", degree=5) if kernel == "polynomial" else kernel
    res = cs.KernelModel(y, X, kernel=kernel).fit()
    assert np.abs(res.predict(GRID) - np.sin(GRID)).mean() < 0.15
    assert res.contains([np.sin(5) / 5])
    assert res.diagnostics.loc["kernel smoothness", "ok"] == (kernel != "laplacian")


@pytest.mark.parametrize(
    "name", ["logcosh", "smooth-epsilon", "smooth-pinball", "poisson", "smooth-hinge"]
)
def test_every_loss_finds_its_own_target(name):
    y, X = wavy_data(3000, noise=0.5)
    family, truth = name, np.sin(GRID)
    if name == "smooth-pinball":
        family, truth = cs.family(name, quantile=0.9), truth + 0.5 * special.ndtri(0.9)
    elif name == "poisson":
        y, truth = np.random.default_rng(1).poisson(np.exp(wavy(X))), np.exp(truth)
    elif name == "smooth-hinge":
        margins = cs.KernelModel(y > 0, X, family).fit().predict([0.5, 1.5, 2.7, 3.6, 4.7])
        assert np.sign(margins).tolist() == [1, 1, 1, -1, -1]
        return
    band = cs.KernelModel(y, X, family).fit(rng=0).get_prediction(GRID).conf_int(simultaneous=True)
    assert covers(band, truth).all() and np.diff(band).max() < 0.6


def test_an_irrelevant_input_gets_a_straight_line_and_a_valid_error():
    y, X = wavy_data(300, 4)
    res = cs.KernelModel(y, X).fit()
    assert res.terms.edf[["x2", "x3", "x4"]].max() < 3 < 5 < res.terms.edf["x1"]
    least_squares_error = 0.3 / np.sqrt(300) / X[:, 3].std()
    assert 0.7 < res.bse["x4"] / least_squares_error < 1.5
    assert (abs(res.params - [np.sin(5) / 5, 0.5, 0, 0]) < 2.5 * res.bse).all()


def test_intervals_follow_the_noise_and_widen_in_gaps_and_outside():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 4, 200), rng.uniform(6, 10, 200)]
    res = cs.KernelModel(np.sin(2 * x) + rng.normal(size=400) * np.where(x < 5, 0.05, 0.5), x).fit()
    found = res.get_prediction([2, 8, 5, 14.0])
    quiet, loud, gap, outside = found.se_mean
    assert 2 * quiet < loud < gap / 2 and outside > 0.7
    assert found.diagnostics.loc["outside the data", "value"] == 1


def test_no_seed_matters_and_the_target_is_named():
    y, X = wavy_data(150)
    res = cs.KernelModel(y, X).fit()
    np.testing.assert_array_equal(table(res), table(cs.KernelModel(y, X).fit()))
    assert "target is the true function" in res.summary().as_text()


@pytest.mark.parametrize("family", ["squared", "logistic", "smooth-pinball"])
@pytest.mark.parametrize("formula", ["y ~ dose", "y ~ dose + age", "y ~ dose + age + site"])
def test_weights_give_the_result_of_repeated_rows(formula, family):
    data = clinic().assign(y=lambda frame: frame.ill if family == "logistic" else frame.level)
    data["times"] = np.random.default_rng(0).integers(0, 4, len(data))
    weighted = cs.KernelModel.from_formula(formula, data, family, freq_weights="times").fit()
    repeated = cs.KernelModel.from_formula(
        formula, data.loc[data.index.repeat(data.times)], family
    ).fit()
    assert weighted.nobs == repeated.nobs
    np.testing.assert_allclose(table(weighted), table(repeated), rtol=1e-5, atol=1e-5)


def test_binomial_counts_give_the_result_of_their_rows():
    counts = pd.DataFrame({"x": np.arange(8.0), "hits": [0, 1, 3, 4, 7, 6, 9, 10]})
    counts["misses"] = 10 - counts.hits
    y = np.concatenate([np.arange(10) < hits for hits in counts.hits])
    grouped = cs.KernelModel.from_formula("hits + misses ~ x", counts).fit()
    np.testing.assert_allclose(
        table(grouped), table(cs.KernelModel(y, counts.x.repeat(10)).fit()), rtol=1e-5
    )


@pytest.mark.parametrize("side", [1, -1])
def test_a_skewed_input_is_warped(side):
    def trial(rng):
        x = rng.lognormal(0, 1.5, 1000)
        res = cs.KernelModel(np.log(x) + rng.normal(size=1000), side * x).fit()
        at = np.exp([-2.5, -1.5, -0.8, 0, 2])
        slopes = covers(res.conf_set("gradient", at=side * at).conf_int(), side / at).mean()
        return {
            "values": covers(res.get_prediction(side * at).conf_int(), np.log(at)).mean(),
            "slopes": slopes,
        }

    assert (cs.coverage_study(trial, 40, rng=0)["mean"] > 0.88).all()


def test_a_partial_dependence_is_not_fooled_by_periodic_rows():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 5, 90_000), np.tile([0, 1, 0], 30_000)
    res = cs.KernelModel(np.sin(x) + 5 * z + rng.normal(size=len(x)), {"x": x, "z": z}).fit()
    found = res.partial_dependence("x")
    assert np.abs(found.params - np.sin(found.grid) - 5 / 3).mean() < 0.04


def test_cross_validation_deals_counts_out_over_the_folds():
    x = np.linspace(0, 5, 12)
    hits = np.random.default_rng(0).binomial(100, special.expit(2 * np.sin(1.3 * x)))
    data, kernel = {"x": x, "s": hits, "f": 100 - hits}, cs.kernel("gaussian", bandwidth=1)
    model = cs.KernelModel.from_formula(
        "s + f ~ x", data, kernel=kernel, penalty=[1e-4, 1e-2, 1e-1]
    )
    assert model.fit(rng=0).penalty == 1e-4


def test_a_line_with_no_intercept_goes_through_the_origin():
    y, X = wavy_data(100)
    res = cs.KernelModel(2 * X[:, 0] + y - wavy(X), X, kernel="linear", intercept=False).fit()
    assert res.predict([0.0, 2.0]) == pytest.approx([0, 4], abs=0.1)
    assert "closest function" in res.summary().notes[0]


def test_a_weak_slope_is_not_shrunk_out_of_its_interval():
    def trial(rng):
        X = rng.normal(size=(200, 5))
        res = cs.KernelModel(np.sin(1.5 * X[:, 0]) + 0.16 * X[:, 1] + rng.normal(size=200), X).fit()
        return covers(res.conf_int(), 0.16)[1]

    assert cs.coverage_study(trial, 100, rng=0)["mean"].item() > 0.9
